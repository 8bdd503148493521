/* Fails the first allocation of some work, then the second, and so on until the work meets no
 * failure: on the caller and then on the callee, once alone and once with all that soon follow. */
#include "kernels/tensor.h"
#include "proto/link/packet.h"
#include "tests/memory/shortage.h"
#include "tests/support/functions.h"
#include "tests/support/parameters.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLER, CALLEE, SIDE_COUNT };
enum { LASTING_MS = 10, PATIENCE_MS = 30000 };

static const char *const names[SIDE_COUNT] = {"worker0", "server0"};
static gw_node *caller;
static pid_t callee;

/* Memory that the two processes share. */
static struct {
    shortage shortages[SIDE_COUNT];
    atomic_long runs; /* of "counted" */
} * shared;

/* Gives back a value equal to `tensor`, by way of the callee. */
typedef gw_value *work(gw_scope *scope, gw_value *tensor);

/* Whether all that either node counts is back to nothing, but for the call that asks. */
static bool is_at_rest(gw_scope *scope)
{
    const char *counters[] = {"owned_values", "references",        "unconfirmed_references",
                              "tasks",        "admitted_requests", "waiting_callers"};
    int64_t total = counter(scope, names[CALLER], "pending_calls") - 1;
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < GW_COUNT_OF(counters); i++)
            total += counter(scope, names[side], counters[i]);
    }
    return total == 0;
}

static bool are_equal(const gw_value *a, const gw_value *b)
{
    const gw_tensor *first = (const gw_tensor *)a, *second = (const gw_tensor *)b;
    return gw_kind_of(a) == GW_TENSOR && gw_layout_equal(&first->layout, &second->layout) &&
           memcmp(gw_elements(first), gw_elements(second), first->buffer->size) == 0;
}

/* The right result, or an error that says that memory was short. A timeout would be a hang. */
static gw_status attempt(gw_node *node, work *job, gw_value *tensor)
{
    gw_scope *scope = gw_scope_begin(node, &GW_SCOPE_OPTIONS(.timeout_ms = PATIENCE_MS));
    gw_value *result = job(scope, tensor);
    if (gw_ok(scope) && !are_equal(result, tensor))
        gw_fail(scope, GW_ERR_FAILED, "the result is wrong");
    return gw_scope_end(scope);
}

static bool blames_memory(gw_status status)
{
    return status == GW_ERR_NO_MEMORY && strstr(gw_last_error(), "out of memory") &&
           !strstr(gw_last_error(), "malformed");
}

/* Returns whether the work got as far as that allocation. */
static bool try_once(gw_scope *scope, work *job, gw_value *tensor, int side, long nth,
                     int lasting_ms)
{
    char failed[80];
    snprintf(failed, sizeof failed, "allocation %ld on %s failed for %d ms", nth, names[side],
             lasting_ms);
    shortage *plan = &shared->shortages[side];
    shortage_begin(plan, nth, lasting_ms);
    gw_status status = attempt(scope->node, job, tensor);
    if (status != GW_OK && !(shortage_has_struck(plan) && blames_memory(status))) {
        shortage_end(plan);
        fail_msg("when %s: %s", failed, gw_last_error());
    }
    /* So that what follows the last reply, such as freeing a value, is swept too. */
    if (!shortage_has_struck(plan))
        answers(scope, names[CALLEE]);
    bool has_struck = shortage_end(plan);
    for (gw_time limit = gw_deadline_after(PATIENCE_MS); !is_at_rest(scope); sleep_ms(2)) {
        if (gw_now() > limit)
            fail_msg("after %s, something is never released", failed);
    }
    if (attempt(scope->node, job, tensor) != GW_OK)
        fail_msg("after %s, the next try fails: %s", failed, gw_last_error());
    return has_struck;
}

static void sweep(gw_scope *scope, work *job, int64_t elements)
{
    gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(elements));
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (int lasting_ms = 0; lasting_ms <= LASTING_MS; lasting_ms += LASTING_MS) {
            long nth = 1;
            while (try_once(scope, job, tensor, side, nth, lasting_ms))
                nth += THINNING;
            print_message("%ld allocations on %s, for %d ms\n", nth - 1, names[side], lasting_ms);
            assert_true(nth > 10); /* or else they no longer pass through the wrappers */
        }
    }
}

