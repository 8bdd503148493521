/* The GPU beside the CPU, at sizes that take a lane, a warp, a block and several pieces. The cases
 * of tests/reference, which run there too, are all small. */
#include "kernels/backend.h"
#include "tests/support/gpus.h"
#include "tests/support/parameters.h"
#include "train/optimizer.h"

typedef gw_value *formula(gw_scope *scope, gw_value *x);

static gw_value *indices(gw_scope *scope, gw_shape shape, int64_t limit)
{
    return gw_randint(scope, gw_generator_create(scope, 7), shape, 0, limit);
}

/* Its result, and the gradient of x if it has one. */
static gw_args outcome_on(gw_scope *scope, const char *device, formula *compute, gw_dtype dtype,
                          gw_shape shape)
{
    gw_scope *step =
        gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true, .device = device));
    bool is_real = gw_dtype_is_float(dtype);
    gw_value *x = is_real ? gw_require_grad(step, noise(step, 1, dtype, shape))
                          : gw_cast(step, indices(step, shape, 200), dtype);
    gw_value *result = compute(step, x);
    assert_ok(gw_scope_status(step));
    assert_memory_equal(gw_device_of(step, result), device, strlen(device));
    gw_value *gradient = result;
    if (is_real && gw_dtype_is_float(gw_dtype_of(step, result))) {
        gw_value *above = noise(step, 2, gw_dtype_of(step, result), gw_shape_of(step, result));
        gw_backward_from(step, GW_ARGS(result), &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(above)));
        gradient = gw_to_dense(step, gw_gradient(step, x));
    }
    return gw_items(scope, gw_scope_return(step, scope, LIST(step, result, gradient)));
}

static void compare(gw_scope *parent, formula *compute, gw_dtype dtype, gw_shape shape,
                    double tolerance)
{
    gw_scope *scope = gw_scope_nest(parent, NULL);
    gw_args there = outcome_on(scope, "cuda", compute, dtype, shape);
    gw_args here = outcome_on(scope, "cpu", compute, dtype, shape);
    for (size_t i = 0; i < 2; i++)
        assert_close(scope, gw_arg(scope, there, i), gw_arg(scope, here, i), tolerance);
    assert_ok(gw_scope_end(scope));
}

#define FORMULA(name, expression)                                                                  \
    static gw_value *name(gw_scope *scope, gw_value *x)                                            \
    {                                                                                              \
        return expression;                                                                         \
    }
#define ROWS gw_size(scope, x, 0)
#define COLUMNS gw_size(scope, x, 1)
#define ROW(n) gw_select(scope, x, 0, n)
#define COARSE gw_cast(scope, gw_mul(scope, x, gw_int(scope, 9)), GW_I64) /* with many ties */

FORMULA(smooth,
        gw_tanh(scope, gw_gelu(scope, gw_div(scope, gw_exp(scope, x), gw_sigmoid(scope, ROW(0))))))
FORMULA(total, gw_sum(scope, x))
FORMULA(row_sums, gw_sum_along(scope, x, 1, false))
FORMULA(column_sums, gw_sum_along(scope, gw_t(scope, x), 0, true))
FORMULA(running, gw_cumsum(scope, x, 1))
FORMULA(running_down, gw_cumsum(scope, gw_t(scope, x), 0))
FORMULA(largest, gw_max_along(scope, x, 1, false))
FORMULA(first_largest, gw_argmax(scope, gw_t(scope, COARSE), 0))
FORMULA(sorted, gw_sort(scope, x, 1, false))
FORMULA(falling, gw_argsort(scope, gw_t(scope, COARSE), 0, true))
FORMULA(gathered, gw_gather(scope, x, 1, indices(scope, GW_SHAPE(ROWS, 300), COLUMNS)))
FORMULA(selected, gw_index_select(scope, x, 1, indices(scope, GW_SHAPE(300), COLUMNS)))
FORMULA(bags, gw_embedding_bag(scope, gw_t(scope, x), indices(scope, GW_SHAPE(300), COLUMNS),
                               IDS(scope, 0, 0, 5, 290), gw_nil(scope), GW_MEAN, NULL))
FORMULA(shares, gw_softmax(scope, x, 1))
FORMULA(log_shares, gw_log_softmax(scope, x, 1))
FORMULA(normed, gw_layer_norm(scope, x, ROW(0), ROW(1), 1e-5))
FORMULA(losses, gw_cross_entropy(scope, x, indices(scope, GW_SHAPE(ROWS), COLUMNS)))
FORMULA(dropped, gw_dropout(scope, gw_generator_create(scope, 3), x, 0.3))

