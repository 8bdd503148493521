/* A job of real processes. The test is its first node, "worker0"; "server0", "server1" and
 * "worker1" are peers. As a group's set-up, it makes TEST's scopes the first node's. */
#pragma once

#include "tests/support/check.h"
#include "tests/support/shell.h"

int start_cluster(void **state);
/* Fails unless every peer exits cleanly, which under a sanitizer includes its leak check. */
int stop_cluster(void **state);

#define run_on_cluster(tests) cmocka_run_group_tests(tests, start_cluster, stop_cluster)

/* One more peer, for the test to end. It has joined when this returns. */
command add_peer(gw_scope *scope, const char *role, const char *name);
void kill_peer(command *peer);

/* Whether a call to that node succeeds. */
bool answers(gw_scope *scope, const char *node);
bool answers_via(gw_scope *scope, const char *relay, const char *node);

/* The integer that a function with no arguments gives. */
int64_t ask(gw_scope *scope, const char *node, const char *function);
int64_t counter(gw_scope *scope, const char *node, const char *name);

/* Whether the four nodes hold no values, references, contexts or work. */
bool is_drained(gw_scope *scope);

/* Runs in a scope of its own, after which nothing may be left on any node. */
#define DRAINING_TEST(name)                                                                        \
    static void name##_steps(gw_scope *scope);                                                     \
    TEST(name)                                                                                     \
    {                                                                                              \
        gw_scope *steps = gw_scope_nest(scope, NULL);                                              \
        name##_steps(steps);                                                                       \
        assert_ok(gw_scope_end(steps));                                                            \
        assert_eventually(is_drained(scope));                                                      \
    }                                                                                              \
    static void name##_steps(gw_scope *scope)

#define CALL(scope, to, function, ...) gw_call(scope, to, function, GW_ARGS(__VA_ARGS__))
/* The first two arguments of "relay" and "remote". */
#define VIA(scope, to, function) gw_string(scope, to), gw_string(scope, function)

/* A node in the test's own process that offers the test functions, and has joined. */
gw_node *joined(const gw_node_options *options);
/* What gw_node_join gives for a node that is then closed. */
gw_status try_joining(const gw_node_options *options);
gw_status try_calling(gw_node *from, const char *to);
