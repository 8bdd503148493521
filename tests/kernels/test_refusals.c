#include "autograd/apply.h"
#include "base/dict.h"
#include "tests/support/check.h"

#define REFUSED(words, ...) assert_fails(GW_ERR_INVALID, words, __VA_ARGS__)
#define TOO_LARGE(words, ...) assert_fails(GW_ERR_LIMIT, words, __VA_ARGS__)
#define ZEROS(...) gw_zeros(scope, GW_F32, GW_SHAPE(__VA_ARGS__))

TEST(wrong_shapes_name_the_op_and_the_shapes)
{
    gw_value *x = ZEROS(2, 3);
    gw_value *pair = ZEROS(2);
    gw_value *nil = gw_nil(scope);
    gw_value *labels = INTEGERS(scope, GW_SHAPE(2), 0, 1);
    REFUSED("matmul: f32[2, 3] and f32[2, 3] are not", gw_matmul(trial, x, x));
    REFUSED("matmul: f32[2, 1, 1] and f32[3, 1, 1] are not",
            gw_matmul(trial, ZEROS(2, 1, 1), ZEROS(3, 1, 1)));
    REFUSED("add: f32[2, 3] and f32[2] do not broadcast", gw_add(trial, x, pair));
    REFUSED("linear: f32[2, 3] and f32[2, 3] are not a weight [out, in] and a bias",
            gw_linear(trial, x, x, x));
    REFUSED("argmax: f32[2, 3] has no dimension 2", gw_argmax(trial, x, 2));
    REFUSED("mean: f32[2, 3] has no dimension -3", gw_mean_along(trial, x, -3, false));
    REFUSED("softmax: f32[2, 3] has no dimension 2", gw_softmax(trial, x, 2));
    REFUSED("max: f32[0] is empty", gw_max(trial, ZEROS(0)));
    REFUSED("max: dimension 1 of f32[2, 0] is empty", gw_max_along(trial, ZEROS(2, 0), 1, true));
    REFUSED("reshape: f32[2, 3] has a different number of elements than [4, -1]",
            gw_reshape(trial, x, GW_SHAPE(4, -1)));
    REFUSED("negative size", gw_reshape(trial, x, GW_SHAPE(-1, -1)));
    REFUSED("view: f32[3, 2] has strides that only reshape",
            gw_view(trial, gw_t(trial, x), GW_SHAPE(6)));
    REFUSED("expand: f32[2, 3] does not broadcast to [4, 3]", gw_expand(trial, x, GW_SHAPE(4, 3)));
    REFUSED("permute: f32[2, 3] does not have just the dimensions [1, -1]",
            gw_permute(trial, x, GW_SHAPE(1, -1)));
    REFUSED("t: f32[1, 1, 1] has more than two", gw_t(trial, ZEROS(1, 1, 1)));
    REFUSED("diagonal: both dimensions of f32[2, 3] are 1", gw_diagonal(trial, x, 0, 1, -1));
    REFUSED("split: a piece cannot have 0 entries", gw_split(trial, x, 0, 0));
    REFUSED("cat: f32[2, 3] and f32[2] cannot be joined", gw_cat(trial, 1, GW_ARGS(x, pair)));
    REFUSED("cat: there are no tensors", gw_cat(trial, 0, GW_NO_ARGS));
    REFUSED("stack: f32[2, 3] and f32[2] differ", gw_stack(trial, 0, GW_ARGS(x, pair)));
    REFUSED("gather: f32[2, 3] and i64[2] do not fit", gw_gather(trial, x, 0, labels));
    REFUSED("layer_norm: f32[2, 3] and f32[2] are not", gw_layer_norm(trial, x, nil, pair, 0));
    REFUSED("attention: f32[2, 3], f32[2, 2] and f32[2, 3] are not",
            gw_attention(trial, x, ZEROS(2, 2), x, NULL));
    REFUSED("the mask, f32[2, 3], does not broadcast to the scores, f32[2, 2]",
            gw_attention(trial, x, x, x, &GW_ATTENTION_OPTIONS(.mask = x)));
    REFUSED("squared_error: f32[2, 1] and f32[2] differ in shape",
            gw_squared_error(trial, ZEROS(2, 1), pair, GW_MEAN));
    REFUSED("embedding: a table is a matrix, not f32[2]", gw_embedding(trial, pair, labels, NULL));
    REFUSED("convert_padding_direction: i64[2] is not [batch, length]",
            gw_convert_padding_direction(trial, labels, 0, GW_LEFT_TO_RIGHT));
}

