/* What the fixtures are too small to reach: long loops, every path's bits, and the team. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/team.h"
#include "kernels/ops.h"
#include "tests/support/check.h"
#include "train/optimizer.h"

#include <float.h>
#include <unistd.h>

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

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

TEST(f32_functions_are_accurate_over_all_floats)
{
    static float inputs[UINT32_MAX / 9973];
    for (uint32_t i = 0; i < GW_COUNT_OF(inputs); i++)
        inputs[i] = gw_bits_float(i * 9973);
    const struct {
        gw_value *(*ours)(gw_scope *, gw_value *);
        double (*exact)(double);
        double epsilons, floor; /* below `floor` the error counts as it does there */
    } functions[] = {{gw_exp, exp, 1.5, FLT_MIN},
                     {gw_log, log, 2, FLT_MIN},
                     {gw_tanh, tanh, 2, FLT_MIN},
                     {gw_sigmoid, sigmoid, 2, 1e-31},
                     {gw_gelu, gelu, 4, 1}};
    gw_value *x = gw_tensor_from(scope, GW_F32, GW_SHAPE(GW_COUNT_OF(inputs)), inputs);
    for (size_t k = 0; k < GW_COUNT_OF(functions); k++) {
        const float *results = gw_tensor_data(scope, functions[k].ours(scope, x), GW_F32);
        for (size_t i = 0; i < GW_COUNT_OF(inputs); i++) {
            double exact = functions[k].exact(inputs[i]);
            if (exact > FLT_MAX)
                assert_near(results[i], INFINITY, 0);
            else
                assert_near(results[i], exact,
                            functions[k].epsilons * FLT_EPSILON *
                                fmax(fabs(exact), functions[k].floor));
        }
    }
}

TEST(long_sums_keep_their_precision)
{
    gw_value *tenths = gw_full(scope, GW_F32, GW_SHAPE(3000017, 2), 0.1);
    assert_near(gw_as_float(scope, gw_mean(scope, tenths)), 0.1, 2e-7);
    assert_close(scope, gw_mean_along(scope, tenths, 0, false),
                 FLOATS(scope, GW_SHAPE(2), 0.1F, 0.1F), 2e-7);
    gw_value *counted =
        gw_view(scope, gw_arange(scope, GW_I64, 0, 2 * 300 * 1100, 1), GW_SHAPE(2, 300, 1100));
    const int64_t *sums = gw_tensor_data(scope, gw_sum_along(scope, counted, 1, false), GW_I64);
    for (int64_t i = 0; i < 2 * 1100; i++)
        assert_int_equal(sums[i], 300 * (i / 1100 * 330000 + i % 1100) + 1100 * (299 * 300 / 2));
}

static void add_updates(gw_scope *scope, gw_row *results, gw_value *x, gw_value *gradient)
{
    const gw_optimizer_options settings[] = {
        GW_SGD(),           GW_SGD(.momentum = 0.9),
        GW_ADAM(),          GW_ADAMW(.amsgrad = true),
        GW_RMSPROP(),       GW_RMSPROP(.centered = true, .momentum = 0.5),
        GW_ADAGRAD(),       GW_ROW_ADAGRAD(),
        GW_FTRL(.l1 = 0.1), GW_FTRL(.learning_rate_power = -0.3)};
    for (size_t i = 0; i < GW_COUNT_OF(settings); i++) {
        gw_optimizer_state state = {.settings = settings[i]};
        gw_buffer *weights = gw_object_retain(((gw_tensor *)x)->buffer);
        gw_optimizer_state_fill(scope, &state, &((gw_tensor *)x)->layout);
        gw_optimizer_apply(scope, &state, &weights, gradient);
        gw_optimizer_apply(scope, &state, &weights, x);
        gw_row_add(results, (gw_value *)gw_tensor_over(scope, &((gw_tensor *)x)->layout, weights));
        gw_optimizer_state_clear(&state);
        gw_object_release(weights);
    }
}

/* Uses every inner loop, forward and backward, on rows that leave a tail after any vector width. */
static gw_args exercise(gw_scope *parent, gw_dtype dtype, int64_t rows)
{
    gw_scope *scope = begin_recording(parent);
    gw_generator *random = gw_generator_create(scope, 3);
    gw_value *x = gw_require_grad(
        scope, gw_cast(scope, noise(scope, 1, GW_F32, GW_SHAPE(rows, 1061)), dtype));
    gw_value *row =
        gw_require_grad(scope, gw_cast(scope, noise(scope, 2, GW_F32, GW_SHAPE(1061)), dtype));
    gw_value *labels = gw_randint(scope, random, GW_SHAPE(rows), 0, rows);
    gw_value *above = gw_add(scope, gw_abs(scope, x), gw_int(scope, 1));
    gw_value *each[] = {
        gw_cross_entropy(
            scope, gw_mul(scope, gw_sub(scope, gw_relu(scope, x), row), gw_int(scope, 9)), labels),
        gw_div(scope, gw_exp(scope, x), gw_sqrt(scope, above)),
        gw_pow(scope, gw_log(scope, above), gw_int(scope, 2)),
        gw_tanh(scope, gw_t(scope, x)),
        gw_gelu(scope, gw_sigmoid(scope, x)),
        gw_softmax(scope, x, 1),
        gw_log_softmax(scope, x, 0),
        gw_layer_norm(scope, x, row, row, 1e-5),
        gw_dropout(scope, random, x, 0.3),
        gw_mean_along(scope, x, 0, false),
        gw_mean(scope, x),
        gw_max_along(scope, x, 1, true),
        gw_sort(scope, x, 0, true),
        gw_div(scope, gw_cumsum(scope, x, 1), gw_int(scope, 1000)),
        gw_embedding(scope, x, labels, NULL),
        gw_cast(scope, gw_cast(scope, gw_detach(scope, x), GW_F16), dtype),
    };
    gw_row results = {.scope = scope};
    gw_value *loss = gw_zeros(scope, dtype, GW_SCALAR_SHAPE);
    for (size_t i = 0; i < GW_COUNT_OF(each); i++) {
        gw_row_add(&results, each[i]);
        loss = gw_add(scope, loss, gw_sum(scope, gw_sin(scope, each[i])));
    }
    gw_backward(scope, gw_div(scope, loss, gw_int(scope, 100)));
    gw_row_extend(&results, GW_ARGS(gw_gradient(scope, x), gw_gradient(scope, row)));
    add_updates(scope, &results, x, above);
    return gw_items(parent, gw_scope_return(scope, parent, gw_list(scope, gw_row_args(&results))));
}

