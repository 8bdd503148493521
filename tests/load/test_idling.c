/* What a node costs while it does nothing, and how soon a new one answers. */
#include "tests/support/footprint.h"
#include "tests/support/job.h"
#include "tests/support/pattern.h"

#include <unistd.h>

static void a_node_that_has_fallen_idle_takes_next_to_nothing(void **state)
{
    (void)state;
    enum { SECONDS = 5 };
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    pid_t server = adopt_member(start_command("exec gradwire serve --join %s",
                                              gw_peer_named(scope, "tester")->address))
                       ->process;
    assert_eventually(answers(scope, "server0"));
    gw_scope *busy = gw_scope_nest(scope, NULL);
    for (int i = 0; i < 10000; i++)
        CALL(busy, "server0", "bench.echo", i % 2000 ? gw_nil(busy) : make_pattern(busy, 64 << 20));
    assert_ok(gw_scope_end(busy));
    sleep_ms(3000); /* for pooled buffers to be given back */

    const pid_t processes[] = {getpid(), server};
    double before[] = {processor_seconds(getpid()), processor_seconds(server)};
    sleep_ms(SECONDS * 1000);
    for (size_t i = 0; i < GW_COUNT_OF(processes); i++) {
        double percent = 100 * (processor_seconds(processes[i]) - before[i]) / SECONDS;
        print_message("the %s takes %.2f%% of a core and %.1f MiB of private memory\n",
                      i ? "server" : "caller", percent, private_mib(processes[i]));
        assert_true(percent < 1 && private_mib(processes[i]) < 25);
    }
    leave_job();
}

static void a_new_server_answers_within_a_tenth_of_a_second(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    double slowest = 0;
    for (int i = 0; i < 10; i++) {
        char name[32];
        snprintf(name, sizeof name, "server%d", i);
        gw_time launch = gw_now();
        adopt_member(start_command("exec gradwire serve --join %s",
                                   gw_peer_named(scope, "tester")->address));
        while (!answers(scope, name) && milliseconds_since(launch) < 1000)
            sleep_ms(1);
        slowest = fmax(slowest, milliseconds_since(launch));
    }
    print_message("the slowest of ten took %.0f ms from its launch to its first reply\n", slowest);
    assert_true(slowest < 100);
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(a_node_that_has_fallen_idle_takes_next_to_nothing),
        job_test(a_new_server_answers_within_a_tenth_of_a_second),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
