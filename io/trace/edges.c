#include "io/trace/edges.h"

/* What other spans say of one. */
typedef struct notes {
    gw_time waited; /* by its thread, during it */
    gw_time heard;  /* a reply's arrival, or the end of a wait for a call that got none */
    uint32_t serve, reply;
} notes;

static gw_time at_least(gw_time low, gw_time time)
{
    return time > low ? time : low;
}

static size_t take_notes(const gw_timeline *timeline, notes *about)
{
    size_t calls = 0;
    for (uint32_t i = (uint32_t)timeline->spans.count - 1; i > 0; i--) { /* children come first */
        const gw_span *span = &timeline->spans.items[i];
        calls += span->kind == GW_SPAN_CALL;
        if (!timeline->kin[i].is_loose && timeline->kin[i].parent)
            about[timeline->kin[i].parent].waited +=
                span->kind == GW_SPAN_WAIT ? gw_span_duration(span) : about[i].waited;
        if (span->kind == GW_SPAN_SERVE)
            about[span->origin].serve = i;
        else if (span->kind == GW_SPAN_REPLY)
            about[span->origin].reply = i;
        if (timeline->spans.items[span->cause].kind == GW_SPAN_REPLY)
            about[span->cause].heard = span->arrived;
        else if (span->kind == GW_SPAN_WAIT && span->has_failed)
            about[span->origin].heard = span->end;
    }
    return calls;
}

static gw_edge edge_of(const gw_span *spans, const notes *about, uint32_t index)
{
    const gw_span *call = &spans[index];
    gw_edge edge = {.call = index, .serve = about[index].serve, .queue = about[index].waited};
    uint32_t replied = about[index].reply;
    const gw_span *serve = &spans[edge.serve];
    gw_time done = replied ? spans[replied].start : edge.serve ? serve->end : call->end;
    edge.end = at_least(at_least(call->end, replied ? spans[replied].end : done),
                        replied ? about[replied].heard : about[index].heard);
    if (edge.serve) {
        done = at_least(serve->start, done);
        edge.queue += at_least(0, serve->start - serve->arrived);
        edge.compute =
            at_least(0, gw_earlier(serve->end, done) - serve->start - about[edge.serve].waited);
        edge.waiting = done - serve->start - edge.compute;
    } else {
        edge.waiting = edge.end - call->end;
    }
    edge.wire = at_least(0, edge.end - call->start - edge.queue - edge.compute - edge.waiting);
    return edge;
}

gw_edges gw_timeline_edges(gw_scope *scope, const gw_timeline *timeline)
{
    notes *about = gw_ok(scope) ? calloc(timeline->spans.count, sizeof *about) : NULL;
    if (!about) {
        gw_scope_no_memory(scope);
        return (gw_edges){0};
    }
    gw_edges edges = {gw_scope_allocate(scope, take_notes(timeline, about), sizeof(gw_edge)), 0};
    for (uint32_t i = 1; edges.items && i < timeline->spans.count; i++) {
        if (timeline->spans.items[i].kind == GW_SPAN_CALL)
            edges.items[edges.count++] = edge_of(timeline->spans.items, about, i);
    }
    free(about);
    return edges;
}
