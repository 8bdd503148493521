/* The network fails for a while between two hosts, with calls under way in both directions. */
#include "proto/link/peer.h"
#include "proto/rpc/node.h"
#include "tests/support/hosts.h"
#include "tests/support/pattern.h"

enum { CALLS = 50 }; /* each way; few enough that starting them never waits for the callee */
enum { TENSOR_BYTES = 32 << 20 };

typedef struct traffic {
    int64_t runs_there, runs_here; /* before these calls */
    gw_future *there[CALLS], *back[CALLS];
} traffic;

/* Whether calls to the callee no longer go through the first node. */
static bool is_direct(gw_scope *scope)
{
    if (!answers(scope, "callee"))
        return false;
    uint32_t callee = gw_node_find(scope, "callee");
    pthread_mutex_lock(&scope->node->lock);
    bool has_route = gw_peer_find(scope->node->transport, callee)->route != NULL;
    pthread_mutex_unlock(&scope->node->lock);
    return has_route;
}

/* In every job the test calls "callee", which is on ALPHA. */
static gw_scope *enter_as_first_node(void)
{
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    add_peer_on(scope, ALPHA, "callee", "GRADWIRE_JOIN=home:7100");
    return scope;
}

static gw_scope *enter_as_member(void)
{
    make_hosts();
    adopt_first_node(start_on(GAMMA, "gradwire serve --listen " GAMMA_IP ":7100"));
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = GAMMA_IP ":7100"));
    add_peer_on(scope, ALPHA, "callee", "GRADWIRE_JOIN=gamma:7100");
    assert_eventually(is_direct(scope));
    return scope;
}

static int64_t count_on(gw_scope *scope, const char *node)
{
    return gw_as_int(scope, gw_call(scope, node, "count", GW_NO_ARGS));
}

static traffic prepare_calls(gw_scope *scope)
{
    return (traffic){.runs_there = count_on(scope, "callee"),
                     .runs_here = count_on(scope, "tester")};
}

static void start_calls(gw_scope *scope, traffic *calls)
{
    for (size_t i = 0; i < CALLS; i++) {
        calls->there[i] = gw_call_async(scope, "callee", "count", GW_NO_ARGS);
        calls->back[i] =
            gw_call_async(scope, "callee", "relay", GW_ARGS(VIA(scope, "tester", "count")));
    }
}

static void assert_each_ran_once(gw_scope *scope, gw_future *const *counts, const char *node,
                                 int64_t runs_before)
{
    bool is_seen[CALLS] = {0};
    for (size_t i = 0; i < CALLS; i++) {
        int64_t place = gw_as_int(scope, gw_wait(scope, counts[i])) - runs_before - 1;
        assert_ok(gw_scope_status(scope));
        assert_in_range(place, 0, CALLS - 1);
        assert_false(is_seen[place]);
        is_seen[place] = true;
    }
    assert_int_equal(count_on(scope, node), runs_before + CALLS + 1);
}

static void finish_calls(gw_scope *scope, const traffic *calls)
{
    assert_each_ran_once(scope, calls->there, "callee", calls->runs_there);
    assert_each_ran_once(scope, calls->back, "tester", calls->runs_here);
}

static void call_through_two_seconds_of_loss(gw_scope *scope)
{
    traffic calls = prepare_calls(scope);
    drop_packets(HOME, ALPHA);
    drop_packets(ALPHA, HOME);
    start_calls(scope, &calls);
    sleep_ms(200);
    assert_false(gw_future_done(calls.there[0]));
    sleep_ms(1800);
    deliver_packets(HOME, ALPHA);
    deliver_packets(ALPHA, HOME);
    finish_calls(scope, &calls);
}

/* Packets are lost just before it, so that the reset takes data with it. When those are the
 * callee's, requests that have run are sent again. */
static void call_through_reset(gw_scope *scope, host from, host to)
{
    traffic calls = prepare_calls(scope);
    drop_packets(from, to);
    start_calls(scope, &calls);
    assert_eventually(has_bytes_in_flight(from, to));
    assert_false(gw_future_done(calls.there[0]));
    reset_connections(to, from);
    deliver_packets(from, to);
    finish_calls(scope, &calls);
}

static void call_through_resets(gw_scope *scope)
{
    call_through_reset(scope, HOME, ALPHA);
    assert_eventually(is_direct(scope));
    call_through_reset(scope, ALPHA, HOME);
}

