/* Makes the library's allocations fail on cue. The linker sends them here: those from libc, and
 * those that msgpack-c and libzmq make for it and can report. */
#pragma once

#include "base/clock.h"

#include <stdatomic.h>
#include <stdbool.h>

/* All zeros is none. It may lie in shared memory, for another process to cue. */
typedef struct shortage {
    /* The allocations that are left, or once it has struck minus the time at which it is over. It
     * is one word so that nothing can strike after shortage_end. */
    _Atomic int64_t state;
    _Atomic gw_time duration;
} shortage;

/* Has this process's allocations follow it. Call it before there are threads. */
void shortage_obey(shortage *plan);

/* The nth allocation from now fails, and so do all in the milliseconds after that. */
void shortage_begin(shortage *plan, long nth, int64_t milliseconds);

bool shortage_has_struck(const shortage *plan);

/* Returns whether it had. */
bool shortage_end(shortage *plan);
