/* What the library needs of threads beyond pthreads itself. */
#pragma once

#include "base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Starts a thread with all signals blocked, so that they go to the program's own threads. */
bool gw_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The same for those that another library starts between these two. */
sigset_t gw_signals_block(void);
void gw_signals_restore(const sigset_t *before);

/* False once the deadline has passed. */
bool gw_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, gw_time deadline);

/* For its holder: whether another thread is, or has just been, asleep in waiting for it. */
bool gw_mutex_is_wanted(const pthread_mutex_t *mutex);

/* The cores that this process may run on. */
int gw_core_count(void);

/* The whole cores' worth of time that its cgroup allows, which may be 0. INT_MAX for no limit. */
int gw_core_quota(void);
