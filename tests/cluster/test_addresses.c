/* Nodes on several hosts find each other, however they listen and whatever lies between them. */
#include "base/scope.h"
#include "tests/support/hosts.h"

/* A call that carries a tensor of several chunks, and the life of a reference to it there. */
static void assert_reaches(gw_scope *parent, const char *caller, const char *callee)
{
    gw_scope *scope = gw_scope_nest(parent, NULL);
    gw_value *name = CALL(scope, caller, "relay", VIA(scope, callee, "name"));
    gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(300000));
    gw_value *reference = CALL(scope, caller, "relay", VIA(scope, callee, "share"), tensor);
    assert_same(scope, CALL(scope, caller, "fetch", reference), tensor);
    assert_string_equal(gw_as_string(scope, name), callee);
    assert_string_equal(gw_owner(scope, reference), callee);
    assert_ok(gw_scope_end(scope));
    assert_eventually(counter(parent, callee, "owned_values") == 0);
}

static void assert_reach_each_other(gw_scope *scope, const char *one, const char *other)
{
    assert_reaches(scope, one, other);
    assert_reaches(scope, other, one);
}

static const char *address_of(gw_scope *scope, const char *name)
{
    return gw_peer_named(scope, name)->address;
}

static void nodes_that_listen_on_every_interface_are_dialled_at_their_hosts_address(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = "0.0.0.0:7100"));
    add_peer_on(scope, ALPHA, "left", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=0.0.0.0:7100");
    add_peer_on(scope, BETA, "right", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN='*:7100'");
    assert_string_equal(address_of(scope, "left"), ALPHA_IP ":7100");
    assert_string_equal(address_of(scope, "right"), BETA_IP ":7100");
    assert_reach_each_other(scope, "left", "right");
    assert_eventually(has_connection(ALPHA, "dst " BETA_IP));
    leave_job();
}

static void port_zero_stands_for_the_port_that_was_bound(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":0"));
    const char *first = gw_node_address(scope->node);
    add_peer_on(scope, ALPHA, "advertiser",
                "GRADWIRE_JOIN=%s GRADWIRE_LISTEN=0.0.0.0:0 GRADWIRE_ADVERTISE=" ALPHA_IP ":0",
                first);
    add_peer_on(scope, BETA, "visitor", "GRADWIRE_JOIN=%s GRADWIRE_LISTEN=none", first);
    assert_reach_each_other(scope, "visitor", "advertiser");
    assert_eventually(has_connection(BETA, "dst %s", address_of(scope, "advertiser")));
    leave_job();
}

static void a_job_runs_over_ipv6(void **state)
{
    (void)state;
    make_hosts();
    add_ipv6_addresses();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = "[::]:7100"));
    add_peer_on(scope, ALPHA, "left", "GRADWIRE_JOIN='[2001:db8::1]:7100'");
    add_peer_on(scope, BETA, "right",
                "GRADWIRE_JOIN='[2001:db8::1]:7100' GRADWIRE_LISTEN='[::]:7100'");
    assert_contains(address_of(scope, "left"), "[2001:db8::2]:");
    assert_string_equal(address_of(scope, "right"), "[2001:db8::3]:7100");
    assert_reach_each_other(scope, "left", "right");
    assert_eventually(has_connection(ALPHA, "dst [2001:db8::3]"));
    leave_job();
}

static void a_node_behind_a_port_forwarder_is_dialled_where_it_advertises(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    adopt_helper(start_on(GAMMA, "socat TCP4-LISTEN:7200,fork TCP4:" ALPHA_IP ":7100"));
    add_peer_on(scope, ALPHA, "hidden",
                "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=" ALPHA_IP ":7100 "
                "GRADWIRE_ADVERTISE=gamma:7200");
    add_peer_on(scope, BETA, "visitor", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=none");
    assert_string_equal(address_of(scope, "hidden"), GAMMA_IP ":7200");
    assert_eventually(answers_via(scope, "visitor", "hidden") &&
                      has_connection(ALPHA, "dst " GAMMA_IP));
    assert_reach_each_other(scope, "visitor", "hidden");
    assert_true(has_connection(BETA, "dst " GAMMA_IP ":7200"));
    leave_job();
}

static void a_host_whose_own_name_means_loopback_serves_other_hosts_under_that_name(void **state)
{
    (void)state;
    make_hosts();
    command lookup = start_on(ALPHA, "getent ahostsv4 alpha");
    assert_int_equal(finish_command(&lookup), 0);
    assert_contains(output_of(&lookup), "127.0.1.1");

    adopt_first_node(start_on(ALPHA, "gradwire serve --listen alpha:7100"));
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = ALPHA_IP ":7100"));
    add_peer_on(scope, ALPHA, "near", "GRADWIRE_JOIN=alpha:7100");
    add_peer_on(scope, BETA, "far", "GRADWIRE_JOIN=alpha:7100");
    assert_true(answers_via(scope, "far", "server0"));
    assert_reach_each_other(scope, "far", "near");
    leave_job();
}

