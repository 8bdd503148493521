/* Durations, counted in four buckets to each doubling from 1 µs to about a minute. All zeros is an
 * empty one. Not thread-safe. */
#pragma once

#include "base/value.h"

enum { GW_BUCKETS_PER_DOUBLING = 4, GW_BUCKET_COUNT = 26 * GW_BUCKETS_PER_DOUBLING + 2 };

typedef struct gw_histogram {
    gw_time total;
    int64_t counts[GW_BUCKET_COUNT];
} gw_histogram;

void gw_histogram_add(gw_histogram *histogram, gw_time duration);
int64_t gw_histogram_count(const gw_histogram *histogram);

/* A bucket has the durations below this, from that of the bucket before. The last has no end. */
gw_time gw_bucket_end(size_t bucket);

/* The duration that this share of them are below, to within its bucket. 0 if it is empty. */
gw_time gw_histogram_percentile(const gw_histogram *histogram, double share);

/* As [total, bucket, count, bucket, count, ...], without the empty buckets. */
gw_value *gw_histogram_to_list(gw_scope *scope, const gw_histogram *histogram);
/* Adds such a list so many times, which may be -1. */
void gw_histogram_merge(gw_scope *scope, gw_histogram *histogram, gw_value *list, int64_t times);
