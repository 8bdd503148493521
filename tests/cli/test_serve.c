#include "tests/support/check.h"
#include "tests/support/shell.h"

#include <signal.h>

static command serve(const char *options, char address[64])
{
    command server = start_command("exec gradwire serve --listen 127.0.0.1:0 %s", options);
    assert_eventually(sscanf(output_of(&server), "%*s is serving on %63s", address) == 1);
    return server;
}

static gw_scope *attach(const char *address, gw_node **node)
{
    *node = gw_node_create(&GW_NODE_OPTIONS(.join = address));
    assert_ok(gw_node_join(*node));
    return gw_scope_begin(*node, NULL);
}

static void parameters_outlive_workers_and_stay_put_when_a_server_joins(void **state)
{
    (void)state;
    char address[64];
    char other[96];
    command first = serve("", address);
    command second = {0};
    for (int visit = 0; visit < 3; visit++) {
        gw_node *node;
        gw_scope *scope = attach(address, &node);
        gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD(.learning_rate = 1));
        for (char name[] = "a"; *name < 'i'; ++*name) {
            gw_value *w = gw_parameter(
                scope, name,
                &GW_PARAMETER_OPTIONS(.init = FLOATS(scope, GW_SHAPE(1), 0), .optimizer = sgd));
            assert_near(gw_as_float(scope, gw_fetch(scope, w)), visit, 0);
            gw_push(scope, w, FLOATS(scope, GW_SHAPE(1), -1));
        }
        assert_int_equal(gw_node_count(node, GW_ROLE_SERVER), visit ? 2 : 1);
        assert_ok(gw_scope_end(scope));
        assert_ok(gw_node_close(node));
        snprintf(other, sizeof other, "--join %s", address);
        second = visit ? second : serve(other, other);
    }
    assert_int_equal(run("gradwire serve --listen %s", address), 1);
    assert_contains(last_output(), "Address already in use");
    assert_int_equal(run("GRADWIRE_KEY=other gradwire serve --join %s", address), 1);
    assert_contains(last_output(), "wrong key");
    kill(first.process, SIGTERM);
    assert_int_equal(finish_command(&first), 0);
    assert_int_equal(finish_command(&second), 0);
}

static void killing_the_first_server_ends_the_job_with_its_name(void **state)
{
    (void)state;
    char address[64];
    gw_node *node;
    command server = serve("--name keeper", address);
    gw_scope *scope = attach(address, &node);
    kill(server.process, SIGKILL);
    finish_command(&server);
    gw_call(scope, "keeper", "gw.ping", GW_NO_ARGS);
    assert_error(gw_scope_end(scope), GW_ERR_PEER_LOST, "keeper is gone, and the job with it");
    assert_error(gw_node_wait(node), GW_ERR_PEER_LOST, "Connection refused");
    assert_ok(gw_node_close(node));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_outlive_workers_and_stay_put_when_a_server_joins),
        cmocka_unit_test(killing_the_first_server_ends_the_job_with_its_name),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
