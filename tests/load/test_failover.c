/* Many deaths under the counting workload, with a real etcd. */
#include "proto/rpc/node.h"
#include "tests/support/counting.h"
#include "tests/support/etcd.h"
#include "tests/support/fleet.h"

#include <inttypes.h>

enum { ROUNDS = 100 };

static const char *store;
static server servers[3];

static gw_scope *start_job(bool has_hosts)
{
    store = start_etcd(has_hosts ? HOME_IP : "127.0.0.1", 3);
    for (size_t i = 0; i < GW_COUNT_OF(servers); i++)
        servers[i] =
            start_server(has_hosts ? ALPHA + (host)i : HOME, "--store %s --replicas 2", store);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.store = store, .role = GW_ROLE_TOOL));
    start_counting(store);
    return scope;
}

static double finish_job(void)
{
    counting_result result = stop_counting();
    print_message("%" PRId64 " counts were exact; the longest pause was %.0f ms\n", result.steps,
                  result.longest_pause_ms);
    leave_job();
    return result.longest_pause_ms;
}

static void a_hundred_deaths_lose_nothing_and_pause_nobody_for_long(void **state)
{
    (void)state;
    gw_scope *scope = start_job(false);
    kill_in_turn(scope, servers, store, ROUNDS, false);
    assert_true(finish_job() < 800);
}

static void nor_do_they_lose_anything_while_members_of_etcd_die(void **state)
{
    (void)state;
    gw_scope *scope = start_job(false);
    for (int round = 0; round < ROUNDS; round += 10) {
        int leader = etcd_leader();
        kill_peer(etcd_member(leader));
        kill_in_turn(scope, servers, store, 10, false);
        restart_etcd_member(leader);
    }
    finish_job();
}

static void nor_while_one_packet_in_twenty_is_lost(void **state)
{
    (void)state;
    make_hosts();
    setenv("GRADWIRE_LINK", "tcp", true);
    gw_scope *scope = start_job(true);
    for (host each = HOME; each <= GAMMA; each++)
        lose_packets(each, 5);
    kill_in_turn(scope, servers, store, ROUNDS, true);
    finish_job();
}

static void nor_do_partitions(void **state)
{
    (void)state;
    make_hosts();
    setenv("GRADWIRE_SILENCE_MS", "1500", true);
    gw_scope *scope = start_job(true);
    for (size_t round = 0; round < ROUNDS; round++)
        cut_off_and_replace(scope, servers, store, (head_among(scope, servers, 3) + round % 3) % 3,
                            round % 2);
    finish_job();
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        counting_test(a_hundred_deaths_lose_nothing_and_pause_nobody_for_long),
        counting_test(nor_do_they_lose_anything_while_members_of_etcd_die),
        counting_test(nor_while_one_packet_in_twenty_is_lost),
        counting_test(nor_do_partitions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
