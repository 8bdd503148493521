#include "kernels/cpu/loops.h"
#include "kernels/ops.h"
#include "tests/support/check.h"
#include "train/optimizer.h"

static double at(gw_value *tensor, size_t index)
{
    return gw_element_as_float((gw_tensor *)tensor, index);
}

/* The element that broadcasting puts at `index` of `whole`. */
static double broadcast_at(gw_value *operand, gw_shape whole, size_t index)
{
    const gw_layout *own = &((gw_tensor *)operand)->layout;
    size_t offset = 0;
    size_t stride = 1;
    for (size_t back = 1; back <= own->rank; back++) {
        size_t size = (size_t)whole.dims[whole.rank - back];
        offset += own->dims[own->rank - back] == 1 ? 0 : index % size * stride;
        stride *= (size_t)own->dims[own->rank - back];
        index /= size;
    }
    return at(operand, offset);
}

TEST(arithmetic_broadcasts_every_pattern_of_four_dimensions)
{
    const int64_t sizes[] = {2, 3, 1, 19};
    for (unsigned pattern = 0; pattern < 256; pattern++) {
        int64_t dims[2][4];
        for (unsigned i = 0; i < 8; i++)
            dims[i / 4][i % 4] = pattern >> i & 1 ? sizes[i % 4] : 1;
        size_t dropped = dims[1][0] == 1;
        gw_value *a = noise(scope, 1, GW_F64, (gw_shape){4, dims[0]});
        gw_value *b = noise(scope, 2, GW_F64, (gw_shape){4 - dropped, dims[1] + dropped});
        gw_value *results[] = {gw_add(scope, a, b), gw_sub(scope, a, b), gw_mul(scope, a, b),
                               gw_div(scope, a, b)};
        gw_shape whole = gw_shape_of(scope, results[0]);
        for (size_t i = 0; i < 4; i++)
            assert_int_equal(whole.dims[i], dims[0][i] > dims[1][i] ? dims[0][i] : dims[1][i]);
        for (size_t i = 0; i < ((gw_tensor *)results[0])->count; i++) {
            double x = broadcast_at(a, whole, i);
            double y = broadcast_at(b, whole, i);
            const double expected[] = {x + y, x - y, x * y, x / y};
            for (size_t op = 0; op < 4; op++)
                assert_near(at(results[op], i), expected[op], 0);
        }
    }
}

TEST(small_cases_give_the_values_worked_out_on_paper)
{
    gw_value *x = FLOATS(scope, GW_SHAPE(2, 3), 1, -2, 3, 6, 5, 6);
    gw_value *w = FLOATS(scope, GW_SHAPE(2, 3), 1, 0, 1, 0, 2, 0);
    assert_same(scope, gw_sub(scope, gw_int(scope, 1), x),
                FLOATS(scope, GW_SHAPE(2, 3), 0, 3, -2, -5, -4, -5));
    assert_same(scope, gw_relu(scope, FLOATS(scope, GW_SHAPE(3), -1, 2, NAN)),
                FLOATS(scope, GW_SHAPE(3), 0, 2, NAN));
    assert_same(scope, gw_sum(scope, x), FLOATS(scope, GW_SCALAR_SHAPE, 19));
    assert_same(scope, gw_mean(scope, w), FLOATS(scope, GW_SCALAR_SHAPE, 4.0F / 6));
    assert_same(scope, gw_linear(scope, x, w, FLOATS(scope, GW_SHAPE(2), 10, 20)),
                FLOATS(scope, GW_SHAPE(2, 2), 14, 16, 22, 30));
    assert_same(scope, gw_matmul(scope, x, gw_reshape(scope, w, GW_SHAPE(-1, 2))),
                FLOATS(scope, GW_SHAPE(2, 2), 5, 0, 23, 0));
    assert_same(scope, gw_argmax(scope, x, -1), INTEGERS(scope, GW_SHAPE(2), 2, 0));
    assert_same(scope, gw_argmax(scope, w, 0), INTEGERS(scope, GW_SHAPE(3), 0, 1, 0));
    assert_same(scope, gw_slice(scope, x, 1, -2, 99), FLOATS(scope, GW_SHAPE(2, 2), -2, 3, 5, 6));
    assert_same(scope, gw_index_select(scope, x, 1, INTEGERS(scope, GW_SHAPE(2), 2, 0)),
                FLOATS(scope, GW_SHAPE(2, 2), 3, 1, 6, 6));
    gw_value *wild = FLOATS(scope, GW_SHAPE(5), -1.9F, 2.9F, 300, NAN, INFINITY);
    assert_same(scope, gw_cast(scope, gw_cast(scope, wild, GW_U8), GW_I64),
                INTEGERS(scope, GW_SHAPE(5), 0, 2, 255, 0, 255));
    assert_same(scope, gw_cast(scope, gw_cast(scope, wild, GW_I32), GW_F64),
                DOUBLES(scope, GW_SHAPE(5), -1, 2, 300, 0, INT32_MAX));
}

