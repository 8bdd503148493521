/* An engine's state, and files of named tensors. */
#include "tests/support/ranks.h"

#define FIXTURE source_file("tests/fixtures/engine-format-1.safetensors")

/* With every part that a state can have. */
static gw_engine *new_engine(gw_scope *scope, uint64_t seed)
{
    gw_engine *engine = gw_engine_create(
        scope, &GW_ENGINE_OPTIONS(.loss_scale = GW_DYNAMIC_LOSS_SCALE, .initial_loss_scale = 4,
                                  .loss_scale_window = 3));
    gw_engine_add(scope, engine,
                  MAP(scope, gw_string(scope, "half"), noise(scope, seed, GW_BF16, GW_SHAPE(2, 3))),
                  &GW_ADAM(.learning_rate = 0.01, .amsgrad = true, .warmup_steps = 6));
    gw_engine_add(scope, engine,
                  MAP(scope, gw_string(scope, "wide"), noise(scope, seed, GW_F64, GW_SHAPE(3))),
                  &GW_SGD(.learning_rate = 0.01, .momentum = 0.9, .dampening = 0.5));
    return engine;
}

static void train(gw_scope *scope, gw_engine *engine, int steps)
{
    gw_engine_join(scope, engine, gw_group_create(scope, gw_nil(scope)));
    for (int i = 0; i < steps; i++) {
        gw_scope *step = begin_recording(scope);
        gw_value *weights = gw_engine_weights(step, engine);
        gw_value *x = gw_mul(step, gw_get(step, weights, "half"), gw_get(step, weights, "wide"));
        gw_engine_backward(step, engine, gw_sum(step, gw_mul(step, x, x)));
        gw_engine_step(step, engine);
        gw_scope_return(step, scope, NULL);
    }
}

static void assert_same_tensors(gw_scope *scope, gw_value *actual, gw_value *expected)
{
    gw_args items = gw_items(scope, expected);
    assert_ok(gw_scope_status(scope));
    assert_int_equal(gw_items(scope, actual).count, items.count);
    for (size_t i = 0; i < items.count; i += 2)
        assert_true(has_same_bits(scope, gw_get(scope, actual, gw_as_string(scope, items.items[i])),
                                  items.items[i + 1]));
}

static void a_stored_state_resumes_bit_for_bit(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    gw_engine *straight = new_engine(scope, 1);
    train(scope, straight, 4);
    gw_engine_set(scope, straight, "learning_rate", 0.02);
    gw_value *midway = gw_engine_state(scope, straight);
    train(scope, straight, 4);
    gw_write_tensors(scope, "midway.safetensors", midway);
    const char *files[] = {"midway.safetensors", FIXTURE};
    for (size_t i = 0; i < GW_COUNT_OF(files); i++) {
        gw_engine *resumed = new_engine(scope, 2);
        gw_engine_load(scope, resumed, gw_read_tensors(scope, files[i]));
        train(scope, resumed, 4);
        assert_true(gw_engine_get(scope, resumed, "loss_scale") == 16);
        assert_same_tensors(scope, gw_engine_state(scope, resumed),
                            gw_engine_state(scope, straight));
    }
    leave_job();
}

/* With NULL it lacks that key. */
static gw_value *altered(gw_scope *scope, gw_value *map, const char *key, gw_value *value)
{
    gw_args items = gw_items(scope, map);
    gw_row all = {.scope = scope};
    for (size_t i = 0; i < items.count; i += 2) {
        if (strcmp(gw_as_string(scope, items.items[i]), key) != 0)
            gw_row_extend(&all, (gw_args){2, items.items + i});
    }
    if (value)
        gw_row_put(&all, key, value);
    return gw_map(scope, gw_row_args(&all));
}

#define TEXT(text) gw_tensor_from(scope, GW_U8, GW_SHAPE(sizeof(text) - 1), text)

