/* Groups, changes, clipping, and stepping leaves. The formulas are in tests/reference. */
#include "tests/support/parameters.h"

static gw_value *create(gw_scope *scope, const char *name, const char *server, gw_value *init,
                        gw_optimizer *optimizer)
{
    return gw_parameter(
        scope, name, &GW_PARAMETER_OPTIONS(.init = init, .optimizer = optimizer, .server = server));
}

static gw_value *put(gw_scope *scope, const char *node, gw_value *tensor)
{
    return gw_remote(scope, node, "leaf", GW_ARGS(tensor));
}

/* On the sum of them all. */
static void descend(gw_scope *scope, gw_optimizer *optimizer, gw_args weights)
{
    gw_scope *step = begin_recording(scope);
    gw_backward(step, gw_sum(step, gw_cat(step, 0, weights)));
    gw_optimizer_step(step, optimizer);
    gw_scope_return(step, scope, NULL);
}

#define assert_weights(scope, of, ...)                                                             \
    assert_same(scope, gw_fetch(scope, of), VECTOR(scope, __VA_ARGS__))

DRAINING_TEST(many_steps_over_two_owners_match_one_process_and_skip_what_has_no_gradient)
{
    const gw_optimizer_options cases[] = {GW_SGD(),     GW_SGD(.momentum = 0.9, .nesterov = true),
                                          GW_ADAGRAD(), GW_ADAM(),
                                          GW_ADAMW(),   GW_RMSPROP()};
    const char *owners[2][2] = {{"worker0", "worker0"}, {"server0", "worker1"}};
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        gw_value *ends[2];
        for (size_t spread = 0; spread < 2; spread++) {
            gw_optimizer *optimizer = gw_optimizer_create(scope, &cases[i]);
            gw_value *a = put(scope, owners[spread][0], noise(scope, 1, GW_F64, GW_SHAPE(3, 3)));
            gw_value *b = put(scope, owners[spread][1], noise(scope, 2, GW_F64, GW_SHAPE(3, 3)));
            gw_value *idle = put(scope, owners[spread][1], VECTOR(scope, 5));
            gw_optimizer_add(scope, optimizer, LIST(scope, a, b, idle, a));
            for (int steps = 0; steps < 10; steps++) {
                gw_scope *step = begin_recording(scope);
                gw_backward(step, gw_norm(step, gw_matmul(step, a, b), 2));
                gw_optimizer_step(step, optimizer);
                assert_ok(gw_scope_end(step));
            }
            ends[spread] = gw_fetch(scope, gw_cat(scope, 0, GW_ARGS(a, b)));
            assert_weights(scope, idle, 5);
            gw_value *moved =
                gw_sub(scope, gw_fetch(scope, b), noise(scope, 2, GW_F64, GW_SHAPE(3, 3)));
            assert_true(gw_as_float(scope, gw_norm(scope, moved, 2)) > 1e-3);
        }
        assert_same(scope, ends[1], ends[0]);
    }
}

DRAINING_TEST(stepping_a_leaf_disturbs_neither_another_trainer_nor_a_tensor_that_was_shared)
{
    gw_value *mine = LEAF(scope, 3);
    gw_value *references[] = {put(scope, "server0", mine), gw_share(scope, mine)};
    for (size_t i = 0; i < GW_COUNT_OF(references); i++) {
        gw_value *w = references[i];
        gw_optimizer *first = sgd(scope, 1);
        gw_optimizer *second = sgd(scope, 1);
        gw_optimizer_add(scope, first, w);
        gw_optimizer_add(scope, second, w);
        gw_scope *slow = begin_recording(scope);
        gw_value *square = gw_fetch(slow, gw_mul(slow, w, w));
        descend(scope, second, GW_ARGS(w));
        assert_weights(scope, w, 2);
        gw_backward(slow, square);
        assert_gradient(slow, w, 6);
        gw_optimizer_step(slow, first);
        assert_ok(gw_scope_end(slow));
        assert_weights(scope, w, -4);
    }
    assert_same(scope, mine, VECTOR(scope, 3));
}