TEST(wrong_types_and_settings_name_the_op_and_the_value)
{
    gw_value *x = ZEROS(2, 2);
    gw_value *labels = INTEGERS(scope, GW_SHAPE(2), 0, 1);
    gw_generator *random = gw_generator_create(scope, 1);
    REFUSED("matmul: f32[2, 2] and f64[2, 2] are of different types",
            gw_matmul(trial, x, gw_cast(trial, x, GW_F64)));
    REFUSED("mean: needs floating point, got i64[2]", gw_mean(trial, labels));
    REFUSED("add: expected a tensor, got an integer",
            gw_add(trial, gw_int(trial, 1), gw_int(trial, 1)));
    REFUSED("relu: expected a tensor, got a sparse tensor",
            gw_relu(trial, gw_sparse(trial, 2, labels, x)));
    REFUSED("linear: value 3 of 3 is NULL; gw_nil", gw_linear(trial, x, x, NULL));
    REFUSED("cross_entropy: needs integers, got f32[2]", gw_cross_entropy(trial, x, ZEROS(2)));
    REFUSED("where: needs booleans, got i64[2]", gw_where(trial, labels, x, x));
    REFUSED("clamp: expected a number, got a tensor", gw_clamp(trial, x, x, gw_nil(trial)));
    REFUSED("strip_pad: needs integers, got f32[2, 2]", gw_strip_pad(trial, x, 0));
    REFUSED("cast: 99 is not a tensor type", gw_cast(trial, x, (gw_dtype)99));
    REFUSED("ones: -1 is not a tensor type", gw_ones(trial, (gw_dtype)-1, GW_SHAPE(1)));
    REFUSED("finfo: needs floating point, not bool", gw_finfo(trial, GW_BOOLEAN));
    REFUSED("norm: p must be above 0, not -1", gw_norm(trial, x, -1));
    REFUSED("dropout: a probability is from 0 to 1, not nan", gw_dropout(trial, random, x, NAN));
    REFUSED("the generator is NULL", gw_dropout(trial, NULL, x, 0.5));
    REFUSED("squared_error: 3 is not a reduction", gw_squared_error(trial, x, x, (gw_reduction)3));
    REFUSED("embedding_bag: the pooling must be GW_SUM, or GW_MEAN without weights",
            gw_embedding_bag(trial, x, labels, labels, ZEROS(2), GW_MEAN, NULL));
    REFUSED("arange: steps of -1 do not lead from 0 to 3", gw_arange(trial, GW_F32, 0, 3, -1));
    REFUSED("arange: steps of 0", gw_arange(trial, GW_F32, 0, 0, 0));
    REFUSED("randn: needs floating point, not i64", gw_randn(trial, random, GW_I64, GW_SHAPE(1)));
    REFUSED("randint: there is none from 3 up to 3", gw_randint(trial, random, GW_SHAPE(1), 3, 3));
}

