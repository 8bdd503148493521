/* A long run leaves nothing behind. */
#include "base/scope.h"
#include "tests/support/footprint.h"
#include "tests/support/job.h"

#include <unistd.h>

enum { BATCH = 100, WARM_UP_CYCLES = 100000, CYCLES = 1000000, PASSED_ON_EVERY = 10 };

/* Half of what a leak of one pointer in each cycle would come to. */
static const double most_growth_mib = 4;

static const char *const names[] = {"tester", "owner", "third"};

/* Each cycle is a call, a remote value, its fetch and its release. */
static void run_batch(gw_scope *scope, int64_t first)
{
    gw_scope *batch = gw_scope_nest(scope, NULL);
    gw_future *calls[BATCH];
    gw_future *fetches[BATCH];
    for (int i = 0; i < BATCH; i++) {
        gw_value *number = gw_int(batch, first + i);
        gw_value *reference = gw_remote(batch, "owner", "echo", GW_ARGS(number));
        calls[i] = gw_call_async(batch, "owner", "echo", GW_ARGS(number));
        fetches[i] = i % PASSED_ON_EVERY
                         ? gw_fetch_async(batch, reference)
                         : gw_call_async(batch, "third", "fetch", GW_ARGS(reference));
    }
    int wrong = 0;
    for (int i = 0; i < BATCH; i++) {
        wrong += gw_as_int(batch, gw_wait(batch, calls[i])) != first + i;
        wrong += gw_as_int(batch, gw_wait(batch, fetches[i])) != first + i;
    }
    assert_ok(gw_scope_end(batch));
    assert_int_equal(wrong, 0);
}

static void run_cycles(gw_scope *scope, int64_t count)
{
    for (int64_t done = 0; done < count; done += BATCH)
        run_batch(scope, done);
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        assert_eventually(counter(scope, names[i], "owned_values") == 0 &&
                          counter(scope, names[i], "references") == 0);
}

static void a_million_calls_and_references_leave_memory_and_descriptors_flat(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    pid_t processes[GW_COUNT_OF(names)] = {getpid()};
    double memory[GW_COUNT_OF(names)];
    int descriptors[GW_COUNT_OF(names)];
    for (size_t i = 1; i < GW_COUNT_OF(names); i++)
        processes[i] = adopt_member(add_peer(scope, "worker", names[i]))->process;
    run_cycles(scope, WARM_UP_CYCLES);
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        memory[i] = private_mib(processes[i]);
        descriptors[i] = open_descriptors(processes[i]);
    }

    gw_time start = gw_now();
    run_cycles(scope, CYCLES);
    print_message("%d cycles took %.1f s\n", CYCLES, milliseconds_since(start) / 1000);
    bool is_flat = true;
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        double memory_now = private_mib(processes[i]);
        int descriptors_now = open_descriptors(processes[i]);
        print_message("%s: from %.1f to %.1f MiB, and from %d to %d descriptors\n", names[i],
                      memory[i], memory_now, descriptors[i], descriptors_now);
        is_flat &= memory_now - memory[i] < most_growth_mib && descriptors_now <= descriptors[i];
    }
    assert_true(is_flat);
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(a_million_calls_and_references_leave_memory_and_descriptors_flat),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
