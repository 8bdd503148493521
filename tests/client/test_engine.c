/* The engine's rules, on models so small that each result can be worked out by hand. */
#include "tests/support/ranks.h"

#include <stdatomic.h>

/* One weight, "w", which starts at zeros, and SGD at a rate of 1. */
static gw_engine *plain_engine(gw_scope *scope, gw_group *group, const gw_engine_options *options,
                               gw_dtype dtype)
{
    gw_engine *engine = gw_engine_create(scope, options);
    gw_engine_add(scope, engine,
                  MAP(scope, gw_string(scope, "w"), gw_zeros(scope, dtype, GW_SHAPE(2))),
                  &GW_SGD(.learning_rate = 1));
    gw_engine_join(scope, engine, group);
    return engine;
}

static gw_value *w_of(gw_scope *scope, gw_engine *engine)
{
    return gw_get(scope, gw_engine_weights(scope, engine), "w");
}

/* A batch whose gradient is (a, b). */
static bool step_with(gw_scope *scope, gw_engine *engine, double a, double b)
{
    gw_scope *step = begin_recording(scope);
    gw_engine_backward(step, engine,
                       gw_sum(step, gw_mul(step, w_of(step, engine), VECTOR(step, a, b))));
    bool has_updated = gw_engine_step(step, engine);
    gw_scope_return(step, scope, NULL);
    return has_updated;
}

static gw_group *alone(gw_scope *scope)
{
    return gw_group_create(scope, WORDS(scope, "tester"));
}

/* (members, consecutive): rank 1 alone overflows at each X. Gives the scale after each step. */
FUNCTION(follow_overflows)
{
    gw_group *group = group_from(scope, args);
    gw_engine *engine =
        plain_engine(scope, group,
                     &GW_ENGINE_OPTIONS(.loss_scale = GW_DYNAMIC_LOSS_SCALE,
                                        .initial_loss_scale = 8, .loss_scale_window = 3,
                                        .consecutive_hysteresis = int_at(scope, args, 1)),
                     GW_F16);
    gw_row scales = {.scope = scope};
    for (const char *mark = "X.XX...X..."; *mark; mark++) {
        double size = *mark == 'X' && gw_group_rank(group) ? 60000 : 1;
        EXPECT(scope, step_with(scope, engine, size, 1) == (*mark == '.'));
        gw_row_add(&scales, gw_full(scope, GW_F64, GW_SCALAR_SHAPE,
                                    gw_engine_get(scope, engine, "loss_scale")));
    }
    EXPECT(scope, gw_engine_get(scope, engine, "steps") == 11);
    EXPECT(scope, gw_engine_get(scope, engine, "skipped_steps") == 4);
    EXPECT(scope,
           has_same_bits(scope, w_of(scope, engine), gw_full(scope, GW_F16, GW_SHAPE(2), -7)));
    return gw_stack(scope, 0, gw_row_args(&scales));
}

FUNCTION(meet_a_nan)
{
    gw_group *group = group_from(scope, args);
    gw_engine *engine = plain_engine(scope, group, NULL, GW_F32);
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    step_with(attempt, engine, gw_group_rank(group) ? NAN : 1, 1);
    gw_value *outcome = outcome_of(attempt, scope);
    step_with(scope, engine, 2, 3);
    EXPECT(scope, has_same_bits(scope, w_of(scope, engine), FLOATS(scope, GW_SHAPE(2), -2, -3)));
    return outcome;
}

static double norm_over_ranks(gw_scope *scope, double norm, void *group)
{
    gw_value *squares =
        gw_group_all_reduce(scope, group, VECTOR(scope, norm * norm), GW_REDUCE_SUM);
    return sqrt(gw_as_float(scope, squares));
}

