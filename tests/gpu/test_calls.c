/* Tensors on GPUs in calls, parameters and checkpoints, between real processes. */
#include "base/value.h"
#include "tests/support/checkpoints.h"
#include "tests/support/functions.h"
#include "tests/support/gpus.h"

#include <signal.h>

enum { LARGE = 600000 }; /* floats, in several pieces */

FUNCTION(locate)
{
    return LIST(scope, gw_string(scope, gw_device_of(scope, gw_arg(scope, args, 0))),
                gw_arg(scope, args, 0));
}

FUNCTION(square)
{
    return gw_mul(scope, gw_arg(scope, args, 0), gw_arg(scope, args, 0));
}

FUNCTION(bytes_copied)
{
    const gpu_double_control *control = find_double();
    return gw_int(scope, control ? (int64_t)(control->uploaded + control->downloaded) : 0);
}

FUNCTION(fail_at)
{
    static char name[64];
    snprintf(name, sizeof name, "%s", gw_string_arg(scope, args, 0));
    find_double()->failing_call = name;
    find_double()->calls_until_failure = gw_as_int(scope, gw_arg(scope, args, 1));
    return args.count > 2 ? args.items[2] : NULL;
}

static void offer(gw_node *node)
{
    OFFER(locate), OFFER(square), OFFER(bytes_copied), OFFER(fail_at);
}

static command *add_twin_on(gw_scope *scope, const char *name, const char *role, const char *device)
{
    setenv("GRADWIRE_DEVICE", device, true);
    setenv("GRADWIRE_ROLE", role, true);
    command *twin = add_twin(scope, gw_node_address(scope->node), name);
    unsetenv("GRADWIRE_DEVICE");
    unsetenv("GRADWIRE_ROLE");
    return twin;
}

static int64_t used_on(gw_scope *scope, const char *node)
{
    return counter(scope, node, "gpu_bytes");
}

static void check_echo(gw_scope *scope, const char *to, gw_value *x, const char *there,
                       const char *back)
{
    gw_args reply = gw_items(scope, CALL(scope, to, "locate", x));
    assert_ok(gw_scope_status(scope));
    assert_string_equal(gw_as_string(scope, reply.items[0]), there);
    assert_on(scope, reply.items[1], back);
    assert_same(scope, gw_to_dense(scope, reply.items[1]), gw_to_dense(scope, x));
}

static void a_tensor_from_a_gpu_arrives_on_its_receivers_device(void **state)
{
    (void)state;
    const char *links[] = {"shm", "tcp"};
    for (size_t link = 0; link < GW_COUNT_OF(links); link++) {
        setenv("GRADWIRE_LINK", links[link], true);
        gw_scope *job = enter_job(GW_NODE_OPTIONS(.device = "cuda:0"));
        offer(job->node);
        add_twin_on(job, "gpu", "worker", "cuda:0");
        add_twin_on(job, "cpu", "worker", "cpu");
        gw_scope *scope = gw_scope_nest(job, NULL);
        const int64_t sizes[] = {0, 1, 2048, 2049, 5000, LARGE};
        for (size_t i = 0; i < GW_COUNT_OF(sizes); i++) {
            gw_value *x =
                gw_mul(scope, noise(scope, i, GW_F32, GW_SHAPE(sizes[i])), gw_int(scope, 2));
            check_echo(scope, "gpu", x, "cuda:0", "cuda:0");
            check_echo(scope, "cpu", x, "cpu", "cpu");
            check_echo(scope, "tester", x, "cuda:0", "cuda:0");
            check_echo(scope, "gpu", gw_to_device(scope, x, "cpu"), "cpu", "cpu");
        }
        gw_value *rows = gw_t(scope, noise(scope, 1, GW_F16, GW_SHAPE(5000, 2)));
        check_echo(scope, "gpu", gw_sparse(scope, 4, IDS(scope, 3, 1), rows), "cuda:0", "cuda:0");
        gw_scope *on_cpu = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.device = "cpu"));
        check_echo(on_cpu, "gpu", rows, "cuda:0", "cpu");
        check_echo(on_cpu, "tester", rows, "cuda:0", "cuda:0");
        assert_ok(gw_scope_end(on_cpu));
        assert_ok(gw_scope_end(scope));
        assert_eventually(used_on(job, "gpu") == 0 && used_on(job, "tester") == 0);
        leave_job();
    }
    unsetenv("GRADWIRE_LINK");
}

