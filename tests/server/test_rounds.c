/* Synchronous parameters and bounded staleness, in jobs whose workers are this program. */
#include "base/value.h"
#include "tests/support/functions.h"
#include "tests/support/parameters.h"

enum { BATCH = 8, STEPS = 6, WIDTH = 16, WIDE = 20000, KEYS = 40, WORKERS = 3 };

static const char *const workers[WORKERS] = {"tester", "second", "third"};

/* (members, rank, workers): a table, a split parameter and a hosted module, on this rank's share of
 * each batch. Gives all the weights, as one vector. */
FUNCTION(train)
{
    gw_value *members = gw_arg(scope, args, 0);
    int64_t rank = gw_as_int(scope, gw_arg(scope, args, 1));
    int64_t share = (int64_t)WORKERS * BATCH / gw_as_int(scope, gw_arg(scope, args, 2));
    gw_consistency mode = gw_kind_of(members) == GW_NIL ? GW_ASYNCHRONOUS : GW_SYNCHRONOUS;
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM(.epsilon = 1e-3, .warmup_steps = 2));
    gw_optimizer *adagrad =
        gw_optimizer_group(scope, adam, &GW_ADAGRAD(.initial_accumulator = 1e-4));
    gw_value *table = gw_table(scope, "table",
                               &GW_TABLE_OPTIONS(.width = WIDTH, .spread = 1, .optimizer = adagrad,
                                                 .consistency = mode, .members = members));
    gw_value *wide = gw_parameter(
        scope, "wide",
        &GW_PARAMETER_OPTIONS(.init = noise(scope, 1, GW_F32, GW_SHAPE(WIDE, WIDTH)),
                              .optimizer = adam, .consistency = mode, .members = members));
    gw_value *description = gw_describe(scope, small_model, small_weights(scope), 1, NULL);
    gw_value *head = gw_module(scope, "head",
                               &GW_MODULE_OPTIONS(.description = description, .optimizer = adam,
                                                  .consistency = mode, .members = members));
    for (uint64_t i = 0; i < STEPS; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *ids = gw_randint(step, gw_generator_create(step, i),
                                   GW_SHAPE((int64_t)WORKERS * BATCH), 0, KEYS);
        gw_value *rows =
            gw_lookup(step, table, gw_slice(step, ids, 0, rank * share, (rank + 1) * share), NULL);
        gw_value *hidden = gw_linear(step, rows, gw_fetch(step, wide), gw_nil(step));
        hidden = gw_mean_along(step, gw_view(step, gw_sin(step, hidden), GW_SHAPE(share, 4, -1)), 2,
                               false);
        gw_value *input = gw_mul(step, gw_cast(step, hidden, GW_F64), gw_int(step, 100));
        gw_backward(step, gw_mean(step, gw_sin(step, gw_forward(step, head, GW_ARGS(input)))));
        gw_optimizer_step(step, adam);
        gw_scope_return(step, scope, NULL);
    }
    gw_value *probe = gw_forward(scope, head, GW_ARGS(noise(scope, 2, GW_F64, GW_SHAPE(5, 4))));
    return gw_cat(scope, 0,
                  GW_ARGS(gw_flatten(scope, peek(scope, table, ids_from(scope, 0, KEYS)), 0, 1),
                          gw_flatten(scope, gw_fetch(scope, wide), 0, 1),
                          gw_cast(scope, gw_flatten(scope, probe, 0, 1), GW_F32)));
}

/* (name, gradient, times): pushes and pulls so many times, and lists what it pulled. */
FUNCTION(take_turns)
{
    gw_value *w = gw_parameter(scope, gw_as_string(scope, gw_arg(scope, args, 0)), NULL);
    gw_row pulled = {.scope = scope};
    for (int64_t left = gw_as_int(scope, gw_arg(scope, args, 2)); left > 0; left--) {
        gw_push(scope, w, args.items[1]);
        gw_row_add(&pulled, gw_fetch(scope, w));
    }
    return gw_stack(scope, 0, gw_row_args(&pulled));
}

FUNCTION(push)
{
    gw_push(scope, gw_arg(scope, args, 0), gw_arg(scope, args, 1));
    return NULL;
}

FUNCTION(leave)
{
    gw_leave_rounds(scope, gw_arg(scope, args, 0));
    return NULL;
}

FUNCTION(join)
{
    gw_join_rounds(scope, gw_arg(scope, args, 0));
    return NULL;
}

static void offer(gw_node *node)
{
    OFFER(train), OFFER(take_turns), OFFER(push), OFFER(leave), OFFER(join);
}

static command *twins[WORKERS];

static gw_scope *start(int servers, int worker_count)
{
    gw_scope *scope = enter_job_with_servers(servers);
    offer(scope->node);
    for (int i = 1; i < worker_count; i++)
        twins[i] = add_twin(scope, gw_node_address(scope->node), workers[i]);
    return scope;
}

