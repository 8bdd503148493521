/* Time and deadlines. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Nanoseconds on the monotonic clock. */
typedef int64_t gw_time;

#define GW_NEVER INT64_MAX
#define GW_MICROSECOND INT64_C(1000)
#define GW_MILLISECOND INT64_C(1000000)

gw_time gw_now(void);

/* The same, up to a few milliseconds behind, at a fifth of the cost. */
gw_time gw_rough_now(void);

/* How long this thread has had a core. */
gw_time gw_thread_time(void);

/* Nanoseconds since 1970, for times that other processes read. */
int64_t gw_wall_clock(void);

/* GW_NEVER when it is too far off to count. */
gw_time gw_deadline_after(int64_t milliseconds);

/* The same from another time than now. */
gw_time gw_later_by(gw_time start, int64_t milliseconds);

/* Rounded up, and never negative. INT64_MAX for GW_NEVER. */
int64_t gw_milliseconds_until(gw_time deadline);

static inline gw_time gw_earlier(gw_time a, gw_time b)
{
    return a < b ? a : b;
}

static inline struct timespec gw_timespec(gw_time time)
{
    const int64_t second = 1000 * GW_MILLISECOND;
    return (struct timespec){.tv_sec = time / second, .tv_nsec = time % second};
}