static void a_map_overrides_that_for_one_peer(void **state)
{
    (void)state;
    gw_node *node = gw_node_create(&GW_NODE_OPTIONS(.name = "tester"));
    const char *last = gw_gpu_count() > 1 ? "cuda:1" : "cuda:0";
    assert_ok(gw_node_map_device(node, "mapped", "cuda:0", last));
    assert_error(gw_node_map_device(node, "mapped", "cuda", "cpu"), GW_ERR_INVALID,
                 "'cuda' is not one of");
    assert_error(gw_node_map_device(node, NULL, "cuda:0", "cpu"), GW_ERR_INVALID, "name");
    assert_ok(gw_node_join(node));
    assert_error(gw_node_map_device(node, "mapped", "cuda:0", "cpu"), GW_ERR_INVALID,
                 "before gw_node_join");
    gw_scope *scope = gw_scope_begin(node, NULL);
    command *twins[] = {add_twin_on(scope, "mapped", "worker", "cuda:0"),
                        add_twin_on(scope, "other", "worker", "cuda:0")};
    gw_value *x = gw_to_device(scope, noise(scope, 1, GW_F32, GW_SHAPE(5000)), last);
    check_echo(scope, "mapped", x, "cuda:0", last);
    check_echo(scope, "other", x, "cuda:0", "cpu");
    assert_ok(gw_scope_end(scope));
    assert_ok(gw_node_close(node));
    assert_int_equal(finish_command(twins[0]) + finish_command(twins[1]), 0);
}

static void what_is_sent_is_as_it_was_and_gradients_come_back_to_their_devices(void **state)
{
    (void)state;
    gw_scope *job = enter_job(GW_NODE_OPTIONS(.device = "cuda:0"));
    add_twin_on(job, "gpu", "worker", "cuda:0");
    add_twin_on(job, "cpu", "worker", "cpu");
    gpu_double_control *control = find_double();
    gw_value *x = gw_full(job, GW_F32, GW_SHAPE(LARGE), 3);
    size_t unpinned = control ? control->unpinned : 0;
    gw_future *squares = gw_call_async(job, "gpu", "square", GW_ARGS(x));
    gw_assign(job, x, gw_int(job, 0));
    assert_near(gw_as_float(job, gw_mean(job, gw_wait(job, squares))), 9, 0);
    if (control)
        assert_int_equal(control->unpinned - unpinned, sizeof(float));

    gw_scope *scope = begin_recording(job);
    gw_value *leaf = LEAF(scope, 1, 2);
    gw_value *kept = gw_remote(scope, "gpu", "square", GW_ARGS(leaf));
    gw_value *fetched = gw_fetch(scope, gw_mul(scope, kept, gw_int(scope, 2)));
    assert_on(scope, fetched, "cuda:0");
    gw_backward(scope, gw_sum(scope, CALL(scope, "cpu", "square", fetched)));
    assert_gradient(scope, leaf, 16, 128);
    assert_on(scope, gw_gradient(scope, leaf), "cuda:0");
    assert_ok(gw_scope_end(scope));
    leave_job();
}

static gw_value *layer(gw_scope *scope, gw_value *weights, gw_args inputs, void *unused)
{
    (void)unused;
    gw_value *x =
        gw_linear(scope, gw_arg(scope, inputs, 0), gw_get(scope, weights, "w"), gw_nil(scope));
    return gw_add(scope, x, FLOATS(scope, GW_SCALAR_SHAPE, 1));
}