DRAINING_TEST(a_failure_on_an_owner_reaches_the_caller_when_adding_and_when_stepping)
{
    gw_optimizer *optimizer = gw_optimizer_create(scope, &GW_SPARSE_ADAM());
    assert_fails(
        GW_ERR_INVALID, "on server0: only a leaf can be stepped",
        gw_optimizer_add(trial, optimizer, CALL(trial, "server0", "share", VECTOR(trial, 1))));
    assert_fails(GW_ERR_FAILED, "no weights today",
                 gw_optimizer_add(trial, optimizer,
                                  gw_remote(trial, "server0", "refuse",
                                            GW_ARGS(gw_string(trial, "no weights today")))));
    assert_fails(GW_ERR_INVALID, "expected a reference, got a tensor",
                 gw_optimizer_add(trial, optimizer, LEAF(trial, 1)));
    assert_fails(GW_ERR_INVALID, "has no weights",
                 descend(trial, optimizer, GW_ARGS(LEAF(trial, 1))));
    gw_value *w = put(scope, "server1", VECTOR(scope, 1));
    gw_optimizer_add(scope, optimizer, w);
    assert_fails(GW_ERR_INVALID,
                 "on server1: it applied nothing: the leaf f64[1]: SparseAdam "
                 "takes no dense",
                 descend(trial, optimizer, GW_ARGS(w)));
    assert_weights(scope, w, 1);
}

DRAINING_TEST(a_wrong_sparse_gradient_changes_nothing_and_a_right_one_spares_older_pulls)
{
    gw_value *zeros = VECTOR(scope, 0, 0, 0);
    gw_value *w = create(scope, "rows", "worker0", zeros, sgd(scope, 1));
    gw_value *rows = INTEGERS(scope, GW_SHAPE(2), 2, 2);
    assert_fails(
        GW_ERR_INVALID, "index 3 is outside",
        gw_push(trial, w, gw_sparse(trial, 3, INTEGERS(trial, GW_SHAPE(1), 3), VECTOR(trial, 1))));
    assert_fails(GW_ERR_INVALID, "its gradient is f64[4]",
                 gw_push(trial, w, gw_sparse(trial, 4, rows, VECTOR(trial, 1, 1))));
    assert_fails(GW_ERR_INVALID, "an infinity",
                 gw_push(trial, w, gw_sparse(trial, 3, rows, VECTOR(trial, 1e308, 1e308))));
    gw_value *decaying = create(scope, "decaying", NULL, zeros,
                                gw_optimizer_create(scope, &GW_ADAGRAD(.weight_decay = 1)));
    gw_value *right = gw_sparse(scope, 3, rows, VECTOR(scope, 1, 2));
    assert_fails(GW_ERR_INVALID, "Adagrad with weight_decay takes no sparse",
                 gw_push(trial, decaying, right));
    gw_push(scope, w, VECTOR(scope, 1, 1, 1));
    gw_value *older = gw_fetch(scope, w);
    gw_push(scope, w, right);
    assert_weights(scope, w, -1, -1, -4);
    assert_same(scope, older, VECTOR(scope, -1, -1, -1));
}

DRAINING_TEST(groups_have_their_own_settings_and_step_and_change_with_their_optimizer)
{
    gw_optimizer *all = sgd(scope, 1);
    gw_optimizer *fast = gw_optimizer_group(scope, all, &GW_SGD(.learning_rate = 10));
    gw_value *a = create(scope, "slow", "server0", VECTOR(scope, 0), all);
    gw_value *b = create(scope, "fast", "server1", VECTOR(scope, 0), fast);
    gw_value *c = put(scope, "server0", VECTOR(scope, 0));
    gw_optimizer_add(scope, fast, c);
    gw_args weights = GW_ARGS(a, b, c);
    descend(scope, all, weights);
    descend(scope, fast, weights);
    assert_weights(scope, gw_cat(scope, 0, weights), -1, -20, -20);
    assert_near(gw_optimizer_get(scope, all, "learning_rate"), 1, 0);
    assert_near(gw_optimizer_get(scope, fast, "steps"), 2, 0);
    gw_optimizer_set(scope, fast, "learning_rate", 100);
    descend(scope, all, weights);
    gw_optimizer_set(scope, all, "learning_rate", 1000);
    descend(scope, all, weights);
    assert_weights(scope, gw_cat(scope, 0, weights), -1002, -1120, -1120);
    assert_fails(GW_ERR_INVALID, "in another of the optimizer's groups",
                 gw_optimizer_add(trial, all, c));
    assert_fails(GW_ERR_INVALID, "in another of the optimizer's groups",
                 create(trial, "slow", NULL, NULL, fast));
    assert_fails(GW_ERR_INVALID, "a group cannot have groups",
                 gw_optimizer_group(trial, fast, &GW_SGD()));
}

