/* Aligning made-up journals, whose true times are known. */
#include "io/trace/journal.h"
#include "tests/support/check.h"
#include "tests/support/shell.h"

enum { NODES = 4, BATCHES = 200, HOPS = 50, HOP = 2 * GW_MILLISECOND, WIRE = 20 * GW_MICROSECOND };

typedef struct world {
    double drift;        /* of the last node; the others have less, and the first none */
    gw_time there, back; /* the least that a ping takes each way */
    gw_time tolerance;
} world;

static gw_time on_clock_of(const world *given, int node, gw_time origin, gw_time time)
{
    double share = (double)node / (NODES - 1) * (node % 2 ? 1 : -1);
    return origin + time + (gw_time)(share * given->drift * (double)time) +
           node * (5000 * GW_MILLISECOND);
}

static gw_time jitter(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (gw_time)(*state >> 60 ? *state >> 50
                                  : *state >> 34); /* one in 16 is held up for long */
}

/* A message goes round the nodes. Each span's amount is when it truly started. */
static gw_timeline *simulate(gw_scope *scope, const world *given)
{
    gw_journal *journal = gw_journal_open(scope, "simulated.json");
    gw_time origin = gw_now();
    uint64_t random = 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int node = 0; node < NODES; node++) {
            gw_span spans[HOPS];
            gw_journal_entry entry = {.node = node + 1, .position = node};
            for (int hop = batch * HOPS; hop < (batch + 1) * HOPS; hop++) {
                gw_time start = (gw_time)hop * HOP;
                if (hop % NODES == node)
                    spans[entry.span_count++] =
                        (gw_span){on_clock_of(given, node, origin, start),
                                  on_clock_of(given, node, origin, start + HOP - WIRE),
                                  .id = (uint64_t)hop + 1,
                                  .cause = (uint64_t)hop,
                                  .amount = start,
                                  .kind = GW_SPAN_SERVE};
            }
            gw_time asked = (gw_time)(batch + 1) * HOPS * HOP;
            gw_time answered = asked + given->there + jitter(&random);
            gw_time before = on_clock_of(given, node, origin, asked);
            gw_time after =
                on_clock_of(given, node, origin, answered + given->back + jitter(&random));
            if (node)
                entry.clock = (gw_clock_sample){before, origin + answered - after,
                                                origin + answered - before};
            gw_journal_add(journal, entry, spans, "");
        }
    }
    gw_journal_finish(scope, journal);
    return gw_trace_load(scope, "simulated.json", &(gw_trace_state){0});
}

static void check_alignment(gw_scope *scope, world given)
{
    const gw_timeline *timeline = simulate(scope, &given);
    assert_ok(gw_scope_status(scope));
    assert_int_equal(timeline->spans.count - 1, BATCHES * HOPS);
    const gw_span *spans = timeline->spans.items;
    gw_time zero = spans[1].start;
    for (size_t i = 1; i < timeline->spans.count; i++) {
        assert_true(spans[spans[i].cause].end <= spans[i].start);
        assert_true(llabs(spans[i].start - zero - spans[i].amount) < given.tolerance);
        assert_true(llabs(gw_span_duration(&spans[i]) - (HOP - WIRE)) < 10 * GW_MICROSECOND);
    }
}

TEST(clocks_that_are_seconds_apart_and_drift_are_aligned_despite_slow_pings)
{
    check_alignment(scope, (world){100e-6, WIRE, WIRE, .tolerance = 200 * GW_MICROSECOND});
}

TEST(no_arrow_runs_backwards_when_pings_are_slower_one_way)
{
    check_alignment(scope, (world){0, GW_MILLISECOND, WIRE, .tolerance = GW_MILLISECOND});
    check_alignment(scope, (world){50e-6, WIRE, GW_MILLISECOND, .tolerance = GW_MILLISECOND});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clocks_that_are_seconds_apart_and_drift_are_aligned_despite_slow_pings),
        cmocka_unit_test(no_arrow_runs_backwards_when_pings_are_slower_one_way),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
