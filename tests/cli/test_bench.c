#include "tests/support/job.h"

#include <jansson.h>

static void each_workload_gives_a_line_on_each_link(void **state)
{
    (void)state;
    const char *links[] = {"shm", "tcp"};
    const char *names[] = {"call",       "call-rate", "echo-17",      "echo-1m",     "rref",
                           "split-step", "workers-3", "allreduce-4k", "allreduce-3m"};
    for (size_t i = 0; i < GW_COUNT_OF(links); i++) {
        assert_int_equal(run("gradwire bench --link %s --ms 5 call call-rate echo-17 echo-1m rref "
                             "split-step workers-3 allreduce-4k allreduce-3m",
                             links[i]),
                         0);
        char *at = (char *)last_output();
        for (size_t k = 0; k < GW_COUNT_OF(names); k++) {
            const char *unit = k == 1 || k == 6 ? " calls/s\n" : " us\n";
            assert_memory_equal(at, names[k], strlen(names[k]));
            assert_true(strtod(at + strlen(names[k]), &at) > 0);
            assert_memory_equal(at, unit, strlen(unit));
            at += strlen(unit);
        }
        assert_string_equal(at, "");
        assert_int_equal(count_descendants(), 0);
    }
}

static void a_running_server_can_be_measured_again_and_again(void **state)
{
    (void)state;
    char address[64];
    command *server = adopt_first_node(start_command("exec gradwire serve --listen 127.0.0.1:0"));
    assert_int_equal(sscanf(output_of(server), "%*s is serving on %63s", address), 1);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = address));
    for (int i = 0; i < 2; i++) {
        assert_int_equal(run("gradwire bench --peer %s --json --ms 5 split-step", address), 0);
        json_t *line = json_loads(last_output(), 0, NULL);
        assert_string_equal(json_string_value(json_object_get(line, "name")), "split-step");
        double median = json_number_value(json_object_get(line, "median"));
        assert_true(median > 0 && json_number_value(json_object_get(line, "p99_us")) >= median);
        json_decref(line);
    }
    assert_int_equal(run("gradwire bench --peer %s --ms 5 embed-step dense-step", address), 0);
    assert_contains(last_output(), " us\ndense-step ");
    assert_int_equal(counter(scope, "server0", "parameter_bytes"), 0);
    leave_job();
    assert_int_equal(run("gradwire bench --peer %s call", address), 1);
    assert_contains(last_output(), "Connection refused");
}

static void mistakes_are_named(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire bench echo-0"), 2);
    assert_contains(last_output(), "there is no workload 'echo-0'");
    assert_int_equal(run("gradwire bench --link udp"), 2);
    assert_contains(last_output(), "--link takes tcp or shm");
    assert_int_equal(run("GRADWIRE_SPIN_US=-1 gradwire bench call"), 1);
    assert_contains(last_output(), "GRADWIRE_SPIN_US must be a number");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(each_workload_gives_a_line_on_each_link),
        job_test(a_running_server_can_be_measured_again_and_again),
        job_test(mistakes_are_named),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
