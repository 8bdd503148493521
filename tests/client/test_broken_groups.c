/* Ranks that disagree, come late, give up or die. */
#include "tests/support/ranks.h"

static gw_value *ones(gw_scope *scope, int64_t count)
{
    return gw_ones(scope, GW_F32, GW_SHAPE(count));
}

static gw_value *count_ranks(gw_scope *scope, gw_group *group)
{
    return gw_group_all_reduce(scope, group, ones(scope, 1), GW_REDUCE_SUM);
}

static gw_value *try_barrier(gw_scope *scope, gw_group *group)
{
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    gw_group_barrier(attempt, group);
    return outcome_of(attempt, scope);
}

static const char *const mistakes[] = {
    ("ranks 0, 2 (tester, twin2) called all_reduce(f32[50000], sum); rank 1 (twin1) called "
     "barrier()"),
    "rank 1 (twin1) called all_reduce(f32[7], sum)",
    "rank 1 (twin1) called all_reduce(f32[50000], max)",
    "rank 1 (twin1) called all_reduce(i32[50000], sum)",
    "rank 1 (twin1) called all_reduce(f32[2, 25000], sum)",
    "rank 1 (twin1) called broadcast, but the root is 3, but the ranks are 0 to 2",
    "rank 1 (twin1) called all_reduce, but expected a tensor",
    "rank 1 (twin1) called all_reduce, but only floating point has an average",
    "rank 1 (twin1) called all_reduce, but f32[50000] has a gradient",
    "rank 1 (twin1) called all_to_all, but there are 1 parts for 3 ranks",
    "rank 1 (twin1) called all_reduce, but 9 is no gw_reducer",
};

static void make_mistake(gw_scope *scope, gw_group *group, gw_value *x, int64_t which)
{
    gw_value *whole_numbers = gw_cast(scope, x, GW_I32);
    switch (which) {
    case 0:
        gw_group_barrier(scope, group);
        break;
    case 1:
        gw_group_all_reduce(scope, group, ones(scope, 7), GW_REDUCE_SUM);
        break;
    case 2:
        gw_wait(scope, gw_group_all_reduce_async(scope, group, x, GW_REDUCE_MAX));
        break;
    case 3:
        gw_group_all_reduce(scope, group, whole_numbers, GW_REDUCE_SUM);
        break;
    case 4:
        gw_group_all_reduce(scope, group, gw_view(scope, x, GW_SHAPE(2, -1)), GW_REDUCE_SUM);
        break;
    case 5:
        gw_group_broadcast(scope, group, x, 3);
        break;
    case 6:
        gw_group_all_reduce(scope, group, gw_int(scope, 1), GW_REDUCE_SUM);
        break;
    case 7:
        gw_group_all_reduce(scope, group, whole_numbers, GW_REDUCE_AVERAGE);
        break;
    case 8:
        gw_group_all_reduce(scope, group, gw_require_grad(scope, x), GW_REDUCE_SUM);
        break;
    case 9:
        gw_group_all_to_all(scope, group, GW_ARGS(x));
        break;
    default:
        gw_group_all_reduce(scope, group, x, (gw_reducer)which - 1);
    }
}

/* (members, which mistake rank 1 makes) */
FUNCTION(disagree)
{
    gw_group *group = group_from(scope, args);
    gw_value *x = ones(scope, 50000);
    gw_scope *attempt = begin_recording(scope);
    if (gw_group_rank(group) == 1)
        make_mistake(attempt, group, x, int_at(scope, args, 1));
    else
        gw_group_all_reduce(attempt, group, x, GW_REDUCE_SUM);
    gw_value *outcome = outcome_of(attempt, scope);
    EXPECT(scope, has_same_bits(scope, x, ones(scope, 50000)) && !gw_group_is_broken(group));
    EXPECT(scope, gw_as_float(scope, count_ranks(scope, group)) == 3);
    return outcome;
}

FUNCTION(name_own_roots)
{
    gw_group *group = group_from(scope, args);
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    gw_group_broadcast(attempt, group, ones(scope, 1), gw_group_rank(group) % 2);
    return outcome_of(attempt, scope);
}