TEST(each_kernel_gives_what_the_cpu_does_at_every_size_of_team)
{
    formula *exact[] = {largest, first_largest, sorted, falling, gathered, selected, dropped};
    formula *rounded[] = {smooth, total,  row_sums,   column_sums, running, running_down,
                          bags,   shares, log_shares, normed,      losses};
    const int64_t sizes[][2] = {{300, 3}, {9, 33}, {3, 1024}, {2, 1025}, {2, 8193}};
    for (size_t k = 0; k < GW_COUNT_OF(sizes); k++) {
        gw_shape shape = {2, sizes[k]};
        for (size_t i = 0; i < GW_COUNT_OF(exact); i++)
            compare(scope, exact[i], GW_F32, shape, 0);
        for (size_t i = 0; i < GW_COUNT_OF(rounded); i++) {
            compare(scope, rounded[i], GW_F32, shape, 2e-4);
            compare(scope, rounded[i], GW_F64, shape, 1e-10);
        }
        compare(scope, row_sums, GW_U8, shape, 0);
        compare(scope, running_down, GW_I32, shape, 0);
    }
}

#define OTHER(...) noise(scope, 5, gw_dtype_of(scope, x), GW_SHAPE(__VA_ARGS__))

/* x is [2, 3, 17, 40]. */
FORMULA(by_one, gw_matmul(scope, x, OTHER(40, 9)))
FORMULA(by_each, gw_matmul(scope, gw_transpose(scope, x, 2, 3), OTHER(2, 3, 17, 5)))
FORMULA(by_some, gw_matmul(scope, OTHER(3, 6, 17), x))
FORMULA(by_heads, gw_matmul(scope, gw_transpose(scope, x, 1, 2), OTHER(2, 1, 40, 4)))
FORMULA(of_vectors, gw_matmul(scope, gw_matmul(scope, OTHER(17), x), OTHER(40)))
FORMULA(of_a_slice, gw_linear(scope, gw_slice(scope, x, 3, 1, 34), OTHER(8, 33), OTHER(8)))
FORMULA(attending, gw_attention(scope, x, x, x, &GW_ATTENTION_OPTIONS(.causal = true)))

TEST(products_of_any_arrangement_are_the_cpus)
{
    formula *all[] = {by_one, by_each, by_some, by_heads, of_vectors, of_a_slice, attending};
    const double tolerances[] = {
        [GW_F32] = 1e-5, [GW_F64] = 1e-12, [GW_F16] = 2e-2, [GW_BF16] = 2e-1};
    for (size_t i = 0; i < GW_COUNT_OF(all); i++) {
        for (gw_dtype dtype = 0; dtype < GW_COUNT_OF(tolerances); dtype++) {
            if (gw_dtype_is_float(dtype))
                compare(scope, all[i], dtype, GW_SHAPE(2, 3, 17, 40), tolerances[dtype]);
        }
    }
}

static double corner(gw_scope *scope, gw_value *a, gw_value *b)
{
    return gw_as_float(scope, gw_max(scope, gw_matmul(scope, a, b)));
}

GPU_TEST(narrow_products_add_up_in_f32_and_tf32_is_only_on_request)
{
    gw_value *ones = gw_ones(scope, GW_BF16, GW_SHAPE(16, 4096));
    assert_near(corner(scope, ones, gw_t(scope, ones)), 4096, 0);
    gw_value *fine = gw_full(scope, GW_F32, GW_SHAPE(256, 256), 1 + 0x1p-13);
    gw_value *eye = gw_eye(scope, GW_F32, 256, 256);
    assert_near(corner(scope, fine, eye), 1 + 0x1p-13, 0);
    gw_gpu_allow_tf32(scope, NULL, true);
    double rounded = corner(scope, fine, eye);
    gw_gpu_allow_tf32(scope, NULL, false);
    assert_near(rounded, 1, find_double() ? 0 : 0x1p-13); /* some GPUs have no TF32 */
}

GPU_TEST(every_16_bit_number_converts_as_on_the_cpu)
{
    static uint16_t all[1 << 16];
    for (size_t i = 0; i < GW_COUNT_OF(all); i++)
        all[i] = (uint16_t)i;
    for (gw_dtype dtype = GW_F16; dtype <= GW_BF16; dtype++) {
        gw_value *there = gw_tensor_from(scope, dtype, GW_SHAPE(GW_COUNT_OF(all)), all);
        gw_value *wide[2] = {gw_cast(scope, there, GW_F32), gw_to_cpu_widened(scope, there)};
        assert_same(scope, wide[0], wide[1]);
        for (size_t i = 0; i < 2; i++)
            wide[i] = gw_cast(scope, gw_mul(scope, wide[i], gw_float(scope, 1.003)), dtype);
        assert_same(scope, wide[0], wide[1]);
    }
}