/* (members): each rank has its own part of a model, and rank 2 has no gradient to speak of. */
FUNCTION(clip_together)
{
    gw_group *all = group_from(scope, args);
    gw_engine *engine = plain_engine(
        scope, gw_group_create(scope, WORDS(scope, gw_node_name(node))),
        &GW_ENGINE_OPTIONS(.max_norm = 6.5, .norm_hook = norm_over_ranks, .norm_data = all),
        GW_F64);
    const double gradients[][2] = {{3, 4}, {12, 0}, {0, 0}};
    step_with(scope, engine, gradients[gw_group_rank(all)][0], gradients[gw_group_rank(all)][1]);
    EXPECT(scope, gw_engine_get(scope, engine, "gradient_norm") == 13);
    return w_of(scope, engine);
}

/* (members, accumulation): rank r has 3r batches, and its batch i has the gradient (r, i). */
FUNCTION(run_out)
{
    gw_group *group = group_from(scope, args);
    gw_engine *engine = plain_engine(
        scope, group, &GW_ENGINE_OPTIONS(.accumulation_steps = int_at(scope, args, 1)), GW_F64);
    for (int epoch = 0; epoch < 2; epoch++) {
        for (int i = 0; i < 3 * gw_group_rank(group); i++)
            step_with(scope, engine, gw_group_rank(group), i);
        gw_engine_finish(scope, engine);
    }
    return w_of(scope, engine);
}

/* (members, how rank 1 differs) */
FUNCTION(differ)
{
    gw_group *group = group_from(scope, args);
    int64_t how = gw_group_rank(group) == 1 ? int_at(scope, args, 1) : 0;
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    plain_engine(attempt, group, &GW_ENGINE_OPTIONS(.accumulation_steps = 1 + (how == 1)),
                 how == 2 ? GW_F64 : GW_F32);
    gw_value *outcome = outcome_of(attempt, scope);
    gw_group_barrier(scope, group);
    return outcome;
}

/* (members): rank 1 has a loss that is none. All then join again, with rank 1's own state. */
FUNCTION(stumble)
{
    gw_group *group = group_from(scope, args);
    gw_engine *engine = plain_engine(scope, group, NULL, GW_F64);
    gw_scope *attempt = begin_recording(scope);
    gw_value *w = w_of(attempt, engine);
    gw_engine_backward(attempt, engine, gw_group_rank(group) == 1 ? w : gw_sum(attempt, w));
    gw_value *outcome = outcome_of(attempt, scope);
    if (gw_group_rank(group) == 1)
        gw_engine_load(scope, engine,
                       MAP(scope, gw_string(scope, "w"), FLOATS(scope, GW_SHAPE(2), 7, 8)));
    gw_engine_join(scope, engine, gw_group_reform(scope, group));
    step_with(scope, engine, 1, 1);
    EXPECT(scope, has_same_bits(scope, w_of(scope, engine), VECTOR(scope, 6, 7)));
    return outcome;
}

/* (members): a row that sums to zero, a rank with no rows, and a gradient that came dense. */
FUNCTION(send_rows)
{
    gw_group *group = group_from(scope, args);
    int rank = gw_group_rank(group);
    gw_engine *engine =
        gw_engine_create(scope, &GW_ENGINE_OPTIONS(.sparse = WORDS(scope, "w"), .average = false));
    gw_engine_add(scope, engine,
                  MAP(scope, gw_string(scope, "w"), gw_zeros(scope, GW_BF16, GW_SHAPE(3, 2)),
                      gw_string(scope, "other"), VECTOR(scope, 0)),
                  &GW_SGD(.learning_rate = 1));
    gw_engine_join(scope, engine, group);
    gw_scope *step = begin_recording(scope);
    gw_value *rows = gw_embedding(step, w_of(step, engine), IDS(step, 2, rank, 2),
                                  &GW_EMBEDDING_OPTIONS(.sparse_gradient = rank == 0));
    gw_engine_backward(step, engine,
                       gw_sum(step, rank < 2
                                        ? gw_mul(step, rows, VECTOR(step, 1, -1))
                                        : gw_get(step, gw_engine_weights(step, engine), "other")));
    gw_engine_step(step, engine);
    gw_scope_return(step, scope, NULL);
    return gw_cast(scope, w_of(scope, engine), GW_F32);
}

