#include "kernels/tensor.h"
#include "tests/support/check.h"

RECORDING_TEST(a_gradient_comes_back_through_a_cast_in_the_leafs_type)
{
    gw_value *x = LEAF(scope, 1, -3);
    gw_value *narrow = gw_cast(scope, x, GW_BF16);
    gw_backward(scope, gw_sum(scope, gw_mul(scope, narrow, narrow)));
    assert_gradient(scope, x, 2, -6);
}

TEST(gradients_belong_to_their_context_and_add_up_over_losses)
{
    gw_value *x = LEAF(scope, 3);
    gw_scope *one = begin_recording(scope);
    gw_scope *other = begin_recording(scope);
    gw_value *square = gw_mul(one, x, x);
    gw_value *triple = gw_mul(one, x, gw_int(one, 3));
    gw_backward(other, gw_mul(other, square, x)); /* `square` is a constant there */
    gw_backward(one, square);
    gw_backward(one, triple);
    assert_gradient(one, x, 6 + 3);
    assert_gradient(other, x, 9);
    assert_ok(gw_scope_end(one));
    assert_ok(gw_scope_end(other));
}

RECORDING_TEST(a_gradient_that_was_read_is_the_programs_own)
{
    gw_value *a = LEAF(scope, 1, 2);
    gw_value *b = LEAF(scope, 1, 2);
    gw_value *seed = VECTOR(scope, 5, 7);
    gw_value *sum = gw_add(scope, a, b);
    gw_backward_from(scope, GW_ARGS(sum), &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(seed)));
    gw_value *earlier = gw_gradient(scope, b);
    gw_assign(scope, gw_gradient(scope, a), gw_int(scope, 0));
    gw_assign(scope, seed, gw_int(scope, 0));
    gw_backward(scope, gw_sum(scope, b));
    assert_gradient(scope, a, 5, 7);
    assert_gradient(scope, b, 6, 8);
    assert_same(scope, earlier, VECTOR(scope, 5, 7));
}

static void *run_chain(void *total)
{
    gw_scope *step = gw_scope_begin(NULL, &GW_SCOPE_OPTIONS(.record_gradients = true));
    gw_value *x = LEAF(step, 1);
    gw_value *y = gw_dual(step, x, x);
    for (int i = 0; i < 100000; i++)
        y = i % 2 ? gw_t(step, gw_add(step, y, x)) : gw_mul_in_place(step, y, gw_int(step, 1));
    gw_backward(step, y);
    *(double *)total = gw_as_float(step, gw_add(step, gw_gradient(step, x), gw_tangent(step, y)));
    gw_scope_end(step);
    return NULL;
}

TEST(a_chain_of_a_hundred_thousand_ops_needs_no_deep_stack)
{
    (void)scope;
    pthread_t thread;
    pthread_attr_t small_stack;
    double total = 0;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 20);
    assert_int_equal(pthread_create(&thread, &small_stack, run_chain, &total), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small_stack);
    assert_near(total, 50001 + 1, 0);
}

RECORDING_TEST(a_retained_graph_takes_many_passes_from_several_roots)
{
    gw_value *x = LEAF(scope, 2, 3);
    gw_value *square = gw_mul(scope, x, x);
    gw_value *loss = gw_sum(scope, square);
    for (int i = 0; i < 3; i++)
        gw_backward_from(scope, GW_ARGS(loss), &GW_BACKWARD_OPTIONS(.retain_graph = true));
    assert_gradient(scope, x, 12, 18);
    gw_value *ten = gw_full(scope, GW_F64, GW_SCALAR_SHAPE, 10);
    gw_backward_from(scope, GW_ARGS(loss, square, loss),
                     &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(ten, VECTOR(scope, 100, 0), ten)));
    assert_gradient(scope, x, 12 + 80 + 400, 18 + 120);
    assert_fails(GW_ERR_INVALID, "through mul: an earlier pass has freed",
                 gw_backward(trial, loss));
}

typedef struct watch {
    const gw_tensor *saved;
    size_t holders;
} watch;

static gw_value *count_holders(gw_scope *scope, gw_value *gradient, void *data)
{
    (void)scope, (void)gradient;
    ((watch *)data)->holders = ((watch *)data)->saved->value.object.holders;
    return NULL;
}

RECORDING_TEST(an_op_saves_only_what_it_needs_and_lets_go_as_the_pass_goes_by)
{
    gw_value *first = gw_tanh(scope, LEAF(scope, 1));
    gw_value *shifted = gw_add(scope, first, first);
    gw_value *scaled = gw_mul(scope, shifted, VECTOR(scope, 2));
    gw_value *last = gw_exp(scope, scaled);
    watch of_last = {(gw_tensor *)last, 0};
    watch of_first = {(gw_tensor *)first, 0};
    assert_int_equal(shifted->object.holders + scaled->object.holders, 2); /* the scope's */
    assert_int_equal(last->object.holders, 2);
    gw_hook_tensor(scope, shifted, count_holders, &of_last);
    gw_hook_tensor(scope, shifted, count_holders, &of_first);
    gw_backward(scope, last);
    assert_int_equal(of_last.holders, 1);
    assert_int_equal(of_first.holders, 2);
    assert_int_equal(first->object.holders, 1);
}