TEST(cross_entropy_survives_huge_and_masked_logits)
{
    gw_value *logits = FLOATS(scope, GW_SHAPE(2, 3), 1e30F, 0, -1e30F, -INFINITY, 7, 7);
    gw_value *loss = gw_cross_entropy(scope, logits, INTEGERS(scope, GW_SHAPE(2), 0, 2));
    assert_near(gw_as_float(scope, loss), log(2) / 2, 1e-7);
    loss = gw_cross_entropy(scope, FLOATS(scope, GW_SHAPE(1, 2), 1, NAN),
                            INTEGERS(scope, GW_SHAPE(1), 0));
    assert_near(gw_as_float(scope, loss), NAN, 0);
}

TEST(empty_tensors_pass_through)
{
    gw_value *none = gw_zeros(scope, GW_F32, GW_SHAPE(0, 3));
    gw_value *no_columns = gw_zeros(scope, GW_F32, GW_SHAPE(2, 0));
    assert_same(scope, gw_add(scope, none, noise(scope, 1, GW_F32, GW_SHAPE(3))), none);
    assert_same(scope, gw_matmul(scope, no_columns, none), gw_zeros(scope, GW_F32, GW_SHAPE(2, 3)));
    assert_same(scope, gw_slice(scope, noise(scope, 1, GW_F32, GW_SHAPE(2, 3)), 0, 2, 1), none);
    assert_near(gw_as_float(scope, gw_sum(scope, none)), 0, 0);
    assert_near(gw_as_float(scope, gw_mean(scope, none)), NAN, 0);
}

TEST(bad_operands_name_the_op_and_the_values)
{
    gw_value *x = gw_zeros(scope, GW_F32, GW_SHAPE(2, 3));
    gw_value *pair = gw_zeros(scope, GW_F32, GW_SHAPE(2));
    gw_value *labels = INTEGERS(scope, GW_SHAPE(2), 0, 3);
    const gw_status invalid = GW_ERR_INVALID;
    assert_fails(invalid, "matmul: f32[2, 3] and f32[2, 3] are not", gw_matmul(trial, x, x));
    assert_fails(invalid, "add: f32[2, 3] and f32[2] do not broadcast", gw_add(trial, x, pair));
    assert_fails(invalid, "different types", gw_mul(trial, x, gw_cast(trial, x, GW_F64)));
    assert_fails(invalid, "relu: needs floating point, got i64[2]", gw_relu(trial, labels));
    assert_fails(invalid, "expected a tensor, got an integer",
                 gw_add(trial, gw_int(trial, 1), gw_int(trial, 1)));
    assert_fails(invalid, "a bias [out]", gw_linear(trial, x, x, x));
    assert_fails(invalid, "label 3 at position 1 is not from 0 to 2",
                 gw_cross_entropy(trial, x, labels));
    assert_fails(invalid, "needs a vector of i64", gw_cross_entropy(trial, x, pair));
    assert_fails(invalid, "index 3 at position 1", gw_index_select(trial, x, 0, labels));
    assert_fails(invalid, "index 0 at position 0",
                 gw_index_select(trial, gw_zeros(trial, GW_F32, GW_SHAPE(0)), 0, labels));
    assert_fails(invalid, "has no dimension 2", gw_argmax(trial, x, 2));
    assert_fails(invalid, "different numbers of elements", gw_reshape(trial, x, GW_SHAPE(4, -1)));
    assert_fails(invalid, "negative size", gw_reshape(trial, x, GW_SHAPE(-1, -1)));
    assert_fails(invalid, "99 is not a tensor type", gw_cast(trial, x, (gw_dtype)99));
    assert_fails(GW_ERR_LIMIT, "16 GiB",
                 gw_zeros(trial, GW_F32, GW_SHAPE(INT64_MAX, 0, INT64_MAX)));
    assert_fails(GW_ERR_LIMIT, "at most 8",
                 gw_zeros(trial, GW_F32, GW_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)));
}

