/* Collectives on GPUs, beside the same on the CPU, and what breaks them. */
#include "client/collective/group.h"
#include "tests/support/gpus.h"
#include "tests/support/ranks.h"

#include <signal.h>

enum { RANKS = 3, KINDS = 8 };

/* Small whole numbers, which every order of adding gives the same of. */
static gw_value *numbers(gw_scope *scope, int seed, gw_dtype dtype, int64_t rows, bool has_nan)
{
    gw_value *x =
        gw_randint(scope, gw_generator_create(scope, (uint64_t)seed), GW_SHAPE(5, rows), 0, 4);
    x = gw_t(scope, gw_cast(scope, x, dtype));
    if (has_nan && rows && gw_dtype_is_float(dtype))
        gw_assign(scope, gw_select(scope, gw_select(scope, x, 0, 0), 0, seed % 5),
                  gw_float(scope, NAN));
    return x;
}

static gw_value *collect(gw_scope *scope, gw_group *group, int kind, gw_dtype dtype,
                         gw_reducer reducer)
{
    int rank = gw_group_rank(group);
    gw_value *even = numbers(scope, rank, dtype, 700, true);
    gw_value *uneven = numbers(scope, rank, dtype, 3 * rank, false);
    gw_value *parts[RANKS];
    for (int i = 0; i < RANKS; i++)
        parts[i] = numbers(scope, RANKS * i + rank, dtype,
                           kind == KINDS - 1 ? i : (i + rank) % RANKS, true);
    gw_args all = {RANKS, parts};
    switch (kind) {
    case 0:
        return gw_group_broadcast(scope, group, even, 1);
    case 1:
        return gw_group_all_gather(scope, group, uneven);
    case 2:
        return gw_group_gather(scope, group, uneven, 2);
    case 3:
        return gw_group_scatter(scope, group, all, 1);
    case 4:
        return gw_group_all_to_all(scope, group, all);
    case 5:
        return gw_wait(scope, gw_group_all_reduce_async(scope, group, even, reducer));
    case 6:
        return gw_group_reduce(scope, group, even, reducer, 2);
    default:
        return gw_group_reduce_scatter(scope, group, all, reducer);
    }
}

static void compare(gw_scope *scope, gw_group *group, const char *device, int kind, gw_dtype dtype,
                    gw_reducer reducer)
{
    gw_scope *there = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.device = device));
    gw_value *got = collect(there, group, kind, dtype, reducer);
    gw_scope *here = gw_scope_nest(there, &GW_SCOPE_OPTIONS(.device = "cpu"));
    gw_value *wanted = gw_scope_return(here, there, collect(here, group, kind, dtype, reducer));
    gw_args all = gw_kind_of(got) == GW_LIST ? gw_items(there, got)
                                             : (gw_args){gw_kind_of(got) != GW_NIL, &got};
    for (size_t i = 0; i < all.count; i++) {
        gw_value *a = all.items[i];
        gw_value *b =
            gw_kind_of(got) == GW_LIST ? gw_arg(there, gw_items(there, wanted), i) : wanted;
        gw_value *is_same = gw_add(there, gw_eq(there, a, b),
                                   gw_mul(there, gw_ne(there, a, a), gw_ne(there, b, b)));
        EXPECT(there, gw_as_int(there, gw_sum(there, is_same)) == gw_size(there, b, 0) * 5);
        EXPECT(there, strncmp(gw_device_of(there, a), device, strlen(device)) == 0);
    }
    gw_error_locate(&there->error, "kind %d of %s with reducer %d", kind, gw_dtype_name(dtype),
                    reducer);
    gw_scope_return(there, scope, NULL);
}

