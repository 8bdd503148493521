#include "tests/support/check.h"
#include "tests/support/shell.h"

static void a_thousand_seeds_pass_and_meet_every_kind_of_trouble(void **state)
{
    (void)state;
    if (run("simulate 1000") != 0)
        fail_msg("%s", last_output());
    const char *tallies[] = {" 1000 seeds passed",
                             "packets lost",
                             "packets repeated",
                             "packets delayed",
                             "partitions",
                             "reconnections",
                             "crashes",
                             "restarts",
                             "nodes declared dead while running",
                             "transfers of tensors",
                             "calls answered",
                             "calls to the dead",
                             "handoffs between third parties",
                             "references lost with their senders",
                             "fetches",
                             "values freed",
                             "passes right",
                             "passes right over three nodes or more",
                             "passes right despite a death",
                             "passes failed by a death",
                             "passes failed for freed values",
                             "passes begun with tensors in flight",
                             "passes begun during another",
                             "unused results",
                             "rounds averaged",
                             "rounds that a death or a leave ended",
                             "pulls that waited",
                             "stale pulls",
                             "joins under way"};
    for (size_t i = 0; i < GW_COUNT_OF(tallies); i++)
        assert_contains(last_output(), tallies[i]);
}

static void so_do_a_thousand_with_replicas(void **state)
{
    (void)state;
    if (run("simulate_tablets 1000") != 0)
        fail_msg("%s", last_output());
    const char *tallies[] = {" 1000 seeds passed",
                             "crashes",
                             "pauses",
                             "partitions",
                             "outages of the store",
                             "servers declared dead while running",
                             "failovers at rest",
                             "failovers during a move",
                             "copies rebuilt",
                             " moves",
                             "handovers",
                             "drains",
                             "tablets that lost every copy",
                             "pulls under a lease",
                             "pushes that came again",
                             "calls refused by a former primary",
                             "acknowledgements dropped"};
    for (size_t i = 0; i < GW_COUNT_OF(tallies); i++)
        assert_contains(last_output(), tallies[i]);
}

static void a_seed_always_tells_the_same_story(void **state)
{
    (void)state;
    assert_int_equal(run("simulate --replay 7 >a && simulate --replay 8 >b"), 0);
    assert_int_equal(run("simulate --replay 7 | cmp - a"), 0);
    assert_int_equal(run("cmp a b"), 1);
}

/* Within the seeds that CI runs, and with a command that brings the same failure back. Some seeds
 * may show the bug in another way first. */
static void assert_caught(const char *bug, const char *symptom)
{
    char failure[256] = "";
    char replay[256];
    for (long seed = 0; !strstr(failure, symptom);
         seed = strtol(failure + strlen("Seed "), NULL, 10)) {
        assert_int_equal(run("simulate_%s %ld %ld", bug, 1000 - seed, seed + 1), 1);
        assert_int_equal(
            sscanf(last_output(), "%255[^\n] Replay it with: %255[^\n]", failure, replay), 2);
    }
    assert_int_equal(run("%s | tail -n 2", replay), 0);
    assert_contains(last_output(), failure);
}

static void a_bug_in_dropping_repeats_is_caught(void **state)
{
    (void)state;
    assert_caught("taking_repeats", " twice");
}

static void a_bug_in_resending_is_caught(void **state)
{
    (void)state;
    assert_caught("never_resending", "the channels never drained");
}

static void bugs_in_confirming_claims_are_caught(void **state)
{
    (void)state;
    assert_caught("confirming_early", "was freed early");
    assert_caught("confirming_to_claimant", "still awaits a confirmation");
}

static void a_bug_in_releasing_a_dead_holders_claims_is_caught(void **state)
{
    (void)state;
    assert_caught("keeping_dead_claims", "was never freed");
}

static void bugs_in_backward_passes_are_caught(void **state)
{
    (void)state;
    assert_caught("ignoring_unused_edges", "gradients still owed");
    assert_caught("overlooking_deaths", "where one process has");
    assert_caught("outliving_the_opener", "a context that has closed");
    assert_caught("stepping_twice", "an op ran twice");
}

static void bugs_in_rounds_are_caught(void **state)
{
    (void)state;
    assert_caught("running_ahead", "round");
    assert_caught("awaiting_the_dead", "waits for ever");
    assert_caught("summing_as_they_come", "out of the order of ranks");
}

static void bugs_in_replication_are_caught(void **state)
{
    (void)state;
    assert_caught("answering_early", "missed a push");
    assert_caught("reading_without_a_lease", "missed a push");
    assert_caught("breaking_the_promise", "missed a push");
    assert_caught("not_fencing", "out of order");
    assert_caught("forgetting_writers", "twice");
    assert_caught("trusting_learners", "missed a push");
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_seeds_pass_and_meet_every_kind_of_trouble),
        cmocka_unit_test(so_do_a_thousand_with_replicas),
        cmocka_unit_test(a_seed_always_tells_the_same_story),
        cmocka_unit_test(a_bug_in_dropping_repeats_is_caught),
        cmocka_unit_test(a_bug_in_resending_is_caught),
        cmocka_unit_test(bugs_in_confirming_claims_are_caught),
        cmocka_unit_test(a_bug_in_releasing_a_dead_holders_claims_is_caught),
        cmocka_unit_test(bugs_in_backward_passes_are_caught),
        cmocka_unit_test(bugs_in_rounds_are_caught),
        cmocka_unit_test(bugs_in_replication_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