static void a_state_that_does_not_fit_changes_nothing(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    gw_engine *engine = new_engine(scope, 3);
    gw_value *before = gw_engine_state(scope, engine);
    gw_value *stored = gw_read_tensors(scope, FIXTURE);
    const struct {
        const char *key;
        gw_value *value;
        gw_status status;
        const char *words;
    } cases[] = {
        {"wide", NULL, GW_ERR_NOT_FOUND, "it has no 'wide'"},
        {"optimizer/sum/wide", NULL, GW_ERR_NOT_FOUND, "it has no 'optimizer/sum/wide'"},
        {"wide", VECTOR(scope, 1), GW_ERR_INVALID, "'wide' is f64[1], but should be f64[3]"},
        {"wide", VECTOR(scope, 1, NAN, 1), GW_ERR_INVALID, "'wide'"},
        {"wide", gw_int(scope, 1), GW_ERR_INVALID, "but should be f64[3]"},
        {"more", VECTOR(scope, 1), GW_ERR_INVALID, "no use for its 'more'"},
        {"optimizer/progress", TEXT("{\"format\": 2}"), GW_ERR_INVALID,
         "format 2, which needs a later gradwire"},
        {"optimizer/progress", TEXT("{\"form"), GW_ERR_INVALID, "'optimizer/progress'"},
        {"optimizer/progress", VECTOR(scope, 1), GW_ERR_INVALID, "'optimizer/progress'"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        assert_fails(
            cases[i].status, cases[i].words,
            gw_engine_load(trial, engine, altered(trial, stored, cases[i].key, cases[i].value)));
        assert_same_tensors(scope, gw_engine_state(scope, engine), before);
    }
    leave_job();
}

TEST(named_tensors_of_every_type_come_back_from_a_file)
{
    gw_row all = {.scope = scope};
    for (gw_dtype dtype = 0; dtype <= GW_BOOLEAN; dtype++) {
        gw_value *x = gw_view(scope, gw_arange(scope, GW_F32, 0, 15, 1), GW_SHAPE(3, 5));
        gw_row_put(&all, gw_dtype_name(dtype), gw_t(scope, gw_cast(scope, x, dtype)));
    }
    gw_row_put(&all, "\"é\"\\/..", gw_ones(scope, GW_F32, GW_SCALAR_SHAPE));
    gw_row_put(&all, "empty", gw_ones(scope, GW_F64, GW_SHAPE(0, 2)));
    gw_value *map = gw_map(scope, gw_row_args(&all));
    gw_write_tensors(scope, "all.safetensors.gz", map);
    gw_write_tensors(scope, "all", map);
    gw_value *one = VECTOR(scope, 1);
    gw_value *name = gw_string(scope, "x");
    assert_fails(GW_ERR_INVALID, "all: 'x'",
                 gw_write_tensors(trial, "all", MAP(trial, name, name)));
    assert_fails(GW_ERR_EXISTS, "'x' is taken",
                 gw_write_tensors(trial, "all", MAP(trial, name, one, name, one)));
    assert_fails(GW_ERR_EXISTS, "__metadata__",
                 gw_write_tensors(trial, "all", MAP(trial, gw_string(trial, "__metadata__"), one)));
    assert_same_tensors(scope, gw_read_tensors(scope, "all.safetensors.gz"), map);
    assert_same_tensors(scope, gw_read_tensors(scope, "all"), map);
    gw_write_tensors(scope, "none", gw_map(scope, GW_NO_ARGS));
    assert_int_equal(gw_items(scope, gw_read_tensors(scope, "none")).count, 0);

    assert_int_equal(run("head -c -1 all >cut; : >blank"), 0);
    assert_fails(GW_ERR_INVALID, "cut: ", gw_read_tensors(trial, "cut"));
    assert_fails(GW_ERR_INVALID, "blank: ", gw_read_tensors(trial, "blank"));
    assert_fails(GW_ERR_NOT_FOUND, "missing", gw_read_tensors(trial, "missing"));
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(a_stored_state_resumes_bit_for_bit),
        job_test(a_state_that_does_not_fit_changes_nothing),
        cmocka_unit_test(named_tensors_of_every_type_come_back_from_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