/* Gives whether NCCL did them. */
FUNCTION(compare_all)
{
    gw_scope *own = gw_scope_nest(scope, NULL);
    gw_group *group = group_from(own, args);
    gw_scope *on_cpu = gw_scope_nest(own, &GW_SCOPE_OPTIONS(.device = "cpu"));
    gw_value *x = gw_to_device(on_cpu, VECTOR(on_cpu, 1, 2), "cuda");
    gw_value *got = gw_group_scatter(on_cpu, group, GW_ARGS(x, x, x), 1);
    EXPECT(on_cpu, gw_as_float(on_cpu, gw_sum(on_cpu, got)) == 3);
    gw_scope_return(on_cpu, own, NULL);
    for (int kind = 0; kind < KINDS; kind++) {
        for (gw_dtype dtype = 0; dtype <= GW_BOOLEAN; dtype++) {
            for (gw_reducer reducer = 0; reducer <= (kind > 4 ? GW_REDUCE_MAX : 0); reducer++) {
                if (reducer != GW_REDUCE_AVERAGE || gw_dtype_is_float(dtype))
                    compare(own, group, "cuda", kind, dtype, reducer);
            }
        }
        compare(own, group, "cuda:0", kind, GW_F32,
                GW_REDUCE_SUM); /* which is not every rank's own */
    }
    gw_value *used_nccl = gw_scope_return(own, scope, gw_bool(own, group && group->communicator));
    const gpu_double_control *control = find_double();
    EXPECT(scope, !control || !control->communicators);
    return used_nccl;
}

static gw_value *sum_ones(gw_scope *scope, gw_group *group, const char *device, int64_t count)
{
    gw_value *ones = gw_to_device(scope, gw_ones(scope, GW_F32, GW_SHAPE(count)), device);
    return gw_mean(scope, gw_group_all_reduce(scope, group, ones, GW_REDUCE_SUM));
}

FUNCTION(disagree)
{
    gw_group *group = group_from(scope, args);
    int rank = gw_group_rank(group);
    gw_scope *trial = gw_scope_nest(scope, NULL);
    sum_ones(trial, group, rank == 1 ? "cpu" : "cuda", rank == 2 ? 5 : 4);
    gw_value *outcome = outcome_of(trial, scope);
    EXPECT(scope, gw_as_float(scope, sum_ones(scope, group, "cuda", 4)) == RANKS);
    return outcome;
}

/* (members, what goes wrong on the last rank, whether once NCCL is set up, a timeout) */
static gw_value *meet_trouble(gw_scope *scope, gw_args args)
{
    static char trouble[64];
    gw_group *group = group_from(scope, args);
    gpu_double_control *control = find_double();
    snprintf(trouble, sizeof trouble, "%s", gw_string_arg(scope, args, 1));
    if (int_at(scope, args, 2))
        sum_ones(scope, group, "cuda", 4);
    bool is_death = strcmp(trouble, "death") == 0;
    bool is_first = strcmp(trouble, "ncclGetUniqueId") == 0;
    bool is_struck = gw_group_rank(group) == (is_first ? 0 : RANKS - 1);
    if (is_struck && !control)
        raise(SIGKILL);
    if (is_struck && control) {
        control->dies_in_nccl = is_death;
        control->stalls_in_nccl = strcmp(trouble, "stall") == 0;
        control->failing_call = trouble;
        control->calls_until_failure = 1;
    }
    gw_scope *trial = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = int_at(scope, args, 3)));
    sum_ones(trial, group, "cuda", 4);
    gw_value *outcome = outcome_of(trial, scope);
    if (control) {
        control->stalls_in_nccl = false;
        control->calls_until_failure = 0;
    }
    if (!gw_group_is_broken(group))
        gw_fail(scope, GW_ERR_FAILED, "%s did not break the group", trouble);
    gw_group *next = gw_group_reform(scope, group);
    EXPECT(scope, gw_as_float(scope, sum_ones(scope, next, "cuda", 4)) == RANKS - is_death);
    EXPECT(scope, next && next->communicator);
    return outcome;
}

/* Its groups end before it replies, and so before the next trouble is set. */
FUNCTION(outlive_trouble)
{
    gw_scope *own = gw_scope_nest(scope, NULL);
    return gw_scope_return(own, scope, meet_trouble(own, args));
}