/* Any node can ask for any op, so none may trust its arguments. The sanitizers do the checking. */
TEST(every_op_takes_any_arguments_without_harm)
{
    gw_value *pool[] = {noise(scope, 1, GW_F32, GW_SHAPE(2, 3)),
                        noise(scope, 2, GW_F32, GW_SHAPE(2, 2)),
                        noise(scope, 3, GW_F32, GW_SCALAR_SHAPE),
                        gw_zeros(scope, GW_F32, GW_SHAPE(0, 3)),
                        INTEGERS(scope, GW_SHAPE(2), 1, 0),
                        gw_int(scope, 0),
                        gw_int(scope, 2),
                        gw_int(scope, INT64_MIN),
                        gw_nil(scope),
                        gw_bool(scope, true),
                        gw_shape_to_list(scope, GW_SHAPE(2, 3))};
    for (int op = 0; op < GW_OP_COUNT; op++) {
        int accepted = 0;
        for (size_t count = 1, choices = GW_COUNT_OF(pool); count <= GW_MAX_OP_ARGS && !accepted;
             count++, choices *= GW_COUNT_OF(pool)) {
            for (size_t choice = 0; choice < choices; choice++) {
                gw_value *args[GW_MAX_OP_ARGS];
                for (size_t i = 0, rest = choice; i < count; i++, rest /= GW_COUNT_OF(pool))
                    args[i] = pool[rest % GW_COUNT_OF(pool)];
                gw_scope *trial = gw_scope_nest(scope, NULL);
                gw_op_run(trial, (gw_op)op, (gw_args){count, args});
                accepted += gw_scope_end(trial) == GW_OK;
            }
        }
        assert_int_not_equal(accepted, 0);
    }
}

/* Uses every inner loop, at a length that leaves a tail after any vector width. */
static gw_value *exercise(gw_scope *scope, gw_dtype dtype)
{
    gw_value *x = gw_cast(scope, noise(scope, 1, GW_F32, GW_SHAPE(3, 1061)), dtype);
    gw_value *row = gw_cast(scope, noise(scope, 2, GW_F32, GW_SHAPE(1061)), dtype);
    gw_value *labels = INTEGERS(scope, GW_SHAPE(3), 0, 500, 1060);
    gw_value *logits = gw_mul(scope, gw_sub(scope, gw_relu(scope, x), row), gw_int(scope, 40));
    gw_value *loss = gw_cross_entropy(scope, logits, labels);
    gw_row results = {.scope = scope};
    gw_row_add(&results, loss);
    gw_row_add(&results,
               gw_op_run(scope, GW_OP_cross_entropy_backward, GW_ARGS(logits, labels, loss)));
    gw_row_add(&results, gw_op_run(scope, GW_OP_relu_backward, GW_ARGS(logits, x)));
    gw_row_add(&results, gw_mean(scope, gw_div(scope, x, gw_add(scope, row, gw_int(scope, 2)))));
    const gw_optimizer_options settings[] = {GW_SGD(), GW_SGD(.momentum = 0.9), GW_ADAM()};
    for (size_t i = 0; i < GW_COUNT_OF(settings); i++) {
        gw_optimizer_state state;
        gw_buffer *weights = gw_object_retain(((gw_tensor *)x)->buffer);
        gw_optimizer_state_init(scope, &state, &settings[i], weights->size);
        gw_optimizer_apply(scope, &state, &weights, (gw_tensor *)logits);
        gw_optimizer_apply(scope, &state, &weights, (gw_tensor *)x);
        gw_row_add(&results, (gw_value *)gw_tensor_over(scope, &((gw_tensor *)x)->layout, weights));
        gw_optimizer_state_clear(&state);
        gw_object_release(weights);
    }
    return gw_list(scope, gw_row_args(&results));
}