TEST(wrong_indices_name_the_op_and_the_index)
{
    gw_value *x = ZEROS(2, 3);
    gw_value *nil = gw_nil(scope);
    gw_value *high = INTEGERS(scope, GW_SHAPE(2), 0, 3);
    gw_value *low = INTEGERS(scope, GW_SHAPE(1, 1), -1);
    REFUSED("cross_entropy: label 3 at position 1 is not from 0 to 2",
            gw_cross_entropy(trial, x, high));
    REFUSED("index_select: index 3 at position 1 is not from 0 to 1",
            gw_index_select(trial, x, 0, high));
    REFUSED("index 0 at position 0", gw_embedding(trial, ZEROS(0, 0), high, NULL));
    REFUSED("index 0 at position 0", gw_index_select(trial, ZEROS(0), 0, high));
    REFUSED("gather: index -1 at position 0", gw_gather(trial, x, 1, low));
    REFUSED("embedding: index -1", gw_embedding(trial, x, low, NULL));
    REFUSED("embedding: f32[2, 3] has no row 2 for padding",
            gw_embedding(trial, x, high, &GW_EMBEDDING_OPTIONS(.padding_index = 2)));
    REFUSED("embedding_bag: index -1", gw_embedding_bag(trial, x, low, nil, nil, GW_SUM, NULL));
    REFUSED("embedding_bag: offset 3 at position 1 is not from 0 to 2",
            gw_embedding_bag(trial, x, high, high, nil, GW_SUM, NULL));
    REFUSED("must start with 0",
            gw_embedding_bag(trial, x, high, INTEGERS(trial, GW_SHAPE(1), 1), nil, GW_SUM, NULL));
    REFUSED("select: dimension 1 of f32[2, 3] has no index -4", gw_select(trial, x, 1, -4));
    REFUSED("as_strided: [2, 2] with strides [1, 4] from 1 does not lie inside f32[2, 3]",
            gw_as_strided(trial, x, GW_SHAPE(2, 2), GW_SHAPE(1, 4), 1));
    REFUSED("does not lie inside", gw_as_strided(trial, x, GW_SHAPE(2), GW_SHAPE(-1), 1));
    REFUSED("does not lie inside",
            gw_as_strided(trial, x, GW_SHAPE(5), GW_SHAPE(INT64_C(1) << 62), 0));
    REFUSED("is not contiguous", gw_as_strided(trial, gw_t(trial, x), GW_SHAPE(1), GW_SHAPE(1), 0));
    REFUSED("to_dense: sparse: index 3 is outside a height of 3",
            gw_to_dense(trial, gw_sparse(trial, 3, high, x)));
}

TEST(sizes_that_overflow_are_refused_before_memory_is_taken)
{
    const int64_t huge = INT64_C(1) << 31;
    gw_value *column = gw_expand(scope, ZEROS(1), GW_SHAPE(huge, 1));
    gw_value *row = gw_t(scope, column);
    gw_value *deepest = ZEROS(1, 1, 1, 1, 1, 1, 1, 1);
    TOO_LARGE("zeros: f32[9223372036854775807, 0, 9223372036854775807] is over the limit of 16 GiB",
              gw_zeros(trial, GW_F32, GW_SHAPE(INT64_MAX, 0, INT64_MAX)));
    TOO_LARGE("add: f32[2147483648, 2147483648] is over", gw_add(trial, column, row));
    TOO_LARGE("matmul: f32[2147483648, 2147483648] is over", gw_matmul(trial, column, row));
    TOO_LARGE("expand: f32[2147483648, 2147483648] is over",
              gw_expand(trial, row, GW_SHAPE(huge, -1)));
    TOO_LARGE("cat: f32[6442450944, 1] is over", gw_cat(trial, 0, GW_ARGS(column, column, column)));
    TOO_LARGE("arange: i64[", gw_arange(trial, GW_I64, 0, 1e300, 1e-300));
    TOO_LARGE("split: 2147483648 entries make over 65536 pieces", gw_split(trial, column, 0, 1));
    TOO_LARGE("zeros: a tensor has at most 8",
              gw_zeros(trial, GW_F32, GW_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)));
    TOO_LARGE("view: a tensor has at most 8",
              gw_view(trial, deepest, GW_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)));
    TOO_LARGE("unsqueeze: f32[1, 1, 1, 1, 1, 1, 1, 1] already", gw_unsqueeze(trial, deepest, 0));
    TOO_LARGE("embedding: a tensor has at most 8",
              gw_embedding(trial, ZEROS(1, 1), gw_cast(trial, deepest, GW_I64), NULL));
}

static size_t draw(uint64_t *state, size_t choices)
{
    ++*state;
    return gw_hash(GW_KEY_OF(*state)) % choices;
}

