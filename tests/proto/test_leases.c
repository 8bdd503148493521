/* A thread that keeps the link, or holds messages back, expects to return soon. These never do. */
#include "tests/support/cluster.h"

#include <stdatomic.h>

enum { WARM_UPS = 200, BURST = 21, ROUNDS = 20 };

typedef struct pair {
    gw_node *caller, *callee;
    gw_scope *scope;
} pair;

static atomic_int runs, opened;

/* (n): quick for 0, and otherwise waits, outside the library, for the nth opening. */
static gw_value *pass(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    int64_t awaited = gw_as_int(scope, gw_arg(scope, args, 0));
    runs++;
    for (gw_time limit = gw_deadline_after(40000); opened < awaited && gw_now() < limit;)
        sleep_ms(1);
    return NULL;
}

static gw_future *start(const pair *nodes, int awaited)
{
    return gw_call_async(nodes->scope, "worker1", "pass", GW_ARGS(gw_int(nodes->scope, awaited)));
}

static void warm_up(const pair *nodes)
{
    for (int i = 0; i < WARM_UPS; i++)
        gw_wait(nodes->scope, start(nodes, 0));
    runs = 0;
}

static int join_pair(void **state)
{
    static pair nodes;
    nodes.caller = joined(NULL);
    nodes.callee = joined(&GW_NODE_OPTIONS(.join = gw_node_address(nodes.caller)));
    nodes.scope = gw_scope_begin(nodes.caller, NULL);
    *state = &nodes;
    return gw_register(nodes.callee, "pass", pass, NULL) ||
           gw_register(nodes.caller, "pass", pass, NULL);
}

static int close_pair(void **state)
{
    const pair *nodes = *state;
    return gw_scope_end(nodes->scope) || gw_node_close(nodes->callee) ||
           gw_node_close(nodes->caller);
}

/* No heartbeat passes between two members, so nothing else would send the burst's tail. */
static void the_whole_of_a_burst_goes_out_though_the_caller_turns_to_other_things(void **state)
{
    const pair *nodes = *state;
    gw_node *third = joined(&GW_NODE_OPTIONS(.join = gw_node_address(nodes->caller)));
    pair members = {third, nodes->callee, gw_scope_begin(third, NULL)};
    for (int round = 0; round < ROUNDS; round++) {
        warm_up(&members);
        sleep_ms(round % 2 * 5); /* with and without the last wait's lease */
        for (int i = 0; i < BURST; i++)
            gw_send(members.scope, "worker1", "pass", GW_ARGS(gw_int(members.scope, 0)));
        assert_eventually(runs == BURST);
    }
    assert_ok(gw_scope_end(members.scope));
    assert_ok(gw_node_close(third));
}

static void a_function_that_was_quick_and_now_blocks_holds_up_no_call_and_no_reply(void **state)
{
    const pair *nodes = *state;
    for (int round = 0; round < ROUNDS; round++) {
        gw_future *calls[BURST];
        warm_up(nodes);
        for (int i = 0; i < BURST; i++)
            calls[i] = start(nodes, i == round ? opened + 1 : 0);
        for (int i = 0; i < BURST; i++)
            assert_eventually(i == round || gw_future_done(calls[i]));
        assert_ok(try_calling(nodes->caller, "worker1"));
        assert_false(gw_future_done(calls[round]));
        opened++;
        gw_wait_all(nodes->scope, (gw_futures){BURST, calls});
        assert_ok(gw_scope_status(nodes->scope));
    }
}

static void functions_that_were_quick_still_run_side_by_side(void **state)
{
    enum { AT_ONCE = 12 };
    const pair *nodes = *state;
    warm_up(nodes);
    for (int i = 0; i < AT_ONCE; i++)
        start(nodes, opened + 1);
    assert_eventually(runs == AT_ONCE);
    opened++;
}

static atomic_bool keeps_going;

static gw_value *go_again(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    runs++;
    if (keeps_going)
        gw_send(scope, "worker1", "go_again", GW_NO_ARGS);
    return NULL;
}

static void a_node_that_never_runs_out_of_quick_work_still_hears_others(void **state)
{
    const pair *nodes = *state;
    assert_ok(gw_register(nodes->callee, "go_again", go_again, NULL));
    keeps_going = true;
    gw_send(nodes->scope, "worker1", "go_again", GW_NO_ARGS);
    for (int round = 0; round < ROUNDS; round++) {
        runs = 0;
        assert_eventually(runs > WARM_UPS);
        assert_ok(try_calling(nodes->caller, "worker1"));
    }
    keeps_going = false;
    assert_eventually(counter(nodes->scope, "worker1", "tasks") == 0);
}

static void a_node_that_has_just_made_calls_is_served_while_its_program_is_away(void **state)
{
    const pair *nodes = *state;
    for (int round = 0; round < ROUNDS; round++) {
        sleep_ms(round < 3 ? 150 : 0); /* so that it has not served lately */
        warm_up(nodes);
        assert_ok(try_calling(nodes->callee, "worker0"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_of_a_burst_goes_out_though_the_caller_turns_to_other_things),
        cmocka_unit_test(a_function_that_was_quick_and_now_blocks_holds_up_no_call_and_no_reply),
        cmocka_unit_test(functions_that_were_quick_still_run_side_by_side),
        cmocka_unit_test(a_node_that_never_runs_out_of_quick_work_still_hears_others),
        cmocka_unit_test(a_node_that_has_just_made_calls_is_served_while_its_program_is_away),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, join_pair, close_pair);
}