static gw_value *weights_after_steps(gw_scope *scope, const char *device,
                                     gw_optimizer_options settings, bool is_sparse, int64_t width)
{
    gw_value *weights = gw_to_device(scope, noise(scope, 1, GW_F32, GW_SHAPE(5, width)), device);
    gw_optimizer_state state = {.settings = settings};
    gw_optimizer_state_fill(scope, &state, &((gw_tensor *)weights)->layout);
    for (uint64_t step = 0; step < 3; step++) {
        gw_value *gradient = noise(scope, 2 + step, GW_F32, GW_SHAPE(is_sparse ? 2 : 5, width));
        gradient =
            is_sparse ? gw_sparse(scope, 5, IDS(scope, (int64_t)step, 4), gradient) : gradient;
        gw_value *seen = step == 1 ? gw_clone(scope, weights) : NULL;
        gw_value *before = seen ? gw_add(scope, seen, gw_int(scope, 0)) : NULL;
        gw_optimizer_apply(scope, &state, &((gw_tensor *)weights)->buffer, gradient);
        if (seen)
            assert_same(scope, seen, before);
    }
    gw_optimizer_state_clear(&state);
    return weights;
}

TEST(each_optimizer_steps_as_on_the_cpu)
{
    const gw_optimizer_options all[] = {
        GW_SGD(.learning_rate = 0.1),
        GW_SGD(.learning_rate = 0.1, .momentum = 0.9, .nesterov = true),
        GW_ADAM(.amsgrad = true),
        GW_ADAMW(),
        GW_RMSPROP(.centered = true, .momentum = 0.5),
        GW_ADAGRAD(),
        GW_ROW_ADAGRAD(),
        GW_SPARSE_ADAM(),
        GW_FTRL(.l1 = 0.1)};
    for (size_t i = 0; i < GW_COUNT_OF(all); i++) {
        for (int is_sparse = all[i].algorithm == GW_ALGORITHM_SPARSE_ADAM; is_sparse < 2;
             is_sparse++) {
            for (int64_t width = 3; width < 2000; width *= 20)
                assert_close(scope, weights_after_steps(scope, "cuda", all[i], is_sparse, width),
                             weights_after_steps(scope, "cpu", all[i], is_sparse, width),
                             all[i].algorithm == GW_ALGORITHM_ROW_ADAGRAD ? 1e-6 : 0);
        }
    }
}

GPU_TEST(the_norms_of_many_tensors_cost_one_wait)
{
    gw_row tensors = {.scope = scope};
    for (int64_t i = 0; i < 70; i++)
        gw_row_add(&tensors,
                   gw_full(scope, i % 2 ? GW_F32 : GW_BF16, GW_SHAPE(i == 66 ? 20000 : i), 2));
    gpu_double_control *control = find_double();
    long waits = control ? control->waits : 0;
    const double *sums = gw_sums_of_squares(scope, gw_row_args(&tensors));
    assert_ok(gw_scope_status(scope));
    for (int i = 0; i < 70; i++)
        assert_near(sums[i], 4 * (i == 66 ? 20000 : i), 0);
    if (control)
        assert_int_equal(control->waits - waits, 1);
    gw_value *last = gw_select(scope, tensors.items[69], 0, -1);
    assert_true(gw_all_finite(scope, (gw_tensor *)tensors.items[69]));
    gw_assign(scope, last, gw_float(scope, -INFINITY));
    assert_false(gw_all_finite(scope, (gw_tensor *)tensors.items[69]));
}

