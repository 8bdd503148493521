/* Many worker processes that call one server at once. */
#pragma once

#include "cli/bench/timing.h"

/* Starts bench->size workers, which join at `address`. The rate is that of all together, the median
 * is the mean of theirs, and the 99th percentile is the worst. */
gw_timing gw_time_crowd(gw_scope *scope, const gw_bench *bench, const char *address,
                        int64_t milliseconds);
