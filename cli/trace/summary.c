#include "cli/trace/summary.h"

#include "cli/trace/stragglers.h"
#include "io/trace/edges.h"

enum { MOST_CAUSES = 20, MOST_EDGES = 100 };

static gw_value *milliseconds(gw_scope *scope, double time)
{
    return gw_float(scope, time / GW_MILLISECOND);
}

#define PUT_TEXT(row, key, text) gw_row_put(&(row), key, gw_string(scope, text))
#define PUT_COUNT(row, key, count) gw_row_put(&(row), key, gw_int(scope, (int64_t)(count)))
#define PUT_TIME(row, key, time) gw_row_put(&(row), key, milliseconds(scope, (double)(time)))

static gw_row describe_leg(gw_scope *scope, const gw_timeline *timeline, const gw_leg *leg)
{
    const gw_span *span = &timeline->spans.items[leg->span];
    gw_row row = {.scope = scope};
    PUT_TEXT(row, "node", gw_track_name(timeline, leg->track));
    PUT_TEXT(row, "cause", gw_leg_kind_names[leg->kind]);
    if (leg->kind == GW_LEG_WIRE)
        PUT_TEXT(row, "from", gw_track_name(timeline, span->node));
    PUT_TEXT(row, "kind", leg->span ? gw_span_kind_names[span->kind] : "program");
    PUT_TEXT(row, "name", gw_span_name(timeline, leg->span));
    if (span->details)
        PUT_TEXT(row, "shapes", gw_timeline_text(timeline, span->details));
    uint64_t call = span->kind == GW_SPAN_BACKWARD ? gw_forward_call_of(timeline, leg->span) : 0;
    if (call) {
        PUT_TEXT(row, "forward_call", gw_span_name(timeline, call));
        PUT_TEXT(row, "forward_caller", gw_track_name(timeline, timeline->spans.items[call].node));
    }
    PUT_COUNT(row, "span", leg->span);
    PUT_TIME(row, "ms", leg->duration);
    return row;
}

static int longest_first(const void *a, const void *b)
{
    gw_time first = ((const gw_leg *)a)->duration;
    gw_time second = ((const gw_leg *)b)->duration;
    return (first < second) - (first > second);
}

/* Legs that would be described alike, as one. Each stands for its longest. */
static gw_value *list_causes(gw_scope *scope, const gw_timeline *timeline, const gw_legs *path)
{
    gw_leg *legs = gw_scope_allocate(scope, path->count, sizeof *legs);
    if (!legs || !path->count)
        return gw_list(scope, GW_NO_ARGS);
    qsort(memcpy(legs, path->items, path->count * sizeof *legs), path->count, sizeof *legs,
          longest_first);
    gw_dict alike = {0};
    size_t count = 0;
    for (size_t i = 0; i < path->count; i++) {
        const gw_span *span = &timeline->spans.items[legs[i].span];
        uint32_t key[] = {legs[i].kind, legs[i].track, span->node, span->kind, span->name};
        gw_leg *first = gw_dict_get(&alike, GW_KEY_OF(key));
        if (first)
            first->duration += legs[i].duration;
        else if (gw_dict_put(&alike, GW_KEY_OF(key), &legs[count]))
            legs[count++] = legs[i];
        else
            gw_scope_no_memory(scope);
    }
    gw_dict_clear(&alike, NULL);
    qsort(legs, count, sizeof *legs, longest_first);
    gw_row causes = {.scope = scope};
    for (size_t i = 0; i < gw_smaller(count, MOST_CAUSES); i++) {
        gw_row cause = describe_leg(scope, timeline, &legs[i]);
        gw_row_add(&causes, gw_map(scope, gw_row_args(&cause)));
    }
    return gw_list(scope, gw_row_args(&causes));
}

