#include "base/heap.h"
#include "tests/support/check.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCK = 8 << 10, BLOCK_COUNT = 1024 };

typedef struct residence {
    bool before_trim, after_trim;
} residence;

static bool is_resident(char *address)
{
    unsigned char flags = 0;
    return mincore(address - (uintptr_t)address % (size_t)getpagesize(), 1, &flags) == 0 &&
           flags & 1;
}

static void *peak_and_rest(void *result)
{
    residence *seen = result;
    char *blocks[BLOCK_COUNT];
    gw_free(gw_allocate(1)); /* as any thread of a node has */
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        blocks[i] = memset(gw_allocate(BLOCK), 1, BLOCK);
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        gw_free(blocks[i]);
    gw_heap_rest();
    seen->before_trim = is_resident(blocks[BLOCK_COUNT / 2]);
    gw_heap_trim(GW_TRIM_NOW_AND_THEN);
    gw_heap_rest();
    seen->after_trim = is_resident(blocks[BLOCK_COUNT / 2]);
    return NULL;
}

static void a_thread_that_rests_after_a_trim_gives_back_its_peak(void **state)
{
    (void)state;
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    print_message("Skipped: a sanitizer's malloc has no arenas\n");
    skip();
#endif
    pthread_t thread;
    residence seen;
    gw_heap_expect_large_blocks();
    assert_int_equal(pthread_create(&thread, NULL, peak_and_rest, &seen), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(seen.before_trim);
    assert_false(seen.after_trim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_rests_after_a_trim_gives_back_its_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
