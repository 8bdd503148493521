#include "cli/bench/timing.h"

#include "base/array.h"
#include "base/clock.h"

enum { LEAST_WARM_UPS = 3, LEAST_REPEATS = 5 };

/* With the scope's beginning and its end, which is where results are freed. */
static gw_time time_one(gw_scope *scope, const gw_workload *workload, gw_bench *bench)
{
    gw_time began = gw_now();
    gw_scope *repeat = gw_scope_nest(scope, NULL);
    gw_value *result = workload->repeat(repeat, bench);
    if (bench->is_on_gpu)
        gw_gpu_wait(repeat, NULL);
    gw_time paused = gw_now();
    if (!workload->is_right(repeat, bench, result))
        gw_fail(repeat, GW_ERR_FAILED, "the result is wrong");
    began += gw_now() - paused;
    gw_status status = gw_scope_end(repeat);
    if (status != GW_OK)
        gw_fail(scope, status, "%s", gw_last_error());
    return gw_now() - began;
}

static int ascending(const void *a, const void *b)
{
    return (*(const gw_time *)a > *(const gw_time *)b) -
           (*(const gw_time *)a < *(const gw_time *)b);
}

gw_timing gw_time_workload(gw_scope *scope, const gw_workload *workload, gw_bench *bench,
                           int64_t start, int64_t milliseconds)
{
    for (int i = 0; gw_scope_status(scope) == GW_OK && (i < LEAST_WARM_UPS || gw_now() < start);
         i++)
        time_one(scope, workload, bench);
    GW_ARRAY(gw_time) times = {0};
    gw_time end = start + milliseconds * GW_MILLISECOND;
    while (gw_scope_status(scope) == GW_OK && (times.count < LEAST_REPEATS || gw_now() < end)) {
        if (!GW_PUSH(times, time_one(scope, workload, bench)))
            gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory");
    }
    gw_timing timing = {.repeats = (int64_t)times.count};
    if (times.items && gw_scope_status(scope) == GW_OK) {
        qsort(times.items, times.count, sizeof(gw_time), ascending);
        gw_time median = times.items[times.count / 2];
        gw_time p99 = times.items[times.count * 99 / 100];
        timing.median_us = (double)median / 1e3;
        timing.p99_us = (double)p99 / 1e3;
        timing.calls_per_second = workload->calls * 1e6 / timing.median_us;
    }
    GW_CLEAR(times);
    return timing;
}