DRAINING_TEST(a_change_reaches_other_workers_and_those_that_attach_later)
{
    gw_optimizer *mine = sgd(scope, 1);
    gw_optimizer *theirs = sgd(scope, 1);
    gw_value *w = create(scope, "changing", NULL, VECTOR(scope, 0), mine);
    gw_optimizer_add(scope, theirs, w);
    gw_optimizer_set(scope, mine, "learning_rate", 4);
    assert_near(gw_optimizer_get(scope, theirs, "learning_rate"), 4, 0);
    CALL(scope, "worker1", "descend", gw_string(scope, "changing"), gw_int(scope, 1),
         gw_int(scope, 2));
    assert_weights(scope, w, -8);
    gw_value *later = create(scope, "later", NULL, VECTOR(scope, 0), mine);
    descend(scope, mine, GW_ARGS(later));
    assert_weights(scope, later, -4);
    assert_fails(GW_ERR_INVALID, "learning_rate is 4, not 2",
                 gw_optimizer_add(trial, sgd(trial, 2), w));
    assert_fails(GW_ERR_INVALID, "exists with SGD, not Adam",
                 gw_optimizer_add(trial, gw_optimizer_create(trial, &GW_ADAM()), w));
}

DRAINING_TEST(a_change_takes_effect_or_is_an_error_that_changes_nothing)
{
    gw_optimizer *all = gw_optimizer_create(
        scope, &GW_SGD(.learning_rate = 8, .schedule = GW_SCHEDULE_LINEAR, .total_steps = 4));
    gw_value *w = create(scope, "strict", NULL, VECTOR(scope, 0), all);
    gw_optimizer_group(scope, all, &GW_ADAM());
    const struct {
        const char *setting;
        double value;
        const char *words;
    } cases[] = {{"lr", 1, "no optimizer has a setting 'lr'"},
                 {"momentum", 0.5, "momentum is not a setting of Adam"},
                 {"learning_rate", -1, "must be at least 0"},
                 {"learning_rate", NAN, "must be at least 0"},
                 {"warmup_steps", 1.5, "warmup_steps: "},
                 {"warmup_steps", 4, "above warmup_steps"},
                 {"nesterov", 1, "is fixed"},
                 {NULL, 1, "NULL"}};
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++)
        assert_fails(GW_ERR_INVALID, cases[i].words,
                     gw_optimizer_set(trial, all, cases[i].setting, cases[i].value));
    assert_fails(GW_ERR_INVALID, "beta1 is not a setting of SGD",
                 gw_optimizer_get(trial, all, "beta1"));
    assert_near(gw_optimizer_get(scope, all, "momentum"), 0, 0);
    descend(scope, all, GW_ARGS(w));
    assert_near(gw_optimizer_get(scope, all, "scheduled_learning_rate"), 6, 0);
}

DRAINING_TEST(ftrl_stands_still_at_a_rate_of_zero)
{
    gw_value *w = create(scope, "still", NULL, VECTOR(scope, 3),
                         gw_optimizer_create(scope, &GW_FTRL(.learning_rate = 0)));
    gw_push(scope, w, VECTOR(scope, 1));
    assert_weights(scope, w, 3);
}

static void add_gradient(gw_scope *step, const char *holder, gw_value *weights, double gradient)
{
    gw_backward(step,
                gw_remote(step, holder, "gw.mul", GW_ARGS(weights, gw_float(step, gradient))));
}

