/* A job whose store is in etcd, and which so outlives any of its servers. */
#include "proto/rpc/node.h"
#include "tests/support/counting.h"
#include "tests/support/etcd.h"
#include "tests/support/fleet.h"
#include "tests/support/parameters.h"

#include <pthread.h>
#include <signal.h>

static const char *store;
static server servers[3];

static gw_scope *start_job(int etcd_members)
{
    store = start_etcd("127.0.0.1", etcd_members);
    for (size_t i = 0; i < GW_COUNT_OF(servers); i++)
        servers[i] = start_server(HOME, "--store %s --replicas 2", store);
    return enter_job(GW_NODE_OPTIONS(.store = store, .role = GW_ROLE_TOOL));
}

static void any_server_can_be_killed_and_nothing_is_lost_or_repeated(void **state)
{
    (void)state;
    gw_scope *scope = start_job(1);
    start_counting(store);
    kill_in_turn(scope, servers, store, 4, false);
    stop_counting();
    assert_int_equal(run("gradwire status %s", store), 0);
    assert_contains(last_output(), "6 tablets with --replicas 2: 0 short of copies, 0 on the move");
    leave_job();
}

static void so_can_the_leader_of_etcd_along_with_the_head(void **state)
{
    (void)state;
    gw_scope *scope = start_job(3);
    start_counting(store);
    assert_eventually(is_settled(scope, servers, 3));
    kill_peer(etcd_member(etcd_leader()));
    kill_in_turn(scope, servers, store, 2, false);
    stop_counting();
    leave_job();
}

static void without_etcd_training_goes_on_until_a_copy_is_lost(void **state)
{
    (void)state;
    gw_scope *scope = start_job(1);
    start_counting(store);
    assert_eventually(is_settled(scope, servers, 3));
    kill_peer(etcd_member(0));
    sleep_ms(300); /* past the leases on reading */
    assert_counting_goes_on();
    assert_int_equal(gw_items(scope, gw_list_parameters(scope)).count, 2 * 6);
    assert_int_equal(run("gradwire status %s", gw_peer_named(scope, servers[1].name)->address), 1);
    assert_contains(last_output(), "etcd did not answer in time");
    kill_server(&servers[0]);
    assert_eventually(strstr(output_of(servers[1].running), "until etcd is back"));
    sleep_ms(300);
    int64_t stuck_at = steps_counted();
    sleep_ms(300);
    assert_int_equal(steps_counted(), stuck_at);
    restart_etcd_member(0);
    assert_counting_goes_on();
    assert_eventually(is_settled(scope, servers + 1, 2));
    stop_counting();
    leave_job();
}

static void a_head_that_was_paused_is_fenced_off(void **state)
{
    (void)state;
    setenv("GRADWIRE_SILENCE_MS", "2000", true);
    gw_scope *scope = start_job(1);
    const char *endpoint = store + strlen("etcd://");
    start_counting(store);
    unsetenv("GRADWIRE_SILENCE_MS");
    assert_eventually(is_settled(scope, servers, 3));
    const char *door = gw_peer_named(scope, servers[1].name)->address;
    kill(servers[0].running->process, SIGSTOP);
    /* Newcomers find the next head, by either way. */
    command newcomers[] = {start_command("exec gradwire serve --store %s", store),
                           start_command("exec gradwire serve --join %s", door)};
    for (size_t i = 0; i < GW_COUNT_OF(newcomers); i++) {
        assert_eventually(strstr(output_of(&newcomers[i]), "is serving on"));
        assert_int_equal(run("gradwire drain %s",
                             strstr(output_of(&newcomers[i]), "serving on") + strlen("serving on")),
                         0);
        assert_int_equal(finish_command(&newcomers[i]), 0);
    }
    assert_eventually(is_settled(scope, servers + 1, 2));
    assert_counting_goes_on();
    /* As if the pause had outlasted its lease, which it then must not take anew. */
    assert_int_equal(run("for id in $(etcdctl --endpoints %s lease list | tail -n +2); do etcdctl "
                         "--endpoints %s lease revoke $id; done",
                         endpoint, endpoint),
                     0);
    assert_eventually(
        run("etcdctl --endpoints %s get /gradwire/default/alive | grep -q .", endpoint) == 0);
    kill(servers[0].running->process, SIGCONT);
    assert_int_equal(finish_command(servers[0].running), 1);
    assert_contains(output_of(servers[0].running), "declared dead");
    assert_int_equal(
        run("etcdctl --endpoints %s get /gradwire/default/alive | grep -q .", endpoint), 0);
    assert_counting_goes_on();
    stop_counting();
    leave_job();
}

