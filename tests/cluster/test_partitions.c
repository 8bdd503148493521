/* Servers on three hosts, with etcd and the workers on a fourth. */
#include "proto/rpc/node.h"
#include "tests/support/counting.h"
#include "tests/support/etcd.h"
#include "tests/support/fleet.h"

#include <signal.h>

static const char *store;
static server servers[3];

static gw_scope *start_job(const char *silence_ms)
{
    make_hosts();
    setenv("GRADWIRE_SILENCE_MS", silence_ms, true);
    store = start_etcd(HOME_IP, 1);
    for (size_t i = 0; i < GW_COUNT_OF(servers); i++)
        servers[i] = start_server(ALPHA + (host)i, "--store %s --replicas 2", store);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.store = store, .role = GW_ROLE_TOOL));
    start_counting(store);
    assert_eventually(is_settled(scope, servers, 3));
    return scope;
}

static void a_server_that_is_cut_off_is_replaced(void **state)
{
    (void)state;
    gw_scope *scope = start_job("2000");
    cut_off_and_replace(scope, servers, store, head_among(scope, servers, 3), true);
    cut_off_and_replace(scope, servers, store, (head_among(scope, servers, 3) + 1) % 3, true);
    cut_off_and_replace(scope, servers, store, head_among(scope, servers, 3), false);
    stop_counting();
    leave_job();
}

static void a_short_cut_or_lost_packets_only_slow_the_count(void **state)
{
    (void)state;
    gw_scope *scope = start_job("10000");
    cut_off(ALPHA, false);
    sleep_ms(500);
    remove_firewall(ALPHA);
    assert_counting_goes_on();
    for (host each = HOME; each <= GAMMA; each++)
        lose_packets(each, 5);
    kill_in_turn(scope, servers, store, 1, true);
    for (host each = HOME; each <= GAMMA; each++)
        remove_firewall(each);
    stop_counting();
    leave_job();
}

static void copies_keep_to_different_hosts(void **state)
{
    (void)state;
    make_hosts();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.listen = HOME_IP ":0", .replicas = 2));
    server four[4];
    for (size_t i = 0; i < GW_COUNT_OF(four); i++) {
        four[i] = start_server(i < 2 ? ALPHA : BETA, "--join %s", gw_node_address(scope->node));
        if (i == 1) /* while there is no other host */
            start_counting(gw_node_address(scope->node));
    }
    assert_eventually(is_settled(scope, four, 4));
    kill(four[1].running->process, SIGSTOP);
    kill_server(&four[0]);
    kill_server(&four[1]);
    assert_counting_goes_on();
    stop_counting();
    leave_job();
}

int main(void)
{
    enter_sandbox();
    setenv("GRADWIRE_LINK", "tcp", true);
    const struct CMUnitTest tests[] = {
        counting_test(a_server_that_is_cut_off_is_replaced),
        counting_test(a_short_cut_or_lost_packets_only_slow_the_count),
        counting_test(copies_keep_to_different_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
