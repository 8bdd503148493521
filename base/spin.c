#include "base/spin.h"

#include "base/text.h"
#include "base/thread.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GRIP = 8 * GW_MICROSECOND, /* on the core, before others are let in */
    PAUSES = 6,
    MOST_WEAK_GRIPS = 8,
    MOST_HALVINGS = 4,
    RETRY_AFTER_MISSES = 16,
    LONG_ABSENCE = 2000 * GW_MICROSECOND,
    SHORTEST_PAUSE = 2 * GW_MILLISECOND,
    LONGEST_PAUSE = 256 * GW_MILLISECOND,
};

static gw_time longest_spin;

static _Thread_local struct {
    unsigned misses; /* in a row */
    bool has_missed;
    unsigned weak_grips; /* in a row */
    bool has_yielded;
    gw_time pause, resumes_at;
} history;

static void read_limit(void)
{
    int64_t microseconds;
    const char *text = getenv("GRADWIRE_SPIN_US");
    if (!text || !gw_text_to_int(text, 0, GW_LONGEST_SPIN_US, &microseconds))
        /* In a container, spinning uses up the time that the work needs. */
        microseconds = gw_core_quota() < 2 ? 0 : GW_USUAL_SPIN_US;
    longest_spin = microseconds * GW_MICROSECOND;
}

gw_spin gw_spin_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_limit);
    history.misses = history.has_missed ? (history.misses + 1) % RETRY_AFTER_MISSES : 0;
    history.weak_grips = history.has_yielded ? (history.weak_grips + 1) % MOST_WEAK_GRIPS : 0;
    history.has_missed = history.has_yielded = false;
    gw_time now = gw_now();
    gw_time length =
        longest_spin >> (history.misses < MOST_HALVINGS ? history.misses : MOST_HALVINGS);
    return (gw_spin){.now = now,
                     .grips_until = history.weak_grips < 2 ? now + GRIP : now,
                     .until = now < history.resumes_at ? now : now + length};
}

/* A thread that computes keeps the core for a whole time slice once it is given it, whereas a
 * sleeper would have taken it back on waking. */
static void stand_back(gw_time now)
{
    bool is_again = now - history.resumes_at < history.pause + 4 * SHORTEST_PAUSE;
    history.pause = is_again ? gw_earlier(2 * history.pause, LONGEST_PAUSE) : SHORTEST_PAUSE;
    history.resumes_at = now + history.pause;
}

/* Leaves the core's units to its other hardware thread. */
static void relax(void)
{
    for (int i = 0; i < PAUSES; i++) {
#if defined __x86_64__ || defined __i386__
        __builtin_ia32_pause();
#elif defined __aarch64__
        __asm__ volatile("yield");
#endif
    }
}

bool gw_spin_on(gw_spin *spin)
{
    gw_time before = spin->now;
    if (before >= spin->until) {
        history.has_missed = true;
        return false;
    }
    if (before < spin->grips_until) {
        relax();
        spin->now = gw_now();
        return true;
    }
    history.has_yielded = true;
    sched_yield();
    spin->now = gw_now();
    if (spin->now - before > LONG_ABSENCE)
        stand_back(spin->now);
    return true;
}