static gw_value *first_of(gw_scope *scope, gw_value *list)
{
    return gw_arg(scope, gw_items(scope, list), 0);
}

static gw_value *counted(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    shared->runs++;
    return gw_list(scope, args);
}

static gw_value *call(gw_scope *scope, gw_value *tensor)
{
    gw_value *extras = gw_map(scope, GW_ARGS(gw_string(scope, "key"), gw_int(scope, 7)));
    long runs_before = shared->runs;
    gw_value *result = CALL(scope, names[CALLEE], "counted", tensor, extras);
    bool is_said_not_to_have_run = !gw_ok(scope) && scope->error.outcome == GW_DID_NOT_RUN;
    assert_in_range(shared->runs - runs_before, gw_ok(scope), !is_said_not_to_have_run);
    return first_of(scope, result);
}

static gw_value *pass_result_on(gw_scope *scope, gw_future *done, void *unused)
{
    (void)unused;
    return gw_wait(scope, done);
}

static gw_value *call_async(gw_scope *scope, gw_value *tensor)
{
    gw_future *first = gw_call_async(scope, names[CALLEE], "echo", GW_ARGS(tensor));
    gw_future *second = gw_call_async(scope, names[CALLEE], "name", GW_NO_ARGS);
    gw_future *sequel = gw_then(scope, first, pass_result_on, NULL);
    return first_of(scope, gw_wait_all(scope, GW_FUTURES(sequel, second)));
}

static gw_value *remote_and_fetch(gw_scope *scope, gw_value *tensor)
{
    return gw_fetch(scope, gw_remote(scope, names[CALLEE], "echo", GW_ARGS(tensor)));
}

/* Each way, behind a tensor whose failure must not leave the claim unsettled. */
static gw_value *pass_references(gw_scope *scope, gw_value *tensor)
{
    gw_value *mine = gw_share(scope, tensor);
    gw_value *theirs = CALL(scope, names[CALLEE], "share", tensor);
    CALL(scope, names[CALLER], "echo", theirs); /* a handoff that the owner must confirm */
    gw_args back = gw_items(scope, CALL(scope, names[CALLEE], "all", tensor, mine, theirs));
    return CALL(scope, names[CALLEE], "fetch", gw_arg(scope, back, 1));
}

enum { SMALL = 16, CHUNKED = GW_CHUNK_SIZE / sizeof(float) + 1 };

TEST(a_blocking_call_survives_each_failed_allocation)
{
    sweep(scope, call, SMALL);
}

TEST(a_call_with_a_chunked_tensor_survives_each_failed_allocation)
{
    sweep(scope, call, CHUNKED);
}

TEST(asynchronous_calls_survive_each_failed_allocation)
{
    sweep(scope, call_async, SMALL);
}

TEST(remote_and_fetch_survive_each_failed_allocation)
{
    sweep(scope, remote_and_fetch, SMALL);
}

TEST(passing_references_survives_each_failed_allocation)
{
    sweep(scope, pass_references, SMALL);
}

static gw_value *scale(gw_scope *scope, gw_value *weights, gw_args inputs, void *unused)
{
    (void)unused;
    return gw_mul(scope, gw_arg(scope, inputs, 0), gw_get(scope, weights, "w"));
}

/* At a rate of 0, so that each try finds the weight as it was. */
static gw_value *train_a_module(gw_scope *parent, gw_value *tensor)
{
    gw_scope *scope = begin_recording(parent);
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM(.learning_rate = 0));
    gw_value *weights = MAP(scope, gw_string(scope, "w"), FLOATS(scope, GW_SHAPE(1), 1));
    gw_value *description = gw_describe(scope, scale, weights, 1, NULL);
    gw_value *module = gw_module(scope, "scale",
                                 &GW_MODULE_OPTIONS(.description = description, .optimizer = adam));
    gw_value *result = gw_forward(scope, module, GW_ARGS(tensor));
    gw_backward(scope, gw_sum(scope, result));
    gw_clip_gradients(scope, adam, 1e-3);
    gw_optimizer_step(scope, adam);
    return gw_scope_return(scope, parent, result);
}

TEST(training_a_module_survives_each_failed_allocation)
{
    assert_ok(attempt(scope->node, train_a_module, noise(scope, 1, GW_F32, GW_SHAPE(SMALL))));
    sweep(scope, train_a_module, SMALL);
}

