#include "base/clock.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * GW_MILLISECOND + now.tv_nsec;
}

gw_time gw_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

gw_time gw_rough_now(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

gw_time gw_thread_time(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

int64_t gw_wall_clock(void)
{
    return read_clock(CLOCK_REALTIME);
}

gw_time gw_later_by(gw_time start, int64_t milliseconds)
{
    return milliseconds > GW_NEVER / GW_MILLISECOND / 2 ? GW_NEVER
                                                        : start + milliseconds * GW_MILLISECOND;
}

gw_time gw_deadline_after(int64_t milliseconds)
{
    return gw_later_by(gw_now(), milliseconds);
}

int64_t gw_milliseconds_until(gw_time deadline)
{
    if (deadline == GW_NEVER)
        return INT64_MAX;
    int64_t left = deadline - gw_now();
    return left > 0 ? (left + GW_MILLISECOND - 1) / GW_MILLISECOND : 0;
}