static void a_member_that_listens_under_its_own_name_is_dialled_at_its_hosts_address(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    add_peer_on(scope, ALPHA, "named", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=alpha:7100");
    add_peer_on(scope, BETA, "visitor", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=none");
    assert_reach_each_other(scope, "visitor", "named");
    assert_eventually(has_connection(BETA, "dst " ALPHA_IP ":7100"));
    leave_job();
}

static void two_workers_that_only_dial_out_meet_through_the_first_node(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    add_peer_on(scope, ALPHA, "left", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=none");
    add_peer_on(scope, BETA, "right", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=none");
    assert_reach_each_other(scope, "left", "right");
    assert_false(has_connection(ALPHA, "dst " BETA_IP));
    leave_job();
}

static void a_worker_that_only_dials_out_serves_a_member_that_it_never_called(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    add_peer_on(scope, ALPHA, "listener", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=0.0.0.0:7100");
    add_peer_on(scope, BETA, "dialler", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=none");
    assert_string_equal(address_of(scope, "dialler"), "");
    assert_reaches(scope, "listener", "dialler");
    assert_eventually(has_connection(BETA, "dst " ALPHA_IP ":7100"));
    leave_job();
}

static void meet_despite(void (*sever)(host from, host to))
{
    make_hosts();
    sever(ALPHA, BETA);
    sever(BETA, ALPHA);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":7100"));
    add_peer_on(scope, ALPHA, "left", "GRADWIRE_JOIN=home:7100");
    add_peer_on(scope, BETA, "right", "GRADWIRE_JOIN=home:7100");
    assert_reach_each_other(scope, "left", "right");
    assert_false(has_connection(ALPHA, "dst " BETA_IP));
    leave_job();
}

static void two_members_with_no_route_between_them_meet_through_the_first_node(void **state)
{
    (void)state;
    meet_despite(remove_route);
}

static void two_members_that_a_firewall_keeps_apart_meet_through_the_first_node(void **state)
{
    (void)state;
    meet_despite(drop_packets);
}

static void a_newcomer_joins_through_a_member_that_is_not_the_first_node(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = "0.0.0.0:7100"));
    add_peer_on(scope, ALPHA, "door", "GRADWIRE_JOIN=home:7100 GRADWIRE_LISTEN=0.0.0.0:7200");
    add_peer_on(scope, BETA, "newcomer", "GRADWIRE_JOIN=alpha:7200");
    assert_reach_each_other(scope, "newcomer", "door");
    assert_reach_each_other(scope, "newcomer", "tester");
    leave_job();
}

static void a_newcomer_joins_through_a_member_that_knows_the_first_node_by_loopback(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = "0.0.0.0:7100"));
    add_peer_on(scope, HOME, "door", "GRADWIRE_JOIN=127.0.0.1:7100 GRADWIRE_LISTEN=0.0.0.0:7200");
    add_peer_on(scope, BETA, "newcomer", "GRADWIRE_JOIN=home:7200");
    assert_reach_each_other(scope, "newcomer", "door");
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(nodes_that_listen_on_every_interface_are_dialled_at_their_hosts_address),
        job_test(port_zero_stands_for_the_port_that_was_bound),
        job_test(a_job_runs_over_ipv6),
        job_test(a_node_behind_a_port_forwarder_is_dialled_where_it_advertises),
        job_test(a_host_whose_own_name_means_loopback_serves_other_hosts_under_that_name),
        job_test(a_member_that_listens_under_its_own_name_is_dialled_at_its_hosts_address),
        job_test(two_workers_that_only_dial_out_meet_through_the_first_node),
        job_test(a_worker_that_only_dials_out_serves_a_member_that_it_never_called),
        job_test(two_members_with_no_route_between_them_meet_through_the_first_node),
        job_test(two_members_that_a_firewall_keeps_apart_meet_through_the_first_node),
        job_test(a_newcomer_joins_through_a_member_that_is_not_the_first_node),
        job_test(a_newcomer_joins_through_a_member_that_knows_the_first_node_by_loopback),
    };
    enter_sandbox();
    setenv("GRADWIRE_LINK", "tcp", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
