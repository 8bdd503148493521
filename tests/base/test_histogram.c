#include "base/histogram.h"
#include "tests/support/check.h"

TEST(each_duration_is_below_its_buckets_end_and_not_below_the_one_before)
{
    (void)scope;
    for (size_t bucket = 0; bucket < GW_BUCKET_COUNT - 1; bucket++) {
        gw_histogram times = {0};
        gw_histogram_add(&times, gw_bucket_end(bucket) - 1);
        gw_histogram_add(&times, gw_bucket_end(bucket));
        assert_true(times.counts[bucket] == 1 && times.counts[bucket + 1] == 1);
    }
    gw_histogram extremes = {0};
    gw_histogram_add(&extremes, -5);
    gw_histogram_add(&extremes, INT64_MAX);
    assert_true(extremes.counts[0] == 1 && extremes.counts[GW_BUCKET_COUNT - 1] == 1);
}

TEST(percentiles_are_near_the_truth_and_survive_the_wire)
{
    gw_histogram times = {0};
    gw_histogram copy = {0};
    for (gw_time i = 1; i <= 10000; i++)
        gw_histogram_add(&times, i * GW_MICROSECOND);
    gw_histogram_merge(scope, &copy, gw_histogram_to_list(scope, &times), 1);
    assert_memory_equal(&times, &copy, sizeof times);
    assert_near((double)gw_histogram_percentile(&times, 0.5) / 5e6, 1, 0.01);
    assert_near((double)gw_histogram_percentile(&times, 0.99) / 9.9e6, 1, 0.06);
    gw_histogram_merge(scope, &copy, gw_histogram_to_list(scope, &times), -1);
    assert_int_equal(gw_histogram_percentile(&copy, 0.5), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_duration_is_below_its_buckets_end_and_not_below_the_one_before),
        cmocka_unit_test(percentiles_are_near_the_truth_and_survive_the_wire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