/* The gradients are 1 + 2, 4 and a sparse 6 + 6, whose norm is 13. */
DRAINING_TEST(clipping_takes_the_norm_over_all_owners_holders_and_groups)
{
    gw_optimizer *all = sgd(scope, 1);
    gw_value *split = create(scope, "split", "server0", VECTOR(scope, 0), all);
    gw_value *leaf = put(scope, "worker1", VECTOR(scope, 0));
    gw_optimizer_add(scope, gw_optimizer_group(scope, all, &GW_SGD(.learning_rate = 2)), leaf);
    gw_value *table =
        create(scope, "table", "server1", gw_zeros(scope, GW_F64, GW_SHAPE(2, 1)), all);
    create(scope, "untouched", NULL, VECTOR(scope, 0), all);
    gw_value *outsider = create(scope, "outsider", NULL, VECTOR(scope, 0), sgd(scope, 1));

    gw_scope *step = begin_recording(scope);
    assert_near(gw_clip_gradients(step, all, 1), 0, 0);
    add_gradient(step, "server0", split, 1);
    add_gradient(step, "server1", split, 2);
    add_gradient(step, "server0", leaf, 4);
    add_gradient(step, "server0", outsider, 100);
    gw_value *rows = gw_embedding(step, table, INTEGERS(step, GW_SHAPE(2), 1, 1),
                                  &GW_EMBEDDING_OPTIONS(.sparse_gradient = true));
    gw_backward(step, gw_mul(step, gw_sum(step, rows), gw_int(step, 6)));
    assert_near(gw_clip_gradients(step, all, 0), 13, 0);
    assert_near(gw_clip_gradients(step, all, 20), 13, 0);
    assert_gradient(step, split, 3);
    assert_near(gw_clip_gradients(step, all, 6.5), 13, 0);
    double factor = 6.5 / (13 + 1e-6);
    assert_near(gw_clip_gradients(step, all, 0), 13 * factor, 1e-14);
    assert_gradient(step, outsider, 100);
    gw_optimizer_step(step, all);
    assert_ok(gw_scope_end(step));
    assert_weights(scope, split, -3 * factor);
    assert_weights(scope, leaf, -8 * factor);
    assert_weights(scope, gw_flatten(scope, table, 0, 1), 0, -12 * factor);
}

DRAINING_TEST(clipping_copes_with_huge_gradients_and_reports_those_that_are_not_finite)
{
    gw_optimizer *optimizer = sgd(scope, 1);
    gw_value *w = create(scope, "huge", NULL, FLOATS(scope, GW_SHAPE(1), 0), optimizer);
    assert_fails(GW_ERR_INVALID, "no autograd context", gw_clip_gradients(trial, optimizer, 1));
    scope = begin_recording(scope);
    assert_fails(GW_ERR_INVALID, "max_norm cannot be -1", gw_clip_gradients(trial, optimizer, -1));
    add_gradient(scope, "server0", w, 0x1p100);
    assert_near(gw_clip_gradients(scope, optimizer, 1), 0x1p100, 0);
    assert_near(gw_as_float(scope, gw_gradient(scope, w)), 1, 1e-6);
    add_gradient(scope, "server0", w, INFINITY);
    assert_true(isinf(gw_clip_gradients(scope, optimizer, 1)));
    assert_ok(gw_scope_end(scope));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            many_steps_over_two_owners_match_one_process_and_skip_what_has_no_gradient),
        cmocka_unit_test(
            stepping_a_leaf_disturbs_neither_another_trainer_nor_a_tensor_that_was_shared),
        cmocka_unit_test(a_failure_on_an_owner_reaches_the_caller_when_adding_and_when_stepping),
        cmocka_unit_test(
            a_wrong_sparse_gradient_changes_nothing_and_a_right_one_spares_older_pulls),
        cmocka_unit_test(groups_have_their_own_settings_and_step_and_change_with_their_optimizer),
        cmocka_unit_test(a_change_reaches_other_workers_and_those_that_attach_later),
        cmocka_unit_test(a_change_takes_effect_or_is_an_error_that_changes_nothing),
        cmocka_unit_test(ftrl_stands_still_at_a_rate_of_zero),
        cmocka_unit_test(clipping_takes_the_norm_over_all_owners_holders_and_groups),
        cmocka_unit_test(clipping_copes_with_huge_gradients_and_reports_those_that_are_not_finite),
    };
    return run_on_cluster(tests);
}
