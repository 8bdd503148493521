/* Engines on several ranks against one process that has no engine. */
#include "tests/support/ranks.h"

enum { BATCH = 24, STEPS = 6, ROWS = 40, WIDTH = 4, HIDDEN = 2500, KEYS = 30 };

static gw_value *average_by_gathering(gw_scope *scope, gw_group *group, gw_value *bucket,
                                      int64_t index, void *data)
{
    (void)index, (void)data;
    gw_args all = gw_items(scope, gw_group_all_gather(scope, group, bucket));
    return gw_mean_along(scope, gw_stack(scope, 0, all), 0, false);
}

typedef struct recipe {
    int ranks;
    bool is_sparse, uses_sparse_adam, has_table;
    gw_engine_options options;
    double tolerance; /* 0 for the rounding of f64 */
} recipe;

static recipe recipe_number(int64_t number)
{
    const recipe all[] = {
        {1, .options = GW_ENGINE_OPTIONS(.accumulation_steps = 2)},
        {2, .options = GW_ENGINE_OPTIONS()},
        {4, .options = GW_ENGINE_OPTIONS(.bucket_elements = 0)},
        {3, .options = GW_ENGINE_OPTIONS(.accumulation_steps = 2, .bucket_elements = 2000)},
        {3, .options = GW_ENGINE_OPTIONS(), .is_sparse = true},
        {4, .options = GW_ENGINE_OPTIONS(.accumulation_steps = 3), .is_sparse = true,
         .uses_sparse_adam = true},
        {2, .options = GW_ENGINE_OPTIONS(.accumulation_steps = 2, .max_norm = 0.05),
         .is_sparse = true},
        {3, .options = GW_ENGINE_OPTIONS(.prescale = true, .predivide = 5, .average = false),
         .is_sparse = true},
        {3, .options = GW_ENGINE_OPTIONS(.predivide = 5), .is_sparse = true},
        {3, .options = GW_ENGINE_OPTIONS(.predivide = 2, .average = false), .is_sparse = true},
        {2, .options = GW_ENGINE_OPTIONS(.loss_scale = 1000, .max_norm = 0.05)},
        {3,
         .options = GW_ENGINE_OPTIONS(.bucket_hook = average_by_gathering, .bucket_elements = 10),
         .is_sparse = true},
        {3, .options = GW_ENGINE_OPTIONS(.bucket_hook = gw_compress_f16), .tolerance = 2e-4},
        {3, .options = GW_ENGINE_OPTIONS(.bucket_hook = gw_compress_bf16), .tolerance = 2e-3},
        {3, .options = GW_ENGINE_OPTIONS(), .has_table = true, .tolerance = 1e-6},
        {2,
         .options = GW_ENGINE_OPTIONS(.accumulation_steps = 3, .loss_scale = GW_DYNAMIC_LOSS_SCALE),
         .has_table = true, .tolerance = 1e-6},
    };
    return number < (int64_t)GW_COUNT_OF(all) ? all[number] : (recipe){0};
}

static gw_value *first_weights(gw_scope *scope, uint64_t seed)
{
    gw_row all = {.scope = scope};
    gw_row_put(&all, "rows", noise(scope, seed, GW_F64, GW_SHAPE(ROWS, WIDTH)));
    gw_row_put(&all, "w1", noise(scope, seed + 10, GW_F64, GW_SHAPE(HIDDEN, WIDTH)));
    gw_row_put(&all, "b1", noise(scope, seed + 20, GW_F64, GW_SHAPE(HIDDEN)));
    gw_row_put(&all, "unused", noise(scope, seed + 30, GW_F64, GW_SHAPE(2)));
    gw_row_put(&all, "w2", noise(scope, seed + 40, GW_F64, GW_SHAPE(3, HIDDEN)));
    gw_row_put(&all, "rare", noise(scope, seed + 50, GW_F64, GW_SCALAR_SHAPE));
    return gw_map(scope, gw_row_args(&all));
}

/* The mean over one of so many shares of a step's batch. Only the first share uses "rare". */
static gw_value *loss_of(gw_scope *scope, const recipe *how, gw_value *weights, uint64_t step,
                         int64_t share, int64_t shares)
{
    gw_value *ids = gw_randint(scope, gw_generator_create(scope, step), GW_SHAPE(BATCH), 0, KEYS);
    ids = gw_slice(scope, ids, 0, share * BATCH / shares, (share + 1) * BATCH / shares);
    gw_value *x = gw_embedding(scope, gw_get(scope, weights, "rows"), ids,
                               &GW_EMBEDDING_OPTIONS(.sparse_gradient = how->is_sparse));
    if (how->has_table)
        x = gw_mul(scope, x, gw_lookup(scope, gw_get(scope, weights, "table"), ids, NULL));
    x = gw_linear(scope, x, gw_get(scope, weights, "w1"), gw_get(scope, weights, "b1"));
    x = gw_linear(scope, gw_tanh(scope, x), gw_get(scope, weights, "w2"), gw_nil(scope));
    gw_value *loss = gw_mean(scope, gw_sin(scope, gw_div(scope, x, gw_int(scope, 20))));
    gw_value *rare = gw_sin(scope, gw_get(scope, weights, "rare"));
    return share ? loss
                 : gw_add(scope, loss, gw_mul(scope, rare, gw_float(scope, 0.1 * (double)shares)));
}

