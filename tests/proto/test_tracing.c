/* What a program's own traces hold. */
#include "base/spans.h"
#include "tests/support/cluster.h"
#include "tests/support/traces.h"

enum { NAP_MS = 30 };

static gw_scope *begin_tracing(gw_scope *parent, const char *file, gw_trace_options options)
{
    gw_scope *traced = gw_scope_nest(parent, NULL);
    gw_trace(traced, file, &options);
    assert_ok(gw_scope_status(traced));
    return traced;
}

static json_t *end_tracing(gw_scope *traced, const char *file)
{
    assert_ok(gw_scope_end(traced));
    json_t *trace = load_json(file);
    check_drawable(trace);
    assert_true(number_at(trace, "otherData.dropped_spans") == 0);
    return trace;
}

static size_t count_of(const json_t *trace, const char *node, const char *category,
                       const char *name)
{
    return json_array_size(events_in(trace, node, category, name));
}

/* In microseconds, to the event that ends it, and its parts must add up to that. */
static double length_of_call(const json_t *trace, const char *name)
{
    const json_t *begin = event_in(trace, "worker0", "rpc", name);
    size_t i;
    json_t *event;
    json_array_foreach (json_at(trace, "traceEvents"), i, event) {
        if (*text_at(event, "ph") != 'e' ||
            !json_equal(json_at(event, "id2"), json_at(begin, "id2")))
            continue;
        double length = number_at(event, "ts") - number_at(begin, "ts");
        assert_near(number_at(begin, "args.queue") + number_at(begin, "args.wire") +
                        number_at(begin, "args.compute") + number_at(begin, "args.waiting"),
                    length, 0.01);
        return length;
    }
    return 0;
}

TEST(each_style_of_call_is_named_with_its_ends_and_lasts_until_it_is_done)
{
    gw_scope *traced = begin_tracing(scope, "styles.json", GW_TRACE_OPTIONS());
    gw_value *nap = gw_int(traced, NAP_MS);
    CALL(traced, "server0", "slow", nap);
    gw_wait(traced, gw_call_async(traced, "server1", "slow", GW_ARGS(nap)));
    gw_fetch(traced, gw_remote(traced, "worker1", "slow", GW_ARGS(nap)));
    CALL(traced, "server0", "forward", VIA(traced, "server1", "slow"), nap);
    gw_send(traced, "server0", "open_gate", GW_NO_ARGS);
    assert_eventually(ask(scope, "server0", "next_gate") > 1 &&
                      counter(scope, "server0", "tasks") == 0);
    const json_t *trace = end_tracing(traced, "styles.json");

    const char *const calls[] = {"sync slow: worker0 -> server0", "async slow: worker0 -> server1",
                                 "remote slow: worker0 -> worker1",
                                 "sync forward: worker0 -> server0"};
    for (size_t i = 0; i < GW_COUNT_OF(calls); i++)
        assert_true(length_of_call(trace, calls[i]) >= 1000 * NAP_MS);
    assert_true(length_of_call(trace, "one-way open_gate: worker0 -> server0") > 0);
    assert_true(number_at(event_in(trace, NULL, "rpc", calls[0]), "args.compute") >= 1000 * NAP_MS);
    const json_t *deferred = event_in(trace, NULL, "rpc", calls[3]);
    assert_true(number_at(deferred, "args.waiting") + number_at(deferred, "args.compute") >=
                1000 * NAP_MS);
    event_in(trace, "server0", "rpc", "async slow: server0 -> server1");
}

static gw_value *nap_afterwards(gw_scope *scope, gw_future *done, void *unused)
{
    (void)unused;
    sleep_ms(NAP_MS);
    return gw_wait(scope, done);
}

TEST(the_critical_path_follows_deferred_replies_references_and_continuations)
{
    gw_scope *traced = begin_tracing(scope, "paths.json", GW_TRACE_OPTIONS());
    gw_value *nap = gw_int(traced, NAP_MS);
    CALL(traced, "server0", "forward", VIA(traced, "server1", "slow"), nap);
    gw_fetch(traced, gw_remote(traced, "worker1", "slow", GW_ARGS(nap)));
    gw_future *both =
        gw_when_all(traced, GW_FUTURES(gw_call_async(traced, "server0", "slow", GW_ARGS(nap))));
    gw_wait(traced, gw_then(traced, both, nap_afterwards, NULL));
    end_tracing(traced, "paths.json");
    const json_t *step = json_at(json_from("gradwire trace paths.json --json"), "typical");
    assert_true(number_at(step, "waiting_ms") == 0);
    const char *const nodes[] = {"node_ms.server0", "node_ms.server1", "node_ms.worker0",
                                 "node_ms.worker1"};
    for (size_t i = 0; i < GW_COUNT_OF(nodes); i++)
        assert_true(number_at(step, nodes[i]) > 0);
    assert_non_null(item_with(json_at(step, "causes"), "kind", "continuation"));
}