static void offer(gw_node *node)
{
    OFFER(compare_all), OFFER(disagree), OFFER(outlive_trouble);
}

static void nccl_gives_what_the_cpu_does(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(RANKS, 0, offer);
    assert_true(gw_as_bool(scope, on_ranks(scope, RANKS, "compare_all", GW_NO_ARGS).items[1]));
    leave_job();
}

static void so_do_ranks_that_share_a_gpu_without_it(void **state)
{
    (void)state;
    if (gw_gpu_count() >= RANKS)
        skip();
    setenv("NCCL_HOSTID", "one", true);
    gw_scope *scope = start_ranks(RANKS, 0, offer);
    gw_args used_nccl = on_ranks(scope, RANKS, "compare_all", GW_NO_ARGS);
    unsetenv("NCCL_HOSTID");
    assert_false(gw_as_bool(scope, used_nccl.items[1]));
    leave_job();
}

static void a_mismatch_is_diagnosed_and_the_group_goes_on(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(RANKS, 0, offer);
    gw_args outcomes = on_ranks(scope, RANKS, "disagree", GW_NO_ARGS);
    for (size_t rank = 0; rank < RANKS; rank++)
        assert_outcome(
            scope, outcomes.items[rank], GW_ERR_INVALID,
            "all_reduce(cuda f32[4], sum); rank 1 (twin1) called all_reduce(f32[4], sum); "
            "rank 2 (twin2) called all_reduce(cuda f32[5], sum)");
    leave_job();
}

#define TROUBLE(what, is_set_up, timeout_ms)                                                       \
    GW_ARGS(gw_string(scope, what), gw_int(scope, is_set_up), gw_int(scope, timeout_ms))

static void a_death_is_named_and_the_survivors_get_a_new_communicator(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(RANKS, 0, offer);
    gw_futures calls =
        begin_on_ranks(scope, RANKS, "outlive_trouble", TROUBLE("death", true, 60000));
    for (size_t rank = 0; rank < RANKS - 1; rank++)
        assert_outcome(scope, gw_wait(scope, calls.items[rank]), GW_ERR_PEER_LOST, "twin2 is gone");
    assert_fails(GW_ERR_PEER_LOST, "twin2", gw_wait(trial, calls.items[RANKS - 1]));
    assert_int_equal(finish_command(process_of_rank(RANKS - 1)), 128 + SIGKILL);
    leave_job();
}

static void a_stall_meets_the_deadline_and_a_failure_reaches_every_rank(void **state)
{
    (void)state;
    gpu_double_control *control = require_double();
    gw_scope *scope = start_ranks(RANKS, 0, offer);
    for (int is_set_up = 0; is_set_up < 2; is_set_up++)
        assert_outcome(
            scope,
            on_ranks(scope, RANKS, "outlive_trouble", TROUBLE("stall", is_set_up, 1000)).items[0],
            GW_ERR_TIMEOUT, "the deadline passed");
    const char *calls[] = {"ncclGetUniqueId", "ncclCommInitRankConfig", "ncclCommGetAsyncError",
                           "ncclCall"};
    for (size_t i = 0; i < GW_COUNT_OF(calls); i++) {
        gw_args outcomes =
            on_ranks(scope, RANKS, "outlive_trouble", TROUBLE(calls[i], i == 3, 60000));
        for (size_t rank = 0; rank < RANKS; rank++)
            assert_contains(gw_as_string(scope, gw_items(scope, outcomes.items[rank]).items[1]),
                            "NCCL: unhandled system error");
    }
    leave_job();
    assert_int_equal(control->communicators, 0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    require_gpu();
    const struct CMUnitTest tests[] = {
        job_test(nccl_gives_what_the_cpu_does),
        job_test(so_do_ranks_that_share_a_gpu_without_it),
        job_test(a_mismatch_is_diagnosed_and_the_group_goes_on),
        job_test(a_death_is_named_and_the_survivors_get_a_new_communicator),
        job_test(a_stall_meets_the_deadline_and_a_failure_reaches_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
