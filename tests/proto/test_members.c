#include "base/scope.h"
#include "tests/support/cluster.h"

#include <pthread.h>

static const char *text_from(gw_scope *scope, const char *node, const char *function)
{
    return gw_as_string(scope, gw_call(scope, node, function, GW_NO_ARGS));
}

TEST(a_node_is_reached_by_name_by_rank_and_by_its_descriptor)
{
    const gw_peer *peer = gw_peer_at(scope, GW_ROLE_SERVER, 1);
    assert_ptr_equal(peer, gw_peer_named(scope, "server1"));
    assert_true(peer->role == GW_ROLE_SERVER && peer->rank == 1);
    assert_contains(peer->address, "127.0.0.1:");
    assert_string_equal(text_from(scope, peer->name, "name"), "server1");
    assert_string_equal(text_from(scope, "server0", "caller"), "worker0");
    assert_fails(GW_ERR_NOT_FOUND, "no server of rank 2", gw_peer_at(trial, GW_ROLE_SERVER, 2));
    assert_fails(GW_ERR_NOT_FOUND, "no worker of rank -1", gw_peer_at(trial, GW_ROLE_WORKER, -1));
    assert_fails(GW_ERR_NOT_FOUND, "no node named 'x'", gw_peer_named(trial, "x"));
    assert_fails(GW_ERR_INVALID, "only a function has a caller", gw_caller(trial));
}

TEST(an_exchange_gives_each_member_every_contribution)
{
    gw_value *members =
        gw_list(scope, GW_ARGS(VIA(scope, "server1", "worker0"), gw_string(scope, "worker1")));
    gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(5000));
    gw_future *theirs = gw_call_async(scope, "server1", "exchange", GW_ARGS(members, tensor));
    gw_call_async(scope, "worker1", "exchange",
                  GW_ARGS(members, gw_share(scope, gw_int(scope, 2))));
    gw_value *mine = gw_exchange(scope, members, gw_int(scope, 1));
    gw_value *results[] = {mine, gw_wait(scope, theirs)};
    for (size_t i = 0; i < GW_COUNT_OF(results); i++) {
        assert_int_equal(gw_as_int(scope, gw_get(scope, results[i], "worker0")), 1);
        assert_int_equal(gw_as_int(scope, gw_fetch(scope, gw_get(scope, results[i], "worker1"))),
                         2);
        assert_same(scope, gw_get(scope, results[i], "server1"), tensor);
    }
    gw_call_async(scope, "worker1", "barrier", GW_ARGS(gw_nil(scope)));
    assert_fails(GW_ERR_INVALID, "some members called gw_barrier",
                 gw_exchange(trial, gw_nil(trial), tensor));
}

TEST(one_that_gave_up_at_a_barrier_does_not_count_as_there)
{
    for (int late = 0; late < 2; late++) {
        gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 20));
        if (late)
            CALL(hurried, "worker1", "barrier", gw_nil(hurried));
        else
            gw_barrier(hurried, gw_nil(hurried));
        assert_int_equal(gw_scope_end(hurried), GW_ERR_TIMEOUT);
    }
    assert_eventually(is_drained(scope));
}

static struct {
    pthread_mutex_t lock;
    char text[1000];
} diary = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_down(gw_scope *scope, const gw_peer *peer, const char *why_gone, void *unused)
{
    (void)scope, (void)unused;
    pthread_mutex_lock(&diary.lock);
    size_t length = strlen(diary.text);
    snprintf(diary.text + length, sizeof diary.text - length, "%s %.7s; ", peer->name,
             why_gone ? why_gone : "came");
    pthread_mutex_unlock(&diary.lock);
}

static bool has_noted(const char *words)
{
    pthread_mutex_lock(&diary.lock);
    bool found = strstr(diary.text, words) != NULL;
    pthread_mutex_unlock(&diary.lock);
    return found;
}

TEST(a_watcher_hears_in_order_of_a_death_a_return_and_a_leaving)
{
    const char *first = gw_node_address(scope->node);
    gw_node *watcher = joined(&GW_NODE_OPTIONS(.join = first, .role = GW_ROLE_TOOL));
    assert_ok(gw_node_watch(watcher, note_down, NULL));
    assert_eventually(has_noted("server1 came") && has_noted("worker0 came"));
    command guest = add_peer(scope, "tool", "guest");
    uint32_t first_life = gw_peer_named(scope, "guest")->id;
    kill_peer(&guest);
    assert_eventually(has_noted("guest it died"));
    gw_node *again = joined(&GW_NODE_OPTIONS(.join = first, .role = GW_ROLE_TOOL, .name = "guest"));
    assert_int_not_equal(gw_peer_named(scope, "guest")->id, first_life);
    assert_true(answers_via(scope, "server0", "guest"));
    assert_ok(gw_node_close(again));
    assert_eventually(has_noted("guest came; guest it died; guest came; guest it left; "));
    assert_ok(gw_node_close(watcher));
}

TEST(a_late_node_joins_through_any_member_and_calls_go_both_ways)
{
    gw_node *late = joined(&GW_NODE_OPTIONS(.join = gw_peer_named(scope, "server1")->address,
                                            .role = GW_ROLE_TOOL, .name = "late"));
    assert_ok(try_calling(late, "worker1"));
    assert_true(answers_via(scope, "server0", "late"));
    assert_ok(gw_node_close(late));
}

TEST(nodes_that_only_dial_out_are_called_and_own_references_even_among_themselves)
{
    gw_node *hidden[2];
    for (int i = 0; i < 2; i++)
        hidden[i] = joined(&GW_NODE_OPTIONS(.join = gw_node_address(scope->node), .listen = "none",
                                            .role = GW_ROLE_TOOL, .name = i ? "b" : "a"));
    assert_string_equal(gw_peer_named(scope, "a")->address, "");
    gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(3000000));
    gw_value *reference = gw_remote(scope, "a", "echo", GW_ARGS(tensor));
    assert_same(scope, CALL(scope, "server0", "fetch", reference), tensor);
    assert_same(scope, CALL(scope, "b", "fetch", reference), tensor);
    for (int i = 0; i < 2; i++)
        assert_ok(gw_node_close(hidden[i]));
    assert_error(try_joining(&GW_NODE_OPTIONS(.listen = "none")), GW_ERR_INVALID,
                 "must join a job");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_is_reached_by_name_by_rank_and_by_its_descriptor),
        cmocka_unit_test(an_exchange_gives_each_member_every_contribution),
        cmocka_unit_test(one_that_gave_up_at_a_barrier_does_not_count_as_there),
        cmocka_unit_test(a_watcher_hears_in_order_of_a_death_a_return_and_a_leaving),
        cmocka_unit_test(a_late_node_joins_through_any_member_and_calls_go_both_ways),
        cmocka_unit_test(
            nodes_that_only_dial_out_are_called_and_own_references_even_among_themselves),
    };
    return run_on_cluster(tests);
}