/* (members): ranks 1 and 4 stay away until the rest have given up. */
FUNCTION(stay_away)
{
    gw_group *group = group_from(scope, args);
    bool is_late = gw_group_rank(group) % 3 == 1;
    gw_scope *attempt = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 1500));
    while (is_late && !gw_group_is_broken(group) && gw_scope_status(scope) == GW_OK)
        sleep_ms(5);
    count_ranks(is_late ? scope : attempt, is_late ? gw_group_reform(scope, group) : group);
    gw_value *outcome = outcome_of(attempt, scope);
    if (!is_late)
        EXPECT(scope, gw_as_float(scope, count_ranks(scope, gw_group_reform(scope, group))) == 6);
    return outcome;
}

/* (members, count): sums until that fails, and then goes on with whoever is left. */
FUNCTION(sum_until_broken)
{
    gw_group *group = group_from(scope, args);
    gw_value *own = gw_arange(scope, GW_I64, 0, (double)int_at(scope, args, 1), 1);
    gw_value *total = gw_mul(scope, own, gw_int(scope, gw_group_size(group)));
    gw_value *outcome = NULL;
    for (int round = 0; !outcome && gw_scope_status(scope) == GW_OK; round++) {
        gw_scope *attempt = gw_scope_nest(scope, NULL);
        if (gw_group_all_reduce(attempt, group, gw_clone(attempt, own), GW_REDUCE_SUM) &&
            round == 2 && !gw_group_rank(group))
            gw_set_metadata(scope, args.items[1]);
        gw_value *sum = gw_group_all_reduce(attempt, group, gw_clone(attempt, own), GW_REDUCE_SUM);
        EXPECT(scope, !sum || has_same_bits(scope, sum, total));
        if (sum)
            gw_scope_return(attempt, scope, NULL);
        else
            outcome = outcome_of(attempt, scope);
    }
    gw_value *next = try_barrier(scope, group);
    gw_group *fresh = gw_group_reform(scope, group);
    return LIST(scope, outcome, next, count_ranks(scope, fresh), gw_group_members(scope, fresh));
}

/* (members, how): rank 1 lets its group end, or cancels a collective that it had started. */
FUNCTION(walk_out)
{
    gw_scope *holder = gw_scope_nest(scope, NULL);
    gw_group *group = group_from(holder, args);
    gw_value *outcome = gw_nil(scope);
    if (gw_group_rank(group) == 1 && int_at(scope, args, 1)) {
        gw_cancel(gw_group_barrier_async(holder, group));
        outcome = gw_keep_in(scope, try_barrier(holder, group));
    } else if (gw_group_rank(group) != 1) {
        while (int_at(scope, args, 1) && !gw_group_is_broken(group))
            sleep_ms(5);
        outcome = gw_keep_in(scope, try_barrier(holder, group));
    }
    gw_scope_return(holder, scope, NULL);
    return outcome;
}

FUNCTION(list_self_first)
{
    gw_args names = gw_items(scope, gw_arg(scope, args, 0));
    bool is_first = strcmp(gw_node_name(node), "tester") == 0;
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    gw_group_create(attempt, LIST(scope, names.items[!is_first], names.items[is_first]));
    return outcome_of(attempt, scope);
}

static void offer(gw_node *node)
{
    OFFER(disagree), OFFER(name_own_roots), OFFER(stay_away), OFFER(sum_until_broken);
    OFFER(walk_out), OFFER(list_self_first);
}

static void every_rank_learns_who_called_what_and_the_group_goes_on(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(3, 0, offer);
    for (size_t i = 0; i < GW_COUNT_OF(mistakes); i++) {
        gw_args outcomes = on_ranks(scope, 3, "disagree", GW_ARGS(gw_int(scope, (int64_t)i)));
        for (size_t rank = 0; rank < 3; rank++)
            assert_outcome(scope, outcomes.items[rank], GW_ERR_INVALID, mistakes[i]);
    }
    assert_outcome(scope, on_ranks(scope, 3, "name_own_roots", GW_NO_ARGS).items[2], GW_ERR_INVALID,
                   "broadcast(f32[1], root 0); rank 1 (twin1) called broadcast(f32[1], root 1)");
    leave_job();
}