static gw_optimizer_options optimizer_for(const recipe *how, bool is_for_rows)
{
    return is_for_rows && how->uses_sparse_adam ? GW_SPARSE_ADAM(.learning_rate = 0.01)
                                                : GW_SGD(.learning_rate = 0.1, .momentum = 0.5);
}

static gw_value *open_table(gw_scope *scope, const char *name, gw_value *members)
{
    return gw_table(scope, name,
                    &GW_TABLE_OPTIONS(.width = WIDTH, .spread = 1, .optimizer = sgd(scope, 0.5),
                                      .consistency = GW_SYNCHRONOUS, .members = members));
}

static gw_value *as_one_vector(gw_scope *scope, gw_value *weights)
{
    gw_args items = gw_items(scope, weights);
    gw_row parts = {.scope = scope};
    for (size_t i = 1; i < items.count; i += 2) {
        gw_value *x = items.items[i];
        if (strcmp(gw_as_string(scope, items.items[i - 1]), "table") == 0)
            x = gw_cast(scope, peek(scope, x, ids_from(scope, 0, KEYS)), GW_F64);
        gw_row_add(&parts, gw_reshape(scope, x, GW_SHAPE(-1)));
    }
    return gw_cat(scope, 0, gw_row_args(&parts));
}

/* (members, recipe) */
FUNCTION(train)
{
    gw_group *group = group_from(scope, args);
    recipe how = recipe_number(int_at(scope, args, 1));
    how.options.sparse = how.is_sparse ? WORDS(scope, "rows") : NULL;
    gw_engine *engine = gw_engine_create(scope, &how.options);
    gw_args first = gw_items(scope, first_weights(scope, (uint64_t)gw_group_rank(group)));
    for (size_t i = 0; i < first.count; i += 2) {
        gw_optimizer_options settings = optimizer_for(&how, !i);
        gw_engine_add(scope, engine, gw_map(scope, (gw_args){2, first.items + i}), &settings);
    }
    if (how.has_table)
        gw_engine_add(
            scope, engine,
            MAP(scope, gw_string(scope, "table"), open_table(scope, "shared", args.items[0])),
            NULL);
    gw_engine_join(scope, engine, group);
    int64_t batches = how.options.accumulation_steps;
    for (int64_t i = 0; i < STEPS * batches; i++) {
        gw_scope *step = begin_recording(scope);
        gw_engine_backward(
            step, engine,
            loss_of(step, &how, gw_engine_weights(step, engine), (uint64_t)(i / batches),
                    gw_group_rank(group) * batches + i % batches, how.ranks * batches));
        EXPECT(step, gw_engine_step(step, engine) == (i % batches == batches - 1));
        gw_scope_return(step, scope, NULL);
    }
    return as_one_vector(scope, gw_engine_weights(scope, engine));
}

static gw_value *fetch_all(gw_scope *scope, gw_args handles)
{
    gw_row all = {.scope = scope};
    for (size_t i = 0; i < handles.count; i += 2) {
        bool is_table = strcmp(gw_as_string(scope, handles.items[i]), "table") == 0;
        gw_row_add(&all, handles.items[i]);
        gw_row_add(&all, is_table ? handles.items[i + 1] : gw_fetch(scope, handles.items[i + 1]));
    }
    return gw_map(scope, gw_row_args(&all));
}

static gw_value *train_alone(gw_scope *scope, const recipe *how)
{
    gw_optimizer_options dense = optimizer_for(how, false);
    gw_optimizer_options for_rows = optimizer_for(how, true);
    gw_optimizer *all = gw_optimizer_create(scope, &dense);
    gw_args first = gw_items(scope, first_weights(scope, 0));
    gw_row handles = {.scope = scope};
    for (size_t i = 0; i < first.count; i += 2) {
        const char *name = gw_as_string(scope, first.items[i]);
        gw_optimizer *own = i ? all : gw_optimizer_group(scope, all, &for_rows);
        gw_row_put(
            &handles, name,
            gw_parameter(scope, name,
                         &GW_PARAMETER_OPTIONS(.init = first.items[i + 1], .optimizer = own)));
    }
    gw_value *table = how->has_table ? open_table(scope, "own", WORDS(scope, "tester")) : NULL;
    if (table)
        gw_row_put(&handles, "table", table);
    const gw_engine_options *options = &how->options;
    double factor = options->average || options->prescale ? 1 : how->ranks / options->predivide;
    for (uint64_t i = 0; i < STEPS; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *loss = loss_of(step, how, fetch_all(step, gw_row_args(&handles)), i, 0, 1);
        gw_backward(step, gw_mul(step, loss, gw_float(step, factor)));
        assert_true(gw_clip_gradients(step, all, options->max_norm) > options->max_norm);
        gw_optimizer_step(step, all);
        if (table)
            gw_push(step, table, gw_gradient(step, table));
        gw_scope_return(step, scope, NULL);
    }
    return as_one_vector(scope, fetch_all(scope, gw_row_args(&handles)));
}