TEST(a_call_that_times_out_is_time_spent_waiting_for_its_callee)
{
    gw_scope *traced = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 1500));
    gw_trace(traced, "late.json", NULL);
    gw_call(traced, "server1", "compute", GW_NO_ARGS);
    assert_error(gw_scope_end(traced), GW_ERR_TIMEOUT, "compute");
    const json_t *step = json_at(json_from("gradwire trace late.json --json"), "typical");
    assert_true(json_is_true(json_at(step, "failed")));
    assert_string_equal(text_at(step, "causes.0.node"), "server1");
    assert_string_equal(text_at(step, "causes.0.name"), "compute");
}

static void square_remotely(gw_scope *scope)
{
    gw_scope *labelled = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.label = "squaring"));
    CALL(labelled, "server0", "relay", VIA(labelled, "server1", "several"),
         VECTOR(labelled, 1, 2, 3));
    assert_ok(gw_scope_end(labelled));
}

TEST(the_callees_ops_are_in_the_callers_trace_with_shapes_and_memory_on_request)
{
    gw_scope *traced = begin_tracing(scope, "plain.json", GW_TRACE_OPTIONS());
    square_remotely(traced);
    const json_t *trace = end_tracing(traced, "plain.json");
    event_in(trace, "worker0", "label", "squaring");
    const json_t *args = json_at(event_in(trace, "server1", "op", "mul"), "args");
    assert_true(!json_object_get(args, "shapes") && !json_object_get(args, "bytes"));

    traced = begin_tracing(scope, "detailed.json", GW_TRACE_OPTIONS(.details = true));
    square_remotely(traced);
    const json_t *op = event_in(end_tracing(traced, "detailed.json"), "server1", "op", "mul");
    assert_string_equal(text_at(op, "args.shapes"), "f64[3], f64[3] -> f64[3]");
    assert_true(number_at(op, "args.bytes") == 24);
}

TEST(a_scopes_trace_has_its_own_work_and_no_other)
{
    gw_scope *first = begin_tracing(scope, "first.json", GW_TRACE_OPTIONS());
    gw_scope *second = begin_tracing(scope, "second.json", GW_TRACE_OPTIONS());
    gw_scope *inner = begin_tracing(first, "inner.json", GW_TRACE_OPTIONS());
    CALL(first, "server0", "relay", VIA(first, "server1", "name"));
    CALL(second, "server0", "relay", VIA(second, "server1", "caller"));
    CALL(inner, "server0", "relay", VIA(inner, "server1", "all"));
    CALL(scope, "server0", "relay", VIA(scope, "server1", "echo"));
    event_in(end_tracing(inner, "inner.json"), "server1", "serve", NULL);
    assert_string_equal(
        text_at(event_in(end_tracing(second, "second.json"), "server1", "serve", NULL), "name"),
        "caller");
    const json_t *trace = end_tracing(first, "first.json");
    assert_int_equal(count_of(trace, "server1", "serve", NULL), 2);
    event_in(trace, "server1", "serve", "all");
}

TEST(each_of_two_nested_windows_has_what_was_done_while_it_was_open)
{
    CALL(scope, "worker1", "relay", VIA(scope, "server0", "count"));
    gw_scope *outer = begin_tracing(scope, "outer.json", GW_TRACE_OPTIONS(.whole_job = true));
    CALL(scope, "worker1", "relay", VIA(scope, "server0", "name"));
    gw_scope *inner = begin_tracing(scope, "inner.json", GW_TRACE_OPTIONS(.whole_job = true));
    CALL(scope, "worker1", "relay", VIA(scope, "server0", "echo"));
    assert_string_equal(
        text_at(event_in(end_tracing(inner, "inner.json"), "server0", "serve", NULL), "name"),
        "echo");
    command late = add_peer(scope, "worker", "latecomer");
    CALL(scope, "latecomer", "relay", VIA(scope, "server0", "all"));
    const json_t *trace = end_tracing(outer, "outer.json");
    kill_peer(&late);
    assert_int_equal(count_of(trace, "server0", "serve", NULL), 3);
    assert_int_equal(count_of(trace, "server0", "serve", "count"), 0);
    event_in(trace, "latecomer", "call", "all");
}