static void *exchange(void *node)
{
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_value *all = gw_exchange(scope, WORDS(scope, "tester", "other"), gw_int(scope, 7));
    bool is_right = gw_as_int(scope, gw_get(scope, all, "tester")) == 3;
    return gw_scope_end(scope) == GW_OK && is_right ? node : NULL;
}

static void records_and_barriers_outlast_the_head(void **state)
{
    (void)state;
    gw_scope *scope = start_job(1);
    gw_value *w = gw_parameter(scope, "w", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1, 2)));
    gw_set_metadata(scope, gw_string(scope, "épreuve \"1\""));
    gw_node *other = joined(&GW_NODE_OPTIONS(.join = store, .name = "other"));
    pthread_t waiter;
    assert_int_equal(pthread_create(&waiter, NULL, exchange, other), 0);
    assert_eventually(run("gradwire status %s --json | grep -q 'a barrier'", store) == 0);
    kill_server(&servers[0]);
    gw_value *all = gw_exchange(scope, WORDS(scope, "tester", "other"), gw_int(scope, 3));
    assert_int_equal(gw_as_int(scope, gw_get(scope, all, "other")), 7);
    void *result;
    pthread_join(waiter, &result);
    assert_non_null(result);
    assert_ok(gw_node_close(other));
    gw_scope *patient = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = GW_TIMEOUT_NONE));
    gw_barrier(patient, WORDS(patient, "tester", "other"));
    assert_error(gw_scope_end(patient), GW_ERR_PEER_LOST, "other is gone");

    assert_string_equal(gw_as_string(scope, gw_metadata(scope)), "épreuve \"1\"");
    assert_same(scope, gw_fetch(scope, gw_parameter(scope, "w", NULL)), VECTOR(scope, 1, 2));
    assert_same(scope, gw_fetch(scope, gw_mul(scope, w, gw_int(scope, -1))), VECTOR(scope, -1, -2));
    char *large = gw_scope_allocate(scope, 2 << 20, 1);
    memset(large, 'x', 1 << 20);
    assert_fails(GW_ERR_LIMIT, "etcd takes records of up to 1 MiB",
                 gw_set_metadata(trial, gw_string(trial, large)));

    /* A newcomer may also knock at any member's door, and a head may be drained. */
    size_t head = head_among(scope, servers, 3);
    const char *door = gw_peer_named(scope, servers[3 - head].name)->address;
    server added = start_server(HOME, "--join %s --store %s", door, store);
    assert_int_equal(run("gradwire drain %s %s", door, servers[head].name), 0);
    assert_contains(last_output(), "is drained, and has stopped");
    assert_int_equal(finish_command(servers[head].running), 0);
    assert_true(answers(scope, added.name));
    assert_same(scope, gw_fetch(scope, w), VECTOR(scope, 1, 2));
    leave_job();
}