/* What was not on the wire, by node, the most first. */
static gw_value *time_by_node(gw_scope *scope, const gw_timeline *timeline, const gw_legs *path)
{
    size_t count = timeline->tracks.count;
    gw_leg *totals = gw_scope_allocate(scope, count, sizeof *totals);
    if (!totals)
        return NULL;
    GW_EACH_OF (const gw_leg, leg, *path) {
        totals[leg->track].track = leg->track;
        totals[leg->track].duration += leg->kind == GW_LEG_WIRE ? 0 : leg->duration;
    }
    qsort(totals, count, sizeof *totals, longest_first);
    gw_row row = {.scope = scope};
    for (size_t i = 0; i < count && totals[i].duration; i++)
        PUT_TIME(row, gw_track_name(timeline, totals[i].track), totals[i].duration);
    return gw_map(scope, gw_row_args(&row));
}

static gw_value *describe_step(gw_scope *scope, gw_steps *steps, size_t rank)
{
    if (rank >= steps->all.count)
        return gw_nil(scope);
    const gw_timeline *timeline = steps->timeline;
    const gw_span *step = &timeline->spans.items[steps->all.items[rank]];
    const gw_legs *path = gw_critical_path(scope, steps, (uint32_t)step->id);
    gw_time totals[GW_LEG_KIND_COUNT] = {0};
    gw_row legs = {.scope = scope};
    GW_EACH_OF (const gw_leg, leg, *path) {
        gw_row row = describe_leg(scope, timeline, leg);
        PUT_TIME(row, "at_ms", leg->start - step->start);
        gw_row_add(&legs, gw_map(scope, gw_row_args(&row)));
        totals[leg->kind] += leg->duration;
    }
    gw_row row = {.scope = scope};
    PUT_TEXT(row, "node", gw_track_name(timeline, step->node));
    PUT_TEXT(row, "name", gw_span_name(timeline, step->id));
    PUT_COUNT(row, "step", step->amount);
    PUT_COUNT(row, "span", step->id);
    gw_row_put(&row, "failed", gw_bool(scope, step->has_failed));
    PUT_TIME(row, "at_ms", step->start);
    PUT_TIME(row, "ms", gw_span_duration(step));
    for (size_t kind = 0; kind < GW_LEG_KIND_COUNT; kind++)
        PUT_TIME(row, gw_scope_print(scope, "%s_ms", gw_leg_kind_names[kind]), totals[kind]);
    gw_row_put(&row, "node_ms", time_by_node(scope, timeline, path));
    gw_row_put(&row, "causes", list_causes(scope, timeline, path));
    gw_row_put(&row, "path", gw_list(scope, gw_row_args(&legs)));
    return gw_map(scope, gw_row_args(&row));
}

/* The calls of one function between two nodes. */
typedef struct route {
    const gw_span *call;
    double calls, queue, wire, compute, waiting;
    gw_time slowest;
} route;

/* Not by their waiting, or every call above a slow one would outrank it. */
static int costliest_first(const void *a, const void *b)
{
    const route *first = a;
    const route *second = b;
    double more = first->queue + first->wire + first->compute - second->queue - second->wire -
                  second->compute;
    return (more < 0) - (more > 0);
}

static gw_value *describe_route(gw_scope *scope, const gw_timeline *timeline, const route *way)
{
    gw_row row = {.scope = scope};
    PUT_TEXT(row, "function", gw_span_name(timeline, way->call->id));
    PUT_TEXT(row, "from", gw_track_name(timeline, way->call->node));
    PUT_TEXT(row, "to", gw_track_name(timeline, way->call->peer));
    PUT_COUNT(row, "calls", way->calls);
    PUT_TIME(row, "mean_ms", (way->queue + way->wire + way->compute + way->waiting) / way->calls);
    PUT_TIME(row, "queue_ms", way->queue / way->calls);
    PUT_TIME(row, "wire_ms", way->wire / way->calls);
    PUT_TIME(row, "compute_ms", way->compute / way->calls);
    PUT_TIME(row, "waiting_ms", way->waiting / way->calls);
    PUT_TIME(row, "slowest_ms", way->slowest);
    return gw_map(scope, gw_row_args(&row));
}

