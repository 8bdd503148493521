/* A tensor whose size does not fit in 32 bits, and that there is no room to copy. */
#include "base/scope.h"
#include "tests/support/footprint.h"
#include "tests/support/job.h"
#include "tests/support/pattern.h"

#include <unistd.h>

enum { TENSOR_MIB = 8192, SPARE_MIB = 512 };

static void eight_gibibytes_cross_intact_and_are_held_once_at_each_end(void **state)
{
    (void)state;
    const int64_t bytes = (int64_t)TENSOR_MIB << 20;
    require_memory_mib(2 * (TENSOR_MIB + SPARE_MIB));
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.timeout_ms = 600000));
    pid_t receiver = add_twin(scope, gw_node_address(scope->node), "receiver")->process;
    gw_value *tensor = make_pattern(scope, bytes);
    gw_time start = gw_now();
    int64_t intact = gw_as_int(scope, CALL(scope, "receiver", "intact_bytes", tensor));
    assert_ok(gw_scope_status(scope));
    double sender_peak = peak_resident_mib(getpid());
    double receiver_peak = peak_resident_mib(receiver);
    print_message(
        "sent and checked in %.1f s; the sender peaked at %.0f MiB, the receiver at %.0f\n",
        milliseconds_since(start) / 1000, sender_peak, receiver_peak);
    assert_int_equal(intact, bytes);
    assert_true(fmax(sender_peak, receiver_peak) < TENSOR_MIB + SPARE_MIB);
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], register_pattern_functions);
    const struct CMUnitTest tests[] = {
        job_test(eight_gibibytes_cross_intact_and_are_held_once_at_each_end),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