static void offer(gw_node *node)
{
    OFFER(follow_overflows), OFFER(meet_a_nan), OFFER(clip_together), OFFER(run_out), OFFER(differ);
    OFFER(stumble), OFFER(send_rows);
}

static void an_overflow_on_one_rank_is_skipped_by_all_and_moves_the_scale(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(2, 0, offer);
    assert_same(scope, on_ranks(scope, 2, "follow_overflows", GW_ARGS(gw_int(scope, 0))).items[0],
                VECTOR(scope, 8, 8, 4, 2, 2, 2, 4, 4, 4, 4, 8));
    assert_same(scope, on_ranks(scope, 2, "follow_overflows", GW_ARGS(gw_int(scope, 1))).items[0],
                VECTOR(scope, 8, 8, 8, 4, 4, 4, 8, 8, 8, 8, 16));
    assert_outcome(scope, on_ranks(scope, 2, "meet_a_nan", GW_NO_ARGS).items[0], GW_ERR_INVALID,
                   "a NaN or an infinity with a loss scale of 1");
    gw_engine *engine = plain_engine(scope, alone(scope),
                                     &GW_ENGINE_OPTIONS(.loss_scale = GW_DYNAMIC_LOSS_SCALE,
                                                        .initial_loss_scale = 3,
                                                        .min_loss_scale = 2, .hysteresis = 1),
                                     GW_F32);
    assert_false(step_with(scope, engine, INFINITY, 0));
    assert_fails(GW_ERR_INVALID, "with a loss scale of 2", step_with(trial, engine, INFINITY, 0));
    leave_job();
}

static void clipping_uneven_batches_and_rows(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(3, 0, offer);
    gw_args clipped = on_ranks(scope, 3, "clip_together", GW_NO_ARGS);
    assert_close(scope, clipped.items[0], VECTOR(scope, -1.5, -2), 1e-6);
    assert_close(scope, clipped.items[1], VECTOR(scope, -6, 0), 1e-6);

    gw_args singly = on_ranks(scope, 3, "run_out", GW_ARGS(gw_int(scope, 1)));
    gw_args in_pairs = on_ranks(scope, 3, "run_out", GW_ARGS(gw_int(scope, 2)));
    for (size_t rank = 0; rank < 3; rank++) {
        assert_close(scope, singly.items[rank], VECTOR(scope, -2 * (3 * 1.5 + 3 * 2), -2 * 15),
                     1e-14);
        assert_close(scope, in_pairs.items[rank],
                     VECTOR(scope, -2 * (1.5 + 5.0 / 3 + 2), -2 * (0.5 + 7.0 / 3 + 4.5)), 1e-14);
    }
    assert_same(scope, on_ranks(scope, 3, "send_rows", GW_NO_ARGS).items[2],
                FLOATS(scope, GW_SHAPE(3, 2), -1, 1, -1, 1, -4, 4));
    leave_job();
}

static void one_ranks_mistake_is_told_to_all(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(3, 0, offer);
    assert_outcome(scope, on_ranks(scope, 3, "differ", GW_ARGS(gw_int(scope, 1))).items[2],
                   GW_ERR_INVALID,
                   "rank 0 (tester) has accumulation_steps = 1 where rank 1 (twin1) has "
                   "accumulation_steps = 2");
    assert_outcome(scope, on_ranks(scope, 3, "differ", GW_ARGS(gw_int(scope, 2))).items[0],
                   GW_ERR_INVALID,
                   "has 'w', f32[2] with SGD where rank 1 (twin1) has 'w', f64[2] with SGD");
    gw_args outcomes = on_ranks(scope, 3, "stumble", GW_NO_ARGS);
    assert_outcome(scope, outcomes.items[1], GW_ERR_INVALID, "the loss");
    assert_outcome(scope, outcomes.items[0], GW_ERR_CANCELLED, "rank 1 (twin1) gave up: the loss");
    leave_job();
}

