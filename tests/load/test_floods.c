/* Callers that are much faster than a server's function do not fill its memory. */
#include "base/scope.h"
#include "base/value.h"
#include "tests/support/footprint.h"
#include "tests/support/job.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct flood {
    int callers, calls; /* the calls are shared out among the callers */
    int64_t bytes, work_microseconds;
    bool is_one_way;
    bool is_a_list; /* of a number for each 32 bytes, in place of a tensor */
} flood;

/* Twice the budget, since freed memory goes back only a tick later. With no bound, each of these
 * floods would take several times that. */
static const double most_mib = 128;

enum { ONE_CALLER, SIX_CALLERS, ONE_WAY, SIX_ONE_WAY, TINY_ONE_WAY, MIDDLING, LISTS };

static const flood floods[] = {
    [ONE_CALLER] = {1, 3000, 1 << 20, 3000, false, false},
    [SIX_CALLERS] = {6, 3000, 1 << 20, 3000, false, false},
    [ONE_WAY] = {1, 3000, 1 << 20, 3000, true, false},
    [SIX_ONE_WAY] = {6, 3000, 1 << 20, 3000, true, false},
    [TINY_ONE_WAY] = {2, 400000, 1, 30, true, false},
    [MIDDLING] = {2, 60000, 12 << 10, 100, true, false}, /* too small for the pool of buffers */
    [LISTS] = {2, 60000, 16 << 10, 200, true, true},
};

static atomic_int consumed_calls;

/* (microseconds, payload): one at a time, so that more threads do not make it faster. */
static gw_value *consume(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    gw_time work = gw_as_int(scope, gw_arg(scope, args, 0)) * 1000;
    pthread_mutex_lock(&turn);
    for (gw_time until = gw_now() + work; gw_now() < until;)
        continue;
    consumed_calls++;
    pthread_mutex_unlock(&turn);
    return NULL;
}

static gw_value *consumed(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    return gw_int(scope, consumed_calls);
}

static void offer(gw_node *node)
{
    assert_ok(gw_register(node, "consume", consume, NULL));
    assert_ok(gw_register(node, "consumed", consumed, NULL));
}

static gw_value *payload_for(gw_scope *scope, const flood *plan)
{
    if (!plan->is_a_list)
        return noise(scope, 1, GW_F32, GW_SHAPE((plan->bytes + 3) / 4));
    gw_row numbers = {.scope = scope};
    for (int64_t i = 0; i < plan->bytes / 32; i++)
        gw_row_add(&numbers, gw_float(scope, (double)i));
    return gw_list(scope, gw_row_args(&numbers));
}

/* A caller's main. It is no function of a node, whose calls could draw on the server's reserve. */
static int pour(const flood *plan)
{
    gw_node *node = gw_node_create(NULL);
    gw_node_join(node);
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_args args = GW_ARGS(gw_int(scope, plan->work_microseconds), payload_for(scope, plan));
    for (int i = 0; i < plan->calls / plan->callers; i++) {
        if (plan->is_one_way)
            gw_send(scope, "sink", "consume", args);
        else
            gw_call_async(scope, "sink", "consume", args);
    }
    bool is_clean = gw_scope_end(scope) == GW_OK && gw_node_wait(node) == GW_OK;
    if (!is_clean)
        fprintf(stderr, "%s\n", gw_last_error());
    return gw_node_close(node) == GW_OK && is_clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int64_t count_consumed(gw_scope *scope)
{
    int64_t count = gw_as_int(scope, gw_call(scope, "sink", "consumed", GW_NO_ARGS));
    assert_ok(gw_scope_status(scope));
    return count;
}

static void withstand(int which)
{
    const flood *plan = &floods[which];
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    const char *address = gw_node_address(scope->node);
    pid_t sink = add_twin(scope, address, "sink")->process;
    double before = resident_mib(sink);
    gw_time start = gw_now();
    for (int i = 0; i < plan->callers; i++)
        adopt_member(start_command("GRADWIRE_JOIN=%s exec %s pour %d", address,
                                   program_invocation_short_name, which));
    for (int64_t seen; (seen = count_consumed(scope)) < plan->calls; sleep_ms(100))
        assert_eventually(count_consumed(scope) > seen);
    double added = peak_resident_mib(sink) - before;
    print_message("%d calls took %.1f s and added %.1f MiB to the peak\n", plan->calls,
                  milliseconds_since(start) / 1000, added);
    assert_int_equal(count_consumed(scope), plan->calls);
    assert_true(added < most_mib);
    leave_job();
}

static void large_calls_from_one_caller_take_bounded_memory(void **state)
{
    (void)state;
    withstand(ONE_CALLER);
}

static void large_calls_from_six_callers_take_bounded_memory(void **state)
{
    (void)state;
    withstand(SIX_CALLERS);
}

static void large_one_way_calls_from_one_caller_take_bounded_memory(void **state)
{
    (void)state;
    withstand(ONE_WAY);
}

static void large_one_way_calls_from_six_callers_take_bounded_memory(void **state)
{
    (void)state;
    withstand(SIX_ONE_WAY);
}

static void tiny_one_way_calls_take_bounded_memory(void **state)
{
    (void)state;
    withstand(TINY_ONE_WAY);
}

static void lists_of_many_small_values_take_bounded_memory(void **state)
{
    (void)state;
    withstand(LISTS);
}

static void calls_of_middling_size_take_bounded_memory(void **state)
{
    (void)state;
    withstand(MIDDLING);
}

int main(int argc, char **argv)
{
    if (argc > 2)
        return pour(&floods[strtoul(argv[2], NULL, 10) % GW_COUNT_OF(floods)]);
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    const struct CMUnitTest tests[] = {
        job_test(large_calls_from_one_caller_take_bounded_memory),
        job_test(large_calls_from_six_callers_take_bounded_memory),
        job_test(large_one_way_calls_from_one_caller_take_bounded_memory),
        job_test(large_one_way_calls_from_six_callers_take_bounded_memory),
        job_test(tiny_one_way_calls_take_bounded_memory),
        job_test(calls_of_middling_size_take_bounded_memory),
        job_test(lists_of_many_small_values_take_bounded_memory),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
