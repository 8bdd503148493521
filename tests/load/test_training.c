/* Long training leaves nothing behind. */
#include "tests/support/footprint.h"
#include "tests/support/job.h"

enum { SERVERS = 2, TRAINERS = 4, WARM_UP_STEPS = 2000, STEPS = 10000 };

/* What a leak of about 50 bytes in each step would come to on a server. */
static const double most_growth_mib = 2;

static const char *const names[SERVERS + TRAINERS] = {"server0", "server1", "first",
                                                      "second",  "third",   "fourth"};

static void train(gw_scope *scope, int64_t steps)
{
    gw_scope *long_run = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 1800 * 1000));
    gw_future *trainers[TRAINERS];
    for (int i = 0; i < TRAINERS; i++)
        trainers[i] = gw_call_async(long_run, names[SERVERS + i], "train_stages",
                                    GW_ARGS(gw_int(long_run, steps), gw_int(long_run, steps + i)));
    for (int i = 0; i < TRAINERS; i++) {
        double loss = gw_as_float(long_run, gw_wait(long_run, trainers[i]));
        assert_ok(gw_scope_status(long_run));
        assert_true(loss < 0.5);
    }
    assert_ok(gw_scope_end(long_run));
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        assert_eventually(
            counter(scope, names[i], "contexts") + counter(scope, names[i], "owned_values") == 0);
}

static void four_trainers_of_a_split_transformer_leave_memory_flat(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    pid_t processes[GW_COUNT_OF(names)];
    double memory[GW_COUNT_OF(names)];
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        processes[i] =
            adopt_member(add_peer(scope, i < SERVERS ? "server" : "worker", names[i]))->process;
    train(scope, WARM_UP_STEPS);
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        memory[i] = private_mib(processes[i]);
    gw_time start = gw_now();
    train(scope, STEPS);
    print_message("%d steps each took %.1f s\n", STEPS, milliseconds_since(start) / 1000);
    bool is_flat = true;
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        double now = private_mib(processes[i]);
        print_message("%s: from %.1f to %.1f MiB\n", names[i], memory[i], now);
        is_flat &= now - memory[i] < most_growth_mib;
    }
    assert_true(is_flat);
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(four_trainers_of_a_split_transformer_leave_memory_flat),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
