#include "kernels/tensor.h"
#include "tests/support/check.h"

#include <float.h>

static double mean_of(gw_scope *scope, gw_value *x)
{
    return gw_as_float(scope, gw_mean(scope, gw_cast(scope, x, GW_F64)));
}

TEST(every_16_bit_number_survives_widening_and_halfway_points_round_to_even)
{
    static uint16_t all[0x7C00];
    for (size_t i = 0; i < GW_COUNT_OF(all); i++)
        all[i] = (uint16_t)i;
    for (gw_dtype dtype = GW_F16; dtype <= GW_BF16; dtype++) {
        gw_value *narrow = gw_tensor_from(scope, dtype, GW_SHAPE(GW_COUNT_OF(all)), all);
        gw_value *wide = gw_cast(scope, narrow, GW_F32);
        const float *numbers = gw_tensor_data(scope, wide, GW_F32);
        int digits = dtype == GW_F16 ? 10 : 7;
        int bias = dtype == GW_F16 ? 15 : 127;
        gw_value *halfway =
            gw_add(scope, gw_slice(scope, wide, 0, 0, -1), gw_slice(scope, wide, 0, 1, INT64_MAX));
        const uint16_t *rounded = gw_tensor_data(
            scope, gw_cast(scope, gw_mul(scope, halfway, gw_float(scope, -0.5)), dtype), dtype);
        for (int i = 0; i + 1 < (int)GW_COUNT_OF(all); i++) {
            int exponent = i >> digits;
            int significand = (i & ((1 << digits) - 1)) + (exponent ? 1 << digits : 0);
            assert_near(numbers[i], ldexp(significand, (exponent ? exponent : 1) - bias - digits),
                        0);
            assert_int_equal(rounded[i], 0x8000 | (i + i % 2));
        }
        assert_memory_equal(gw_tensor_data(scope, gw_cast(scope, wide, dtype), dtype), all,
                            sizeof all);
    }
}

TEST(finfo_gives_the_limits_that_the_types_have)
{
    const gw_dtype dtypes[] = {GW_F64, GW_F32, GW_F16, GW_BF16};
    const gw_float_info expected[] = {
        {64, DBL_EPSILON, DBL_MIN, -DBL_MAX, DBL_MAX},
        {32, FLT_EPSILON, FLT_MIN, -FLT_MAX, FLT_MAX},
        {16, 0.0009765625, 6.103515625e-05, -65504, 65504},
        {16, 0.0078125, FLT_MIN, -3.3895313892515355e38, 3.3895313892515355e38}};
    for (size_t i = 0; i < GW_COUNT_OF(dtypes); i++) {
        gw_float_info info = gw_finfo(scope, dtypes[i]);
        assert_int_equal(info.bits, expected[i].bits);
        assert_true(info.epsilon == expected[i].epsilon && info.tiny == expected[i].tiny &&
                    info.min == expected[i].min && info.max == expected[i].max);
    }
}

TEST(floats_stop_at_an_integer_types_bounds)
{
    gw_value *wild = FLOATS(scope, GW_SHAPE(5), -1.9F, 2.9F, 300, NAN, INFINITY);
    assert_same(scope, gw_cast(scope, gw_cast(scope, wild, GW_U8), GW_I64),
                INTEGERS(scope, GW_SHAPE(5), 0, 2, 255, 0, 255));
    assert_same(scope, gw_cast(scope, gw_cast(scope, wild, GW_I32), GW_F64),
                DOUBLES(scope, GW_SHAPE(5), -1, 2, 300, 0, INT32_MAX));
    assert_int_equal(gw_as_int(scope, gw_full(scope, GW_I64, GW_SHAPE(1), 1e30)), INT64_MAX);
    gw_value *truths = gw_tensor_from(scope, GW_BOOLEAN, GW_SHAPE(3), (uint8_t[]){0, 1, 200});
    assert_int_equal(gw_as_int(scope, gw_sum(scope, truths)), 2);
}

