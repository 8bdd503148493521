#include "base/spans.h"

#include "base/clock.h"
#include "base/text.h"

#include <unistd.h>

enum { MOST_UNCOLLECTED_SPANS = 1 << 16, ARROW_COUNTER_BITS = 40 };

static bool is_on(const gw_spans *spans)
{
    return spans && atomic_load_explicit(&spans->enabled, memory_order_acquire);
}

static void record(gw_spans *spans, gw_span *span)
{
    static _Thread_local int64_t thread;
    if (!thread)
        thread = gettid();
    span->thread = thread;
    pthread_mutex_lock(&spans->lock);
    if (spans->recorded.count >= MOST_UNCOLLECTED_SPANS || !GW_PUSH(spans->recorded, *span))
        spans->dropped++;
    pthread_mutex_unlock(&spans->lock);
}

void gw_spans_enable(gw_spans *spans, uint32_t node)
{
    atomic_store(&spans->last_arrow, (uint64_t)node << ARROW_COUNTER_BITS);
    atomic_store(&spans->enabled, true);
}

gw_span_list gw_spans_take(gw_spans *spans, int64_t *dropped)
{
    pthread_mutex_lock(&spans->lock);
    gw_span_list taken = spans->recorded;
    *dropped = spans->dropped;
    spans->recorded = (gw_span_list){0};
    spans->dropped = 0;
    pthread_mutex_unlock(&spans->lock);
    return taken;
}

int64_t gw_span_begin(const gw_spans *spans)
{
    return is_on(spans) ? gw_wall_clock() : 0;
}

void gw_span_end(gw_spans *spans, int64_t start, gw_span_category category, const char *name)
{
    if (!start)
        return;
    gw_span span = {.category = category, .start = start, .duration = gw_wall_clock() - start};
    gw_text_copy(span.name, sizeof span.name, name);
    record(spans, &span);
}

static void record_arrow(gw_spans *spans, gw_span_kind kind, gw_span_category category,
                         uint64_t arrow)
{
    record(
        spans,
        &(gw_span){.kind = kind, .category = category, .start = gw_wall_clock(), .arrow = arrow});
}

uint64_t gw_arrow_start(gw_spans *spans, gw_span_category category, uint64_t arrow)
{
    if (!is_on(spans))
        return 0;
    if (!arrow)
        arrow = atomic_fetch_add(&spans->last_arrow, 1) + 1;
    record_arrow(spans, GW_SPAN_ARROW_START, category, arrow);
    return arrow;
}

void gw_arrow_end(gw_spans *spans, gw_span_category category, uint64_t arrow)
{
    if (arrow && is_on(spans))
        record_arrow(spans, GW_SPAN_ARROW_END, category, arrow);
}
