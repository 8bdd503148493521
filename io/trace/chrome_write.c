/* Events are printed, since a tree of Jansson's for each of millions would take many seconds. It
 * quotes the names. */
#include "io/trace/chrome.h"

#include "io/trace/edges.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

enum {
    BLOCK = 1 << 20,
    LOOSE_LANES = 64,
    FIRST_LOOSE_THREAD = 1 << 30, /* far above any of Linux's */
};

typedef struct writer {
    gw_scope *scope;
    const gw_timeline *timeline;
    gw_output *output;
    GW_ARRAY(char) pending;
    gw_dict quoted; /* by the address of the text */
    size_t events;
} writer;

static void flush(writer *out)
{
    gw_output_write(out->scope, out->output, out->pending.items, out->pending.count);
    out->pending.count = 0;
}

static void put_bytes(writer *out, const char *bytes, size_t length)
{
    if (!GW_RESERVE(out->pending, length)) {
        gw_scope_no_memory(out->scope);
        return;
    }
    memcpy(out->pending.items + out->pending.count, bytes, length);
    out->pending.count += length;
}

static void put(writer *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

static void put_number(writer *out, const char *before, uint64_t number)
{
    char digits[20];
    char *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    put(out, before);
    put_bytes(out, first, (size_t)(digits + sizeof digits - first));
}

/* In microseconds, to the nanosecond. */
static void put_time(writer *out, const char *before, gw_time time)
{
    uint64_t size = (uint64_t)llabs(time);
    put(out, before);
    put_number(out, time < 0 ? "-" : "", size / 1000);
    put_number(out, size % 1000 < 10 ? ".00" : size % 1000 < 100 ? ".0" : ".", size % 1000);
}

/* Without the quotes around it. The text must stay where it is. */
static void put_escaped(writer *out, const char *before, const char *text)
{
    char *quoted = gw_dict_get(&out->quoted, GW_KEY_OF(text));
    if (!quoted) {
        json_t *string = json_string(text);
        quoted = json_dumps(string, JSON_ENCODE_ANY);
        json_decref(string);
        if (!quoted || !gw_dict_put(&out->quoted, GW_KEY_OF(text), quoted)) {
            free(quoted);
            gw_scope_no_memory(out->scope);
            return;
        }
    }
    put(out, before);
    put_bytes(out, quoted + 1, strlen(quoted) - 2);
}

static void put_text(writer *out, const char *before, const char *text)
{
    put(out, before);
    put_escaped(out, "\"", text);
    put(out, "\"");
}

static void begin_event(writer *out, const char *phase, const char *category, uint32_t track)
{
    if (out->pending.count > BLOCK)
        flush(out);
    put(out, out->events++ ? ",\n{\"ph\":\"" : "{\"ph\":\"");
    put(out, phase);
    put(out, "\",\"cat\":\"");
    put(out, category);
    put_number(out, "\",\"pid\":", out->timeline->tracks.items[track].id);
}

static void write_track(writer *out, uint32_t track)
{
    begin_event(out, "M", "node", track);
    put_text(out,
             ",\"name\":\"process_name\",\"args\":{\"name\":", gw_track_name(out->timeline, track));
    put(out, "}}");
    begin_event(out, "M", "node", track);
    put_number(out, ",\"name\":\"process_sort_index\",\"args\":{\"sort_index\":", track);
    put(out, "}}");
}

static void write_arguments(writer *out, const gw_span *span, const gw_feed **next_feed)
{
    const gw_timeline *timeline = out->timeline;
    put_number(out, ",\"args\":{\"id\":", span->id);
    if (span->cause)
        put_number(out, ",\"cause\":", span->cause);
    if (span->cause || span->kind == GW_SPAN_SERVE)
        put_time(out, ",\"arrived\":", span->arrived);
    if (span->origin)
        put_number(out,
                   span->kind == GW_SPAN_BACKWARD ? ",\"forward\":" : ",\"call\":", span->origin);
    if (span->kind == GW_SPAN_BACKWARD && gw_forward_call_of(timeline, span->id))
        put_number(out, ",\"forward_call\":", gw_forward_call_of(timeline, span->id));
    if (span->peer)
        put_number(out, ",\"peer\":", timeline->tracks.items[span->peer].id);
    if (span->kind == GW_SPAN_CALL)
        put_text(out, ",\"style\":", gw_call_style_names[span->style]);
    if (span->amount)
        put_number(
            out, span->kind == GW_SPAN_STEP ? ",\"step\":" : ",\"bytes\":", (uint64_t)span->amount);
    if (span->details)
        put_text(out, ",\"shapes\":", gw_timeline_text(timeline, span->details));
    if (span->has_failed)
        put(out, ",\"failed\":true");
    if (timeline->kin[span->id].is_loose)
        put_number(out, ",\"thread\":", span->thread);
    const gw_feed *first = *next_feed;
    for (size_t left = first ? timeline->feeds.count - (size_t)(first - timeline->feeds.items) : 0;
         left && (*next_feed)->from == span->id; left--, ++*next_feed)
        put_number(out, *next_feed == first ? ",\"feeds\":[" : ",", (*next_feed)->to);
    put(out, *next_feed == first ? "}}" : "]}}");
}

/* Viewers drop a slice that does not nest, so loose ones go on threads that do not exist. */
static uint64_t thread_for(const writer *out, const gw_span *span, const gw_span **lanes)
{
    if (!out->timeline->kin[span->id].is_loose)
        return span->thread;
    size_t lane = 0;
    while (lane < LOOSE_LANES - 1 && lanes[lane] && lanes[lane]->node == span->node &&
           lanes[lane]->end > span->start)
        lane++;
    lanes[lane] = span;
    return FIRST_LOOSE_THREAD + lane;
}

static void write_span(writer *out, const gw_span *span, uint64_t thread, const gw_feed **next_feed)
{
    begin_event(out, "X", gw_span_kind_names[span->kind], span->node);
    put_number(out, ",\"tid\":", thread);
    put_text(out, ",\"name\":", gw_span_name(out->timeline, span->id));
    put_time(out, ",\"ts\":", span->start);
    put_time(out, ",\"dur\":", gw_span_duration(span));
    write_arguments(out, span, next_feed);
}

/* A viewer ties each end of an arrow to the slice that began last before it. */
static void write_arrow_end(writer *out, bool is_head, const char *category, uint64_t id,
                            const gw_span *span, gw_time time)
{
    begin_event(out, is_head ? "f" : "s", category, span->node);
    put_number(out, ",\"tid\":", span->thread);
    put_text(out, ",\"name\":", category);
    put_time(out, ",\"ts\":", time);
    put_number(out, is_head ? ",\"bp\":\"e\",\"id\":" : ",\"id\":", id);
    put(out, "}");
}

/* Perfetto turns an arrow round if the slice at its head began first, as a wait does. */
static gw_time write_end_of_wait(writer *out, const gw_span *wait)
{
    gw_time time = wait->end > wait->start ? wait->end - 1 : wait->end;
    begin_event(out, "X", GW_ARROW_CARRIER, wait->node);
    put_number(out, ",\"tid\":", wait->thread);
    put_time(out, ",\"name\":\"woken\",\"dur\":0,\"ts\":", time);
    put(out, "}");
    return time;
}

static void write_arrows_to(writer *out, const gw_span *span)
{
    bool is_backward = span->kind == GW_SPAN_BACKWARD;
    const gw_span *from = &out->timeline->spans.items[is_backward ? span->origin : span->cause];
    if (!from->id || (!is_backward && from->node == span->node && from->thread == span->thread))
        return;
    const char *category = is_backward ? "forward" : gw_span_kind_names[from->kind];
    gw_time head = span->kind == GW_SPAN_WAIT ? write_end_of_wait(out, span) : span->start;
    write_arrow_end(out, false, category, span->id, from, from->start);
    write_arrow_end(out, true, category, span->id, span, head);
}

static void write_edge_end(writer *out, const char *phase, const gw_span *call, gw_time time)
{
    const gw_timeline *timeline = out->timeline;
    begin_event(out, phase, "rpc", call->node);
    put_number(out, ",\"tid\":", call->thread);
    put_escaped(out, ",\"name\":\"", gw_call_style_names[call->style]);
    put_escaped(out, " ", gw_span_name(timeline, call->id));
    put_escaped(out, ": ", gw_track_name(timeline, call->node));
    put_escaped(out, " -> ", gw_track_name(timeline, call->peer));
    put_time(out, "\",\"ts\":", time);
    put_number(out, ",\"id2\":{\"local\":\"0x", call->id);
    put(out, "\"}");
}

/* Calls overlap, so each is a pair of asynchronous events. */
static void write_edge(writer *out, const gw_edge *edge)
{
    const gw_span *call = &out->timeline->spans.items[edge->call];
    write_edge_end(out, "b", call, call->start);
    put_number(out, ",\"args\":{\"call\":", edge->call);
    put_time(out, ",\"queue\":", edge->queue);
    put_time(out, ",\"wire\":", edge->wire);
    put_time(out, ",\"compute\":", edge->compute);
    put_time(out, ",\"waiting\":", edge->waiting);
    put(out, "}}");
    write_edge_end(out, "e", call, edge->end);
    put(out, "}");
}

static void write_other_data(writer *out)
{
    const gw_timeline *timeline = out->timeline;
    put_number(out,
               "\n],\n\"otherData\":{\"gradwire\":\"" GW_VERSION "\",\"format\":", GW_TRACE_FORMAT);
    put_number(out, ",\"began_at_ms\":", (uint64_t)llabs(timeline->began_at / GW_MILLISECOND));
    put_number(out, ",\"dropped_spans\":", (uint64_t)gw_timeline_dropped(timeline));
    put(out, ",\"nodes\":[");
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        const gw_track *track = &timeline->tracks.items[i];
        put_number(out, i > 1 ? ",\n{\"pid\":" : "\n{\"pid\":", track->id);
        put_text(out, ",\"name\":", track->name);
        put_number(out, ",\"dropped_spans\":", (uint64_t)track->dropped);
        put_time(out, ",\"clock_offset\":", track->clock_offset);
        put_time(out, ",\"clock_error\":", track->clock_error);
        put(out, track->is_complete ? ",\"complete\":true}" : ",\"complete\":false}");
    }
    put(out, "]}}\n");
}

void gw_chrome_write(gw_scope *scope, const gw_timeline *timeline, gw_output *output)
{
    gw_edges edges = gw_timeline_edges(scope, timeline);
    if (!gw_ok(scope))
        return;
    writer out = {.scope = scope, .timeline = timeline, .output = output};
    put(&out, "{\"traceEvents\":[\n"); /* first, since some viewers stop at a key of ours */
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        if (timeline->tracks.items[i].span_count)
            write_track(&out, i);
    }
    const gw_span *lanes[LOOSE_LANES] = {0};
    const gw_feed *next_feed = timeline->feeds.items;
    const gw_span *spans = timeline->spans.items;
    for (size_t i = 1; i < timeline->spans.count && gw_ok(scope); i++)
        write_span(&out, &spans[i], thread_for(&out, &spans[i], lanes), &next_feed);
    for (size_t i = 1; i < timeline->spans.count && gw_ok(scope); i++)
        write_arrows_to(&out, &spans[i]);
    for (size_t i = 0; i < edges.count && gw_ok(scope); i++)
        write_edge(&out, &edges.items[i]);
    write_other_data(&out);
    flush(&out);
    GW_CLEAR(out.pending);
    gw_dict_clear(&out.quoted, free);
}