TEST(every_view_shares_its_elements)
{
    gw_value *x = gw_zeros(scope, GW_I32, GW_SHAPE(2, 1, 2));
    gw_value *views[] = {gw_detach(scope, x),
                         gw_t(scope, gw_squeeze(scope, x, 1)),
                         gw_transpose(scope, x, 0, 2),
                         gw_permute(scope, x, GW_SHAPE(1, 2, 0)),
                         gw_view(scope, x, GW_SHAPE(4)),
                         gw_reshape(scope, x, GW_SHAPE(2, 2)),
                         gw_expand(scope, x, GW_SHAPE(2, 5, 2)),
                         gw_select(scope, x, 0, 1),
                         gw_slice(scope, x, 2, 1, 2),
                         gw_arg(scope, gw_items(scope, gw_split(scope, x, 0, 1)), 1),
                         gw_unsqueeze(scope, x, 0),
                         gw_diagonal(scope, x, 0, 0, 2),
                         gw_as_strided(scope, x, GW_SHAPE(3), GW_SHAPE(1), 1)};
    gw_value *copies[] = {gw_clone(scope, x), gw_cast(scope, x, GW_I32),
                          gw_reshape(scope, views[2], GW_SHAPE(4)), gw_cat(scope, 0, GW_ARGS(x))};
    const int32_t *before = gw_tensor_data(scope, x, GW_I32);
    gw_assign(scope, x, gw_int(scope, 7));
    for (size_t i = 0; i < GW_COUNT_OF(views); i++)
        assert_near(mean_of(scope, views[i]), 7, 0);
    for (size_t i = 0; i < GW_COUNT_OF(copies); i++)
        assert_near(mean_of(scope, copies[i]), 0, 0);
    assert_int_equal(before[3], 0);
    assert_memory_equal(gw_strides_of(scope, views[6]).dims, ((int64_t[]){2, 0, 1}),
                        3 * sizeof(int64_t));
}

TEST(random_tensors_depend_on_the_seed_and_are_spread_evenly)
{
    gw_generator *generator = gw_generator_create(scope, 9);
    gw_value *first = gw_uniform(scope, generator, GW_F64, GW_SHAPE(100000), -1, 1);
    assert_same(scope, first, noise(scope, 9, GW_F64, GW_SHAPE(100000)));
    assert_true(mean_of(scope, gw_uniform(scope, generator, GW_F64, GW_SHAPE(100000), -1, 1)) !=
                mean_of(scope, first));
    assert_near(mean_of(scope, first), 0, 0.01);
    assert_near(mean_of(scope, gw_mul(scope, first, first)), 1.0 / 3, 0.01);

    int seen[27] = {0};
    for (int i = 0; i < 6000; i++) {
        const int64_t *order = gw_tensor_data(scope, gw_randperm(scope, generator, 3), GW_I64);
        seen[order[0] * 9 + order[1] * 3 + order[2]]++;
    }
    const int permutations[] = {5, 7, 11, 15, 19, 21};
    for (size_t i = 0; i < GW_COUNT_OF(permutations); i++)
        assert_in_range(seen[permutations[i]], 880, 1120);
}

TEST(rand_randn_and_randint_have_their_distributions)
{
    gw_generator *generator = gw_generator_create(scope, 1);
    gw_shape many = GW_SHAPE(200000);
    gw_value *narrow = gw_rand(scope, generator, GW_BF16, many);
    assert_near(gw_as_float(scope, gw_max(scope, narrow)), 1 - 0x1p-8, 0);
    assert_near(mean_of(scope, narrow), 0.5, 0.005);

    gw_value *normal = gw_randn(scope, generator, GW_F32, many);
    for (int z = -2; z <= 2; z++)
        assert_near(mean_of(scope, gw_lt(scope, normal, gw_int(scope, z))), erfc(-z / sqrt(2)) / 2,
                    0.004);

    gw_value *dice = gw_randint(scope, generator, many, -2, 4);
    for (int face = -2; face < 4; face++)
        assert_near(mean_of(scope, gw_eq(scope, dice, gw_int(scope, face))), 1.0 / 6, 0.004);
    /* A plain remainder would give the lowest third of this range half the time. */
    gw_value *wide = gw_randint(scope, generator, many, INT64_MIN, INT64_C(1) << 62);
    assert_near(mean_of(scope, gw_lt(scope, wide, gw_int(scope, INT64_MIN / 2))), 1.0 / 3, 0.004);
}

TEST(dropout_drops_independently_and_its_gradient_has_the_same_mask)
{
    gw_scope *step = begin_recording(scope);
    gw_generator *generator = gw_generator_create(step, 1);
    gw_value *ones = gw_require_grad(step, gw_ones(step, GW_F32, GW_SHAPE(400000)));
    gw_value *first = gw_dropout(step, generator, ones, 0.2);
    gw_value *second = gw_dropout(step, generator, ones, 0.2);
    assert_near(gw_as_float(step, gw_max(step, first)), 1.25, 0);
    assert_near(mean_of(step, first), 1, 0.004);
    assert_near(mean_of(step, gw_mul(step, first, second)), 1, 0.006);
    for (int64_t lag = 1; lag <= 4096; lag *= 8)
        assert_near(mean_of(step, gw_mul(step, gw_slice(step, first, 0, 0, -lag),
                                         gw_slice(step, first, 0, lag, INT64_MAX))),
                    1, 0.008);
    assert_same(step, gw_dropout(step, gw_generator_create(step, 1), ones, 0.2), first);
    gw_backward(step, gw_sum(step, first));
    assert_same(step, gw_gradient(step, ones), first);
    assert_ok(gw_scope_end(step));
}

