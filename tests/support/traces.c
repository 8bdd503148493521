#include "tests/support/traces.h"

#include "tests/support/planted.h"

#include <stdlib.h>

static json_t *kept(json_t *json)
{
    static json_t *all;
    all = all ? all : json_array();
    json_array_append_new(all, json);
    return json;
}

json_t *load_json(const char *path)
{
    json_error_t error;
    json_t *json = json_load_file(path, 0, &error);
    if (!json)
        fail_msg("%s, line %d: %s", path, error.line, error.text);
    return kept(json);
}

json_t *json_from(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (run("%s >printed.json", line) != 0)
        fail_msg("%s: %s", line, last_output());
    return load_json("printed.json");
}

json_t *json_at(const json_t *json, const char *path)
{
    for (const char *at = path; json && *at; at += *at == '.') {
        size_t length = strcspn(at, ".");
        json = json_is_array(json) ? json_array_get(json, strtoul(at, NULL, 10))
                                   : json_object_getn(json, at, length);
        at += length;
    }
    if (!json)
        fail_msg("there is no %s", path);
    return (json_t *)json;
}

const char *text_at(const json_t *json, const char *path)
{
    assert_true(json_is_string(json_at(json, path)));
    return json_string_value(json_at(json, path));
}

double number_at(const json_t *json, const char *path)
{
    assert_true(json_is_number(json_at(json, path)));
    return json_number_value(json_at(json, path));
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *there = json_string_value(json_object_get(object, key));
    return !text || (there && strcmp(there, text) == 0);
}

static bool is_span(const json_t *event)
{
    return has_text(event, "ph", "X") && !has_text(event, "cat", "arrow");
}

json_t *item_with(const json_t *array, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (has_text(json_array_get(array, i), key, text))
            return json_array_get(array, i);
    }
    return NULL;
}

json_t *events_in(const json_t *trace, const char *node, const char *category, const char *name)
{
    double pid =
        node ? number_at(item_with(json_at(trace, "otherData.nodes"), "name", node), "pid") : 0;
    json_t *found = kept(json_array());
    size_t i;
    json_t *event;
    json_array_foreach (json_at(trace, "traceEvents"), i, event) {
        if ((is_span(event) || has_text(event, "ph", "b")) && has_text(event, "cat", category) &&
            has_text(event, "name", name) && (!node || number_at(event, "pid") == pid))
            json_array_append(found, event);
    }
    return found;
}

json_t *event_in(const json_t *trace, const char *node, const char *category, const char *name)
{
    json_t *found = events_in(trace, node, category, name);
    if (json_array_size(found) != 1)
        fail_msg("%zu events are %s '%s' on %s", json_array_size(found), category, name, node);
    return json_array_get(found, 0);
}

json_t *span_with_id(const json_t *trace, double id)
{
    size_t i;
    json_t *event;
    json_array_foreach (json_at(trace, "traceEvents"), i, event) {
        if (is_span(event) && number_at(event, "args.id") == id)
            return event;
    }
    fail_msg("there is no span %g", id);
    return NULL;
}

double end_of(const json_t *event)
{
    return number_at(event, "ts") + number_at(event, "dur");
}

/* Times are to the nanosecond, and their sums are not. */
#define HAIR 1e-4

static bool share_a_thread(const json_t *a, const json_t *b)
{
    return number_at(a, "pid") == number_at(b, "pid") && number_at(a, "tid") == number_at(b, "tid");
}

static void check_nesting(const json_t *slices)
{
    const json_t *open[64];
    size_t depth = 0;
    size_t i;
    json_t *slice;
    json_array_foreach (slices, i, slice) {
        if (number_at(slice, "tid") >= 1 << 30) /* loose scopes, which lie among the rest */
            continue;
        while (depth && (!share_a_thread(open[depth - 1], slice) ||
                         end_of(open[depth - 1]) <= number_at(slice, "ts") + HAIR))
            depth--;
        assert_true(!depth || (number_at(open[depth - 1], "ts") <= number_at(slice, "ts") &&
                               end_of(slice) <= end_of(open[depth - 1]) + HAIR));
        assert_true(depth < GW_COUNT_OF(open));
        open[depth++] = slice;
    }
}

