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

static void a_buffer_adopts_the_bytes_of_one_of_its_size_and_keeps_them_alive(void **state)
{
    (void)state;
    gw_buffer *buffer = gw_buffer_create(8 * MIB);
    gw_buffer *shorter = gw_buffer_create(MIB);
    gw_buffer *source = gw_buffer_create(8 * MIB);
    char *bytes = source->bytes;
    assert_false(gw_buffer_adopt(buffer, shorter));
    assert_true(gw_buffer_adopt(buffer, source));
    assert_ptr_equal(buffer->bytes, bytes);
    gw_object_release(shorter);
    gw_object_release(source);
    gw_buffers_trim(gw_deadline_after(2001));
    assert_true(is_mapped(bytes));
    gw_object_release(buffer);
    gw_buffers_trim(gw_deadline_after(2001));
    assert_false(is_mapped(bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_used_again_until_it_has_lain_for_a_while),
        cmocka_unit_test(old_blocks_make_way_for_new_ones),
        cmocka_unit_test(a_buffer_adopts_the_bytes_of_one_of_its_size_and_keeps_them_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