TEST(a_sparse_tensor_adds_up_its_repeated_rows)
{
    gw_value *sparse = gw_sparse(scope, 4, INTEGERS(scope, GW_SHAPE(3), 3, 1, 3),
                                 FLOATS(scope, GW_SHAPE(3, 2), 1, 2, 3, 4, 5, 6));
    gw_value *tidy = gw_coalesce(scope, sparse);
    assert_same(scope, gw_sparse_indices(scope, tidy), INTEGERS(scope, GW_SHAPE(2), 1, 3));
    assert_same(scope, gw_sparse_values(scope, tidy), FLOATS(scope, GW_SHAPE(2, 2), 3, 4, 6, 8));
    assert_same(scope, gw_to_dense(scope, sparse),
                FLOATS(scope, GW_SHAPE(4, 2), 0, 0, 3, 4, 0, 0, 6, 8));
    gw_value *none = gw_sparse(scope, 2, gw_zeros(scope, GW_I64, GW_SHAPE(0)),
                               gw_zeros(scope, GW_F16, GW_SHAPE(0, 3)));
    assert_same(scope, gw_to_dense(scope, gw_coalesce(scope, none)),
                gw_zeros(scope, GW_F16, GW_SHAPE(2, 3)));
}

TEST(tensors_print_in_aligned_rows)
{
    gw_value *x = FLOATS(scope, GW_SHAPE(2, 2), 1, -22.5F, NAN, 0.125F);
    assert_string_equal(gw_format(scope, gw_t(scope, x)), "f32[2, 2]\n"
                                                          "[[  1.0000,      nan],\n"
                                                          " [-22.5000,   0.1250]]");
    assert_string_equal(gw_format(scope, gw_full(scope, GW_F16, GW_SCALAR_SHAPE, 3)), "f16[] 3");
    assert_string_equal(gw_format(scope, DOUBLES(scope, GW_SHAPE(2), 1e-7, 0)),
                        "f64[2] [1.0000e-07, 0.0000e+00]");
    assert_string_equal(gw_format(scope, gw_eye(scope, GW_BOOLEAN, 1, 2)),
                        "bool[1, 2]\n[[ true, false]]");
    assert_string_equal(gw_format(scope, gw_empty(scope, GW_U8, GW_SHAPE(0, 3))), "u8[0, 3]");
    assert_string_equal(
        gw_format(scope, gw_view(scope, gw_arange(scope, GW_I32, 0, 4, 1), GW_SHAPE(2, 1, 2))),
        "i32[2, 1, 2]\n[[[0, 1]],\n\n [[2, 3]]]");
    assert_string_equal(
        gw_format(scope, gw_view(scope, gw_arange(scope, GW_I64, 0, 1400, 1), GW_SHAPE(7, -1))),
        "i64[7, 200]\n"
        "[[   0,    1,    2, ...,  197,  198,  199],\n"
        " [ 200,  201,  202, ...,  397,  398,  399],\n"
        " [ 400,  401,  402, ...,  597,  598,  599],\n"
        " ...,\n"
        " [ 800,  801,  802, ...,  997,  998,  999],\n"
        " [1000, 1001, 1002, ..., 1197, 1198, 1199],\n"
        " [1200, 1201, 1202, ..., 1397, 1398, 1399]]");
    assert_string_equal(gw_format(scope, gw_sparse(scope, 9, INTEGERS(scope, GW_SHAPE(1), 4),
                                                   FLOATS(scope, GW_SHAPE(1), 2))),
                        "sparse, 9 rows\nindices i64[1] [4]\nvalues f32[1] [2]");
    const char *text = gw_format(scope, noise(scope, 1, GW_F32, GW_SHAPE(1000)));
    for (; *text; text += strcspn(text, "\n") + (strchr(text, '\n') != NULL))
        assert_in_range(strcspn(text, "\n"), 1, 100);
}