static void a_deadline_names_the_ranks_that_never_arrived(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(6, 0, offer);
    gw_args outcomes = on_ranks(scope, 6, "stay_away", GW_NO_ARGS);
    for (size_t rank = 0; rank < 6; rank++) {
        if (rank % 3 != 1)
            assert_outcome(scope, outcomes.items[rank], GW_ERR_TIMEOUT,
                           "ranks 1, 4 (twin1, twin4) never arrived");
    }
    leave_job();
}

static void a_death_is_named_and_the_survivors_form_a_new_group(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(MOST_RANKS, 0, offer);
    const int64_t counts[] = {1, 20000, 500, 1000000, 300000};
    for (int victim = MOST_RANKS - 1; victim >= 3; victim--) {
        gw_value *count = gw_int(scope, counts[MOST_RANKS - 1 - victim]);
        gw_set_metadata(scope, gw_int(scope, 0));
        gw_futures runs = begin_on_ranks(scope, victim + 1, "sum_until_broken", GW_ARGS(count));
        assert_eventually(gw_as_int(scope, gw_metadata(scope)));
        kill_peer(process_of_rank(victim));
        const char *name = gw_scope_print(scope, "twin%d", victim);
        for (int rank = 0; rank < victim; rank++) {
            gw_args said = gw_items(scope, gw_wait(scope, runs.items[rank]));
            assert_ok(gw_scope_status(scope));
            assert_outcome(scope, said.items[0], GW_ERR_PEER_LOST, name);
            assert_outcome(scope, said.items[1], GW_ERR_PEER_LOST, name);
            assert_int_equal(gw_as_float(scope, said.items[2]), victim);
            assert_int_equal(gw_items(scope, said.items[3]).count, victim);
        }
        assert_fails(GW_ERR_PEER_LOST, name, gw_wait(trial, runs.items[victim]));
    }
    leave_job();
}

static void nobody_waits_for_a_rank_that_walks_out(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(3, 0, offer);
    gw_args ended = on_ranks(scope, 3, "walk_out", GW_ARGS(gw_int(scope, 0)));
    gw_args cancelled = on_ranks(scope, 3, "walk_out", GW_ARGS(gw_int(scope, 1)));
    for (size_t rank = 0; rank < 3; rank += 2) {
        assert_outcome(scope, ended.items[rank], GW_ERR_PEER_LOST, "has ended its group");
        assert_outcome(scope, cancelled.items[rank], GW_ERR_CANCELLED, "rank 1 (twin1) gave up");
    }
    leave_job();
}

static void a_group_that_cannot_form_says_why(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(2, 0, offer);
    assert_fails(GW_ERR_INVALID, "tester, is not one of its members",
                 gw_group_create(trial, WORDS(trial, "twin1")));
    assert_fails(GW_ERR_INVALID, "is not one of its members",
                 gw_group_create(trial, gw_list(trial, GW_NO_ARGS)));
    assert_fails(GW_ERR_INVALID, "twice", gw_group_create(trial, WORDS(trial, "tester", "tester")));
    assert_fails(GW_ERR_INVALID, "expected a list", gw_group_create(trial, gw_int(trial, 2)));
    assert_fails(GW_ERR_NOT_FOUND, "nobody",
                 gw_group_create(trial, WORDS(trial, "tester", "nobody")));
    assert_fails(GW_ERR_INVALID, "the group is NULL", gw_group_barrier(trial, NULL));
    gw_scope *waiting = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 200));
    gw_group_create(waiting, gw_nil(waiting));
    assert_error(gw_scope_end(waiting), GW_ERR_TIMEOUT, "twin1");
    assert_outcome(scope, on_ranks(scope, 2, "list_self_first", GW_NO_ARGS).items[0],
                   GW_ERR_INVALID, "twin1 lists the members in another order");
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(every_rank_learns_who_called_what_and_the_group_goes_on),
        job_test(a_deadline_names_the_ranks_that_never_arrived),
        job_test(a_death_is_named_and_the_survivors_form_a_new_group),
        job_test(nobody_waits_for_a_rank_that_walks_out),
        job_test(a_group_that_cannot_form_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
