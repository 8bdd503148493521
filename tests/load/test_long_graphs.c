#include "tests/support/check.h"
#include "tests/support/footprint.h"

#include <unistd.h>

typedef gw_value *graph(gw_scope *scope, int64_t length);

static gw_value *chain(gw_scope *scope, int64_t length)
{
    gw_value *x = LEAF(scope, 0.5);
    gw_value *y = x;
    for (int64_t i = 0; i < length; i++)
        y = i % 2 ? gw_tanh(scope, y) : gw_add(scope, y, x);
    return y;
}

/* As a recurrent network takes its inputs and gives its outputs. */
static gw_value *rows_taken_and_joined(gw_scope *scope, int64_t length)
{
    gw_value *x = gw_require_grad(scope, gw_ones(scope, GW_F32, GW_SHAPE(length, 8)));
    gw_value **rows = calloc((size_t)length, sizeof *rows);
    for (int64_t i = 0; i < length; i++)
        rows[i] = gw_select(scope, x, 0, i);
    gw_value *joined = gw_cat(scope, 0, (gw_args){(size_t)length, rows});
    free(rows);
    return gw_sum(scope, joined);
}

static double microseconds_an_op(graph *build, int64_t length)
{
    double best = INFINITY;
    for (int round = 0; round < 3; round++) {
        gw_time start = gw_now();
        gw_scope *scope = gw_scope_begin(NULL, &GW_SCOPE_OPTIONS(.record_gradients = true));
        gw_backward(scope, build(scope, length));
        assert_ok(gw_scope_end(scope));
        best = fmin(best, (double)(gw_now() - start) / 1e3 / (double)length);
    }
    return best;
}

TEST(time_grows_in_step_with_the_number_of_ops)
{
    (void)scope;
    graph *graphs[] = {chain, rows_taken_and_joined};
    for (size_t i = 0; i < GW_COUNT_OF(graphs); i++) {
        double few = microseconds_an_op(graphs[i], 10000);
        double many = microseconds_an_op(graphs[i], 100000);
        print_message("%.2f us an op of 10,000, and %.2f us of 100,000\n", few, many);
        assert_true(many < 4 * few); /* it would be ten times as much if the time were quadratic */
    }
}

RECORDING_TEST(passes_over_a_retained_graph_leave_memory_flat)
{
    gw_value *loss = chain(scope, 10000);
    double before = 0;
    for (int i = 0; i < 300; i++) {
        gw_backward_from(scope, GW_ARGS(loss), &GW_BACKWARD_OPTIONS(.retain_graph = true));
        before = i == 10 ? resident_mib(getpid()) : before;
    }
    assert_near(resident_mib(getpid()), before, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_grows_in_step_with_the_number_of_ops),
        cmocka_unit_test(passes_over_a_retained_graph_leave_memory_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