/* Creates it, takes a round at a rate of 0, and deletes it. A failed try may leave it behind. */
static gw_value *use_a_table(gw_scope *parent, gw_value *tensor)
{
    gw_scope *scope = begin_recording(parent);
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = 0));
    gw_value *table =
        gw_table(scope, "table",
                 &GW_TABLE_OPTIONS(.width = SMALL, .mean = 1, .string_keys = true,
                                   .optimizer = adagrad, .consistency = GW_SYNCHRONOUS));
    gw_value *keys = LIST(scope, gw_string(scope, "key"));
    gw_backward(scope, gw_sum(scope, gw_wait(scope, gw_lookup_async(scope, table, keys, NULL))));
    gw_optimizer_step(scope, adagrad);
    gw_value *ones = gw_select(scope, gw_lookup(scope, table, keys, NULL), 0, 0);
    gw_delete_parameter(scope, "table");
    return gw_scope_return(scope, parent, gw_mul(scope, tensor, ones));
}

TEST(a_tables_whole_life_survives_each_failed_allocation)
{
    sweep(scope, use_a_table, SMALL);
}

static gw_value *push_to_blocks(gw_scope *scope, gw_value *tensor)
{
    gw_value *blocks = gw_parameter(scope, "blocks", NULL);
    return gw_wait(scope, gw_push_pull_async(scope, blocks, tensor));
}

TEST(a_push_to_several_blocks_survives_each_failed_allocation)
{
    gw_parameter(scope, "blocks",
                 &GW_PARAMETER_OPTIONS(.init = noise(scope, 1, GW_F32, GW_SHAPE(CHUNKED)),
                                       .optimizer = sgd(scope, 0)));
    sweep(scope, push_to_blocks, CHUNKED);
}

static _Noreturn void serve(int pipe_end)
{
    char address[128] = "";
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    shortage_obey(&shared->shortages[CALLEE]);
    if (read(pipe_end, address, sizeof address - 1) <= 0)
        exit(EXIT_FAILURE);
    gw_node *node = gw_node_create(&GW_NODE_OPTIONS(.join = address, .key = TEST_KEY,
                                                    .role = GW_ROLE_SERVER, .check_leaks = true));
    register_test_functions(node);
    gw_register(node, "counted", counted, NULL);
    bool served = gw_node_join(node) == GW_OK && gw_node_wait(node) == GW_OK;
    exit(gw_node_close(node) == GW_OK && served ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int give_caller(void **state)
{
    *state = caller;
    return 0;
}

/* Under a sanitizer, the callee's exit status includes its leak check. */
static bool callee_ends_cleanly(void)
{
    int status;
    return waitpid(callee, &status, 0) == callee && WIFEXITED(status) && !WEXITSTATUS(status);
}

int main(void)
{
    int ends[2];
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    unsetenv("GRADWIRE_JOIN");
    if (shared == MAP_FAILED || pipe(ends) != 0 || (callee = fork()) < 0)
        return EXIT_FAILURE;
    if (!callee)
        serve(ends[0]);
    shortage_obey(&shared->shortages[CALLER]);
    caller = gw_node_create(&GW_NODE_OPTIONS(.key = TEST_KEY, .servers = 1, .check_leaks = true));
    register_test_functions(caller);
    if (dprintf(ends[1], "%s", gw_node_address(caller)) <= 0 || gw_node_join(caller) != GW_OK)
        return EXIT_FAILURE;

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blocking_call_survives_each_failed_allocation),
        cmocka_unit_test(a_call_with_a_chunked_tensor_survives_each_failed_allocation),
        cmocka_unit_test(asynchronous_calls_survive_each_failed_allocation),
        cmocka_unit_test(remote_and_fetch_survive_each_failed_allocation),
        cmocka_unit_test(passing_references_survives_each_failed_allocation),
        cmocka_unit_test(training_a_module_survives_each_failed_allocation),
        cmocka_unit_test(a_tables_whole_life_survives_each_failed_allocation),
        cmocka_unit_test(a_push_to_several_blocks_survives_each_failed_allocation),
    };
    int failures = cmocka_run_group_tests(tests, give_caller, NULL);
    if (gw_node_close(caller) != GW_OK || !callee_ends_cleanly()) {
        fprintf(stderr, "a node did not end cleanly\n");
        return EXIT_FAILURE;
    }
    return failures;
}
