#include "base/scope.h"
#include "proto/rpc/call.h"
#include "proto/store/membership.h"
#include "tests/support/cluster.h"
#include "tests/support/functions.h"

#include <pthread.h>

typedef struct leaver {
    gw_node *node;
    pthread_t thread;
    _Atomic gw_status status;
    atomic_bool has_left;
} leaver;

static void *shut_down(void *argument)
{
    leaver *self = argument;
    self->status = gw_node_shutdown(self->node, GW_TIMEOUT_NONE);
    self->has_left = true;
    return NULL;
}

static void start_leaving(leaver *self, gw_node *node)
{
    self->node = node;
    self->has_left = false;
    assert_int_equal(pthread_create(&self->thread, NULL, shut_down, self), 0);
}

static void finish_leaving(leaver *self)
{
    pthread_join(self->thread, NULL);
    assert_int_equal(self->status, GW_OK);
}

static void *close_node(void *node)
{
    gw_node_close(node);
    return NULL;
}

static void *join_node(void *node)
{
    return gw_node_join(node) == GW_OK ? node : NULL;
}

/* A worker that starts its next job while the last one's head still has the port. */
typedef struct early_bird {
    gw_address_text address;
    gw_node *node;
    pthread_t thread;
} early_bird;

static void come_early(early_bird *self, const gw_node *last_head)
{
    self->address = last_head->address;
    self->node = gw_node_create(&GW_NODE_OPTIONS(.join = self->address.text));
    register_test_functions(self->node);
    assert_int_equal(pthread_create(&self->thread, NULL, join_node, self->node), 0);
    sleep_ms(1500); /* more refusals than would make it give up, if they counted */
}

static void assert_joins_the_next_job(early_bird *self)
{
    gw_node *head = joined(&GW_NODE_OPTIONS(.listen = self->address.text));
    void *member;
    pthread_join(self->thread, &member);
    assert_non_null(member);
    assert_ok(try_calling(self->node, "worker0"));
    assert_ok(try_calling(head, "worker1"));
    assert_ok(gw_node_close(self->node));
    assert_ok(gw_node_close(head));
}

static void after_a_shutdown_a_quick_worker_waits_for_the_next_job_on_that_port(void **state)
{
    (void)state;
    gw_node *head = joined(NULL);
    leaver quick;
    start_leaving(&quick, joined(&GW_NODE_OPTIONS(.join = gw_node_address(head))));
    gw_scope *scope = gw_scope_begin(head, NULL); /* as if it were slow to go on and close */
    gw_call_head(scope, "gw.store.shutdown", GW_NO_ARGS);
    assert_ok(gw_scope_end(scope));
    finish_leaving(&quick);
    early_bird next;
    come_early(&next, head);
    assert_ok(gw_node_close(head));
    assert_joins_the_next_job(&next);
}

static void a_head_that_is_closing_leaves_a_newcomer_to_the_next_job(void **state)
{
    (void)state;
    gw_node *head = joined(NULL);
    gw_node *member = joined(&GW_NODE_OPTIONS(.join = gw_node_address(head)));
    gw_scope *scope = gw_scope_begin(member, NULL);
    gw_send(scope, "worker0", "gate", GW_ARGS(gw_call(scope, "worker1", "next_gate", GW_NO_ARGS)));
    gw_call(scope, "worker0", "echo", GW_NO_ARGS);
    pthread_t closer;
    assert_int_equal(pthread_create(&closer, NULL, close_node, head), 0);
    assert_eventually(gw_job_is_ending(head));
    early_bird next;
    come_early(&next, head);
    gw_call(scope, "worker1", "open_gate", GW_NO_ARGS); /* the two share a process */
    gw_scope_end(scope);
    pthread_join(closer, NULL);
    assert_ok(gw_node_close(member));
    assert_joins_the_next_job(&next);
}

static atomic_int hops;

/* (left): dawdles, and passes the work on to the next worker without waiting for it. */
static gw_value *hop(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    int64_t left = gw_as_int(scope, gw_arg(scope, args, 0));
    sleep_ms(3);
    if (left)
        gw_send(scope, gw_peer_at(scope, GW_ROLE_WORKER, (int)(left % 3))->name, "hop",
                GW_ARGS(gw_int(scope, left - 1)));
    hops += gw_ok(scope);
    return NULL;
}

static void idle_workers_serve_all_the_work_of_a_busy_one_before_anyone_leaves(void **state)
{
    (void)state;
    gw_node *nodes[3] = {joined(NULL)};
    leaver idle[2];
    for (size_t i = 0; i < 3; i++) {
        nodes[i] = i ? joined(&GW_NODE_OPTIONS(.join = gw_node_address(nodes[0]))) : nodes[0];
        assert_ok(gw_register(nodes[i], "hop", hop, NULL));
    }
    for (size_t i = 0; i < 2; i++)
        start_leaving(&idle[i], nodes[i]);
    sleep_ms(250);
    assert_false(idle[0].has_left || idle[1].has_left);
    assert_ok(try_calling(nodes[2], "worker0"));
    gw_scope *scope = gw_scope_begin(nodes[2], NULL);
    gw_send(scope, "worker1", "hop", GW_ARGS(gw_int(scope, 99)));
    assert_ok(gw_scope_status(scope));
    assert_ok(gw_node_shutdown(nodes[2], GW_TIMEOUT_NONE));
    for (size_t i = 0; i < 2; i++)
        finish_leaving(&idle[i]);
    assert_int_equal(hops, 100);
    gw_call(scope, "worker0", "echo", GW_NO_ARGS);
    assert_error(gw_scope_end(scope), GW_ERR_CLOSED, "");
}

