#include "base/thread.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

sigset_t gw_signals_block(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    /* A fault must still reach the program's crash handler or a sanitizer. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void gw_signals_restore(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

bool gw_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t signals = gw_signals_block();
    int failure = pthread_create(thread, NULL, run, argument);
    gw_signals_restore(&signals);
    return failure == 0;
}

bool gw_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, gw_time deadline)
{
    if (deadline == GW_NEVER)
        return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = gw_timespec(deadline);
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) == 0;
}

/* POSIX has no way to ask. glibc's futex is 1 while it is held, and 2 once someone waits. */
bool gw_mutex_is_wanted(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) > 1;
}

int gw_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

int gw_core_quota(void)
{
    char text[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return INT_MAX;
    char *rest = fgets(text, sizeof text, file);
    fclose(file);
    long long quota = rest ? strtoll(text, &rest, 10) : 0;
    long long period = quota > 0 ? strtoll(rest, NULL, 10) : 0;
    return period > 0 && quota / period < INT_MAX ? (int)(quota / period) : INT_MAX;
}
