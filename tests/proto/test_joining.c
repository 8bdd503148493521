#include "proto/link/address.h"
#include "proto/link/key.h"
#include "tests/support/cluster.h"
#include "tests/support/functions.h"

#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static void a_refused_join_gives_the_reason_and_the_job_goes_on(void **state)
{
    (void)state;
    gw_node *first = joined(&GW_NODE_OPTIONS(.name = "first"));
    const char *at = gw_node_address(first);
    gw_node *second = joined(&GW_NODE_OPTIONS(.join = at));
    const struct {
        gw_node_options options;
        gw_status status;
        const char *words;
    } cases[] = {
        {GW_NODE_OPTIONS(.join = at, .key = "another"), GW_ERR_DENIED, "wrong key"},
        {GW_NODE_OPTIONS(.join = at, .key = " \n"), GW_ERR_INVALID, "is empty"},
        {GW_NODE_OPTIONS(.join = at, .name = "first"), GW_ERR_EXISTS, "a node named 'first'"},
        {GW_NODE_OPTIONS(.join = at, .rank = 1), GW_ERR_EXISTS, "a worker of rank 1"},
        {GW_NODE_OPTIONS(.join = at, .name = ""), GW_ERR_INVALID, "empty"},
        {GW_NODE_OPTIONS(.join = at, .name = "a b"), GW_ERR_INVALID, "only letters"},
        {GW_NODE_OPTIONS(.join = at,
                         .name =
                             "0123456789012345678901234567890123456789012345678901234567890123"),
         GW_ERR_LIMIT, "over 63"},
        {GW_NODE_OPTIONS(.join = at, .rank = 2, .workers = 2), GW_ERR_INVALID,
         "rank must be at most 1"},
        {GW_NODE_OPTIONS(.join = at, .servers = 1, .timeout_ms = 1500), GW_ERR_TIMEOUT,
         "that of rank 0 has not joined"},
        {GW_NODE_OPTIONS(.listen = at), GW_ERR_EXISTS, "Address already in use"},
        {GW_NODE_OPTIONS(.listen = "7100"), GW_ERR_INVALID, "not HOST:PORT"},
        {GW_NODE_OPTIONS(.listen = "127.0.0.1:65536"), GW_ERR_INVALID, "not HOST:PORT"},
        {GW_NODE_OPTIONS(.trace_file = "no/such/folder"), GW_ERR_IO, "no/such/folder"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++)
        assert_error(try_joining(&cases[i].options), cases[i].status, cases[i].words);
    assert_error(gw_node_join(second), GW_ERR_INVALID, "only once");
    assert_error(gw_register(second, "echo", NULL, NULL), GW_ERR_INVALID, "NULL");
    assert_error(gw_register(second, "gw.mine", NULL, NULL), GW_ERR_INVALID, "reserved");
    assert_ok(try_calling(first, "worker1"));
    assert_ok(gw_node_close(second));
    assert_error(try_calling(first, "worker1"), GW_ERR_PEER_LOST, "it left the job");
    assert_ok(gw_node_close(first));
}

static void *join_in_background(void *node)
{
    return gw_node_join(node) == GW_OK ? node : NULL;
}

static void a_worker_may_start_first_and_a_port_can_be_used_again(void **state)
{
    (void)state;
    char address[96];
    gw_node *earlier = joined(NULL);
    snprintf(address, sizeof address, "localhost%s", strchr(gw_node_address(earlier), ':'));
    assert_ok(gw_node_close(earlier));
    assert_error(try_joining(&GW_NODE_OPTIONS(.join = address, .timeout_ms = 1000)), GW_ERR_TIMEOUT,
                 "Connection refused");

    pthread_t thread;
    void *result;
    gw_node *worker = gw_node_create(&GW_NODE_OPTIONS(.join = address));
    assert_int_equal(pthread_create(&thread, NULL, join_in_background, worker), 0);
    sleep_ms(300);
    gw_node *server = joined(&GW_NODE_OPTIONS(.listen = address, .role = GW_ROLE_SERVER));
    pthread_join(thread, &result);
    assert_non_null(result);
    assert_ok(try_calling(worker, "server0"));
    assert_ok(gw_node_close(server));
    assert_ok(gw_node_wait(worker));
    assert_eventually(try_calling(worker, "server0") != GW_OK);
    assert_contains(gw_last_error(), "the job has ended");
    assert_ok(gw_node_close(worker));
}

static void scopes_and_references_outlive_their_node_harmlessly(void **state)
{
    (void)state;
    gw_node *node = gw_node_create(NULL);
    register_test_functions(node);
    assert_error(try_calling(node, "worker0"), GW_ERR_CLOSED, "has not joined");
    assert_ok(gw_node_join(node));
    gw_scope *scope = gw_scope_begin(node, &GW_SCOPE_OPTIONS(.record_gradients = true));
    gw_value *reference = gw_remote(scope, "worker0", "echo", GW_ARGS(gw_int(scope, 1)));
    assert_int_equal(gw_as_int(scope, gw_call(scope, "worker0", "fetch", GW_ARGS(reference))), 1);
    assert_fails(
        GW_ERR_NOT_FOUND, "gradwire run",
        gw_parameter(trial, "w", &GW_PARAMETER_OPTIONS(.init = FLOATS(trial, GW_SHAPE(1), 1))));
    assert_ok(gw_node_close(node));
    gw_call(scope, "worker0", "echo", GW_ARGS(reference));
    assert_error(gw_scope_end(scope), GW_ERR_CLOSED, "the node is closed");
}

static void a_stopped_node_is_declared_dead_and_a_busy_one_is_not(void **state)
{
    (void)state;
    gw_node *first = joined(&GW_NODE_OPTIONS(.silence_ms = 2000));
    gw_scope *scope = gw_scope_begin(first, NULL);
    command peer = start_command("GRADWIRE_JOIN=%s exec peer other", gw_node_address(first));
    assert_eventually(try_calling(first, "other") == GW_OK);
    gw_scope *busy = gw_scope_nest(scope, NULL);
    gw_future *calls[16];
    for (size_t i = 0; i < GW_COUNT_OF(calls); i++)
        calls[i] = gw_call_async(busy, "other", "slow", GW_ARGS(gw_int(busy, 3000)));
    for (size_t i = 0; i < GW_COUNT_OF(calls); i++)
        gw_wait(busy, calls[i]);
    assert_ok(gw_scope_end(busy));

    kill(peer.process, SIGSTOP);
    assert_eventually(try_calling(first, "other") == GW_ERR_PEER_LOST);
    assert_contains(gw_last_error(), "nothing was heard from it for 2.0 s");
    kill(peer.process, SIGCONT);
    assert_int_equal(finish_command(&peer), 1);
    assert_contains(output_of(&peer), "this node was declared dead");
    assert_ok(gw_scope_end(scope));
    assert_ok(gw_node_close(first));
}

static void the_key_comes_from_the_environment_a_file_or_a_private_file_made_once(void **state)
{
    (void)state;
    gw_error error = {0};
    gw_job_key keys[4];
    struct stat file;
    assert_true(gw_job_key_load(NULL, &keys[0], &error));
    unsetenv("GRADWIRE_KEY");
    const char windows[] = "\xEF\xBB\xBF" TEST_KEY "\r\n";
    write_file("key", windows, sizeof windows - 1);
    setenv("GRADWIRE_KEY_FILE", "key", true);
    assert_true(gw_job_key_load(NULL, &keys[1], &error));
    assert_memory_equal(&keys[0], &keys[1], sizeof keys[0]);
    setenv("GRADWIRE_KEY_FILE", "absent", true);
    assert_error(try_joining(NULL), GW_ERR_IO, "key file absent: No such file");
    unsetenv("GRADWIRE_KEY_FILE");

    assert_true(gw_job_key_load(NULL, &keys[2], &error) && gw_job_key_load(NULL, &keys[3], &error));
    assert_memory_equal(&keys[2], &keys[3], sizeof keys[0]);
    assert_memory_not_equal(&keys[2], &keys[0], sizeof keys[0]);
    assert_int_equal(stat(".config/gradwire/key", &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    setenv("GRADWIRE_KEY", TEST_KEY, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refused_join_gives_the_reason_and_the_job_goes_on),
        cmocka_unit_test(a_worker_may_start_first_and_a_port_can_be_used_again),
        cmocka_unit_test(scopes_and_references_outlive_their_node_harmlessly),
        cmocka_unit_test(a_stopped_node_is_declared_dead_and_a_busy_one_is_not),
        cmocka_unit_test(the_key_comes_from_the_environment_a_file_or_a_private_file_made_once),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