/* Whether all that the test has sent is acknowledged. */
static bool is_acknowledged(gw_node *node)
{
    pthread_mutex_lock(&node->lock);
    bool is_drained = gw_transport_is_drained(node->transport, true);
    pthread_mutex_unlock(&node->lock);
    return is_drained;
}

static void calls_between_the_first_node_and_a_member_run_once_despite_lost_packets(void **state)
{
    (void)state;
    call_through_two_seconds_of_loss(enter_as_first_node());
    leave_job();
}

static void calls_between_two_members_run_once_despite_lost_packets(void **state)
{
    (void)state;
    call_through_two_seconds_of_loss(enter_as_member());
    leave_job();
}

static void calls_between_the_first_node_and_a_member_run_once_despite_resets(void **state)
{
    (void)state;
    call_through_resets(enter_as_first_node());
    leave_job();
}

static void calls_between_two_members_run_once_despite_resets(void **state)
{
    (void)state;
    call_through_resets(enter_as_member());
    leave_job();
}

static void a_tensor_whose_connection_is_reset_halfway_arrives_intact(void **state)
{
    (void)state;
    gw_scope *scope = enter_as_member();
    gw_value *tensor = make_pattern(scope, TENSOR_BYTES);
    gw_value *reference = CALL(scope, "callee", "share", tensor);
    throttle_after(ALPHA, TENSOR_BYTES / 2);
    gw_future *download = gw_fetch_async(scope, reference);
    assert_eventually(is_throttle_biting(ALPHA));
    assert_false(gw_future_done(download));
    reset_connections(HOME, ALPHA);
    remove_throttle(ALPHA);
    assert_int_equal(intact_bytes(scope, gw_wait(scope, download)), TENSOR_BYTES);
    leave_job();
}

/* The test's own connection stays whole, so only its channel can tell that something was lost. */
static void relayed_calls_run_once_despite_a_reset_beyond_the_relay(void **state)
{
    (void)state;
    make_hosts();
    adopt_first_node(start_on(GAMMA, "gradwire serve --listen " GAMMA_IP ":7100"));
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = GAMMA_IP ":7100", .listen = "none"));
    add_peer_on(scope, ALPHA, "callee", "GRADWIRE_JOIN=gamma:7100 GRADWIRE_LISTEN=none");
    call_through_reset(scope, GAMMA, ALPHA);
    call_through_reset(scope, ALPHA, GAMMA);
    leave_job();
}

/* As behind a NAT, or a firewall that rejects: a refusal is then no sign of death. */
static void a_member_whose_address_refuses_the_first_node_survives_resets(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    add_peer_on(scope, ALPHA, "callee",
                "GRADWIRE_JOIN=home:7100 GRADWIRE_ADVERTISE=" BETA_IP ":7100");
    call_through_resets(scope);
    leave_job();
}

/* The callee sends nothing but acknowledgements, so it has no timeout of its own to go by. */
static void two_members_that_lose_their_direct_way_go_on_through_the_first_node(void **state)
{
    (void)state;
    gw_scope *scope = enter_as_member();
    traffic calls = prepare_calls(scope);
    gw_send(scope, "callee", "echo", GW_NO_ARGS); /* which acknowledges its last reply */
    assert_eventually(is_acknowledged(scope->node));
    drop_packets(HOME, ALPHA);
    drop_packets(ALPHA, HOME);
    gw_send(scope, "callee", "echo", GW_NO_ARGS);
    assert_eventually(is_acknowledged(scope->node));
    start_calls(scope, &calls);
    finish_calls(scope, &calls);
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(calls_between_the_first_node_and_a_member_run_once_despite_lost_packets),
        job_test(calls_between_two_members_run_once_despite_lost_packets),
        job_test(calls_between_the_first_node_and_a_member_run_once_despite_resets),
        job_test(calls_between_two_members_run_once_despite_resets),
        job_test(a_tensor_whose_connection_is_reset_halfway_arrives_intact),
        job_test(relayed_calls_run_once_despite_a_reset_beyond_the_relay),
        job_test(a_member_whose_address_refuses_the_first_node_survives_resets),
        job_test(two_members_that_lose_their_direct_way_go_on_through_the_first_node),
    };
    enter_sandbox();
    setenv("GRADWIRE_LINK", "tcp", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
