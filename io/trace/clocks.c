#include "io/trace/clocks.h"

/* Two clocks are taken to part by at most one in so many, which is twice a cheap crystal's error.
 */
enum { DRIFT = 5000 };

static int by_time(const void *a, const void *b)
{
    gw_time first = *(const gw_time *)a;
    gw_time second = *(const gw_time *)b;
    return (first > second) - (first < second);
}

/* The last of `count` structs, each starting with a time, that is not after `time`; or -1. */
static ptrdiff_t last_by(const void *items, size_t count, size_t size, gw_time time)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (*(const gw_time *)((const char *)items + middle * size) <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return (ptrdiff_t)low - 1;
}

static void narrow(gw_clock_sample *sample, const gw_clock_sample *neighbour)
{
    gw_time slack = llabs(sample->at - neighbour->at) / DRIFT;
    if (neighbour->least - slack > sample->least)
        sample->least = neighbour->least - slack;
    if (neighbour->most + slack < sample->most)
        sample->most = neighbour->most + slack;
}

/* Leaves the offset in each sample's `least`. */
static void estimate(gw_track *track)
{
    gw_clock_sample *samples = track->samples.items;
    size_t count = track->samples.count;
    bool shares_clock = true;
    for (size_t i = 0; i < count; i++)
        shares_clock &= samples[i].least <= 0 && samples[i].most >= 0;
    if (shares_clock) {
        track->samples.count = 0;
        return;
    }
    qsort(samples, count, sizeof *samples, by_time);
    for (size_t i = 1; i < count; i++)
        narrow(&samples[i], &samples[i - 1]);
    for (size_t i = count - 1; i > 0; i--)
        narrow(&samples[i - 1], &samples[i]);
    for (size_t i = 0; i < count; i++) {
        gw_time half = (samples[i].most - samples[i].least) / 2;
        track->clock_error = llabs(half) > track->clock_error ? llabs(half) : track->clock_error;
        samples[i].least += half;
        /* Whatever the samples say, time must not run backwards. */
        gw_time lowest = i ? samples[i - 1].least - (samples[i].at - samples[i - 1].at) / 2 : 0;
        if (i && samples[i].least < lowest)
            samples[i].least = lowest;
    }
    track->clock_offset = samples[0].least;
}

static gw_time guess(const gw_track *track, gw_time time)
{
    const gw_clock_sample *samples = track->samples.items;
    size_t count = track->samples.count;
    if (!count)
        return time;
    ptrdiff_t at = last_by(samples, count, sizeof *samples, time);
    if (at < 0 || (size_t)at == count - 1)
        return time + samples[at < 0 ? 0 : at].least;
    const gw_clock_sample *before = &samples[at];
    double share = (double)(time - before->at) / (double)(before[1].at - before->at);
    return time + before->least + (gw_time)(share * (double)(before[1].least - before->least));
}

typedef struct arrival {
    gw_time at;
    gw_time shift; /* of its node's clock, from then on */
    const gw_span *cause;
} arrival;

/* The messages that came to one track. */
typedef struct inbox {
    GW_ARRAY(arrival) arrivals;
    size_t settled;
    gw_time wanted_until;
    struct inbox *wanted_by; /* the one that cannot go on until this has settled that far */
    bool is_busy;
} inbox;

static gw_time shifted(const inbox *box, gw_time time)
{
    ptrdiff_t at = last_by(box->arrivals.items, box->settled, sizeof(arrival), time);
    if (at < 0)
        return time;
    const arrival *last = &box->arrivals.items[at];
    gw_time shift = last->shift - (time - last->at) / DRIFT;
    return shift > 0 ? time + shift : time;
}

static bool has_unsettled(const inbox *box, gw_time until)
{
    return box->settled < box->arrivals.count && box->arrivals.items[box->settled].at <= until;
}

/* An arrival's shift depends on its sender's at the time, so the arrivals of all are settled in the
 * order in which they caused each other. Only a damaged trace has a circle of them. */
static void settle(inbox *boxes, inbox *box)
{
    box->wanted_until = GW_NEVER;
    box->wanted_by = NULL;
    while (box) {
        box->is_busy = has_unsettled(box, box->wanted_until);
        if (!box->is_busy) {
            box = box->wanted_by;
            continue;
        }
        arrival *next = &box->arrivals.items[box->settled];
        inbox *sender = &boxes[next->cause->node];
        if (!sender->is_busy && has_unsettled(sender, next->cause->end)) {
            sender->wanted_until = next->cause->end;
            sender->wanted_by = box;
            box = sender;
            continue;
        }
        gw_time left = shifted(sender, next->cause->end);
        gw_time came = shifted(box, next->at);
        next->shift = gw_earlier((left > came ? left : came) - next->at, GW_LATEST_TRACE_TIME);
        box->settled++;
    }
}

static void keep_causes_first(gw_scope *scope, gw_timeline *timeline)
{
    size_t count = timeline->tracks.count;
    inbox *boxes = gw_scope_allocate(scope, count, sizeof *boxes);
    if (!boxes)
        return;
    GW_EACH_OF (const gw_span, span, timeline->spans) {
        const gw_span *cause = &timeline->spans.items[span->cause];
        if (span->cause && cause->node != span->node &&
            !GW_PUSH(boxes[span->node].arrivals, (arrival){span->arrived, 0, cause}))
            gw_scope_no_memory(scope);
    }
    for (size_t i = 0; i < count; i++) {
        if (boxes[i].arrivals.count)
            qsort(boxes[i].arrivals.items, boxes[i].arrivals.count, sizeof(arrival), by_time);
    }
    for (size_t i = 0; i < count; i++)
        settle(boxes, &boxes[i]);
    GW_EACH_OF (gw_span, span, timeline->spans) {
        span->start = shifted(&boxes[span->node], span->start);
        span->end = shifted(&boxes[span->node], span->end);
        span->arrived = shifted(&boxes[span->node], span->arrived);
    }
    for (size_t i = 0; i < count; i++)
        GW_CLEAR(boxes[i].arrivals);
}

static gw_time since(gw_time origin, gw_time time)
{
    return gw_earlier(time - origin,
                      GW_LATEST_TRACE_TIME / 2); /* with room for a reader's rounding */
}

void gw_timeline_align(gw_scope *scope, gw_timeline *timeline, gw_time origin)
{
    if (!gw_ok(scope))
        return;
    GW_EACH_OF (gw_track, track, timeline->tracks)
        estimate(track);
    GW_EACH_OF (gw_span, span, timeline->spans) {
        const gw_track *track = &timeline->tracks.items[span->node];
        span->arrived = guess(track, span->arrived ? span->arrived : span->start);
        span->start = guess(track, span->start);
        span->end = guess(track, span->end);
    }
    keep_causes_first(scope, timeline);
    gw_span *spans = timeline->spans.items;
    gw_time first = origin;
    for (size_t i = 1; i < timeline->spans.count; i++)
        first = gw_earlier(first, gw_earlier(spans[i].start, spans[i].arrived));
    for (size_t i = 1; i < timeline->spans.count; i++) {
        spans[i].start = since(first, spans[i].start);
        spans[i].end = since(first, spans[i].end);
        spans[i].arrived = since(first, spans[i].arrived);
    }
    timeline->began_at -= origin - first;
}
