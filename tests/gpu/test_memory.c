/* A GPU's memory: the cache, its figures, running out, and a program's own allocator. */
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/staging.h"
#include "tests/support/gpus.h"
#include "tests/support/shell.h"

enum { MIB = 1 << 20 };

static gw_value *bytes_of(gw_scope *scope, int64_t count, double number)
{
    return gw_full(scope, GW_U8, GW_SHAPE(count), number);
}

static void use_and_free(gw_scope *scope, int64_t count)
{
    gw_scope *brief = gw_scope_nest(scope, NULL);
    gw_empty(brief, GW_U8, GW_SHAPE(count));
    assert_ok(gw_scope_end(brief));
}

GPU_TEST(a_block_is_used_again_and_the_figures_say_so)
{
    gw_gpu_empty_cache(scope, NULL);
    int64_t hits = gpu_figure("cuda", "cache_hits");
    use_and_free(scope, MIB);
    assert_int_equal(gpu_figure("cuda", "cached_bytes"), MIB);
    gw_scope *layer = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.label = "layer \"1\""));
    gw_empty(layer, GW_U8, GW_SHAPE(MIB - 5));
    use_and_free(scope, 1);
    assert_int_equal(gpu_figure("cuda", "cache_hits"), hits + 1);
    assert_int_equal(gpu_figure("cuda", "used_bytes"), MIB - 5);
    assert_int_equal(gpu_figure("cuda", "peak_used_bytes"), MIB);
    assert_int_equal(gpu_figure("cuda", "reserved_bytes"), MIB + 512);
    gw_args blocks = gw_items(scope, gw_gpu_snapshot(scope, NULL));
    assert_int_equal(blocks.count, 2);
    assert_int_equal(gw_as_int(scope, gw_get(scope, blocks.items[0], "used_bytes")), 0);
    assert_int_equal(gw_as_int(scope, gw_get(scope, blocks.items[1], "bytes")), MIB);
    assert_string_equal(gw_as_string(scope, gw_get(scope, blocks.items[1], "label")),
                        "layer \"1\"");
    assert_ok(gw_scope_end(layer));
}

GPU_TEST(a_block_that_work_still_needs_is_neither_overwritten_nor_freed)
{
    gw_value *sums[2];
    for (int i = 0; i < 2; i++) {
        gw_scope *brief = gw_scope_nest(scope, NULL);
        sums[i] = gw_scope_return(brief, scope, gw_sum(brief, bytes_of(brief, 5000, 1 + i)));
    }
    gw_gpu_empty_cache(scope, NULL);
    assert_int_equal(gw_as_int(scope, sums[0]), 5000);
    assert_int_equal(gw_as_int(scope, sums[1]), 10000);
}

static gw_buffer *stage(gw_scope *scope, gw_value *tensor)
{
    gw_buffer *staged = gw_gpu_stage(((gw_tensor *)tensor)->buffer, &scope->error);
    assert_ok(gw_scope_status(scope));
    return staged;
}

GPU_TEST(a_tensor_on_its_way_out_comes_in_pieces_and_as_it_was)
{
    gpu_double_control *control = find_double();
    size_t downloaded = control ? control->downloaded : 0;
    gw_value *x = bytes_of(scope, 2 * MIB + 1, 7);
    gw_buffer *staged = gw_scope_own(scope, stage(scope, x));
    if (control)
        assert_int_equal(control->downloaded - downloaded, MIB);
    gw_assign(scope, x, gw_int(scope, 9));
    gw_gpu_wait(scope, NULL);
    assert_true(staged->await(staged, staged->size));
    for (size_t i = 0; i < staged->size; i += 4096)
        assert_int_equal(staged->bytes[i], 7);

    gw_scope *brief = gw_scope_nest(scope, NULL); /* and one that is given up half way */
    gw_object_release(stage(brief, bytes_of(brief, 2 * MIB + 1, 1)));
    assert_ok(gw_scope_end(brief));
    gw_gpu_empty_cache(scope, NULL);
}

