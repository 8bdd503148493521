/* Long training leaves nothing behind. */
#include "tests/support/footprint.h"
#include "tests/support/job.h"

enum { SERVERS = 2, TRAINERS = 4, WARM_UP_STEPS = 2000, STEPS = 10000, POOL_EMPTIES_MS = 2500 };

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

static void assert_flat(bool counts_pages, double most_growth_mib)
{
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    pid_t processes[GW_COUNT_OF(names)];
    double mib[2][GW_COUNT_OF(names)];
    for (size_t i = 0; i < GW_COUNT_OF(names); i++)
        processes[i] =
            adopt_member(add_peer(scope, i < SERVERS ? "server" : "worker", names[i]))->process;
    for (int round = 0; round < 2; round++) {
        train(scope, round ? STEPS : WARM_UP_STEPS);
        sleep_ms(POOL_EMPTIES_MS);
        for (size_t i = 0; i < GW_COUNT_OF(names); i++)
            mib[round][i] = counts_pages ? private_mib(processes[i])
                                         : (double)ask(scope, names[i], "heap_in_use") / (1 << 20);
    }
    bool is_flat = true;
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        print_message("%s: from %.2f to %.2f MiB\n", names[i], mib[0][i], mib[1][i]);
        is_flat &= mib[1][i] - mib[0][i] < most_growth_mib;
    }
    assert_true(is_flat);
    leave_job();
}

static void four_trainers_of_a_split_transformer_keep_their_pages_level(void **state)
{
    (void)state;
    assert_flat(true, 2);
}

/* Without malloc's caches, whose blocks count as in use. One block left by each step would fail it.
 */
static void four_trainers_of_a_split_transformer_leak_nothing(void **state)
{
    (void)state;
    setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
    assert_flat(false, 0.3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(four_trainers_of_a_split_transformer_keep_their_pages_level),
        job_test(four_trainers_of_a_split_transformer_leak_nothing),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
