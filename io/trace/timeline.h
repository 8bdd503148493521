/* A whole trace in memory. A reader adds tracks and spans as they come, and then resolves it. */
#pragma once

#include "base/dict.h"
#include "base/spans.h"

#include <gradwire/node.h>

/* Later spans are counted and left out, so that the file still opens in a viewer. */
enum { GW_MOST_TRACE_SPANS = 2000000, GW_MOST_TRACE_FEEDS = 2 * GW_MOST_TRACE_SPANS };

/* No time in a trace is further from 0 than this, so sums of a few cannot overflow. */
#define GW_LATEST_TRACE_TIME (INT64_C(1) << 59)

/* At the time `at` on a node's clock, the collector's was ahead by something between these two. */
typedef struct gw_clock_sample {
    gw_time at, least, most;
} gw_clock_sample;

/* One life of one node. */
typedef struct gw_track {
    uint32_t id;
    char name[GW_MAX_NODE_NAME + 16]; /* a later life of a name has a number after it */
    int64_t position;                 /* tracks are shown in this order */
    int64_t dropped;
    bool is_complete; /* it handed in its last spans */
    size_t span_count;
    gw_time clock_offset, clock_error; /* what was added to its times, and how sure that is */
    GW_ARRAY(gw_clock_sample) samples;
} gw_track;

/* An edge of the backward graph. */
typedef struct gw_feed {
    uint64_t from, to;
} gw_feed;

/* A span's place among those of its thread. Spans at the top have no parent. */
typedef struct gw_kin {
    uint32_t parent, previous, last_child;
    /* It overlaps another without nesting, as the scopes of a program may, and so has no place. Its
     * parent and previous are then what its thread was in, and had last finished, at its end. */
    bool is_loose;
} gw_kin;

/* Once it is resolved, ids, causes, origins and feeds are indexes of spans, and nodes and peers are
 * indexes of tracks. The first of each is a blank that stands for none. Spans are in the order of
 * their tracks, threads and starts, and feeds in the order of `from`. */
typedef struct gw_timeline {
    gw_object object;
    int64_t began_at; /* nanoseconds since 1970, at the time 0 */
    GW_ARRAY(gw_track) tracks;
    GW_ARRAY(gw_span) spans;
    GW_ARRAY(gw_feed) feeds;
    GW_ARRAY(char) text;
    gw_kin *kin; /* for each span */
    gw_dict track_indexes, text_offsets;
} gw_timeline;

/* The scope owns it. Errors go to the scope. */
gw_timeline *gw_timeline_create(gw_scope *scope);

/* Finds or adds it. The pointer holds until the next such call. NULL on failure. */
gw_track *gw_timeline_track(gw_scope *scope, gw_timeline *timeline, uint32_t id);

/* The same text always has the same offset. What is not UTF-8 becomes '?'. */
uint32_t gw_timeline_intern(gw_scope *scope, gw_timeline *timeline, const char *text);

/* False, with no error, if its fields are out of range. Past the limits it fails the scope. */
bool gw_timeline_add(gw_scope *scope, gw_timeline *timeline, const gw_span *span);
void gw_timeline_add_feed(gw_scope *scope, gw_timeline *timeline, uint64_t from, uint64_t to);

void gw_timeline_resolve(gw_scope *scope, gw_timeline *timeline);

int64_t gw_timeline_dropped(const gw_timeline *timeline);

static inline const char *gw_timeline_text(const gw_timeline *timeline, uint32_t offset)
{
    return timeline->text.items + offset;
}

static inline const char *gw_span_name(const gw_timeline *timeline, uint64_t index)
{
    return gw_timeline_text(timeline, timeline->spans.items[index].name);
}

static inline const char *gw_track_name(const gw_timeline *timeline, uint32_t index)
{
    return timeline->tracks.items[index].name;
}

static inline gw_time gw_span_duration(const gw_span *span)
{
    return span->end - span->start;
}

/* The nearest of that kind among the span and those around it, or 0. */
uint32_t gw_span_within(const gw_timeline *timeline, uint64_t index, gw_span_kind kind);

/* The call in whose function a span's work, or the forward op of a backward one, was done. */
uint64_t gw_forward_call_of(const gw_timeline *timeline, uint64_t index);

extern const char *const gw_span_kind_names[GW_SPAN_FEED];
extern const char *const gw_call_style_names[GW_STYLE_COUNT];