static void check_inside(const json_t *point, const json_t *slice)
{
    assert_true(share_a_thread(point, slice));
    assert_true(number_at(point, "ts") >= number_at(slice, "ts") &&
                number_at(point, "ts") <= end_of(slice) + HAIR);
}

size_t check_drawable(const json_t *trace)
{
    json_t *slices = kept(json_array());
    const json_t *tail = NULL;
    size_t arrows = 0;
    size_t i;
    json_t *event;
    json_array_foreach (json_at(trace, "traceEvents"), i, event) {
        char phase = *text_at(event, "ph");
        if (is_span(event))
            json_array_append(slices, event);
        tail = phase == 's' ? event : tail;
        if (phase != 'f')
            continue;
        assert_true(tail && number_at(tail, "id") == number_at(event, "id"));
        assert_true(number_at(tail, "ts") <= number_at(event, "ts"));
        const json_t *effect = json_array_get(slices, (size_t)number_at(event, "id") - 1);
        bool is_backward = strcmp(text_at(effect, "cat"), "backward") == 0;
        check_inside(event, effect);
        check_inside(tail,
                     json_array_get(slices, (size_t)number_at(effect, is_backward ? "args.forward"
                                                                                  : "args.cause") -
                                                1));
        arrows++;
    }
    check_nesting(slices);
    return arrows;
}

const planting plantings[7] = {
    {"op", "server2", "compute", ODD_OP, false},
    {"link", "server2", "wire", "gw.backward", false},
    {"queue", "server2", "queue", "stage", false},
    {"room", "server2", "queue", "nap", false},
    {"rounds", "worker1", "compute", ODD_LABEL, true},
    {"barrier", "worker1", "compute", ODD_LABEL, true},
    {"allreduce", "worker1", "compute", ODD_LABEL, true},
};

#define SKEW "unshare --map-root-user --time --monotonic 5"

bool can_skew_clocks(void)
{
    return run(SKEW " true") == 0;
}

static void check_path(const json_t *step, const planting *planted, int64_t delay_ms)
{
    const json_t *cause = json_at(step, "causes.0");
    assert_string_equal(text_at(cause, "node"), planted->node);
    assert_string_equal(text_at(cause, "cause"), planted->cause);
    assert_string_equal(text_at(cause, "name"), planted->name);
    assert_true(number_at(cause, "ms") > (double)delay_ms / 2);
    double explained = 0;
    size_t i;
    json_t *leg;
    json_array_foreach (json_at(step, "path"), i, leg)
        explained += strcmp(text_at(leg, "cause"), "waiting") != 0 ? number_at(leg, "ms") : 0;
    assert_near(explained / number_at(step, "ms"), 1, 0.05);
}

void check_planting(const planting *planted, int64_t delay_ms, int steps, const char *skewed)
{
    bool is_link = strcmp(planted->where, "link") == 0;
    assert_int_equal(
        run("gradwire run --servers 3 --workers %d --custom-servers --trace planted.json -- sh -c '"
            "name=$GRADWIRE_ROLE$GRADWIRE_RANK; "
            "[ $name != %s ] || export GRADWIRE_FAULTS=\"delay gw.backward ms=%d\"; "
            "[ $name != %s ] || set -- " SKEW "; exec \"$@\" planted %s %d %d'",
            planted->straggles ? 2 : 1, is_link ? "server1" : "nobody", (int)delay_ms,
            skewed ? skewed : "nobody", planted->where, (int)delay_ms, steps),
        0);
    const char *said = strstr(last_output(), "median step ");
    assert_non_null(said);
    double measured = strtod(said + strlen("median step "), NULL);
    const json_t *report = json_from("gradwire trace planted.json --json");
    check_path(json_at(report, "typical"), planted, delay_ms);
    const json_t *nodes = json_at(report, "nodes");
    assert_near(number_at(item_with(nodes, "name", "worker0"), "median_step_ms") / measured, 1,
                0.05);
    assert_int_equal(json_array_size(json_at(report, "stragglers")), planted->straggles);
    if (planted->straggles)
        assert_string_equal(text_at(report, "stragglers.0.node"), "worker1");
    if (is_link)
        assert_string_equal(text_at(report, "typical.causes.0.from"), "server1");
    if (skewed)
        assert_near(number_at(item_with(nodes, "name", skewed), "clock_offset_ms"), -5000, 100);
    assert_true(check_drawable(load_json("planted.json")) > 0);
}