static void a_hosted_modules_weights_never_leave_its_gpu(void **state)
{
    (void)state;
    enum { WIDTH = 256, WEIGHT_BYTES = 4 * WIDTH * WIDTH };
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.device = "cuda:0"));
    add_twin_on(scope, "server0", "server", "cuda:0");
    gw_optimizer *optimizer = sgd(scope, 0.5);
    gw_value *weights = gw_map(
        scope, GW_ARGS(gw_string(scope, "w"), gw_zeros(scope, GW_F32, GW_SHAPE(WIDTH, WIDTH))));
    gw_module_options options =
        GW_MODULE_OPTIONS(.description = gw_describe(scope, layer, weights, 1, NULL),
                          .optimizer = optimizer);
    gw_module(scope, "layer", &options);
    gw_value *module = gw_module(scope, "layer", &options);
    assert_eventually(used_on(scope, "server0") == WEIGHT_BYTES);
    int64_t copied = ask(scope, "server0", "bytes_copied");
    for (int i = 0; i < 3; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *out =
            gw_forward(step, module, GW_ARGS(gw_ones(step, GW_F32, GW_SHAPE(1, WIDTH))));
        assert_on(step, out, "cuda:0");
        assert_near(gw_as_float(step, gw_mean(step, out)), 1 - i * 0.5 * WIDTH, 0);
        gw_backward(step, gw_sum(step, out));
        assert_near(gw_clip_gradients(step, optimizer, 1e6), WIDTH, 0);
        gw_optimizer_step(step, optimizer);
        assert_ok(gw_scope_end(step));
    }
    assert_in_range(ask(scope, "server0", "bytes_copied") - copied, 0, WEIGHT_BYTES / 10);
    leave_job();
}

static void pulls_and_lookups_come_to_the_scopes_device(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.device = "cuda:0"));
    add_twin_on(scope, "server0", "server", "cuda:0");
    add_twin_on(scope, "server1", "server", "cpu");
    gw_scope *on_cpu = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.device = "cpu"));
    const char *servers[] = {NULL, "server0", "server1", "tester"};
    for (size_t i = 0; i < GW_COUNT_OF(servers); i++) {
        gw_value *first = noise(scope, i, GW_F32, GW_SHAPE(i ? 5000 : LARGE));
        gw_value *dense =
            gw_parameter(scope, gw_scope_print(scope, "dense%zu", i),
                         &GW_PARAMETER_OPTIONS(.init = first, .optimizer = sgd(scope, 0.5),
                                               .server = servers[i]));
        gw_value *half = gw_push_pull(scope, dense, first);
        assert_on(scope, half, "cuda:0");
        assert_same(scope, half, gw_div(scope, first, gw_int(scope, 2)));
        assert_on(scope, gw_fetch(scope, dense), "cuda:0");
        assert_on(scope, gw_fetch(on_cpu, dense), "cpu");
        assert_same(scope, gw_fetch(on_cpu, dense), half);
        assert_fails(GW_ERR_INVALID, "NaN or an infinity",
                     gw_push(trial, dense, gw_div(trial, first, gw_int(trial, 0))));

        gw_optimizer *optimizer = sgd(scope, 1);
        gw_value *table =
            gw_table(scope, gw_scope_print(scope, "table%zu", i),
                     &GW_TABLE_OPTIONS(.width = 3000, .optimizer = optimizer, .server = servers[i],
                                       .wire = i % 2 ? GW_F32 : GW_BF16));
        gw_scope *step = begin_recording(scope);
        gw_value *rows = gw_lookup(step, table, IDS(step, 5, 9, 5, 1, 2, 3), NULL);
        assert_on(step, rows, "cuda:0");
        gw_backward(step, gw_sum(step, rows));
        gw_optimizer_step(step, optimizer);
        assert_ok(gw_scope_end(step));
        assert_same(scope, gw_mean_along(scope, peek(scope, table, IDS(scope, 9, 5)), 1, false),
                    FLOATS(scope, GW_SHAPE(2), -1, -2));
    }
    assert_ok(gw_scope_end(on_cpu));
    leave_job();
}

