/* A program's own metrics handler and scalars. tests/services has the real consumers. */
#include "base/value.h"
#include "tests/support/cluster.h"

#include <signal.h>
#include <sys/resource.h>

typedef struct seen {
    atomic_int times;
    _Atomic int64_t echoes;
} seen;

static void count_echoes(gw_scope *scope, gw_value *samples, void *data)
{
    seen *so_far = data;
    gw_args all = gw_items(scope, samples);
    for (size_t i = 0; i < all.count; i++) {
        const gw_value *labels = gw_get(scope, all.items[i], "labels");
        const char *name = gw_as_string(scope, gw_get(scope, all.items[i], "name"));
        if (strcmp(name, "gradwire_function_run_seconds_count") == 0 &&
            strcmp(gw_as_string(scope, gw_get(scope, labels, "function")), "echo") == 0 &&
            strcmp(gw_as_string(scope, gw_get(scope, labels, "node")), "worker0") == 0)
            so_far->echoes = gw_as_int(scope, gw_get(scope, all.items[i], "value"));
    }
    so_far->times++;
    gw_call(scope, "server0", "count", GW_NO_ARGS);
}

TEST(a_handler_gets_the_nodes_metrics_until_its_scope_ends)
{
    seen often = {0};
    seen once = {0};
    gw_scope *watching = gw_scope_nest(scope, NULL);
    gw_watch_metrics(watching, 10, count_echoes, &often);
    gw_watch_metrics(watching, GW_TIMEOUT_NONE, count_echoes, &once);
    for (int i = 0; i < 5; i++)
        CALL(scope, "server1", "relay", VIA(scope, "worker0", "echo"));
    assert_eventually(often.echoes == 5 && often.times > 2);
    assert_int_equal(once.times, 0);
    assert_ok(gw_scope_end(watching));
    assert_true(once.times == 1 && once.echoes == 5);
    assert_int_equal(ask(scope, "server0", "count"), often.times + once.times + 1);
    assert_fails(GW_ERR_INVALID, "is NULL", gw_watch_metrics(trial, 1, NULL, NULL));
    assert_fails(GW_ERR_INVALID, "every 0 ms", gw_watch_metrics(trial, 0, count_echoes, &once));
}

static const char *get(const char *address, const char *request)
{
    run("printf '%s HTTP/1.0\\r\\n\\r\\n' | socat -t 30 - TCP:%s,shut-none", request, address);
    return last_output();
}

TEST(the_endpoint_is_read_only_and_unhealthy_outside_a_job)
{
    gw_node *node =
        gw_node_create(&GW_NODE_OPTIONS(.join = gw_node_address(scope->node), .name = "own"));
    gw_scope *serving = gw_scope_begin(node, NULL);
    char address[80];
    snprintf(address, sizeof address, "%s", gw_serve_metrics(serving, "127.0.0.1:0"));
    assert_contains(get(address, "GET /health"), " 503 ");
    assert_ok(gw_node_join(node));
    assert_contains(get(address, "GET /health"), " 200 ");
    assert_contains(get(address, "GET /metrics"), "gradwire_up{node=\"own\"} 1\n");
    assert_null(strstr(last_output(), "server0"));
    assert_contains(get(address, "POST /metrics"), " 405 ");
    assert_contains(get(address, "GET /../etc"), " 404 ");
    assert_fails(GW_ERR_EXISTS,
                 "cannot serve metrics on 127.0.0.1:", gw_serve_metrics(trial, address));
    assert_fails(GW_ERR_INVALID, "cannot serve metrics on here", gw_serve_metrics(trial, "here"));
    assert_ok(gw_node_close(node));
    assert_contains(get(address, "GET /health"), " 503 ");
    assert_ok(gw_scope_end(serving));
    assert_contains(get(address, "GET /health"), "refused");
}

TEST(scalars_that_cannot_be_written_do_not_stop_training)
{
    gw_record_scalar(scope, "nowhere", 1, 1);
    assert_fails(GW_ERR_INVALID, "1 to 255 bytes", gw_record_scalar(trial, "", 1, 1));
    assert_fails(GW_ERR_INVALID, "UTF-8", gw_record_scalar(trial, "\xFF", 1, 1));
    assert_error(try_joining(&GW_NODE_OPTIONS(.tensorboard = "/dev/null")), GW_ERR_IO,
                 "cannot write for TensorBoard in /dev/null: Not a directory");

    gw_node *node = joined(&GW_NODE_OPTIONS(.tensorboard = "runs/a", .name = ".."));
    gw_scope *training = gw_scope_begin(node, NULL);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    for (int i = 0; i < 100; i++)
        gw_record_scalar(training, "loss", i, 1);
    setrlimit(RLIMIT_FSIZE, &before);
    clearerr(stderr);
    assert_ok(gw_scope_end(training));
    assert_error(gw_node_close(node), GW_ERR_IO, "cannot write for TensorBoard in");
    assert_int_equal(run("test -s runs/a/node../events.out.tfevents.*"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handler_gets_the_nodes_metrics_until_its_scope_ends),
        cmocka_unit_test(the_endpoint_is_read_only_and_unhealthy_outside_a_job),
        cmocka_unit_test(scalars_that_cannot_be_written_do_not_stop_training),
    };
    return run_on_cluster(tests);
}
