/* Fails each allocation of a small model's step in turn, forward and backward. */
#include "examples/transformer/alone.h"
#include "tests/memory/shortage.h"
#include "tests/support/check.h"

static shortage plan;

static gw_value *keep(gw_scope *scope, gw_value *x, void *unused)
{
    (void)unused;
    return gw_clone(scope, x);
}

static gw_value *as_leaf(gw_scope *scope, gw_value *x, void *unused)
{
    (void)unused;
    return gw_require_grad(scope, x);
}

static gw_value *same(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)unused;
    return *saved = gw_arg(scope, args, 0);
}

static gw_value *pass_on(gw_scope *scope, gw_value *saved, gw_value *gradient, void *unused)
{
    (void)saved, (void)unused;
    return gw_list(scope, GW_ARGS(gradient));
}

static double transformer_step(gw_scope *scope)
{
    const sizes model = {.layers = 1, .heads = 2, .width = 4, .length = 3};
    gw_generator *random = gw_generator_create(scope, 1);
    gw_value *weights =
        gw_map_tensors(scope, first_weights(scope, WHOLE(model), random), as_leaf, NULL);
    gw_backward(scope,
                loss_on(scope, model, weights, gw_randint(scope, random, GW_SHAPE(2, 4), 0, 9)));
    return gw_as_float(
        scope, gw_norm(scope, gw_gradient(scope, gw_get(scope, weights, "tokens.weight")), 2));
}

static double the_engines_features(gw_scope *parent)
{
    gw_scope *scope =
        gw_scope_nest(parent, &GW_SCOPE_OPTIONS(.detect_anomalies = true, .label = "all"));
    gw_value *nil = gw_nil(scope);
    gw_value *x = gw_require_grad(scope, noise(scope, 1, GW_F16, GW_SHAPE(2, 2)));
    gw_value *ids = INTEGERS(scope, GW_SHAPE(2, 2), 1, 0, 1, 1);
    gw_hook_saved(scope, keep, keep, NULL);
    gw_value *y = gw_apply(
        scope, &GW_CUSTOM_OP(.name = "same", .forward = same, .backward = pass_on), GW_ARGS(x));
    gw_hook_tensor(scope, y, keep, NULL);
    y = gw_dual(scope, y, x);
    gw_value *row = gw_select(scope, y, 0, 0);
    gw_mul_in_place(scope, gw_diagonal(scope, y, 0, 0, 1), row);
    y = gw_attention(scope, y, y, y, &GW_ATTENTION_OPTIONS(.mask = row));
    gw_value *bags =
        gw_embedding_bag(scope, x, gw_convert_padding_direction(scope, ids, 0, GW_RIGHT_TO_LEFT),
                         nil, nil, GW_MEAN, &GW_EMBEDDING_OPTIONS(.sparse_gradient = true));
    gw_value *all = gw_sort(scope, gw_stack(scope, 1, GW_ARGS(y, bags)), 1, true);
    gw_backward(scope, gw_add(scope, gw_max(scope, all), gw_norm(scope, all, 3)));
    double total = gw_as_float(
        scope, gw_sum(scope, gw_add(scope, gw_gradient(scope, x), gw_tangent(scope, y))));
    total += (double)strlen(gw_format(scope, all));
    gw_scope_return(scope, parent, NULL);
    return total;
}

static void sweep(double (*work)(gw_scope *))
{
    double expected = NAN;
    for (long nth = 0;; nth++) { /* the first round meets no failure */
        if (nth)
            shortage_begin(&plan, nth, 0);
        gw_scope *scope = gw_scope_begin(NULL, &GW_SCOPE_OPTIONS(.record_gradients = true));
        double result = work(scope);
        gw_status status = gw_scope_end(scope);
        bool has_struck = shortage_end(&plan);
        expected = nth ? expected : result;
        if (status == GW_OK) /* also after a failure: a dict that cannot grow only gets slower */
            assert_true(result == expected);
        else
            assert_error(status, has_struck ? GW_ERR_NO_MEMORY : GW_OK, "out of memory");
        if (nth && !has_struck) {
            assert_true(nth > 300);
            return;
        }
    }
}

TEST(a_transformer_step_survives_each_failed_allocation)
{
    (void)scope;
    sweep(transformer_step);
}

TEST(hooks_duals_and_changes_in_place_survive_each_failed_allocation)
{
    (void)scope;
    sweep(the_engines_features);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_transformer_step_survives_each_failed_allocation),
        cmocka_unit_test(hooks_duals_and_changes_in_place_survive_each_failed_allocation),
    };
    shortage_obey(&plan);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