GPU_TEST(running_out_gives_the_sizes_and_nothing_is_lost)
{
    gw_value *kept = bytes_of(scope, 100, 3);
    gpu_double_control *control = find_double();
    size_t capacity = control ? atomic_exchange(&control->capacity, 8 * MIB) : 0;
    int64_t share = control ? 3 * MIB : gpu_figure("cuda", "total_bytes") / 16;
    assert_fails(GW_ERR_NO_MEMORY,
                 control
                     ? "cuda:0 is out of memory: the driver refused 3145728 bytes, this process's "
                       "tensors have 6.0 MiB, and 2.0 of 8.0 MiB are free"
                     : "cuda:0 is out of memory: ",
                 for (int i = 0; i < 17; i++) gw_empty(trial, GW_U8, GW_SHAPE(share)));
    use_and_free(scope, share * 3 / 2); /* which only the cache is in the way of */
    if (control)
        control->capacity = capacity;
    assert_int_equal(gw_as_int(scope, gw_sum(scope, kept)), 300);
    gw_gpu_empty_cache(scope, NULL);
}

typedef struct arena {
    char *next;
    int64_t room, in_use;
} arena;

static void *carve(size_t bytes, int gpu, void *stream, void *data)
{
    arena *self = data;
    int64_t rounded = ((int64_t)bytes + 255) / 256 * 256;
    if (gpu || !stream || rounded > self->room)
        return NULL;
    self->room -= rounded;
    self->in_use += (int64_t)bytes;
    return (self->next += rounded) - rounded;
}

static void forget(void *block, size_t bytes, int gpu, void *stream, void *data)
{
    (void)block, (void)gpu, (void)stream;
    ((arena *)data)->in_use -= (int64_t)bytes;
}

GPU_TEST(a_program_can_bring_its_own_allocator)
{
    gw_tensor *room = (gw_tensor *)gw_empty(scope, GW_U8, GW_SHAPE(4096));
    arena own = {gw_elements(room), 4096, 0};
    gw_gpu_set_allocator(scope, NULL,
                         &GW_GPU_ALLOCATOR(.allocate = carve, .release = forget, .data = &own));
    gw_scope *brief = gw_scope_nest(scope, NULL);
    gw_value *x = bytes_of(brief, 1000, 2);
    assert_ptr_equal(gw_elements((gw_tensor *)x), gw_elements(room));
    assert_fails(GW_ERR_NO_MEMORY, "the program's allocator refused 4000 bytes",
                 bytes_of(trial, 4000, 0));
    own.next += 4;
    assert_fails(GW_ERR_INVALID, "not aligned to 256 bytes", bytes_of(trial, 8, 0));
    gw_gpu_set_allocator(scope, NULL, NULL);
    assert_int_equal(gw_as_int(brief, gw_sum(brief, x)), 2000);
    assert_int_equal(own.in_use, 1000);
    assert_ok(gw_scope_end(brief));
    assert_int_equal(own.in_use, 0);
    assert_fails(GW_ERR_INVALID, "needs both",
                 gw_gpu_set_allocator(trial, NULL, &GW_GPU_ALLOCATOR(.allocate = carve)));
}

GPU_TEST(nothing_is_left_once_the_cache_is_emptied)
{
    gpu_double_control *control = require_double();
    gw_gpu_empty_cache(scope, NULL);
    assert_int_equal(gpu_figure("cuda", "reserved_bytes") + gpu_figure("cuda", "pinned_bytes"), 0);
    assert_int_equal(control->blocks + control->pinned_blocks + control->events, 0);
    assert_int_equal(control->touched, 1);
}

int main(void)
{
    enter_sandbox();
    require_gpu();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_used_again_and_the_figures_say_so),
        cmocka_unit_test(a_block_that_work_still_needs_is_neither_overwritten_nor_freed),
        cmocka_unit_test(a_tensor_on_its_way_out_comes_in_pieces_and_as_it_was),
        cmocka_unit_test(running_out_gives_the_sizes_and_nothing_is_lost),
        cmocka_unit_test(a_program_can_bring_its_own_allocator),
        cmocka_unit_test(nothing_is_left_once_the_cache_is_emptied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