/* Steps from `first` to `end`, between a restore and a save. */
static gw_value *train_on(const char *device, int64_t first, int64_t end)
{
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.device = device));
    add_twin_on(scope, "server0", "server", device);
    if (first)
        gw_restore_checkpoint(scope, "saved");
    zoo animals = open_zoo(scope, NULL, false);
    train_zoo(scope, &animals, first, end, 0);
    gw_save_checkpoint(scope, first || end < 6 ? "saved" : "other", NULL);
    gw_value *measured = measure_zoo(scope, &animals);
    leave_job();
    return measured;
}

TEST(a_checkpoint_moves_between_the_cpu_and_a_gpu)
{
    gw_value *runs[] = {NULL, NULL, NULL, train_on("cpu", 0, 6)};
    for (int i = 0; i < 3; i++)
        runs[i] = train_on(i == 1 ? "cpu" : "cuda:0", 2 * i, 2 * i + 2);
    assert_close(scope, runs[2], runs[3], 1e-5);
    for (size_t i = 0; i < GW_COUNT_OF(runs); i++)
        gw_release(runs[i]);
}

static void a_server_whose_gpu_fails_gives_way_to_its_replica(void **state)
{
    (void)state;
    require_double();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.replicas = 2));
    command *doomed = add_twin_on(scope, "server0", "server", "cuda:0");
    add_twin_on(scope, "server1", "server", "cuda:0");
    gw_value *ones = gw_ones(scope, GW_F32, GW_SHAPE(LARGE));
    gw_value *weights =
        gw_parameter(scope, "w", &GW_PARAMETER_OPTIONS(.init = ones, .optimizer = sgd(scope, 1)));
    gw_push(scope, weights, ones);
    assert_eventually(used_on(scope, "server0") == 4 * LARGE &&
                      used_on(scope, "server1") == 4 * LARGE);
    CALL(scope, "server0", "fail_at", gw_string(scope, "cudaLaunchKernel"), gw_int(scope, 2));
    gw_push(scope, weights, ones);
    assert_int_equal(finish_command(doomed), EXIT_FAILURE);
    assert_contains(output_of(doomed),
                    "cuda:0 has failed: cudaLaunchKernel: an illegal memory access");
    assert_same(scope, gw_fetch(scope, weights), gw_mul(scope, ones, gw_int(scope, -1)));
    leave_job();
}

static void a_gpu_that_fails_in_mid_send_sends_no_junk(void **state)
{
    (void)state;
    require_double();
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    command *twin = add_twin_on(scope, "gpu", "worker", "cuda:0");
    gw_value *x = gw_to_device(scope, gw_ones(scope, GW_F32, GW_SHAPE(LARGE)), "cuda:0");
    gw_scope *brief = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 3000));
    CALL(brief, "gpu", "fail_at", gw_string(brief, "cudaEventSynchronize"), gw_int(brief, 4), x);
    assert_error(gw_scope_end(brief), GW_ERR_TIMEOUT, "fail_at");
    assert_fails(GW_ERR_IO, "cuda:0 has failed", CALL(trial, "gpu", "square", x));
    kill(twin->process, SIGKILL);
    finish_command(twin);
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    require_gpu();
    const struct CMUnitTest tests[] = {
        job_test(a_tensor_from_a_gpu_arrives_on_its_receivers_device),
        job_test(a_map_overrides_that_for_one_peer),
        job_test(what_is_sent_is_as_it_was_and_gradients_come_back_to_their_devices),
        job_test(a_hosted_modules_weights_never_leave_its_gpu),
        job_test(pulls_and_lookups_come_to_the_scopes_device),
        job_test(a_checkpoint_moves_between_the_cpu_and_a_gpu),
        job_test(a_server_whose_gpu_fails_gives_way_to_its_replica),
        job_test(a_gpu_that_fails_in_mid_send_sends_no_junk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