static void take_step(gw_scope *scope)
{
    gw_scope *step = begin_recording(scope);
    gw_value *results =
        CALL(step, "server0", "relay", VIA(step, "server1", "several"), LEAF(step, 1, 2));
    gw_backward(step, gw_sum(step, gw_arg(step, gw_items(step, results), 0)));
    assert_ok(gw_scope_end(step));
}

TEST(gradients_show_within_their_pass_and_each_backward_span_names_its_forward_call)
{
    gw_scope *traced = begin_tracing(scope, "pass.json", GW_TRACE_OPTIONS());
    take_step(traced);
    const json_t *trace = end_tracing(traced, "pass.json");
    const json_t *pass = event_in(trace, "worker0", "pass", "backward");
    assert_int_equal(count_of(trace, NULL, "gradient", "gradient sent"), 4);
    assert_int_equal(count_of(trace, NULL, "gradient", "gradient received"), 4);
    size_t i;
    json_t *event;
    json_array_foreach (events_in(trace, NULL, "gradient", NULL), i, event)
        assert_true(number_at(event, "ts") > number_at(pass, "ts") && end_of(event) < end_of(pass));

    const json_t *backward = event_in(trace, "server1", "backward", "mul");
    assert_ptr_equal(span_with_id(trace, number_at(backward, "args.forward")),
                     event_in(trace, "server1", "op", "mul"));
    assert_ptr_equal(span_with_id(trace, number_at(backward, "args.forward_call")),
                     event_in(trace, "server0", "call", "several"));
    assert_ptr_equal(span_with_id(trace, number_at(backward, "args.feeds.0")),
                     event_in(trace, "server1", "gradient", "gradient sent"));
}

TEST(every_nth_step_is_traced_on_all_the_nodes_that_it_reaches)
{
    gw_scope *traced = begin_tracing(scope, "some.json", GW_TRACE_OPTIONS(.every = 4));
    for (int i = 0; i < 12; i++)
        take_step(scope);
    const json_t *trace = end_tracing(traced, "some.json");
    assert_int_equal(count_of(trace, "worker0", "step", NULL), 3);
    assert_int_equal(count_of(trace, "server1", "backward", "mul"), 3);
    assert_true(fmod(number_at(events_in(trace, "worker0", "step", NULL), "0.args.step"), 4) == 0);
}

TEST(steps_that_overlap_on_one_thread_still_draw_and_have_paths)
{
    gw_scope *traced = begin_tracing(scope, "overlap.json", GW_TRACE_OPTIONS());
    gw_scope *older = NULL;
    for (int i = 0; i <= 4; i++) {
        gw_scope *newer = i < 4 ? gw_scope_nest(traced, &GW_SCOPE_OPTIONS(.step = true)) : NULL;
        gw_call_async(newer, "server0", "slow", GW_ARGS(gw_int(newer, NAP_MS)));
        if (older)
            assert_ok(gw_scope_end(older));
        older = newer;
    }
    assert_int_equal(count_of(end_tracing(traced, "overlap.json"), "worker0", "step", NULL), 4);
    const json_t *step = json_at(json_from("gradwire trace overlap.json --json"), "slowest");
    assert_true(number_at(step, "node_ms.server0") > 0 && number_at(step, "waiting_ms") == 0);
}

TEST(a_trace_counts_each_span_that_found_no_room)
{
    enum { SPANS = 1000 };
    static char name[1 << 20]; /* a few of these fill the recorder until its next delivery */
    memset(name, 'x', sizeof name - 1);
    gw_scope *traced = begin_tracing(scope, "flood.json", GW_TRACE_OPTIONS());
    for (int i = 0; i < SPANS; i++) {
        gw_span span;
        gw_span_begin(traced, &span, GW_SPAN_OP);
        gw_span_end(traced, &span, i < 32 ? name : "short");
    }
    assert_ok(gw_scope_end(traced));
    const json_t *trace = load_json("flood.json");
    size_t dropped = (size_t)number_at(trace, "otherData.dropped_spans");
    assert_true(dropped > 0);
    assert_int_equal(count_of(trace, NULL, NULL, NULL) + dropped, SPANS + 1);
    assert_int_equal(run("gradwire trace flood.json | grep 'worker0 dropped .* spans'"), 0);
}