static gw_value *list_edges(gw_scope *scope, const gw_timeline *timeline)
{
    gw_edges edges = gw_timeline_edges(scope, timeline);
    route *routes = gw_scope_allocate(scope, edges.count, sizeof *routes);
    gw_dict by_ends = {0};
    size_t count = 0;
    for (const gw_edge *edge = edges.items; routes && edge < edges.items + edges.count; edge++) {
        const gw_span *call = &timeline->spans.items[edge->call];
        uint32_t key[] = {call->node, call->peer, call->name};
        route *way = gw_dict_get(&by_ends, GW_KEY_OF(key));
        if (!way && !gw_dict_put(&by_ends, GW_KEY_OF(key), way = &routes[count++]))
            gw_scope_no_memory(scope);
        way->call = call;
        way->calls++;
        way->queue += (double)edge->queue;
        way->wire += (double)edge->wire;
        way->compute += (double)edge->compute;
        way->waiting += (double)edge->waiting;
        if (edge->end - call->start > way->slowest)
            way->slowest = edge->end - call->start;
    }
    gw_dict_clear(&by_ends, NULL);
    if (count)
        qsort(routes, count, sizeof *routes, costliest_first);
    gw_row list = {.scope = scope};
    for (size_t i = 0; i < gw_smaller(count, MOST_EDGES); i++)
        gw_row_add(&list, describe_route(scope, timeline, &routes[i]));
    return gw_list(scope, gw_row_args(&list));
}

static gw_value *describe_node(gw_scope *scope, const gw_track *track, const gw_trainer *trainer)
{
    gw_row row = {.scope = scope};
    PUT_TEXT(row, "name", track->name);
    PUT_COUNT(row, "spans", track->span_count);
    PUT_COUNT(row, "dropped_spans", track->dropped);
    gw_row_put(&row, "complete", gw_bool(scope, track->is_complete));
    PUT_TIME(row, "clock_offset_ms", track->clock_offset);
    PUT_TIME(row, "clock_error_ms", track->clock_error);
    PUT_COUNT(row, "steps", trainer->steps);
    PUT_TIME(row, "median_step_ms", trainer->median);
    PUT_TIME(row, "slowest_step_ms", trainer->slowest);
    PUT_TIME(row, "delays_others_ms", trainer->delay);
    return gw_map(scope, gw_row_args(&row));
}

static gw_value *describe_straggler(gw_scope *scope, const gw_track *track,
                                    const gw_trainer *trainer)
{
    gw_row row = {.scope = scope};
    PUT_TEXT(row, "node", track->name);
    PUT_TEXT(row, "reason", trainer->holds_others_up ? "holds_others_up" : "is_slow");
    PUT_TIME(row, "ms", trainer->holds_others_up ? trainer->delay : trainer->median);
    return gw_map(scope, gw_row_args(&row));
}

gw_value *gw_trace_summary(gw_scope *scope, gw_steps *steps)
{
    const gw_trainer *trainers = steps ? gw_compare_trainers(scope, steps) : NULL;
    if (!trainers)
        return NULL;
    const gw_timeline *timeline = steps->timeline;
    gw_row nodes = {.scope = scope};
    gw_row stragglers = {.scope = scope};
    for (size_t i = 1; i < timeline->tracks.count; i++) {
        gw_row_add(&nodes, describe_node(scope, &timeline->tracks.items[i], &trainers[i]));
        if (trainers[i].holds_others_up || trainers[i].is_slow)
            gw_row_add(&stragglers,
                       describe_straggler(scope, &timeline->tracks.items[i], &trainers[i]));
    }
    gw_time end = 0;
    GW_EACH_OF (const gw_span, span, timeline->spans)
        end = span->end > end ? span->end : end;
    gw_row row = {.scope = scope};
    PUT_TIME(row, "ms", end);
    PUT_COUNT(row, "spans", timeline->spans.count - 1);
    PUT_COUNT(row, "dropped_spans", gw_timeline_dropped(timeline));
    PUT_COUNT(row, "steps", steps->all.count);
    gw_row_put(&row, "nodes", gw_list(scope, gw_row_args(&nodes)));
    gw_row_put(&row, "stragglers", gw_list(scope, gw_row_args(&stragglers)));
    gw_row_put(&row, "edges", list_edges(scope, timeline));
    gw_row_put(&row, "typical", describe_step(scope, steps, (steps->all.count - 1) / 2));
    gw_row_put(&row, "slowest", describe_step(scope, steps, steps->all.count - 1));
    return gw_map(scope, gw_row_args(&row));
}