static void servers_that_start_together_form_one_job_which_ends_with_the_last(void **state)
{
    (void)state;
    setenv("GRADWIRE_SILENCE_MS", "1500", true);
    store = start_etcd("127.0.0.1", 1);
    command *all[3];
    for (size_t i = 0; i < GW_COUNT_OF(all); i++)
        all[i] = adopt_helper(start_command("exec gradwire serve --store %s/mine", store));
    char mine[300];
    snprintf(mine, sizeof mine, "%s/mine", store);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = mine, .servers = 3));
    unsetenv("GRADWIRE_SILENCE_MS");
    gw_parameter(scope, "w", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1)));
    for (size_t i = 0; i < GW_COUNT_OF(all); i++)
        kill_peer(all[i]);
    assert_error(gw_node_wait(scope->node), GW_ERR_PEER_LOST, "and the job with it");
    leave_job_alone();

    /* Once the dead head's lease has run out. */
    server next = start_server(HOME, "--store %s", mine);
    assert_contains(output_of(next.running), "its lease has yet to run out");
    scope = enter_job(GW_NODE_OPTIONS(.join = mine));
    assert_int_equal(gw_items(scope, gw_list_parameters(scope)).count, 0);
    leave_job();
}

static void whichever_server_is_the_head_saves(void **state)
{
    (void)state;
    store = start_etcd("127.0.0.1", 1);
    const char *flags = "--replicas 2 --checkpoint kept --restore kept --checkpoint-every 1";
    for (size_t i = 0; i < 2; i++)
        servers[i] = start_server(HOME, "--store %s %s", store, flags);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.store = store));
    gw_value *w = gw_parameter(
        scope, "w", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1), .optimizer = sgd(scope, 1)));
    assert_eventually(strstr(output_of(servers[0].running), "checkpoint-000002"));
    assert_null(strstr(output_of(servers[1].running), "saved"));
    gw_push(scope, w, VECTOR(scope, -1));
    kill_server(&servers[0]);
    assert_eventually(strstr(output_of(servers[1].running), "saved"));
    servers[0] = start_server(HOME, "--store %s %s", store, flags);
    assert_eventually(is_settled(scope, servers, 2));
    assert_same(scope, gw_fetch(scope, w), VECTOR(scope, 2));
    leave_job();
}

static void assert_refused(const char *flags, const char *words)
{
    assert_int_equal(run("GRADWIRE_START_MS=300 gradwire serve %s", flags), 1);
    assert_contains(last_output(), words);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    assert_refused("--store 127.0.0.1:1", "starts with etcd://");
    assert_refused("--store etcd://127.0.0.1", "'127.0.0.1' is not HOST:PORT");
    assert_refused("--store etcd://127.0.0.1:1,", "'' is not HOST:PORT");
    assert_refused("--store etcd://127.0.0.1:1/a/b", "unlike 'a/b'");
    assert_refused("--store etcd://127.0.0.1:1", "etcd at 127.0.0.1:1: Failed to connect");
    gw_scope *scope = start_job(1);
    const char *door = gw_peer_named(scope, servers[1].name)->address;
    assert_refused(gw_scope_print(scope, "--store %s --replicas 3", store),
                   "the job has --replicas 2, not 3");
    assert_refused(gw_scope_print(scope, "--store %s/other --join %s", store, door),
                   "the job's store is not");
    assert_refused(gw_scope_print(scope, "--store %s/other --listen 0.0.0.0:0", store),
                   "--advertise");
    assert_int_equal(run("GRADWIRE_START_MS=300 gradwire status %s/other", store), 1);
    assert_contains(last_output(), "no server has started the job");
    command *plain = adopt_first_node(start_command("exec gradwire serve --listen 127.0.0.1:0"));
    const char *address = strstr(output_of(plain), "127.");
    assert_refused(gw_scope_print(scope, "--store %s --join %s", store, address),
                   "the job was started without --store");
    leave_job();
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        counting_test(any_server_can_be_killed_and_nothing_is_lost_or_repeated),
        counting_test(so_can_the_leader_of_etcd_along_with_the_head),
        counting_test(without_etcd_training_goes_on_until_a_copy_is_lost),
        counting_test(a_head_that_was_paused_is_fenced_off),
        job_test(records_and_barriers_outlast_the_head),
        job_test(servers_that_start_together_form_one_job_which_ends_with_the_last),
        job_test(whichever_server_is_the_head_saves),
        job_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
