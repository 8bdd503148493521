#include "tests/support/cluster.h"

#include "base/scope.h"
#include "tests/support/functions.h"

#include <signal.h>

static const char *const names[] = {"server0", "server1", "worker1", "worker0"};
static command peers[3];

bool answers(gw_scope *scope, const char *node)
{
    gw_scope *trial = gw_scope_nest(scope, NULL);
    gw_call(trial, node, "gw.ping", GW_NO_ARGS);
    return gw_scope_end(trial) == GW_OK;
}

bool answers_via(gw_scope *scope, const char *relay, const char *node)
{
    gw_scope *trial = gw_scope_nest(scope, NULL);
    CALL(trial, relay, "relay", VIA(trial, node, "gw.ping"));
    return gw_scope_end(trial) == GW_OK;
}

static command start_peer(gw_node *first, const char *role, const char *rank, const char *name)
{
    return start_command("GRADWIRE_JOIN=%s GRADWIRE_ROLE=%s GRADWIRE_RANK=%s exec peer %s",
                         gw_node_address(first), role, rank, name);
}

command add_peer(gw_scope *scope, const char *role, const char *name)
{
    command peer = start_peer(scope->node, role, "", name);
    assert_eventually(answers(scope, name));
    return peer;
}

void kill_peer(command *peer)
{
    kill(peer->process, SIGKILL);
    assert_int_equal(finish_command(peer), 128 + SIGKILL);
}

int start_cluster(void **state)
{
    enter_sandbox();
    gw_node *node = gw_node_create(&GW_NODE_OPTIONS(.servers = 2, .workers = 2));
    register_test_functions(node);
    peers[0] = start_peer(node, "server", "0", "");
    peers[1] = start_peer(node, "server", "1", "");
    peers[2] = start_peer(node, "worker", "1", "");
    assert_ok(gw_node_join(node));
    *state = node;
    return 0;
}

int stop_cluster(void **state)
{
    bool is_clean = gw_node_close(*state) == GW_OK;
    for (size_t i = 0; i < GW_COUNT_OF(peers); i++) {
        if (finish_command(&peers[i]) != 0) {
            fprintf(stderr, "%s failed:\n%s", names[i], output_of(&peers[i]));
            is_clean = false;
        }
    }
    if (!is_clean) /* CMocka does not count a group's failed teardown */
        exit(EXIT_FAILURE);
    return 0;
}

int64_t ask(gw_scope *scope, const char *node, const char *function)
{
    gw_scope *query = gw_scope_begin(scope->node, NULL);
    int64_t number = gw_as_int(query, gw_call(query, node, function, GW_NO_ARGS));
    assert_ok(gw_scope_end(query));
    return number;
}

int64_t counter(gw_scope *scope, const char *node, const char *name)
{
    gw_scope *query = gw_scope_begin(scope->node, NULL);
    int64_t number =
        gw_as_int(query, gw_get(query, gw_call(query, node, "gw.counters", GW_NO_ARGS), name));
    assert_ok(gw_scope_end(query));
    return number;
}

bool is_drained(gw_scope *scope)
{
    const char *counters[] = {"owned_values",   "references", "unconfirmed_references",
                              "contexts",       "tasks",      "admitted_requests",
                              "waiting_callers"};
    int64_t total = 0;
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        for (size_t k = 0; k < GW_COUNT_OF(counters); k++)
            total += counter(scope, names[i], counters[k]);
        total += counter(scope, names[i], "pending_calls") - (strcmp(names[i], "worker0") == 0);
    }
    return total == 0;
}

gw_node *joined(const gw_node_options *options)
{
    gw_node *node = gw_node_create(options);
    register_test_functions(node);
    assert_ok(gw_node_join(node));
    return node;
}

gw_status try_joining(const gw_node_options *options)
{
    gw_node *node = gw_node_create(options);
    gw_status status = gw_node_join(node);
    gw_node_close(node);
    return status;
}

gw_status try_calling(gw_node *from, const char *to)
{
    gw_scope *scope = gw_scope_begin(from, NULL);
    gw_call(scope, to, "echo", GW_NO_ARGS);
    return gw_scope_end(scope);
}