GPU_TEST(a_bad_index_is_named_and_the_gpu_goes_on)
{
    gw_value *x = noise(scope, 1, GW_F32, GW_SHAPE(3, 4));
    gw_value *bad = IDS(scope, 0, 4, -1);
    assert_fails(GW_ERR_INVALID, "index 4 at position 1 is not from 0 to 3",
                 gw_index_select(trial, x, 1, bad));
    assert_fails(GW_ERR_INVALID, "index 4 at position 1 is not from 0 to 2",
                 gw_gather(trial, x, 0, gw_unsqueeze(trial, bad, 0)));
    assert_fails(GW_ERR_INVALID, "label 4 at position 1", gw_cross_entropy(trial, x, bad));
    assert_fails(GW_ERR_INVALID, "index 4 at position 1",
                 gw_embedding_bag(trial, x, bad, IDS(trial, 0), gw_nil(trial), GW_SUM, NULL));
    assert_fails(GW_ERR_INVALID, "offset 9 at position 1",
                 gw_embedding_bag(trial, x, bad, IDS(trial, 0, 9), gw_nil(trial), GW_SUM, NULL));
    assert_fails(GW_ERR_INVALID, "cuda f32[3, 4] is on a GPU",
                 gw_tensor_writable(trial, x, GW_F32));
    assert_fails(GW_ERR_NOT_FOUND, "there is no cuda:63: this process sees",
                 gw_to_device(trial, x, "cuda:63"));
    assert_contains(gw_format(scope, gw_add(scope, bad, bad)), "cuda i64[3] [ 0,  8, -2]");
}

RECORDING_TEST(an_operand_on_the_cpu_joins_the_gpus_and_its_gradient_goes_back)
{
    gw_value *here = LEAF(scope, 1, 2);
    gw_value *there = gw_require_grad(scope, gw_to_device(scope, VECTOR(scope, 3, 5), "cuda:0"));
    gw_value *product = gw_mul(scope, here, there);
    assert_on(scope, product, "cuda:0");
    gw_value *total = gw_add_in_place(scope, gw_clone(scope, here), product);
    assert_on(scope, total, "cpu");
    gw_value *joined = gw_cat(scope, 0, GW_ARGS(total, there));
    assert_same(scope, joined, VECTOR(scope, 4, 12, 3, 5));
    gw_backward(scope, gw_sum(scope, gw_to_device(scope, joined, "cpu")));
    assert_gradient(scope, here, 4, 6);
    assert_gradient(scope, there, 2, 3);
    assert_on(scope, gw_gradient(scope, here), "cpu");
    assert_on(scope, gw_gradient(scope, there), "cuda:0");
    gw_value *tangent =
        gw_tangent(scope, gw_to_device(scope, gw_dual(scope, here, total), "cuda:0"));
    assert_same(scope, tangent, total);
    assert_on(scope, tangent, "cuda:0");
}

RECORDING_TEST(a_sparse_gradient_stays_sparse_on_its_way_back_from_a_gpu)
{
    gw_value *table = gw_require_grad(scope, noise(scope, 1, GW_F32, GW_SHAPE(50, 2)));
    gw_value *rows = gw_embedding(scope, gw_to_device(scope, table, "cuda:0"), IDS(scope, 7),
                                  &GW_EMBEDDING_OPTIONS(.sparse_gradient = true));
    gw_backward(scope, gw_sum(scope, rows));
    gw_value *gradient = gw_gradient(scope, table);
    assert_on(scope, gradient, "cpu");
    assert_same(scope, gw_sparse_indices(scope, gradient), IDS(scope, 7));
}

static gw_value *to_cpu(gw_scope *scope, gw_value *value, void *unused)
{
    (void)unused;
    return gw_to_device(scope, value, "cpu");
}

RECORDING_TEST(hooks_can_keep_what_is_saved_on_the_cpu)
{
    gw_hook_saved(scope, to_cpu, to_cpu, NULL);
    gw_value *x = gw_require_grad(scope, gw_to_device(scope, VECTOR(scope, 3, 5), "cuda:0"));
    gw_backward(scope, gw_sum(scope, gw_mul(scope, x, x)));
    assert_gradient(scope, x, 6, 10);
    assert_on(scope, gw_gradient(scope, x), "cuda:0");
}

TEST(a_nested_value_moves_whole_and_comes_back_widened)
{
    gw_value *half = gw_cast(scope, VECTOR(scope, 1, 2), GW_F16);
    gw_value *sparse = gw_sparse(scope, 9, IDS(scope, 7, 3), gw_cast(scope, half, GW_BF16));
    gw_value *value = LIST(scope, gw_map(scope, GW_ARGS(gw_string(scope, "x"), half)), sparse,
                           IDS(scope, 5), gw_string(scope, "text"));
    gw_args there = gw_items(scope, value = gw_to_device(scope, value, "cuda:0"));
    assert_on(scope, gw_get(scope, there.items[0], "x"), "cuda:0");
    assert_on(scope, there.items[1], "cuda:0");
    assert_on(scope, gw_sparse_indices(scope, there.items[1]), "cpu");
    assert_ptr_equal(gw_to_device(scope, there.items[2], "cuda:0"), there.items[2]);
    gw_args back = gw_items(scope, gw_to_cpu_widened(scope, value));
    assert_on(scope, back.items[1], "cpu");
    assert_same(scope, gw_get(scope, back.items[0], "x"), FLOATS(scope, GW_SHAPE(2), 1, 2));
    assert_same(scope, gw_sparse_values(scope, back.items[1]), FLOATS(scope, GW_SHAPE(2), 1, 2));
    assert_same(scope, back.items[2], IDS(scope, 5));
    assert_string_equal(gw_as_string(scope, back.items[3]), "text");
}