typedef struct bucket_log {
    char text[200];
    atomic_int buckets;
} bucket_log;

static gw_value *note_bucket(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                             void *data)
{
    (void)group;
    bucket_log *seen = data;
    size_t used = strlen(seen->text);
    snprintf(seen->text + used, sizeof seen->text - used, "%d:%s[%d] ", (int)index,
             gw_dtype_name(gw_dtype_of(scope, bucket)), (int)gw_size(scope, bucket, 0));
    seen->buckets++;
    return bucket;
}

static gw_value *await_a_bucket(gw_scope *scope, gw_value *gradient, void *data)
{
    (void)gradient;
    bucket_log *seen = data;
    for (gw_time limit = gw_deadline_after(30000); !seen->buckets && gw_now() < limit;)
        sleep_ms(1);
    return EXPECT(scope, seen->buckets);
}

static const char *buckets_of_a_chain(gw_scope *scope, bool reduce_in_f32)
{
    bucket_log *seen = gw_scope_allocate(scope, 1, sizeof *seen);
    gw_engine *engine = gw_engine_create(
        scope, &GW_ENGINE_OPTIONS(.bucket_elements = 10, .reduce_in_f32 = reduce_in_f32,
                                  .bucket_hook = note_bucket, .bucket_data = seen));
    const gw_dtype types[] = {GW_F32, GW_BF16, GW_F32, GW_F32, GW_F64, GW_F32, GW_F32};
    const int64_t sizes[] = {4, 3, 6, 1, 2, 30, 5};
    for (size_t i = 0; i < GW_COUNT_OF(sizes); i++)
        gw_engine_add(scope, engine,
                      MAP(scope, gw_string(scope, gw_scope_print(scope, "%zu", i)),
                          gw_ones(scope, types[i], GW_SHAPE(sizes[i]))),
                      &GW_SGD());
    gw_engine_join(scope, engine, alone(scope));
    gw_scope *step = begin_recording(scope);
    gw_args weights = gw_items(step, gw_engine_weights(step, engine));
    gw_value *x = VECTOR(step, 1);
    for (size_t i = 1; i < weights.count; i += 2) {
        x = gw_mul(step, x, gw_mean(step, weights.items[i]));
        if (i == 1) /* the pass cannot end until a bucket has gone */
            gw_hook_tensor(step, x, await_a_bucket, seen);
    }
    gw_engine_backward(step, engine, x);
    assert_ok(gw_scope_end(step));
    return seen->text;
}

static void buckets_go_by_type_and_size_while_the_pass_runs(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    assert_string_equal(buckets_of_a_chain(scope, false),
                        "4:f32[5] 3:f32[30] 2:f64[2] 1:bf16[3] 0:f32[11] ");
    assert_string_equal(buckets_of_a_chain(scope, true), "3:f32[5] 2:f64[2] 1:f32[31] 0:f32[13] ");
    leave_job();
}

static void a_weight_may_be_used_many_times_and_on_other_nodes(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(2, 0, offer);
    gw_engine *engine =
        plain_engine(scope, alone(scope), &GW_ENGINE_OPTIONS(.accumulation_steps = 3), GW_F64);
    gw_scope *step = begin_recording(scope); /* one context for all three batches */
    gw_value *w = w_of(step, engine);
    gw_value *far = CALL(step, "twin1", "gw.mul", w, VECTOR(step, 3, 6));
    gw_value *fetched_there =
        CALL(step, "twin1", "gw.mul", gw_share(step, w), VECTOR(step, 30, 60));
    gw_value *losses[] = {gw_sum(step, gw_add(step, far, gw_mul(step, w, gw_int(step, 3)))),
                          gw_sum(step, fetched_there),
                          gw_mul(step, gw_select(step, w, 0, 1), gw_int(step, 300))};
    for (size_t i = 0; i < GW_COUNT_OF(losses); i++) {
        gw_engine_backward(step, engine, losses[i]);
        gw_engine_step(step, engine);
    }
    assert_ok(gw_scope_end(step));
    assert_close(scope, w_of(scope, engine), VECTOR(scope, -12, -123), 1e-14);
    leave_job();
}