TEST(a_meta_scope_counts_the_memory_of_a_model_too_large_to_run)
{
    const int64_t weight_bytes = INT64_C(4) << 30;
    const int64_t row_bytes = 4 << 15;
    gw_scope *plan =
        gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.meta = true, .record_gradients = true));
    gw_generator *random = gw_generator_create(plan, 1);
    gw_value *weights[100];
    for (size_t i = 0; i < GW_COUNT_OF(weights); i++)
        weights[i] =
            gw_require_grad(plan, gw_randn(plan, random, GW_F32, GW_SHAPE(1 << 15, 1 << 15)));
    assert_int_equal(gw_meta_memory(plan).bytes, 100 * weight_bytes);

    gw_scope *forward = gw_scope_nest(plan, NULL);
    gw_value *x = gw_ones(forward, GW_F32, GW_SHAPE(1, 1 << 15));
    for (size_t i = 0; i < GW_COUNT_OF(weights); i++)
        x = gw_relu(forward, gw_matmul(forward, x, gw_t(forward, weights[i])));
    assert_string_equal(gw_format(forward, x), "meta f32[1, 32768]");
    gw_value *loss = gw_scope_return(forward, plan, gw_sum(forward, x));
    assert_int_equal(gw_meta_memory(plan).bytes, 100 * weight_bytes + 101 * row_bytes + 4);
    assert_int_equal(gw_meta_memory(plan).peak_bytes, 100 * weight_bytes + 201 * row_bytes + 4);
    gw_backward(plan, loss);
    assert_int_equal(gw_meta_memory(plan).bytes, 200 * weight_bytes + 4);
    gw_keep_in(scope, loss);
    assert_ok(gw_scope_end(plan));

    gw_value *real = gw_ones(scope, GW_F32, GW_SHAPE(2));
    assert_true(gw_is_meta(scope, gw_add(scope, real, loss)));
    assert_fails(GW_ERR_INVALID, "meta f32[] has no elements", gw_as_float(trial, loss));
    assert_fails(GW_ERR_INVALID, "has no elements", gw_tensor_data(trial, loss, GW_F32));
    assert_fails(GW_ERR_INVALID, "meta f32[2], does not fit in f32[2]",
                 gw_add_in_place(trial, real, loss));
    assert_fails(GW_ERR_INVALID, "opened with .meta", gw_meta_memory(trial));
}

static void count_release(void *releases)
{
    ++*(int *)releases;
}

TEST(lent_elements_are_never_written_and_come_back_once)
{
    static const double elements[] = {1, 2, 3};
    int releases = 0;
    gw_scope *inner = gw_scope_nest(scope, NULL);
    gw_value *lent = gw_tensor_lend(inner, GW_F64, GW_SHAPE(3), elements, count_release, &releases);
    assert_ptr_equal(gw_tensor_data(inner, lent, GW_F64), elements);
    gw_value *clone = gw_keep(gw_clone(inner, lent));
    assert_same(inner, gw_add_in_place(inner, lent, lent), VECTOR(inner, 2, 4, 6));
    assert_ok(gw_scope_end(inner));
    assert_same(scope, clone, VECTOR(scope, 1, 2, 3));
    gw_release(clone);
    assert_int_equal(releases, 1);
    assert_fails(GW_ERR_INVALID, "not aligned",
                 gw_tensor_lend(trial, GW_F64, GW_SHAPE(1), (const char *)elements + 1,
                                count_release, &releases));
    assert_fails(GW_ERR_FAILED, "earlier", gw_fail(trial, GW_ERR_FAILED, "earlier");
                 gw_tensor_lend(trial, GW_F64, GW_SHAPE(3), elements, count_release, &releases));
    assert_int_equal(releases, 3);
}

TEST(writing_elements_leaves_a_clone_alone)
{
    gw_value *x = DOUBLES(scope, GW_SHAPE(2, 2), 1, 2, 3, 4);
    gw_value *clone = gw_clone(scope, x);
    double *elements = gw_tensor_writable(scope, x, GW_F64);
    elements[0] = 9;
    assert_same(scope, x, DOUBLES(scope, GW_SHAPE(2, 2), 9, 2, 3, 4));
    assert_same(scope, clone, DOUBLES(scope, GW_SHAPE(2, 2), 1, 2, 3, 4));
    assert_fails(GW_ERR_INVALID, "not contiguous",
                 gw_tensor_writable(trial, gw_t(trial, x), GW_F64));
    assert_fails(GW_ERR_INVALID, "of f32", gw_tensor_writable(trial, x, GW_F32));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_16_bit_number_survives_widening_and_halfway_points_round_to_even),
        cmocka_unit_test(finfo_gives_the_limits_that_the_types_have),
        cmocka_unit_test(floats_stop_at_an_integer_types_bounds),
        cmocka_unit_test(every_view_shares_its_elements),
        cmocka_unit_test(random_tensors_depend_on_the_seed_and_are_spread_evenly),
        cmocka_unit_test(rand_randn_and_randint_have_their_distributions),
        cmocka_unit_test(dropout_drops_independently_and_its_gradient_has_the_same_mask),
        cmocka_unit_test(a_sparse_tensor_adds_up_its_repeated_rows),
        cmocka_unit_test(lent_elements_are_never_written_and_come_back_once),
        cmocka_unit_test(writing_elements_leaves_a_clone_alone),
        cmocka_unit_test(tensors_print_in_aligned_rows),
        cmocka_unit_test(a_meta_scope_counts_the_memory_of_a_model_too_large_to_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