/* (members): trains until a rank dies, and then some more with the rest. */
FUNCTION(outlive)
{
    gw_group *group = group_from(scope, args);
    gw_engine *engine = gw_engine_create(scope, &GW_ENGINE_OPTIONS(.bucket_elements = 1000));
    gw_engine_add(scope, engine, first_weights(scope, 0), &GW_ADAM());
    recipe how = {.has_table = gw_group_size(group) != 4};
    const char *name = gw_scope_print(scope, "of %d", gw_group_size(group));
    if (how.has_table)
        gw_engine_add(scope, engine,
                      MAP(scope, gw_string(scope, "table"), open_table(scope, name, args.items[0])),
                      NULL);
    gw_engine_join(scope, engine, group);
    gw_value *outcome = NULL;
    for (int more = 3; more && gw_scope_status(scope) == GW_OK; more -= outcome != NULL) {
        uint64_t done = (uint64_t)gw_engine_get(scope, engine, "steps");
        if (done == 3 && !gw_group_rank(group))
            gw_set_metadata(scope, gw_bool(scope, true));
        gw_scope *step = begin_recording(scope);
        gw_engine_backward(step, engine,
                           loss_of(step, &how, gw_engine_weights(step, engine), done,
                                   gw_group_rank(group), gw_group_size(group)));
        if (gw_engine_step(step, engine) || outcome) {
            gw_scope_return(step, scope, NULL);
            continue;
        }
        outcome = outcome_of(step, scope);
        group = gw_group_reform(scope, group);
        gw_engine_join(scope, engine, group);
    }
    return LIST(scope, outcome, gw_engine_state(scope, engine));
}

static void offer(gw_node *node)
{
    OFFER(train), OFFER(outlive);
}

static void ranks_follow_one_process_with_the_whole_batch(void **state)
{
    (void)state;
    gw_scope *job = start_ranks(4, 2, offer);
    for (int64_t number = 0; recipe_number(number).ranks; number++) {
        gw_scope *scope = gw_scope_nest(job, NULL);
        recipe how = recipe_number(number);
        gw_args results = on_ranks(scope, how.ranks, "train", GW_ARGS(gw_int(scope, number)));
        for (size_t rank = 1; rank < results.count; rank++)
            assert_true(has_same_bits(scope, results.items[rank], results.items[0]));
        gw_value *expected = train_alone(scope, &how);
        double error =
            gw_as_float(scope, gw_norm(scope, gw_sub(scope, results.items[0], expected), INFINITY));
        print_message("recipe %d is off by %.2g\n", (int)number, error);
        assert_true(error <= (how.tolerance > 0 ? how.tolerance : 1e-12));
        assert_true(error > 1e-7 || how.tolerance < 1e-5); /* so it did compress */
        if (how.has_table) {
            gw_value *keys = ids_from(scope, 0, KEYS);
            gw_value *change = gw_sub(scope, peek(scope, gw_table(scope, "shared", NULL), keys),
                                      peek(scope, open_table(scope, "untrained", NULL), keys));
            assert_true(gw_as_float(scope, gw_norm(scope, change, INFINITY)) > 1e-3);
        }
        gw_args names = gw_items(scope, gw_list_parameters(scope));
        for (size_t i = 0; i < names.count; i += 2)
            gw_delete_parameter(scope, gw_as_string(scope, names.items[i]));
        assert_ok(gw_scope_end(scope));
    }
    leave_job();
}

static void survivors_agree_on_weights_and_optimizers_and_go_on(void **state)
{
    (void)state;
    gw_scope *scope = start_ranks(5, 2, offer);
    for (int victim = 4; victim >= 2; victim--) {
        gw_set_metadata(scope, gw_bool(scope, false));
        gw_futures runs = begin_on_ranks(scope, victim + 1, "outlive", GW_NO_ARGS);
        assert_eventually(gw_as_bool(scope, gw_metadata(scope)));
        kill_peer(process_of_rank(victim));
        gw_args first = {0};
        for (int rank = 0; rank < victim; rank++) {
            gw_args said = gw_items(scope, gw_wait(scope, runs.items[rank]));
            assert_ok(gw_scope_status(scope));
            assert_outcome(scope, said.items[0], GW_ERR_PEER_LOST,
                           gw_scope_print(scope, "twin%d", victim));
            gw_args own = gw_items(scope, said.items[1]);
            first = rank ? first : own;
            assert_int_equal(own.count, 2 * (6 * 3 + 1));
            for (size_t i = 1; i < own.count; i += 2)
                assert_true(has_same_bits(scope, own.items[i], first.items[i]));
        }
        assert_fails(GW_ERR_PEER_LOST, "", gw_wait(trial, runs.items[victim]));
    }
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(ranks_follow_one_process_with_the_whole_batch),
        job_test(survivors_agree_on_weights_and_optimizers_and_go_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
