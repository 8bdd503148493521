/* Repeating a workload against the clock. Errors go to the scope. */
#pragma once

#include "cli/bench/workloads.h"

typedef struct gw_timing {
    double median_us, p99_us; /* of one repeat */
    int64_t repeats;
    double calls_per_second; /* 0 unless the workload is reported as a rate */
} gw_timing;

/* Warms up until `start`, on the monotonic clock, and for a few repeats at least. Then measures for
 * so long, and for five repeats at least. */
gw_timing gw_time_workload(gw_scope *scope, const gw_workload *workload, gw_bench *bench,
                           int64_t start, int64_t milliseconds);