static void a_dead_worker_does_not_hold_up_the_shutdown_and_a_missing_one_is_named(void **state)
{
    (void)state;
    gw_node *first = joined(NULL);
    gw_scope *scope = gw_scope_begin(first, NULL);
    command victim = add_peer(scope, "worker", "victim");
    CALL(scope, "victim", "keep", gw_share(scope, gw_int(scope, 1)));
    assert_ok(gw_scope_end(scope));
    gw_node *hasty = joined(&GW_NODE_OPTIONS(.join = gw_node_address(first)));
    leaver patient;
    start_leaving(&patient, first);
    assert_error(gw_node_shutdown(hasty, 1500), GW_ERR_TIMEOUT, "before victim shut down");
    kill_peer(&victim);
    finish_leaving(&patient);
}

static void
references_that_are_still_held_are_released_and_strict_checking_reports_them(void **state)
{
    (void)state;
    gw_node *first = joined(&GW_NODE_OPTIONS(.role = GW_ROLE_SERVER));
    gw_scope *watch = gw_scope_begin(first, NULL);
    for (int is_strict = 0; is_strict < 2; is_strict++) {
        gw_node *worker =
            joined(&GW_NODE_OPTIONS(.join = gw_node_address(first), .check_leaks = is_strict));
        gw_scope *scope = gw_scope_begin(worker, NULL);
        gw_value *held = gw_keep(CALL(scope, "server0", "tally", gw_int(scope, 0)));
        assert_ok(gw_scope_end(scope));
        assert_int_equal(ask(watch, "server0", "tallies"), 1);
        assert_error(gw_node_shutdown(worker, GW_TIMEOUT_DEFAULT),
                     is_strict ? GW_ERR_FAILED : GW_OK, is_strict ? "1 reference leaked" : "");
        assert_eventually(ask(watch, "server0", "tallies") == 0);
        gw_release(held);
    }
    assert_ok(gw_scope_end(watch));
    assert_ok(gw_node_close(first));
}

static void a_node_alone_calls_itself_in_every_style_and_shuts_down(void **state)
{
    (void)state;
    gw_node *node = joined(&GW_NODE_OPTIONS(.workers = 1, .check_leaks = true));
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_args args = GW_ARGS(gw_int(scope, 3));
    assert_int_equal(gw_as_int(scope, gw_call(scope, "worker0", "echo", args)), 3);
    assert_int_equal(
        gw_as_int(scope, gw_wait(scope, gw_call_async(scope, "worker0", "echo", args))), 3);
    assert_int_equal(gw_as_int(scope, gw_fetch(scope, gw_remote(scope, "worker0", "echo", args))),
                     3);
    assert_ok(gw_scope_end(scope));
    assert_ok(gw_node_shutdown(node, GW_TIMEOUT_DEFAULT));
}

static void the_nodes_timeout_a_scopes_own_and_no_limit(void **state)
{
    (void)state;
    gw_node *first = joined(NULL);
    gw_node *node = joined(&GW_NODE_OPTIONS(.join = gw_node_address(first), .timeout_ms = 1000));
    const int64_t timeouts[] = {GW_TIMEOUT_DEFAULT, 30000, GW_TIMEOUT_NONE};
    gw_scope *scopes[3];
    gw_future *calls[3];
    for (size_t i = 0; i < 3; i++) {
        scopes[i] = gw_scope_begin(node, &GW_SCOPE_OPTIONS(.timeout_ms = timeouts[i]));
        calls[i] = gw_call_async(scopes[i], "worker0", "slow", GW_ARGS(gw_int(scopes[i], 1500)));
    }
    for (size_t i = 0; i < 3; i++) {
        gw_wait(scopes[i], calls[i]);
        assert_error(gw_scope_end(scopes[i]), i ? GW_OK : GW_ERR_TIMEOUT, i ? "" : "no reply came");
    }
    assert_ok(gw_node_close(node));
    assert_ok(gw_node_close(first));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_workers_serve_all_the_work_of_a_busy_one_before_anyone_leaves),
        cmocka_unit_test(after_a_shutdown_a_quick_worker_waits_for_the_next_job_on_that_port),
        cmocka_unit_test(a_head_that_is_closing_leaves_a_newcomer_to_the_next_job),
        cmocka_unit_test(a_dead_worker_does_not_hold_up_the_shutdown_and_a_missing_one_is_named),
        cmocka_unit_test(
            references_that_are_still_held_are_released_and_strict_checking_reports_them),
        cmocka_unit_test(a_node_alone_calls_itself_in_every_style_and_shuts_down),
        cmocka_unit_test(the_nodes_timeout_a_scopes_own_and_no_limit),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