/* Kept. */
static gw_value *trained(int servers, int worker_count)
{
    gw_scope *scope = start(servers, worker_count);
    gw_value *members =
        worker_count > 1 ? WORDS(scope, "tester", "second", "third") : gw_nil(scope);
    gw_future *runs[WORKERS] = {0};
    for (int i = 0; i < worker_count; i++)
        runs[i] = gw_call_async(scope, workers[i], "train",
                                GW_ARGS(members, gw_int(scope, i), gw_int(scope, worker_count)));
    gw_value *weights = gw_wait(scope, runs[0]);
    for (int i = 1; i < worker_count; i++)
        assert_same(scope, gw_wait(scope, runs[i]), weights);
    gw_keep(weights);
    leave_job();
    return weights;
}

TEST(three_workers_follow_one_process_with_the_same_bits_on_any_number_of_servers)
{
    gw_value *results[] = {trained(1, 1), trained(1, WORKERS), trained(2, WORKERS),
                           trained(3, WORKERS)};
    assert_close(scope, results[1], results[0], 1e-5);
    assert_same(scope, results[2], results[1]);
    assert_same(scope, results[3], results[1]);
    gw_value *untrained = gw_flatten(scope, noise(scope, 1, GW_F32, GW_SHAPE(WIDE, WIDTH)), 0, 1);
    gw_value *wide =
        gw_slice(scope, results[0], 0, (int64_t)KEYS * WIDTH, (int64_t)(KEYS + WIDE) * WIDTH);
    assert_true(gw_as_float(scope, gw_mean(scope, gw_abs(scope, gw_sub(scope, wide, untrained)))) >
                1e-4);
    for (size_t i = 0; i < GW_COUNT_OF(results); i++)
        gw_release(results[i]);
}

static gw_value *shared_by(gw_scope *scope, gw_value *members, gw_value *init, int64_t staleness)
{
    return gw_parameter(
        scope, "w",
        &GW_PARAMETER_OPTIONS(.init = init, .optimizer = sgd(scope, 1), .members = members,
                              .consistency = staleness ? GW_BOUNDED_STALENESS : GW_SYNCHRONOUS,
                              .staleness = staleness));
}

/* Whether a pull is still waiting when its time is up, and for these. */
static void assert_waits_for(gw_scope *scope, gw_value *w, const char *who)
{
    gw_scope *brief = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 1000));
    gw_fetch(brief, w);
    assert_error(gw_scope_end(brief), GW_ERR_TIMEOUT, who);
}

#define assert_weight(scope, w, number)                                                            \
    assert_near(gw_as_float(scope, gw_mean(scope, gw_fetch(scope, w))), number, 0)

/* In two blocks, on two servers. */
static gw_value *all(gw_scope *scope, double number)
{
    return gw_full(scope, GW_F64, GW_SHAPE(200000), number);
}

static void a_round_is_the_mean_of_those_who_are_members_then(void **state)
{
    (void)state;
    gw_scope *scope = start(2, 3);
    gw_value *w = shared_by(scope, WORDS(scope, "tester", "second"), all(scope, 0), 0);
    gw_push(scope, w, all(scope, -2));
    assert_waits_for(scope, w, "before second pushed round 1");
    assert_same(scope, CALL(scope, "third", "fetch", w), all(scope, 0)); /* no member, so at once */
    assert_fails(GW_ERR_INVALID, "NaN", CALL(trial, "second", "push", w, all(trial, NAN)));
    CALL(scope, "second", "push", w, all(scope, -4));
    assert_weight(scope, w, 3);

    CALL(scope, "third", "join", w);
    gw_push(scope, w, all(scope, -9));
    CALL(scope, "second", "push", w, gw_nil(scope));
    CALL(scope, "third", "push", w,
         gw_sparse(scope, 200000, ids_from(scope, 0, 200000), all(scope, -3)));
    assert_close(scope, gw_fetch(scope, w), all(scope, 7), 1e-15);

    gw_future *both = gw_push_pull_async(scope, w, all(scope, -1));
    CALL(scope, "second", "leave", w);
    assert_false(gw_future_done(both));
    CALL(scope, "third", "leave", LIST(scope, w));
    assert_close(scope, gw_wait(scope, both), all(scope, 8), 1e-15);
    assert_int_equal(steps_of(scope, w), 3);

    CALL(scope, "second", "push", w, all(scope, -3)); /* which makes it a member again */
    assert_close(scope, gw_push_pull(scope, w, all(scope, -1)), all(scope, 10), 1e-15);
    leave_job();
}

static void a_worker_that_dies_holds_nobody_up_and_what_it_pushed_counts(void **state)
{
    (void)state;
    gw_scope *scope = start(2, 3);
    gw_value *w = shared_by(scope, WORDS(scope, "tester", "second", "third"), all(scope, 0), 0);
    CALL(scope, "second", "push", w, all(scope, -4));
    gw_future *both = gw_push_pull_async(scope, w, all(scope, -2));
    kill_peer(twins[1]);
    assert_waits_for(scope, w, "before third pushed round 1");
    kill_peer(twins[2]);
    assert_same(scope, gw_wait(scope, both), all(scope, 3));
    assert_same(scope, gw_push_pull(scope, w, all(scope, -1)), all(scope, 4));
    leave_job();
}