RECORDING_TEST(no_grad_records_nothing_and_lets_a_leaf_be_updated)
{
    gw_value *x = LEAF(scope, 3);
    gw_scope *quiet = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.no_grad = true));
    gw_value *constant = gw_mul(quiet, x, x);
    gw_scope *again = begin_recording(quiet);
    gw_value *recorded = gw_scope_return(again, quiet, gw_mul(again, x, constant));
    gw_backward(quiet, recorded);
    gw_sub_in_place(quiet, x, gw_gradient(quiet, x));
    assert_ok(gw_scope_end(quiet));
    assert_gradient(scope, x, 9);
    assert_same(scope, x, VECTOR(scope, -6));
    assert_error(gw_scope_end(gw_scope_begin(
                     NULL, &GW_SCOPE_OPTIONS(.no_grad = true, .record_gradients = true))),
                 GW_ERR_INVALID, "cannot have both");
}

RECORDING_TEST(sparse_gradients_stay_sparse_until_a_dense_one_comes)
{
    gw_value *table = gw_require_grad(scope, gw_zeros(scope, GW_F64, GW_SHAPE(3, 1)));
    gw_value *ids = INTEGERS(scope, GW_SHAPE(3), 2, 0, 2);
    const gw_embedding_options *sparse = &GW_EMBEDDING_OPTIONS(.sparse_gradient = true);
    for (int i = 0; i < 2; i++)
        gw_backward(scope, gw_sum(scope, gw_embedding(scope, table, ids, sparse)));
    gw_value *gradient = gw_coalesce(scope, gw_gradient(scope, table));
    assert_same(scope, gw_sparse_indices(scope, gradient), INTEGERS(scope, GW_SHAPE(2), 0, 2));
    assert_same(scope, gw_sparse_values(scope, gradient), DOUBLES(scope, GW_SHAPE(2, 1), 2, 4));
    gw_value *doubled = gw_embedding(scope, gw_add(scope, table, table), ids, sparse);
    gw_value *rows =
        gw_add(scope, gw_embedding(scope, table, ids, sparse), gw_select(scope, table, 0, 1));
    gw_backward(scope, gw_sum(scope, gw_add(scope, doubled, rows)));
    assert_same(scope, gw_gradient(scope, table), DOUBLES(scope, GW_SHAPE(3, 1), 2 + 3, 3, 4 + 6));
}

TEST(forward_mode_needs_no_context_and_goes_along_with_backward)
{
    gw_value *dual = gw_dual(scope, VECTOR(scope, 2, 3), VECTOR(scope, 1, 10));
    gw_value *cube = gw_pow(scope, dual, gw_int(scope, 3));
    assert_same(scope, gw_tangent(scope, cube), VECTOR(scope, 12, 270));
    assert_int_equal(gw_kind_of(gw_tangent(scope, gw_detach(scope, cube))), GW_NIL);
    assert_fails(GW_ERR_INVALID, "dual: f64[2] and f64[1] are not",
                 gw_dual(trial, dual, VECTOR(trial, 1)));

    gw_scope *step = begin_recording(scope);
    gw_value *x = LEAF(step, 3);
    gw_value *square = gw_mul(step, gw_dual(step, x, VECTOR(step, 1)), x);
    gw_backward(step, square);
    assert_gradient(step, x, 6);
    assert_same(step, gw_tangent(step, square), VECTOR(step, 3));
    assert_ok(gw_scope_end(step));
}

TEST(each_misuse_of_backward_has_its_own_error)
{
    gw_value *x = gw_require_grad(scope, FLOATS(scope, GW_SHAPE(2), 1, 2));
    assert_fails(GW_ERR_INVALID, "record_gradients", gw_backward(trial, gw_sum(trial, x)));
    scope = begin_recording(scope);
    assert_fails(GW_ERR_INVALID, "got NULL", gw_backward(trial, NULL));
    assert_fails(GW_ERR_INVALID, "no roots", gw_backward_from(trial, GW_NO_ARGS, NULL));
    assert_fails(GW_ERR_INVALID, "one number, not f32[2]", gw_backward(trial, x));
    assert_fails(GW_ERR_INVALID, "no leaf", gw_backward(trial, FLOATS(trial, GW_SHAPE(1), 1)));
    assert_fails(
        GW_ERR_INVALID, "1 roots, but 2 gradients",
        gw_backward_from(trial, GW_ARGS(x), &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(x, x))));
    assert_fails(GW_ERR_INVALID, "a gradient of f64[2] came for a tensor of f32[2]",
                 gw_backward_from(trial, GW_ARGS(x),
                                  &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(VECTOR(trial, 1, 1)))));
    assert_fails(GW_ERR_INVALID, "not i64[1]",
                 gw_require_grad(trial, INTEGERS(trial, GW_SHAPE(1), 1)));
    assert_fails(GW_ERR_INVALID, "only a leaf", gw_gradient(trial, gw_sum(trial, x)));
    assert_ok(gw_scope_end(scope));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gradient_comes_back_through_a_cast_in_the_leafs_type),
        cmocka_unit_test(gradients_belong_to_their_context_and_add_up_over_losses),
        cmocka_unit_test(a_gradient_that_was_read_is_the_programs_own),
        cmocka_unit_test(a_chain_of_a_hundred_thousand_ops_needs_no_deep_stack),
        cmocka_unit_test(a_retained_graph_takes_many_passes_from_several_roots),
        cmocka_unit_test(an_op_saves_only_what_it_needs_and_lets_go_as_the_pass_goes_by),
        cmocka_unit_test(no_grad_records_nothing_and_lets_a_leaf_be_updated),
        cmocka_unit_test(sparse_gradients_stay_sparse_until_a_dense_one_comes),
        cmocka_unit_test(forward_mode_needs_no_context_and_goes_along_with_backward),
        cmocka_unit_test(each_misuse_of_backward_has_its_own_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