static void small_updates_to_weights_of_16_bits_add_up(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    gw_engine *engine = plain_engine(scope, alone(scope), NULL, GW_BF16);
    step_with(scope, engine, -256, 0);
    for (int i = 0; i < 16; i++)
        step_with(scope, engine, -0.25, 0);
    assert_same(scope, gw_cast(scope, w_of(scope, engine), GW_F64), VECTOR(scope, 260, 0));
    leave_job();
}

static void layers_are_dropped_more_as_theta_falls(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    gw_engine *engine =
        plain_engine(scope, alone(scope),
                     &GW_ENGINE_OPTIONS(.layer_drop_theta = 0.5, .layer_drop_gamma = 0.3), GW_F32);
    for (int i = 0; i < 5; i++) {
        assert_near(gw_engine_get(scope, engine, "theta"), 0.5 + 0.5 * exp(-0.3 * fmax(i - 1, 0)),
                    1e-15);
        step_with(scope, engine, 1, 1);
    }
    double slope = (1 - gw_engine_get(scope, engine, "theta")) / 4;
    gw_generator *random = gw_generator_create(scope, 1);
    gw_scope *step = begin_recording(scope);
    for (int layer = 0; layer < 4; layer++) {
        double runs = 0;
        for (int i = 0; i < 4000; i++) {
            double scale = gw_engine_layer_scale(step, engine, random, layer, 4);
            runs += scale != 0;
            assert_true(scale == 0 || scale == 1 / (1 - (layer + 1) * slope));
        }
        assert_near(runs / 4000, 1 - layer * slope, 0.02);
    }
    assert_ok(gw_scope_end(step));
    assert_true(gw_engine_layer_scale(scope, engine, random, 3, 4) == 1);
    assert_fails(GW_ERR_INVALID, "no layer 4 among 4",
                 gw_engine_layer_scale(trial, engine, random, 4, 4));
    leave_job();
}

static gw_value *slow_model(gw_scope *scope, gw_value *weights, gw_args inputs, void *data)
{
    (void)inputs, (void)data;
    sleep_ms(20);
    return gw_sum(scope, gw_get(scope, weights, "w"));
}

static void timers_cover_a_batch_and_an_update(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    gw_engine *engine =
        plain_engine(scope, alone(scope), &GW_ENGINE_OPTIONS(.accumulation_steps = 2), GW_F32);
    for (int i = 0; i < 2; i++) {
        gw_scope *step = begin_recording(scope);
        gw_engine_backward(step, engine,
                           gw_engine_forward(step, engine, slow_model, GW_NO_ARGS, NULL));
        gw_engine_step(step, engine);
        assert_true((gw_engine_get(step, engine, "backward_allreduce_microstep_ms") > 0) == i);
        assert_ok(gw_scope_end(step));
    }
    double last = gw_engine_get(scope, engine, "forward_microstep_ms");
    assert_true(last >= 20 && gw_engine_get(scope, engine, "forward_ms") >= last + 20);
    assert_true(gw_engine_get(scope, engine, "backward_ms") >
                gw_engine_get(scope, engine, "backward_inner_ms") +
                    gw_engine_get(scope, engine, "backward_allreduce_ms"));
    assert_true(gw_engine_get(scope, engine, "step_ms") > 0);
    assert_true(gw_engine_get(scope, engine, "memory_bytes") > 1e6);
    assert_true(gw_engine_get(scope, engine, "peak_memory_bytes") > 1e6);
    gw_engine_set(scope, engine, "learning_rate", 0.25);
    assert_true(gw_engine_get(scope, engine, "learning_rate") == 0.25);
    leave_job();
}

static gw_value *give_too_little(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                                 void *data)
{
    (void)group, (void)index, (void)data;
    return gw_slice(scope, bucket, 0, 0, 1);
}

