#include "base/histogram.h"

enum { FIRST_DOUBLING = 10, FRACTION_BITS = 2 };
_Static_assert(1 << FRACTION_BITS == GW_BUCKETS_PER_DOUBLING, "a bucket is a value of those bits");

void gw_histogram_add(gw_histogram *histogram, gw_time duration)
{
    size_t bucket = 0;
    if (duration >= 1 << FIRST_DOUBLING) {
        int doubling = 63 - __builtin_clzll((uint64_t)duration);
        size_t fraction = (size_t)duration >> (doubling - FRACTION_BITS) & 3;
        bucket = 1 + (size_t)(doubling - FIRST_DOUBLING) * GW_BUCKETS_PER_DOUBLING + fraction;
    }
    histogram->counts[gw_smaller(bucket, GW_BUCKET_COUNT - 1)]++;
    histogram->total += duration > 0 ? duration : 0;
}

int64_t gw_histogram_count(const gw_histogram *histogram)
{
    int64_t count = 0;
    for (size_t i = 0; i < GW_BUCKET_COUNT; i++)
        count += histogram->counts[i];
    return count;
}

gw_time gw_bucket_end(size_t bucket)
{
    gw_time quarters = GW_BUCKETS_PER_DOUBLING + (gw_time)(bucket % GW_BUCKETS_PER_DOUBLING);
    return quarters << (FIRST_DOUBLING - FRACTION_BITS + bucket / GW_BUCKETS_PER_DOUBLING);
}

gw_time gw_histogram_percentile(const gw_histogram *histogram, double share)
{
    double left = share * (double)gw_histogram_count(histogram);
    for (size_t i = 0; i < GW_BUCKET_COUNT; i++) {
        double here = (double)histogram->counts[i];
        gw_time low = i ? gw_bucket_end(i - 1) : 0;
        if (here > 0 && left <= here)
            return low + (gw_time)((double)(gw_bucket_end(i) - low) * left / here);
        left -= here;
    }
    return 0;
}

gw_value *gw_histogram_to_list(gw_scope *scope, const gw_histogram *histogram)
{
    gw_row items = {.scope = scope};
    gw_row_add(&items, gw_int(scope, histogram->total));
    for (size_t i = 0; i < GW_BUCKET_COUNT; i++) {
        if (histogram->counts[i])
            gw_row_extend(&items,
                          GW_ARGS(gw_int(scope, (int64_t)i), gw_int(scope, histogram->counts[i])));
    }
    return gw_list(scope, gw_row_args(&items));
}

void gw_histogram_merge(gw_scope *scope, gw_histogram *histogram, gw_value *list, int64_t times)
{
    gw_args items = gw_items(scope, list);
    uint64_t total = (uint64_t)(times * gw_int_arg(scope, items, 0, 0, INT64_MAX));
    histogram->total = (gw_time)((uint64_t)histogram->total + total);
    for (size_t i = 1; i < items.count && i < 2 * GW_BUCKET_COUNT; i += 2)
        histogram->counts[gw_int_arg(scope, items, i, 0, GW_BUCKET_COUNT - 1)] +=
            times * gw_int_arg(scope, items, i + 1, 0, INT64_C(1) << 44);
}