static gw_value *any_tensor(gw_scope *scope, uint64_t *random, gw_dtype dtype)
{
    static const int64_t sizes[] = {2, 2, 2, 2, 2, 1, 1, 0, 3};
    int64_t dims[3];
    size_t rank = draw(random, 3) ? 1 + draw(random, 2) : draw(random, 4);
    for (size_t i = 0; i < rank; i++)
        dims[i] = sizes[draw(random, GW_COUNT_OF(sizes))];
    gw_generator *numbers = gw_generator_create(scope, *random);
    gw_value *x =
        gw_randint(scope, numbers, (gw_shape){rank, dims}, 0, 1 + (int64_t)draw(random, 3));
    x = gw_cast(scope, x, draw(random, 8) ? dtype : (gw_dtype)draw(random, GW_DTYPE_COUNT));
    if (!draw(random, 12))
        x = (gw_value *)gw_tensor_outline(scope, LAYOUT(x));
    if (gw_dtype_is_float(gw_dtype_of(scope, x)))
        x = gw_dual(scope, gw_require_grad(scope, x), x);
    return rank && draw(random, 2) ? gw_transpose(scope, x, 0, -1) : x;
}

static gw_value *any_integer(gw_scope *scope, uint64_t *random)
{
    static const int64_t numbers[] = {0, 0, 0, 1, 1, 1, -1, -1, 2, 2, 4, -2, INT64_MIN, INT64_MAX};
    return gw_int(scope, numbers[draw(random, GW_COUNT_OF(numbers))]);
}

/* Mostly of the kind that the letter asks for. */
static gw_value *any_argument(gw_scope *scope, uint64_t *random, char letter)
{
    if (letter < 'a' && draw(random, 2))
        return gw_nil(scope);
    switch (draw(random, 30) ? letter | ('a' - 'A') : "tirbs"[draw(random, 5)]) {
    case 'i':
        return any_integer(scope, random);
    case 'r':
        return gw_float(scope, (double[]){0, 0.5, 2, -1, INFINITY, NAN}[draw(random, 6)]);
    case 'b':
        return gw_bool(scope, draw(random, 2));
    case 's': {
        gw_row sizes = {.scope = scope};
        for (size_t left = draw(random, 4); left; left--)
            gw_row_add(&sizes, any_integer(scope, random));
        return gw_list(scope, gw_row_args(&sizes));
    }
    case 'c':
        return any_tensor(scope, random, GW_BOOLEAN);
    case 'x':
        return any_tensor(scope, random, GW_I64);
    case 'f':
        return any_tensor(scope, random, GW_F32);
    default:
        return any_tensor(scope, random, draw(random, 3) ? GW_F32 : GW_I32);
    }
}

/* Any node can ask for any op, so none may trust its arguments. The sanitizers check for harm. */
TEST(any_arguments_are_refused_or_else_go_through_both_modes)
{
#define SIGNATURE(name, ...) FIRST(__VA_ARGS__, 0),
#define FIRST(signature, ...) signature
    const char *signatures[] = {GW_PUBLIC_OPS(SIGNATURE, SIGNATURE, SIGNATURE, SIGNATURE)};
    uint64_t random = 0;
    for (int op = 0; op < GW_PUBLIC_OP_COUNT; op++) {
        int accepted = 0;
        for (int round = 0; round < 3000; round++) {
            gw_scope *trial = begin_recording(scope);
            gw_row args = {.scope = trial};
            for (const char *letter = signatures[op]; *letter; letter++)
                gw_row_add(&args, any_argument(trial, &random, *(*letter == '*' ? "t" : letter)));
            assert_ok(gw_scope_status(trial));
            gw_value *result = gw_apply_op(trial, (gw_op)op, gw_row_args(&args), NULL);
            if (result && ((gw_tensor *)result)->history.tape) {
                assert_true(gw_layout_equal(LAYOUT(gw_tangent(trial, result)), LAYOUT(result)));
                gw_backward(trial, gw_sum(trial, result));
            }
            gw_status status = gw_scope_end(trial);
            if (result)
                assert_ok(status);
            else
                assert_true(strstr(gw_last_error(), gw_op_name((gw_op)op)) == gw_last_error());
            accepted += result != NULL;
        }
        assert_int_not_equal(accepted, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_shapes_name_the_op_and_the_shapes),
        cmocka_unit_test(wrong_types_and_settings_name_the_op_and_the_value),
        cmocka_unit_test(wrong_indices_name_the_op_and_the_index),
        cmocka_unit_test(sizes_that_overflow_are_refused_before_memory_is_taken),
        cmocka_unit_test(any_arguments_are_refused_or_else_go_through_both_modes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
