/* Fails allocations while two nodes of this process train together. It takes some of the
 * allocations; with EVERY_ALLOCATION=1 it takes all. */
#include "tests/memory/shortage.h"
#include "tests/support/ranks.h"

#include <pthread.h>

enum { LARGE = 40000 }; /* for the ring */

static shortage plan;
static pthread_barrier_t both;

typedef struct rank {
    gw_node *node;
    long nth; /* the first rank starts the shortage */
    gw_status status;
    char error[1024];
} rank;

static void train(gw_scope *scope, gw_group *group)
{
    gw_engine *engine = gw_engine_create(
        scope, &GW_ENGINE_OPTIONS(.bucket_elements = 0, .sparse = WORDS(scope, "rows")));
    gw_value *first = MAP(scope, gw_string(scope, "small"), VECTOR(scope, 0),
                          gw_string(scope, "rows"), VECTOR(scope, 0, 0), gw_string(scope, "large"),
                          gw_zeros(scope, GW_F32, GW_SHAPE(LARGE)));
    gw_engine_add(scope, engine, first, &GW_SGD(.learning_rate = 1, .momentum = 0.5));
    gw_engine_join(scope, engine, group);
    gw_scope *step = begin_recording(scope);
    gw_args weights = gw_items(step, gw_engine_weights(step, engine));
    gw_value *loss = gw_int(step, 0);
    for (size_t i = 1; i < weights.count; i += 2)
        loss = gw_add(step, loss, gw_sum(step, weights.items[i]));
    gw_engine_backward(step, engine,
                       gw_mul(step, loss, gw_int(step, 1 + 2 * gw_group_rank(group))));
    gw_engine_step(step, engine);
    for (size_t i = 1; i < weights.count; i += 2)
        EXPECT(step, gw_as_float(step, gw_mean(step, weights.items[i])) == -2);
    gw_scope_return(step, scope, NULL);
    gw_engine_finish(scope, engine);
}

static void *take_part(void *data)
{
    rank *self = data;
    gw_scope *scope = gw_scope_begin(self->node, &GW_SCOPE_OPTIONS(.timeout_ms = 30000));
    gw_group *group = gw_group_create(scope, WORDS(scope, "tester", "other"));
    gw_group_barrier(scope, group);
    pthread_barrier_wait(&both);
    if (self->nth)
        shortage_begin(&plan, self->nth, 0);
    train(scope, group);
    self->status = gw_scope_end(scope);
    snprintf(self->error, sizeof self->error, "%s", gw_last_error());
    return NULL;
}

static void both_get_the_right_weights_or_an_error_and_neither_waits(void **state)
{
    (void)state;
    gw_node *first = enter_job(GW_NODE_OPTIONS())->node;
    gw_node *second = joined(&GW_NODE_OPTIONS(.name = "other", .join = gw_node_address(first)));
    pthread_barrier_init(&both, NULL, 2);
    long failures = 0;
    bool has_struck = true;
    for (long nth = 1; has_struck; nth += getenv("EVERY_ALLOCATION") ? 1 : 1 + nth / 200) {
        rank ranks[2] = {{first, .nth = nth}, {.node = second}};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, take_part, &ranks[1]), 0);
        take_part(&ranks[0]);
        pthread_join(thread, NULL);
        has_struck = shortage_end(&plan);
        bool is_short = ranks[0].status == GW_ERR_NO_MEMORY || ranks[1].status == GW_ERR_NO_MEMORY;
        for (int i = 0; i < 2; i++) {
            gw_status status = ranks[i].status;
            bool was_told = status == GW_ERR_CANCELLED || status == GW_ERR_PEER_LOST;
            if (status != GW_OK &&
                !(has_struck && is_short && (was_told || status == GW_ERR_NO_MEMORY)))
                fail_msg("when allocation %ld failed:\n%s\n%s", nth, ranks[0].error,
                         ranks[1].error);
        }
        failures += is_short;
    }
    assert_true(failures > 100);
    assert_ok(gw_node_close(second));
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(both_get_the_right_weights_or_an_error_and_neither_waits)};
    shortage_obey(&plan);
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