TEST(every_instruction_set_gives_the_same_bits_and_f32_follows_f64)
{
    const gw_cpu_path *const *paths;
    size_t path_count = gw_cpu_paths(&paths);
    gw_args first[2] = {GW_NO_ARGS, GW_NO_ARGS};
    for (size_t i = 0; i < path_count; i++) {
        print_message("testing the %s path\n", paths[i]->name);
        gw_cpu_use_path(paths[i]);
        for (gw_dtype dtype = GW_F32; dtype <= GW_F64; dtype++) {
            gw_args results = gw_items(scope, exercise(scope, dtype));
            first[dtype] = i ? first[dtype] : results;
            for (size_t k = 0; k < results.count; k++)
                assert_same(scope, results.items[k], gw_arg(scope, first[dtype], k));
        }
        for (size_t place = 0; place < 67; place++) {
            float numbers[67] = {0};
            assert_true(paths[i]->f32->all_finite(67, numbers));
            numbers[place] = place % 2 ? NAN : -INFINITY;
            assert_false(paths[i]->f32->all_finite(67, numbers));
        }
    }
    assert_int_equal(first[GW_F32].count, 7);
    for (size_t k = 0; k < first[GW_F32].count; k++)
        assert_close(scope, gw_cast(scope, first[GW_F32].items[k], GW_F64),
                     gw_arg(scope, first[GW_F64], k), 1e-5);
}

TEST(onednn_agrees_with_the_plain_product_for_every_transposition)
{
    for (int flips = 0; flips < 4; flips++) {
        gw_value *a = noise(scope, 1, GW_F32, flips & 1 ? GW_SHAPE(53, 17) : GW_SHAPE(17, 53));
        gw_value *b = noise(scope, 2, GW_F32, flips & 2 ? GW_SHAPE(31, 53) : GW_SHAPE(53, 31));
        gw_value *args[] = {a, b, gw_bool(scope, flips & 1), gw_bool(scope, flips & 2)};
        gw_value *fast = gw_op_run(scope, GW_OP_gemm, (gw_args){4, args});
        args[0] = gw_cast(scope, a, GW_F64);
        args[1] = gw_cast(scope, b, GW_F64);
        assert_close(scope, gw_cast(scope, fast, GW_F64),
                     gw_op_run(scope, GW_OP_gemm, (gw_args){4, args}), 1e-5);
    }
}

TEST(random_tensors_depend_on_the_seed_and_are_spread_evenly)
{
    gw_generator *generator = gw_generator_create(scope, 9);
    gw_value *first = gw_uniform(scope, generator, GW_F64, GW_SHAPE(100000), -1, 1);
    assert_same(scope, first, noise(scope, 9, GW_F64, GW_SHAPE(100000)));
    assert_true(at(gw_uniform(scope, generator, GW_F64, GW_SHAPE(1), -1, 1), 0) != at(first, 0));
    assert_near(gw_as_float(scope, gw_mean(scope, first)), 0, 0.01);
    assert_near(gw_as_float(scope, gw_mean(scope, gw_mul(scope, first, first))), 1.0 / 3, 0.01);

    int seen[27] = {0};
    for (int i = 0; i < 6000; i++) {
        const int64_t *order = gw_tensor_data(scope, gw_randperm(scope, generator, 3), GW_I64);
        seen[order[0] * 9 + order[1] * 3 + order[2]]++;
    }
    const int permutations[] = {5, 7, 11, 15, 19, 21};
    for (size_t i = 0; i < GW_COUNT_OF(permutations); i++)
        assert_in_range(seen[permutations[i]], 880, 1120);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_broadcasts_every_pattern_of_four_dimensions),
        cmocka_unit_test(small_cases_give_the_values_worked_out_on_paper),
        cmocka_unit_test(cross_entropy_survives_huge_and_masked_logits),
        cmocka_unit_test(empty_tensors_pass_through),
        cmocka_unit_test(bad_operands_name_the_op_and_the_values),
        cmocka_unit_test(every_op_takes_any_arguments_without_harm),
        cmocka_unit_test(every_instruction_set_gives_the_same_bits_and_f32_follows_f64),
        cmocka_unit_test(onednn_agrees_with_the_plain_product_for_every_transposition),
        cmocka_unit_test(random_tensors_depend_on_the_seed_and_are_spread_evenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
