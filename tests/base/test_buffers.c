#include "base/buffer.h"
#include "tests/support/check.h"

#include <sys/mman.h>

enum { MIB = 1 << 20 };

/* Gives where it was. */
static char *use_buffer(size_t size)
{
    gw_buffer *buffer = gw_buffer_create(size);
    assert_non_null(buffer);
    char *bytes = buffer->bytes;
    assert_int_equal((uintptr_t)bytes % 64, 0);
    bytes[0] = bytes[size - 1] = 1;
    gw_object_release(buffer);
    return bytes;
}

static bool is_mapped(char *page)
{
    return msync(page, 1, MS_ASYNC) == 0;
}

static void a_block_is_used_again_until_it_has_lain_for_a_while(void **state)
{
    (void)state;
    gw_time before = gw_now();
    char *block = use_buffer(8 * MIB);
    gw_buffers_trim(before);
    assert_true(is_mapped(block));
    assert_ptr_equal(use_buffer(8 * MIB - 1000), block);
    gw_buffers_trim(gw_deadline_after(2001));
    assert_false(is_mapped(block));
}

static void old_blocks_make_way_for_new_ones(void **state)
{
    (void)state;
    char *oldest = use_buffer(96 * MIB);
    char *older = use_buffer(128 * MIB);
    assert_true(is_mapped(oldest));
    char *newest = use_buffer(64 * MIB);
    assert_true(!is_mapped(oldest) && is_mapped(older) && is_mapped(newest));
    assert_false(is_mapped(use_buffer(513 * (size_t)MIB)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_used_again_until_it_has_lain_for_a_while),
        cmocka_unit_test(old_blocks_make_way_for_new_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
