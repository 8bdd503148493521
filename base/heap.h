/* malloc with a cache for each thread. A burst of calls takes hundreds of small blocks and then
 * frees them all, which is far more than malloc's own cache holds.
 *
 * The blocks are malloc's, so either pair of functions can free what the other gave. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NULL when out of memory. */
void *gw_allocate(size_t size);
/* Accepts NULL. */
void gw_free(void *block);

/* For a thread that may sleep for long: gives its cache back, unless that is small, and follows
 * the trims. */
void gw_heap_rest(void);

/* Has malloc keep freed memory of a few MiB at hand, as it does by itself once a program has freed
 * a large block. It changes nothing if the program has tuned malloc. */
void gw_heap_expect_large_blocks(void);

typedef enum gw_trimming {
    GW_TRIM_NOW_AND_THEN, /* every 2 s at most, and for at most 0.1% of the time */
    GW_TRIM_OFTEN,        /* every 50 ms, and 5% */
} gw_trimming;

/* Gives back the free pages in malloc's arenas, of which each would otherwise keep its own peak for
 * ever. Call it as often as you like. */
void gw_heap_trim(gw_trimming how);
/* Each thread has to do its own part of that. It is quick if there has been none since. */
void gw_heap_follow_trims(void);

/* The bytes that this process could have: the machine's, or fewer if its cgroup says so. */
size_t gw_memory_size(void);

/* The bytes that it has in memory now, or the most that it has had. 0 if that cannot be read. */
size_t gw_resident_size(bool at_peak);
