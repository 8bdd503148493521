#include "base/spans.h"

#include <string.h>
#include <unistd.h>

enum {
    MOST_UNCOLLECTED_SPANS = 1 << 17,
    MOST_UNCOLLECTED_TEXT = 8 << 20,
    COUNTER_BITS = 35, /* of an id; the rest are its node's */
};

void gw_spans_open(gw_spans *spans, uint32_t node, size_t trace, gw_trace_wishes wishes)
{
    gw_traces own = (gw_traces)(1U << trace);
    gw_spans_close(spans, trace);
    if (!spans->last_id)
        spans->last_id = (uint64_t)node << COUNTER_BITS;
    /* What outlived an earlier trace of this number is not this one's. */
    pthread_mutex_lock(&spans->lock);
    GW_EACH_OF (gw_span, span, spans->recorded.spans)
        span->traces &= (gw_traces)~own;
    spans->recorded.dropped[trace] = 0;
    pthread_mutex_unlock(&spans->lock);
    spans->open |= own;
    spans->detailed |= wishes.wants_details ? own : 0;
    spans->every[trace] = wishes.every;
    spans->everything |= wishes.wants_everything ? own : 0;
}

void gw_spans_close(gw_spans *spans, size_t trace)
{
    gw_traces others = (gw_traces) ~(1U << trace);
    spans->everything &= others;
    spans->every[trace] = 0;
    spans->detailed &= others;
    spans->open &= others;
}

void gw_spans_swap(gw_spans *spans, gw_span_batch *batch)
{
    gw_span_batch spare = *batch;
    spare.spans.count = spare.text.count = 0;
    memset(spare.dropped, 0, sizeof spare.dropped);
    pthread_mutex_lock(&spans->lock);
    *batch = spans->recorded;
    spans->recorded = spare;
    pthread_mutex_unlock(&spans->lock);
}

void gw_span_batch_clear(gw_span_batch *batch)
{
    GW_CLEAR(batch->spans);
    GW_CLEAR(batch->text);
}

gw_traces gw_spans_sample(const gw_spans *spans, int64_t step)
{
    unsigned wanting = 0;
    for (size_t trace = 0; spans->open >> trace; trace++) {
        int64_t every = spans->every[trace];
        wanting |= (unsigned)(every && step % every == 0) << trace;
    }
    return (gw_traces)wanting;
}

uint64_t gw_spans_next_id(gw_spans *spans)
{
    uint64_t id = atomic_fetch_add_explicit(&spans->last_id, 1, memory_order_relaxed) + 1;
    return id & ((UINT64_C(1) << GW_SPAN_ID_BITS) - 1);
}

static uint32_t this_thread(void)
{
    static _Thread_local uint32_t thread;
    if (!thread)
        thread = (uint32_t)gettid();
    return thread;
}

void gw_span_start(gw_spans *spans, gw_span *span, gw_span_kind kind, gw_traces traces)
{
    *span = (gw_span){.id = gw_spans_next_id(spans),
                      .thread = this_thread(),
                      .kind = (uint8_t)kind,
                      .traces = traces};
    span->start = gw_now();
}

/* There is room for it. */
static uint32_t add_text(gw_span_batch *batch, const char *text, size_t size)
{
    if (size <= 1)
        return 0;
    memcpy(batch->text.items + batch->text.count, text, size);
    batch->text.count += size;
    return (uint32_t)(batch->text.count - size);
}

void gw_span_record(gw_spans *spans, gw_span *span, const char *name, const char *details)
{
    span->end = span->end ? span->end : gw_now();
    size_t name_size = strlen(name) + 1;
    size_t details_size = details ? strlen(details) + 1 : 0;
    gw_span_batch *batch = &spans->recorded;
    pthread_mutex_lock(&spans->lock);
    if (batch->spans.count < MOST_UNCOLLECTED_SPANS && batch->text.count < MOST_UNCOLLECTED_TEXT &&
        GW_RESERVE(batch->spans, 1) && GW_RESERVE(batch->text, 1 + name_size + details_size)) {
        if (!batch->text.count)
            batch->text.items[batch->text.count++] = '\0';
        span->name = add_text(batch, name, name_size);
        span->details = add_text(batch, details, details_size);
        batch->spans.items[batch->spans.count++] = *span;
        /* The next places were last read on another core, and unlocking waits for the stores. */
        const char *next = (const char *)(batch->spans.items + batch->spans.count);
        for (size_t ahead = 0;
             batch->spans.count + 3 < batch->spans.capacity && ahead <= 2 * sizeof *span;
             ahead += 64)
            __builtin_prefetch(next + ahead, 1);
    } else if (span->kind != GW_SPAN_FEED) {
        for (size_t trace = 0; trace < GW_MOST_TRACES; trace++)
            batch->dropped[trace] += span->traces >> trace & 1;
    }
    pthread_mutex_unlock(&spans->lock);
}

gw_cause gw_spans_hand_off(gw_spans *spans, gw_traces traces, const char *name)
{
    if (!traces)
        return (gw_cause){0};
    gw_span span;
    gw_span_start(spans, &span, GW_SPAN_HANDOFF, traces);
    span.end = span.start;
    gw_span_record(spans, &span, name, NULL);
    return (gw_cause){span.id, span.end};
}
