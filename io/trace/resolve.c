/* Puts a timeline in order, turns its ids into indexes, and finds how its spans nest. */
#include "io/trace/timeline.h"

#include "base/text.h"

#include <stdio.h>

/* Deeper ones are left loose, so that a walk up from a span is short. */
enum { DEEPEST = 256 };

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_position(const void *first, const void *second)
{
    const gw_track *a = first;
    const gw_track *b = second;
    return a->position != b->position ? COMPARE(a->position, b->position) : COMPARE(a->id, b->id);
}

static void tell_lives_apart(gw_scope *scope, gw_timeline *timeline)
{
    gw_dict seen = {0};
    GW_EACH_OF (gw_track, track, timeline->tracks) {
        char first_name[GW_MAX_NODE_NAME + 1];
        gw_text_copy(first_name, sizeof first_name, track->name);
        for (unsigned life = 2; gw_dict_get(&seen, gw_text_key(track->name)); life++)
            snprintf(track->name, sizeof track->name, "%s (%u)", first_name, life);
        gw_text_make_printable(track->name);
        if (!gw_dict_put(&seen, gw_text_key(track->name), track))
            gw_scope_no_memory(scope);
    }
    gw_dict_clear(&seen, NULL);
}

static void order_tracks(gw_scope *scope, gw_timeline *timeline)
{
    gw_track *tracks = timeline->tracks.items;
    qsort(tracks + 1, timeline->tracks.count - 1, sizeof *tracks, by_position);
    tell_lives_apart(scope, timeline);
    gw_dict *by_id = &timeline->track_indexes;
    for (size_t i = 1; i < timeline->tracks.count; i++)
        gw_dict_put(by_id, GW_KEY_OF(tracks[i].id), &tracks[i]);
    for (size_t i = 1; i < timeline->spans.count; i++) {
        gw_span *span = &timeline->spans.items[i];
        span->node = (uint32_t)((gw_track *)gw_dict_get(by_id, GW_KEY_OF(span->node)) - tracks);
        if (span->peer)
            span->peer = (uint32_t)((gw_track *)gw_dict_get(by_id, GW_KEY_OF(span->peer)) - tracks);
    }
    gw_dict_clear(by_id, NULL);
}

static int outermost_first(const void *first, const void *second)
{
    const gw_span *a = first;
    const gw_span *b = second;
    return a->node != b->node       ? COMPARE(a->node, b->node)
           : a->thread != b->thread ? COMPARE(a->thread, b->thread)
           : a->start != b->start   ? COMPARE(a->start, b->start)
           : a->end != b->end       ? COMPARE(b->end, a->end)
                                    : COMPARE(a->id, b->id);
}