TEST(what_cannot_be_traced_is_refused_and_leaves_nothing_taken)
{
    assert_fails(GW_ERR_IO, "cannot write the trace to no/such: No such file",
                 gw_trace(trial, "no/such", NULL));
    assert_fails(GW_ERR_IO, "cannot write the trace to /dev/full: No space",
                 gw_trace(trial, "/dev/full", NULL));
    assert_fails(GW_ERR_INVALID, "no name", gw_trace(trial, NULL, NULL));
    assert_fails(GW_ERR_INVALID, "every -1", gw_trace(trial, "t", &GW_TRACE_OPTIONS(.every = -1)));
    gw_scope *many = gw_scope_nest(scope, NULL);
    for (int i = 0; i < 7; i++)
        gw_trace(many, gw_scope_print(many, "many%d.json.gz", i), NULL);
    assert_fails(GW_ERR_EXISTS, "another trace", gw_trace(trial, "many0.json.gz", NULL));
    gw_trace(many, "eighth.json", NULL);
    assert_fails(GW_ERR_LIMIT, "8 traces under way", gw_trace(trial, "ninth.json", NULL));
    assert_ok(gw_scope_end(many));
    assert_int_equal(
        run("gzip -t many6.json.gz && gradwire trace many6.json.gz && ! ls *.journal ninth*"), 0);
}

TEST(a_collector_that_is_gone_keeps_neither_its_numbers_nor_the_others_recording)
{
    gw_node *other = joined(&GW_NODE_OPTIONS(.join = gw_node_address(scope->node)));
    gw_scope *abandoned = gw_scope_begin(other, NULL);
    for (int i = 0; i < GW_MOST_TRACES; i++)
        gw_trace(abandoned, gw_scope_print(abandoned, "gone%d.json", i),
                 &GW_TRACE_OPTIONS(.whole_job = true));
    assert_int_equal(gw_traces_of(scope), UINT8_MAX);
    gw_call(scope, "server0", "name", GW_NO_ARGS);
    assert_ok(gw_node_close(other));
    assert_eventually(!gw_traces_of(scope));
    end_tracing(begin_tracing(scope, "after.json", GW_TRACE_OPTIONS()), "after.json");
    assert_ok(gw_scope_end(abandoned));
    check_drawable(load_json("gone0.json"));
}

static gw_value *count_passes(gw_scope *scope, gw_value *gradient, void *seen)
{
    (void)gradient;
    gw_value *counters = gw_call(scope, "worker0", "gw.counters", GW_NO_ARGS);
    *(int64_t *)seen = gw_as_int(scope, gw_get(scope, counters, "backward_passes"));
    return NULL;
}

TEST(counters_follow_a_backward_pass_and_fall_back)
{
    gw_scope *step = begin_recording(scope);
    gw_value *leaf = gw_remote(step, "server1", "leaf", GW_ARGS(VECTOR(step, 1)));
    gw_fetch(step, leaf);
    assert_int_equal(counter(scope, "server1", "owned_values"), 1);
    assert_int_equal(counter(scope, "server1", "contexts"), 1);
    assert_int_equal(counter(scope, "worker0", "backward_passes"), 0);
    gw_value *x = LEAF(step, 1);
    int64_t seen = 0;
    gw_hook_tensor(step, x, count_passes, &seen);
    gw_backward(step, gw_sum(step, CALL(step, "server0", "echo", x)));
    assert_int_equal(seen, 1);
    assert_ok(gw_scope_end(step));
    assert_int_equal(counter(scope, "worker0", "backward_passes") +
                         counter(scope, "server0", "backward_passes"),
                     0);
    assert_eventually(is_drained(scope));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_follow_a_backward_pass_and_fall_back),
        cmocka_unit_test(each_style_of_call_is_named_with_its_ends_and_lasts_until_it_is_done),
        cmocka_unit_test(the_critical_path_follows_deferred_replies_references_and_continuations),
        cmocka_unit_test(
            the_callees_ops_are_in_the_callers_trace_with_shapes_and_memory_on_request),
        cmocka_unit_test(a_scopes_trace_has_its_own_work_and_no_other),
        cmocka_unit_test(each_of_two_nested_windows_has_what_was_done_while_it_was_open),
        cmocka_unit_test(
            gradients_show_within_their_pass_and_each_backward_span_names_its_forward_call),
        cmocka_unit_test(every_nth_step_is_traced_on_all_the_nodes_that_it_reaches),
        cmocka_unit_test(steps_that_overlap_on_one_thread_still_draw_and_have_paths),
        cmocka_unit_test(a_call_that_times_out_is_time_spent_waiting_for_its_callee),
        cmocka_unit_test(a_trace_counts_each_span_that_found_no_room),
        cmocka_unit_test(
            a_collector_that_is_gone_keeps_neither_its_numbers_nor_the_others_recording),
        cmocka_unit_test(what_cannot_be_traced_is_refused_and_leaves_nothing_taken),
    };
    return run_on_cluster(tests);
}