static void assert_all_same(gw_scope *scope, gw_args actual, gw_args expected)
{
    assert_true(actual.count > 20);
    for (size_t i = 0; i < actual.count; i++)
        assert_same(scope, actual.items[i], gw_arg(scope, expected, i));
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
            gw_args results = exercise(scope, dtype, 3);
            first[dtype] = i ? first[dtype] : results;
            assert_all_same(scope, results, first[dtype]);
        }
        for (size_t place = 0; place < 67; place++) {
            float numbers[67] = {0};
            assert_true(paths[i]->f32->all_finite(67, numbers));
            numbers[place] = place % 2 ? NAN : -INFINITY;
            assert_false(paths[i]->f32->all_finite(67, numbers));
        }
    }
    for (size_t k = 0; k < first[GW_F32].count; k++)
        assert_close(scope, gw_cast(scope, first[GW_F32].items[k], GW_F64),
                     gw_arg(scope, first[GW_F64], k), 1e-5);
}

/* Its values, and the gradients of its three inputs. */
static gw_args attend(gw_scope *parent, gw_dtype dtype, bool is_fused)
{
    gw_scope *scope = begin_recording(parent);
    gw_value *inputs[3];
    for (size_t i = 0; i < 3; i++)
        inputs[i] = gw_require_grad(
            scope,
            gw_cast(scope, noise(scope, i, GW_F32, GW_SHAPE(2, 4, i ? 150 : 131, 24)), dtype));
    gw_value *mask =
        gw_gt(scope, noise(scope, 5, GW_F32, GW_SHAPE(2, 1, 1, 150)), gw_float(scope, -0.7));
    gw_assign(scope, gw_select(scope, mask, -1, 0), gw_bool(scope, true));
    gw_value *is_earlier = gw_le(scope, gw_arange(scope, GW_I64, 0, 150, 1),
                                 gw_unsqueeze(scope, gw_arange(scope, GW_I64, 0, 131, 1), 1));
    gw_value *scores = gw_matmul(scope, inputs[0], gw_transpose(scope, inputs[1], -1, -2));
    scores = gw_where(scope, gw_mul(scope, mask, is_earlier), scores, gw_float(scope, -INFINITY));
    gw_value *mixed =
        is_fused ? gw_attention(scope, inputs[0], inputs[1], inputs[2],
                                &GW_ATTENTION_OPTIONS(.mask = mask, .causal = true, .scale = 1))
                 : gw_matmul(scope, gw_softmax(scope, scores, -1), inputs[2]);
    gw_backward(scope, gw_sum(scope, gw_sin(scope, mixed)));
    gw_value *all =
        gw_list(scope, GW_ARGS(mixed, gw_gradient(scope, inputs[0]), gw_gradient(scope, inputs[1]),
                               gw_gradient(scope, inputs[2])));
    return gw_items(parent, gw_scope_return(scope, parent, all));
}

static void check_attention(gw_scope *scope)
{
    gw_args plain = attend(scope, GW_F64, false);
    for (int is_fused = 0; is_fused < 2; is_fused++) {
        gw_args fast = attend(scope, GW_F32, is_fused);
        for (size_t i = 0; i < 4; i++)
            assert_close(scope, gw_cast(scope, gw_arg(scope, fast, i), GW_F64),
                         gw_arg(scope, plain, i), 1e-5);
    }
}

TEST(attention_in_blocks_and_onednn_agree_with_the_plain_formula)
{
    check_attention(scope);
}

static void note_thread(void *threads, size_t first, size_t end)
{
    _Atomic pid_t *seen = threads;
    for (size_t i = first; i < end; i++)
        seen[i] = gettid();
    for (gw_time limit = gw_deadline_after(30000); !(seen[0] && seen[1]) && gw_now() < limit;)
        sleep_ms(1);
}

TEST(large_ops_use_the_team_and_give_the_bits_of_one_thread)
{
#ifdef __SANITIZE_THREAD__
    print_message("skipped: ThreadSanitizer cannot see how OpenMP synchronises\n");
    skip();
#endif
    gw_cpu_set_team_size(1);
    gw_args alone = exercise(scope, GW_F32, 601);
    gw_cpu_set_team_size(3);
    assert_all_same(scope, exercise(scope, GW_F32, 601), alone);
    check_attention(scope);
    _Atomic pid_t threads[2] = {0};
    gw_cpu_share_out(2, SIZE_MAX, note_thread, threads);
    assert_int_not_equal(threads[0], threads[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_broadcasts_every_pattern_of_four_dimensions),
        cmocka_unit_test(f32_functions_are_accurate_over_all_floats),
        cmocka_unit_test(long_sums_keep_their_precision),
        cmocka_unit_test(every_instruction_set_gives_the_same_bits_and_f32_follows_f64),
        cmocka_unit_test(attention_in_blocks_and_onednn_agree_with_the_plain_formula),
        cmocka_unit_test(large_ops_use_the_team_and_give_the_bits_of_one_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