static int by_source(const void *first, const void *second)
{
    const gw_feed *a = first;
    const gw_feed *b = second;
    return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

/* Open addressing, since a dict's allocation for each of millions of ids would dominate. */
typedef struct id_table {
    const gw_span *spans;
    uint32_t *slots;
    size_t mask;
} id_table;

static uint32_t *slot_for(const id_table *table, uint64_t id)
{
    size_t at = gw_dict_mix(0, id) & table->mask;
    while (table->slots[at] && table->spans[table->slots[at]].id != id)
        at = (at + 1) & table->mask;
    return &table->slots[at];
}

/* What names a span that is not here comes to name none. */
static void renumber(gw_scope *scope, gw_timeline *timeline)
{
    gw_span *spans = timeline->spans.items;
    size_t size = 2;
    while (size < 2 * timeline->spans.count)
        size *= 2;
    id_table table = {spans, calloc(size, sizeof(uint32_t)), size - 1};
    if (!table.slots) {
        gw_scope_no_memory(scope);
        return;
    }
    for (uint32_t i = 1; i < timeline->spans.count; i++)
        *slot_for(&table, spans[i].id) = i;
    GW_EACH_OF (gw_span, span, timeline->spans) {
        span->cause = span->cause ? *slot_for(&table, span->cause) : 0;
        span->origin = span->origin ? *slot_for(&table, span->origin) : 0;
    }
    size_t kept = 0;
    GW_EACH_OF (gw_feed, feed, timeline->feeds) {
        gw_feed found = {*slot_for(&table, feed->from), *slot_for(&table, feed->to)};
        if (found.from && found.to)
            timeline->feeds.items[kept++] = found;
    }
    if ((timeline->feeds.count = kept))
        qsort(timeline->feeds.items, kept, sizeof(gw_feed), by_source);
    for (size_t i = 1; i < timeline->spans.count; i++)
        spans[i].id = i;
    free(table.slots);
}

static bool share_a_thread(const gw_span *a, const gw_span *b)
{
    return a->node == b->node && a->thread == b->thread;
}

static bool is_a_scope(const gw_span *span)
{
    return span->kind == GW_SPAN_STEP || span->kind == GW_SPAN_LABEL;
}

/* Of two that overlap, a scope gives way, since the rest are the library's and do nest. */
static void find_loose(gw_timeline *timeline)
{
    const gw_span *spans = timeline->spans.items;
    uint32_t open[DEEPEST];
    size_t depth = 0;
    for (uint32_t i = 1; i < timeline->spans.count; i++) {
        for (; depth; depth--) {
            const gw_span *around = &spans[open[depth - 1]];
            if (!share_a_thread(around, &spans[i]) || around->end <= spans[i].start)
                continue;
            if (around->end >= spans[i].end)
                break;
            bool gives_way = is_a_scope(around) && !is_a_scope(&spans[i]);
            timeline->kin[gives_way ? around->id : i].is_loose = true;
            if (!gives_way)
                break;
        }
        timeline->kin[i].is_loose |= depth == DEEPEST;
        if (!timeline->kin[i].is_loose)
            open[depth++] = i;
    }
}

static void link_kin(gw_timeline *timeline)
{
    const gw_span *spans = timeline->spans.items;
    gw_kin *kin = timeline->kin;
    uint32_t last = 0;
    for (uint32_t i = 1; i < timeline->spans.count; i++) {
        if (kin[i].is_loose)
            continue;
        uint32_t around = share_a_thread(&spans[last], &spans[i]) ? last : 0;
        for (; around && spans[around].end <= spans[i].start; around = kin[around].parent)
            kin[i].previous = around;
        if ((kin[i].parent = around))
            kin[around].last_child = i;
        last = i;
    }
}

static void place_loose(gw_timeline *timeline, uint32_t loose, uint32_t last_to_start)
{
    const gw_span *spans = timeline->spans.items;
    gw_kin *kin = timeline->kin;
    uint32_t around = share_a_thread(&spans[last_to_start], &spans[loose]) ? last_to_start : 0;
    for (; around && spans[around].end <= spans[loose].end; around = kin[around].parent)
        kin[loose].previous = around;
    kin[loose].parent = around;
}

static void place_all_loose(gw_scope *scope, gw_timeline *timeline)
{
    const gw_span *spans = timeline->spans.items;
    size_t count = timeline->spans.count;
    uint32_t *last_placed = calloc(count + 1, sizeof *last_placed); /* up to each */
    if (!last_placed) {
        gw_scope_no_memory(scope);
        return;
    }
    for (uint32_t i = 1; i < count; i++)
        last_placed[i] = timeline->kin[i].is_loose ? last_placed[i - 1] : i;
    for (uint32_t i = 1; i < count; i++) {
        size_t low = i;
        for (size_t high = count; timeline->kin[i].is_loose && high - low > 1;) {
            size_t middle = low + (high - low) / 2;
            bool is_within =
                share_a_thread(&spans[middle], &spans[i]) && spans[middle].start < spans[i].end;
            *(is_within ? &low : &high) = middle;
        }
        if (timeline->kin[i].is_loose)
            place_loose(timeline, i, last_placed[low]);
    }
    free(last_placed);
}

void gw_timeline_resolve(gw_scope *scope, gw_timeline *timeline)
{
    if (!gw_ok(scope))
        return;
    order_tracks(scope, timeline);
    qsort(timeline->spans.items + 1, timeline->spans.count - 1, sizeof(gw_span), outermost_first);
    renumber(scope, timeline);
    if (!gw_ok(scope) || !(timeline->kin = calloc(timeline->spans.count + 1, sizeof(gw_kin)))) {
        gw_scope_no_memory(scope);
        return;
    }
    find_loose(timeline);
    link_kin(timeline);
    place_all_loose(scope, timeline);
}