static void deleting_a_parameter_fails_those_who_wait_for_it(void **state)
{
    (void)state;
    gw_scope *scope = start(2, 2);
    gw_value *w = shared_by(scope, WORDS(scope, "tester", "second"), all(scope, 0), 0);
    gw_push(scope, w, all(scope, 1));
    gw_future *waiting[] = {gw_fetch_async(scope, w), gw_push_async(scope, w, all(scope, 1))};
    gw_delete_parameter(scope, "w");
    for (size_t i = 0; i < GW_COUNT_OF(waiting); i++)
        assert_fails(GW_ERR_NOT_FOUND, "has been deleted", gw_wait(trial, waiting[i]));
    assert_eventually(counter(scope, "server0", "parameter_bytes") == 0);
    assert_fails(GW_ERR_NOT_FOUND,
                 "members: ", shared_by(trial, WORDS(trial, "x"), all(trial, 0), 0));
    leave_job();
}

/* Each worker counts its rounds in an element of its own, so a pull shows everyone's clock. */
static gw_future *count_rounds(gw_scope *scope, int rank, int64_t rounds)
{
    gw_value *own = gw_select(scope, gw_eye(scope, GW_F64, WORKERS, WORKERS), 0, rank);
    return gw_call_async(scope, workers[rank], "take_turns",
                         GW_ARGS(gw_string(scope, "w"), gw_mul(scope, own, gw_int(scope, -1)),
                                 gw_int(scope, rounds)));
}

static void no_worker_gets_further_ahead_than_the_bound(void **state)
{
    (void)state;
    enum { BOUND = 3, ROUNDS = 300 };
    gw_scope *scope = start(1, WORKERS);
    gw_value *w =
        shared_by(scope, WORDS(scope, "tester", "second", "third"), VECTOR(scope, 0, 0, 0), BOUND);
    gw_future *runs[WORKERS] = {NULL, count_rounds(scope, 1, ROUNDS),
                                count_rounds(scope, 2, ROUNDS)};
    assert_eventually(steps_of(scope, w) == (int64_t)2 * (BOUND + 1)); /* they do use all of it */
    sleep_ms(50);
    assert_same(scope, gw_fetch(scope, w), VECTOR(scope, 0, BOUND + 1, BOUND + 1));
    runs[0] = count_rounds(scope, 0, ROUNDS);
    for (int rank = 0; rank < WORKERS; rank++) {
        gw_value *clocks = gw_wait(scope, runs[rank]);
        gw_value *own = gw_slice(scope, clocks, 1, rank, rank + 1);
        assert_same(scope, gw_squeeze(scope, own, 1), gw_arange(scope, GW_F64, 1, ROUNDS + 1, 1));
        assert_true(gw_as_float(scope, gw_max(scope, gw_sub(scope, own, clocks))) <= BOUND);
    }
    leave_job();
}

/* Under `gradwire run`: worker r takes 2r steps, so the first shuts down without having pushed. */
static int finish_early(void)
{
    gw_node *node = gw_node_create(NULL);
    gw_node_join(node);
    gw_scope *scope = gw_scope_begin(node, NULL);
    int rank = gw_node_rank(node);
    gw_value *w = rank ? shared_by(scope, NULL, VECTOR(scope, 0), 0) : NULL;
    for (int i = 0; i < 2 * rank; i++)
        printf("%d has %g\n", rank,
               gw_as_float(scope, gw_push_pull(scope, w, VECTOR(scope, -2.0 * rank))));
    bool is_clean = gw_scope_end(scope) == GW_OK && gw_node_shutdown(node, 30000) == GW_OK;
    if (!is_clean)
        fprintf(stderr, "%s\n", gw_last_error());
    return is_clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void a_worker_that_finishes_early_holds_nobody_up(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --servers 2 --workers 3 -- test_server_rounds --early"), 0);
    const char *lines[] = {"1 has 3\n", "1 has 6\n", "2 has 6\n", "2 has 10\n", "2 has 14\n"};
    for (size_t i = 0; i < GW_COUNT_OF(lines); i++)
        assert_contains(last_output(), lines[i]);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return strcmp(argv[1], "--early") == 0 ? finish_early() : serve_as_twin(argv[1], offer);
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(three_workers_follow_one_process_with_the_same_bits_on_any_number_of_servers),
        job_test(a_round_is_the_mean_of_those_who_are_members_then),
        job_test(a_worker_that_dies_holds_nobody_up_and_what_it_pushed_counts),
        job_test(deleting_a_parameter_fails_those_who_wait_for_it),
        job_test(no_worker_gets_further_ahead_than_the_bound),
        cmocka_unit_test(a_worker_that_finishes_early_holds_nobody_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