static void misuse_is_named_and_changes_nothing(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    assert_fails(GW_ERR_INVALID, "accumulation_steps must be above 0, not 0",
                 gw_engine_create(trial, &GW_ENGINE_OPTIONS(.accumulation_steps = 0)));
    assert_fails(GW_ERR_INVALID, "max_norm must be 0 or more, not nan",
                 gw_engine_create(trial, &GW_ENGINE_OPTIONS(.max_norm = NAN)));
    assert_fails(GW_ERR_INVALID, "a bucket_hook gives the average",
                 gw_engine_create(
                     trial, &GW_ENGINE_OPTIONS(.bucket_hook = gw_compress_f16, .predivide = 2)));
    assert_fails(
        GW_ERR_INVALID, ".sparse has 'v', which is none of its tensors",
        plain_engine(trial, alone(trial), &GW_ENGINE_OPTIONS(.sparse = WORDS(trial, "v")), GW_F32));
    assert_fails(GW_ERR_INVALID, "the bucket hook: it gave f32[1] for f32[2]",
                 step_with(trial,
                           plain_engine(trial, alone(trial),
                                        &GW_ENGINE_OPTIONS(.bucket_hook = give_too_little), GW_F32),
                           1, 1));
    assert_fails(GW_ERR_INVALID, "'w'", plain_engine(trial, alone(trial), NULL, GW_I64));
    assert_fails(GW_ERR_INVALID, "the engine is NULL", gw_engine_finish(trial, NULL));
    assert_fails(GW_ERR_INVALID, "needs gw_engine_join first",
                 gw_engine_step(trial, gw_engine_create(trial, NULL)));

    gw_engine *engine = plain_engine(scope, alone(scope), NULL, GW_F64);
    gw_value *one = VECTOR(scope, 1);
    assert_fails(GW_ERR_EXISTS, "the name 'w' is taken",
                 gw_engine_add(trial, engine,
                               MAP(trial, gw_string(trial, "v"), one, gw_string(trial, "w"), one),
                               &GW_SGD()));
    assert_fails(GW_ERR_INVALID, "a tensor needs an optimizer",
                 gw_engine_add(trial, engine, MAP(trial, gw_string(trial, "v"), one), NULL));
    assert_fails(
        GW_ERR_INVALID, "SparseAdam needs its name",
        gw_engine_add(trial, engine, MAP(trial, gw_string(trial, "v"), one), &GW_SPARSE_ADAM()));
    assert_fails(GW_ERR_INVALID, "next call must be gw_engine_backward",
                 gw_engine_step(trial, engine));
    assert_fails(GW_ERR_INVALID, "learning_rate",
                 gw_engine_set(trial, engine, "learning_rate", -1));
    assert_fails(GW_ERR_INVALID, "speed", gw_engine_get(trial, engine, "speed"));
    gw_scope *step = begin_recording(scope);
    gw_value *loss = gw_sum(step, w_of(step, engine));
    gw_engine_backward(step, engine, loss);
    assert_fails(GW_ERR_INVALID, "next call must be gw_engine_step",
                 gw_engine_backward(trial, engine, loss));
    assert_true(gw_engine_step(step, engine));
    assert_ok(gw_scope_end(step));
    assert_int_equal(gw_items(scope, gw_engine_weights(scope, engine)).count, 2);
    assert_same(scope, w_of(scope, engine), VECTOR(scope, -1, -1));
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(an_overflow_on_one_rank_is_skipped_by_all_and_moves_the_scale),
        job_test(clipping_uneven_batches_and_rows),
        job_test(one_ranks_mistake_is_told_to_all),
        job_test(buckets_go_by_type_and_size_while_the_pass_runs),
        job_test(a_weight_may_be_used_many_times_and_on_other_nodes),
        job_test(small_updates_to_weights_of_16_bits_add_up),
        job_test(layers_are_dropped_more_as_theta_falls),
        job_test(timers_cover_a_batch_and_an_update),
        job_test(misuse_is_named_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
