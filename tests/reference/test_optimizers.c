/* Each optimizer against the steps that make_optimizer_fixtures.py has stored, on real servers. */
#include "tests/support/cluster.h"
#include "train/hyperparameters.h"

#include <jansson.h>

/* Each row is there many times side by side, to fill any vector width and leave a tail. */
enum { ROWS = 4, COLUMNS = 2, COPIES = 19, STEPS = 50, CHANGING_STEP = 20, CASES = 37 };

/* The macro's defaults, and then the line's settings. */
static gw_optimizer *optimizer_for(gw_scope *scope, const json_t *line)
{
    const gw_optimizer_options defaults[] = {GW_SGD(),         GW_ADAM(),    GW_ADAMW(),
                                             GW_RMSPROP(),     GW_ADAGRAD(), GW_ROW_ADAGRAD(),
                                             GW_SPARSE_ADAM(), GW_FTRL()};
    json_int_t algorithm = json_integer_value(json_object_get(line, "algorithm"));
    gw_row items = {.scope = scope};
    gw_row_extend(&items, gw_items(scope, gw_hyperparameters_to_map(scope, &defaults[algorithm])));
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(line, "settings"), name, value) gw_row_extend(
        &items, GW_ARGS(gw_string(scope, name),
                        json_is_integer(value) ? gw_int(scope, json_integer_value(value))
                        : json_is_true(value)  ? gw_bool(scope, true)
                                               : gw_float(scope, json_number_value(value))));
    gw_optimizer_options settings;
    gw_hyperparameters_from_map(scope, gw_map(scope, gw_row_args(&items)), &settings);
    return gw_optimizer_create(scope, &settings);
}

/* [ROWS, COPIES, COLUMNS] */
static gw_value *places(gw_scope *scope)
{
    gw_value *numbers = gw_arange(scope, GW_F64, 0, ROWS * COLUMNS, 1);
    return gw_expand(scope, gw_view(scope, numbers, GW_SHAPE(ROWS, 1, COLUMNS)),
                     GW_SHAPE(-1, COPIES, -1));
}

static gw_value *gradient_at(gw_scope *scope, int64_t step, bool is_sparse, gw_dtype dtype)
{
    gw_value *angles = gw_add(scope, gw_float(scope, 1.3 * (double)step),
                              gw_mul(scope, places(scope), gw_float(scope, 0.7)));
    gw_value *values =
        gw_cast(scope, gw_add(scope, gw_sin(scope, angles), gw_float(scope, 0.25)), dtype);
    if (!is_sparse)
        return values;
    int64_t count = step == 7 ? 0 : 3;
    return gw_sparse(
        scope, ROWS,
        INTEGERS(scope, GW_SHAPE(count), step % 3, step * step % 3, step >= 30 ? 3 : step % 3),
        gw_slice(scope, values, 0, 0, count));
}

static void change_settings(gw_scope *scope, gw_optimizer *optimizer, const json_t *line)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(line, "changes"), name, value)
        gw_optimizer_set(scope, optimizer, name, json_number_value(value));
}

static double stored(const json_t *line, const char *key, int64_t index)
{
    return json_number_value(json_array_get(json_object_get(line, key), (size_t)index));
}

static void follow(gw_scope *scope, const json_t *line, int number, gw_dtype dtype, bool is_named)
{
    char name[32];
    snprintf(name, sizeof name, "line %d in %s", number, gw_dtype_name(dtype));
    double tolerance = dtype == GW_F64 ? 1e-10 : 2e-5;
    gw_optimizer *optimizer = optimizer_for(scope, line);
    gw_value *first = gw_cast(scope, gw_cos(scope, places(scope)), dtype);
    gw_value *weights = is_named ? gw_parameter(scope, name, &GW_PARAMETER_OPTIONS(.init = first))
                                 : gw_remote(scope, "server1", "leaf", GW_ARGS(first));
    gw_optimizer_add(scope, optimizer, weights);
    gw_value *factors = gw_add(scope, places(scope), gw_int(scope, 1));
    gw_value *now = NULL;
    for (int64_t step = 1; step <= STEPS; step++) {
        if (step == CHANGING_STEP)
            change_settings(scope, optimizer, line);
        gw_scope *pass = begin_recording(scope);
        gw_value *gradient =
            gradient_at(pass, step, json_is_true(json_object_get(line, "sparse")), dtype);
        gw_backward_from(pass, GW_ARGS(weights),
                         &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(gradient)));
        gw_optimizer_step(pass, optimizer);
        assert_ok(gw_scope_end(pass));
        now = gw_fetch(scope, weights);
        double sum = gw_as_float(scope, gw_sum(scope, gw_mul(scope, now, factors))) / COPIES;
        if (!(fabs(sum - stored(line, "sums", step - 1)) <= 10 * tolerance))
            fail_msg("%s, step %d: %.12g, not %.12g", name, (int)step, sum,
                     stored(line, "sums", step - 1));
    }
    double last[ROWS * COLUMNS];
    for (size_t i = 0; i < GW_COUNT_OF(last); i++)
        last[i] = stored(line, "weights", (int64_t)i);
    gw_value *expected = gw_tensor_from(scope, GW_F64, GW_SHAPE(ROWS, 1, COLUMNS), last);
    assert_close(scope, gw_cast(scope, now, GW_F64),
                 gw_expand(scope, expected, GW_SHAPE(-1, COPIES, -1)), tolerance);
    assert_near(gw_optimizer_get(scope, optimizer, "steps"), STEPS, 0);
}

TEST(each_optimizer_follows_the_reference_for_fifty_steps)
{
    FILE *file = fopen(source_file("tests/reference/optimizer_fixtures.jsonl"), "r");
    assert_non_null(file);
    int number = 0;
    for (json_t *line; (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line)) {
        if (number++ == 0) /* that one has PyTorch's version */
            continue;
        gw_scope *trial = gw_scope_nest(scope, NULL);
        follow(trial, line, number, GW_F64, true);
        follow(trial, line, number, GW_F32, true);
        follow(trial, line, number, GW_F64, false);
        assert_ok(gw_scope_end(trial));
    }
    fclose(file);
    assert_int_equal(number - 1, CASES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_optimizer_follows_the_reference_for_fifty_steps),
    };
    return run_on_cluster(tests);
}
