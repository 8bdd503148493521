/* Delays of 50 ms, and traces at their limits. */
#include "tests/support/job.h"
#include "tests/support/traces.h"

static void a_delay_of_50_ms_is_found_wherever_it_is(void **state)
{
    (void)state;
    for (size_t i = 0; i < GW_COUNT_OF(plantings); i++)
        check_planting(&plantings[i], 50, 15, NULL);
}

static void and_whichever_clock_is_off(void **state)
{
    (void)state;
    const char *const nodes[] = {"worker0", "server0", "server1", "server2"};
    if (!can_skew_clocks())
        skip();
    for (size_t i = 0; i < GW_COUNT_OF(plantings); i++) {
        for (size_t k = 0; k < GW_COUNT_OF(nodes); k++)
            check_planting(&plantings[i], 50, 9,
                           !k && plantings[i].straggles ? "worker1" : nodes[k]);
    }
}

static const json_t *trace_steps(int steps)
{
    assert_int_equal(run("gradwire run --servers 3 --workers 2 --custom-servers --trace large.json "
                         "planted none 0 %d",
                         steps),
                     0);
    gw_time began = gw_now();
    const json_t *report = json_from("gradwire trace large.json --json --html large.html");
    double seconds = milliseconds_since(began) / 1000;
    print_message("%.0f spans, and %.0f dropped, in %.1f s\n", number_at(report, "spans"),
                  number_at(report, "dropped_spans"), seconds);
    assert_true(number_at(report, "spans") >= 1e6 &&
                seconds / number_at(report, "spans") < 10 / 1e6);
    assert_int_equal(json_array_size(json_at(report, "stragglers")), 0);
    return report;
}

static void a_million_spans_are_explained_in_ten_seconds(void **state)
{
    (void)state;
    assert_true(number_at(trace_steps(6000), "dropped_spans") == 0);
}

static void a_file_takes_two_million_and_counts_the_rest(void **state)
{
    (void)state;
    const json_t *report = trace_steps(15000);
    assert_true(number_at(report, "spans") == 2e6);
    assert_near((number_at(report, "spans") + number_at(report, "dropped_spans")) / 15000,
                number_at(trace_steps(6000), "spans") / 6000, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delay_of_50_ms_is_found_wherever_it_is),
        cmocka_unit_test(and_whichever_clock_is_off),
        cmocka_unit_test(a_million_spans_are_explained_in_ten_seconds),
        cmocka_unit_test(a_file_takes_two_million_and_counts_the_rest),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
