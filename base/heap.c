#include "base/heap.h"

#include "base/array.h"
#include "base/clock.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STEP = 32, RANK_COUNT = 64, SMALL_CACHE = 32 << 10 };
enum { LARGE_BLOCK = 16 << 20, ARENA_END = 15 << 20 /* less, so that it is not mapped apart */ };

/* Sanitizers must see each free. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
enum { MOST_CACHED_BYTES = 0 };
#else
enum { MOST_CACHED_BYTES = 512 << 10 };
#endif

/* Rank n has blocks of at least n steps, linked through their first bytes. */
static _Thread_local struct {
    void *blocks[RANK_COUNT];
    size_t room;
    unsigned trims_seen;
    bool has_begun, is_on;
} cache;

static pthread_key_t at_thread_exit;
static bool can_cache;
static atomic_uint trims;

static void empty_cache(void *unused)
{
    (void)unused;
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        for (void **block; (block = cache.blocks[rank]); free(block))
            cache.blocks[rank] = *block;
    }
    cache.room = 0;
}

static void create_key(void)
{
    can_cache = pthread_key_create(&at_thread_exit, empty_cache) == 0;
}

static void begin_caching(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    cache.has_begun = true;
    cache.is_on = can_cache && pthread_setspecific(at_thread_exit, &cache) == 0;
    cache.room = cache.is_on ? MOST_CACHED_BYTES : 0;
}

void *gw_allocate(size_t size)
{
    if (!MOST_CACHED_BYTES || size > (RANK_COUNT - 1) * STEP)
        return malloc(size);
    size_t rank = size ? (size + STEP - 1) / STEP : 1;
    void **block = cache.blocks[rank];
    if (!block) {
        if (!cache.has_begun)
            begin_caching();
        return malloc(rank * STEP);
    }
    cache.blocks[rank] = *block;
    cache.room += rank * STEP;
    return block;
}

void gw_free(void *block)
{
    if (!block)
        return;
    size_t rank = malloc_usable_size(block) / STEP;
    if (!rank || rank >= RANK_COUNT || rank * STEP > cache.room) {
        free(block);
        return;
    }
    *(void **)block = cache.blocks[rank];
    cache.blocks[rank] = block;
    cache.room -= rank * STEP;
}

/* malloc_trim leaves the free end of a thread's arena alone. A large block is cut from there. */
static void trim_own_arena(void)
{
    size_t page = (size_t)getpagesize();
    char *block = malloc(ARENA_END + page);
    if (block)
        madvise(block + (-(uintptr_t)block % page), ARENA_END, MADV_DONTNEED);
    free(block);
}

void gw_heap_follow_trims(void)
{
    unsigned so_far = atomic_load_explicit(&trims, memory_order_relaxed);
    if (cache.is_on && cache.trims_seen != so_far)
        trim_own_arena();
    cache.trims_seen = so_far;
}

void gw_heap_rest(void)
{
    if (!MOST_CACHED_BYTES || !cache.is_on)
        return;
    if (MOST_CACHED_BYTES - cache.room > SMALL_CACHE) {
        empty_cache(NULL);
        cache.room = MOST_CACHED_BYTES;
    }
    gw_heap_follow_trims();
}

void gw_heap_expect_large_blocks(void)
{
    void *volatile block = malloc(LARGE_BLOCK);
    free(block);
}

void gw_heap_trim(gw_trimming how)
{
    static struct {
        const gw_time least_pause, pause_in_trims;
        _Atomic gw_time due;
    } paces[] = {[GW_TRIM_NOW_AND_THEN] = {2000 * GW_MILLISECOND, 1000, 0},
                 [GW_TRIM_OFTEN] = {50 * GW_MILLISECOND, 20, 0}};
    gw_time start = gw_now();
    gw_time was_due = paces[how].due;
    if (start < was_due || !atomic_compare_exchange_strong(&paces[how].due, &was_due, GW_NEVER))
        return;
    gw_time worked = gw_thread_time(); /* on a busy machine the clock would count others' turns */
    malloc_trim(0);
    trims++;
    gw_time pause = (gw_thread_time() - worked) * paces[how].pause_in_trims;
    paces[how].due = start + (pause > paces[how].least_pause ? pause : paces[how].least_pause);
}

static size_t limit_in(const char *path)
{
    char text[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    size_t limit = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return limit ? limit : SIZE_MAX;
}

size_t gw_memory_size(void)
{
    size_t of_cgroup = gw_smaller(limit_in("/sys/fs/cgroup/memory.max"),
                                  limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    return gw_smaller((size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE), of_cgroup);
}

size_t gw_resident_size(bool at_peak)
{
    const char *label = at_peak ? "VmHWM:" : "VmRSS:";
    char line[128];
    size_t kib = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, label, strlen(label)) == 0)
            kib = strtoull(line + strlen(label), NULL, 10);
    }
    if (status)
        fclose(status);
    return kib << 10;
}
