#include "io/trace/timeline.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_TRACKS = 1 << 16, MOST_TEXT = 256 << 20 };

const char *const gw_span_kind_names[GW_SPAN_FEED] = {
    [GW_SPAN_STEP] = "step",
    [GW_SPAN_LABEL] = "label",
    [GW_SPAN_CALL] = "call",
    [GW_SPAN_WAIT] = "wait",
    [GW_SPAN_SERVE] = "serve",
    [GW_SPAN_CONTINUATION] = "continuation",
    [GW_SPAN_REPLY] = "reply",
    [GW_SPAN_HANDOFF] = "handoff",
    [GW_SPAN_OP] = "op",
    [GW_SPAN_PASS] = "pass",
    [GW_SPAN_BACKWARD] = "backward",
    [GW_SPAN_GRADIENT] = "gradient",
    [GW_SPAN_OPTIMIZER] = "optimizer",
    [GW_SPAN_COLLECTIVE] = "collective",
};

const char *const gw_call_style_names[GW_STYLE_COUNT] = {[GW_STYLE_SYNC] = "sync",
                                                         [GW_STYLE_ASYNC] = "async",
                                                         [GW_STYLE_REMOTE] = "remote",
                                                         [GW_STYLE_ONE_WAY] = "one-way"};

static void destroy(void *self)
{
    gw_timeline *timeline = self;
    GW_EACH_OF (gw_track, track, timeline->tracks)
        GW_CLEAR(track->samples);
    GW_CLEAR(timeline->tracks);
    GW_CLEAR(timeline->spans);
    GW_CLEAR(timeline->feeds);
    GW_CLEAR(timeline->text);
    free(timeline->kin);
    gw_dict_clear(&timeline->track_indexes, NULL);
    gw_dict_clear(&timeline->text_offsets, NULL);
}

gw_timeline *gw_timeline_create(gw_scope *scope)
{
    gw_timeline *timeline = gw_scope_create(scope, sizeof *timeline, destroy);
    bool has_blanks = timeline && GW_PUSH(timeline->spans, (gw_span){.kind = GW_SPAN_FEED}) &&
                      GW_PUSH(timeline->tracks, (gw_track){.position = INT64_MIN}) &&
                      GW_PUSH(timeline->text, '\0');
    return has_blanks ? timeline : gw_scope_no_memory(scope);
}

static size_t number_in(const gw_dict *dict, gw_key key)
{
    return (uintptr_t)gw_dict_get(dict, key);
}

static bool put_number(gw_dict *dict, gw_key key, size_t number)
{
    return gw_dict_put(dict, key, (void *)number); /* NOLINT(performance-no-int-to-ptr) */
}

gw_track *gw_timeline_track(gw_scope *scope, gw_timeline *timeline, uint32_t id)
{
    size_t index = number_in(&timeline->track_indexes, GW_KEY_OF(id));
    if (index)
        return &timeline->tracks.items[index];
    if (timeline->tracks.count > MOST_TRACKS)
        gw_fail(scope, GW_ERR_LIMIT, "it has more than %d nodes", MOST_TRACKS);
    if (!gw_ok(scope) || !GW_RESERVE(timeline->tracks, 1) ||
        !put_number(&timeline->track_indexes, GW_KEY_OF(id), timeline->tracks.count))
        return gw_scope_no_memory(scope);
    gw_track *track = &timeline->tracks.items[timeline->tracks.count++];
    *track = (gw_track){.id = id, .position = INT64_MAX};
    snprintf(track->name, sizeof track->name, "node %" PRIu32, id);
    return track;
}

uint32_t gw_timeline_intern(gw_scope *scope, gw_timeline *timeline, const char *text)
{
    gw_key key = gw_text_key(text);
    size_t offset = number_in(&timeline->text_offsets, key);
    if (offset || !key.length)
        return (uint32_t)offset;
    offset = timeline->text.count;
    if (offset + key.length > MOST_TEXT)
        gw_fail(scope, GW_ERR_LIMIT, "its names take more than %d MiB", MOST_TEXT >> 20);
    if (!gw_ok(scope) || !GW_RESERVE(timeline->text, key.length + 1) ||
        !put_number(&timeline->text_offsets, key, offset)) {
        gw_scope_no_memory(scope);
        return 0;
    }
    char *copy = memcpy(timeline->text.items + offset, text, key.length + 1);
    timeline->text.count += key.length + 1;
    if (!gw_text_is_utf8(copy, key.length))
        gw_text_make_printable(copy);
    return (uint32_t)offset;
}

static bool is_a_time(gw_time time)
{
    return time >= -GW_LATEST_TRACE_TIME && time <= GW_LATEST_TRACE_TIME;
}

bool gw_timeline_add(gw_scope *scope, gw_timeline *timeline, const gw_span *span)
{
    if (span->kind >= GW_SPAN_FEED || span->style >= GW_STYLE_COUNT || !span->id ||
        !is_a_time(span->start) || !is_a_time(span->end) || !is_a_time(span->arrived) ||
        span->end < span->start || span->amount < 0 || span->amount > GW_LATEST_TRACE_TIME)
        return false;
    if (timeline->spans.count > GW_MOST_TRACE_SPANS)
        gw_fail(scope, GW_ERR_LIMIT, "it has more than %d spans", GW_MOST_TRACE_SPANS);
    if (span->peer)
        gw_timeline_track(scope, timeline, span->peer);
    gw_track *track = gw_timeline_track(scope, timeline, span->node);
    if (gw_ok(scope) && GW_PUSH(timeline->spans, *span))
        track->span_count++;
    else
        gw_scope_no_memory(scope);
    return true;
}

void gw_timeline_add_feed(gw_scope *scope, gw_timeline *timeline, uint64_t from, uint64_t to)
{
    if (timeline->feeds.count >= GW_MOST_TRACE_FEEDS)
        gw_fail(scope, GW_ERR_LIMIT, "its graphs have more than %d edges", GW_MOST_TRACE_FEEDS);
    else if (!GW_PUSH(timeline->feeds, (gw_feed){from, to}))
        gw_scope_no_memory(scope);
}

int64_t gw_timeline_dropped(const gw_timeline *timeline)
{
    int64_t dropped = 0;
    GW_EACH_OF (const gw_track, track, timeline->tracks)
        dropped += track->dropped;
    return dropped;
}

uint32_t gw_span_within(const gw_timeline *timeline, uint64_t index, gw_span_kind kind)
{
    while (index && timeline->spans.items[index].kind != kind)
        index = timeline->kin[index].parent;
    return (uint32_t)index;
}

uint64_t gw_forward_call_of(const gw_timeline *timeline, uint64_t index)
{
    const gw_span *spans = timeline->spans.items;
    index = spans[index].kind == GW_SPAN_BACKWARD ? spans[index].origin : index;
    return spans[gw_span_within(timeline, index, GW_SPAN_SERVE)].origin;
}