TEST(a_batch_is_scattered_over_devices_and_gathered)
{
    require_two_gpus();
    gw_scope *step = begin_recording(scope);
    gw_value *devices = WORDS(step, "cuda:1", "cuda:0", "cpu");
    gw_value *weight = gw_require_grad(step, gw_to_device(step, VECTOR(step, 10), "cuda:0"));
    gw_args copies = gw_items(step, gw_broadcast_to_devices(step, weight, devices));
    gw_args shares =
        gw_items(step, gw_scatter_to_devices(step, VECTOR(step, 1, 2, 3, 4), 0, devices));
    gw_value *products[3];
    for (size_t i = 0; i < 3; i++) {
        products[i] = gw_mul(step, gw_arg(step, copies, i), gw_arg(step, shares, i));
        assert_on(step, products[i], gw_as_string(step, gw_items(step, devices).items[i]));
        assert_int_equal(gw_size(step, products[i], 0), i ? 1 : 2);
    }
    gw_value *all = gw_gather_to_device(step, gw_list(step, (gw_args){3, products}), 0, "cuda:1");
    assert_on(step, all, "cuda:1");
    assert_same(step, all, VECTOR(step, 10, 20, 30, 40));
    gw_backward(step, gw_sum(step, all));
    assert_gradient(step, weight, 10);
    assert_on(step, gw_gradient(step, weight), "cuda:0");
    assert_fails(GW_ERR_INVALID, "add: its operands are on cuda:1 and cuda:0",
                 gw_add(trial, all, weight));
    assert_fails(GW_ERR_INVALID, "the list of devices is empty",
                 gw_scatter_to_devices(trial, all, 0, gw_list(trial, GW_NO_ARGS)));
    assert_ok(gw_scope_end(step));
}

GPU_TEST(a_copy_between_gpus_is_of_the_tensor_as_it_was)
{
    require_two_gpus();
    gw_value *x = gw_add(scope, VECTOR(scope, 1, 2), gw_int(scope, 1));
    gw_value *copy = gw_to_device(scope, x, "cuda:1");
    assert_same(scope, gw_mul_in_place(scope, x, gw_int(scope, 0)), VECTOR(scope, 0, 0));
    assert_same(scope, copy, VECTOR(scope, 2, 3));
}

GPU_TEST(files_are_written_from_a_gpu_and_read_to_one)
{
    gw_value *x = gw_t(scope, noise(scope, 1, GW_BF16, GW_SHAPE(700, 900)));
    gw_write_tensors(scope, "x.safetensors", gw_map(scope, GW_ARGS(gw_string(scope, "x"), x)));
    gw_value *read = gw_get(scope, gw_read_tensors(scope, "x.safetensors"), "x");
    assert_on(scope, read, "cuda:0");
    assert_same(scope, read, x);
}

int main(void)
{
    enter_sandbox();
    require_gpu();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_gives_what_the_cpu_does_at_every_size_of_team),
        cmocka_unit_test(products_of_any_arrangement_are_the_cpus),
        cmocka_unit_test(narrow_products_add_up_in_f32_and_tf32_is_only_on_request),
        cmocka_unit_test(every_16_bit_number_converts_as_on_the_cpu),
        cmocka_unit_test(each_optimizer_steps_as_on_the_cpu),
        cmocka_unit_test(the_norms_of_many_tensors_cost_one_wait),
        cmocka_unit_test(a_bad_index_is_named_and_the_gpu_goes_on),
        cmocka_unit_test(an_operand_on_the_cpu_joins_the_gpus_and_its_gradient_goes_back),
        cmocka_unit_test(a_sparse_gradient_stays_sparse_on_its_way_back_from_a_gpu),
        cmocka_unit_test(hooks_can_keep_what_is_saved_on_the_cpu),
        cmocka_unit_test(a_nested_value_moves_whole_and_comes_back_widened),
        cmocka_unit_test(a_batch_is_scattered_over_devices_and_gathered),
        cmocka_unit_test(a_copy_between_gpus_is_of_the_tensor_as_it_was),
        cmocka_unit_test(files_are_written_from_a_gpu_and_read_to_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
