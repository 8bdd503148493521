/* What a large allreduce takes beyond its tensor. */
#include "tests/support/footprint.h"
#include "tests/support/ranks.h"

#include <unistd.h>

enum { BYTES = 400000000 };

/* (members): [the MiB by which the peak rose, the bytes that it sent] */
FUNCTION(measure)
{
    gw_group *group = group_from(scope, args);
    gw_value *x = gw_ones(scope, GW_F32, GW_SHAPE(BYTES / 4));
    double resident = resident_mib(getpid());
    int64_t sent = counter(scope, gw_node_name(node), "bytes_sent");
    if (gw_group_rank(group) == 1) /* the others must not pile their pieces up meanwhile */
        sleep_ms(500);
    for (int i = 0; i < 3; i++)
        gw_group_all_reduce(scope, group, x, GW_REDUCE_SUM);
    double growth = peak_resident_mib(getpid()) - resident;
    sent = counter(scope, gw_node_name(node), "bytes_sent") - sent;
    EXPECT(scope, gw_as_float(scope, gw_select(scope, x, 0, -1)) == pow(gw_group_size(group), 3));
    return LIST(scope, gw_float(scope, growth), gw_int(scope, sent / 3));
}

static void offer(gw_node *node)
{
    OFFER(measure);
}

static void it_sends_the_least_that_it_can_and_takes_little_memory(void **state)
{
    (void)state;
    require_memory_mib(2500);
    for (int ranks = 2; ranks <= 5; ranks += 3) {
        gw_scope *scope = start_ranks(ranks, 0, offer);
        assert_int_equal(run("echo 5 >/proc/%d/clear_refs", getpid()), 0); /* resets the peak */
        gw_args all = on_ranks(scope, ranks, "measure", GW_NO_ARGS);
        for (size_t rank = 0; rank < all.count; rank++) {
            gw_args own = gw_items(scope, all.items[rank]);
            double growth = gw_as_float(scope, own.items[0]);
            double share = (double)int_at(scope, own, 1) / (2.0 * (ranks - 1) / ranks * BYTES);
            print_message("rank %zu of %d: %.1f MiB more, %.5f of the least bytes\n", rank, ranks,
                          growth, share);
            assert_true(growth <= 32 && share >= 0.99 && share <= 1.01);
        }
        leave_job();
        abandon_job(NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(it_sends_the_least_that_it_can_and_takes_little_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
