/* Every op against PyTorch's values and gradients, which make_fixtures.py has stored: on each CPU
 * path or on GRADWIRE_DEVICE, in each floating-point type, and with its inputs laid out in several
 * ways. */
#include "kernels/cpu/loops.h"
#include "kernels/device.h"
#include "kernels/ops.h"
#include "tests/support/check.h"
#include "tests/support/public_ops.h"
#include "tests/support/shell.h"
#include "train/program.h"

#include <jansson.h>

typedef enum arrangement { CONTIGUOUS, SPACED, COLUMN_MAJOR, PADDED, REPEATED } arrangement;

typedef struct trial {
    const json_t *line;
    gw_dtype dtype; /* that stands for the line's f64 */
    arrangement arranged;
    bool copies_inputs;         /* once they are arranged */
    gw_function *run_elsewhere; /* in place of run_steps, if set */
} trial;

static json_t *lines;
static gw_node *node; /* NULL unless a test needs one */

static int read_fixtures(void **state)
{
    (void)state;
    const char *path = getenv("GRADWIRE_FIXTURES");
    FILE *file = fopen(path ? path : source_file("tests/reference/fixtures.jsonl"), "r");
    lines = json_array();
    for (json_t *line; file && (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));)
        json_array_append_new(lines, line);
    bool is_whole = file && feof(file);
    if (file)
        fclose(file);
    return is_whole ? json_array_remove(lines, 0) : -1; /* that one has PyTorch's version */
}

static int free_fixtures(void **state)
{
    (void)state;
    json_decref(lines);
    return 0;
}

static bool lacks(const json_t *line, const char *flag)
{
    size_t i;
    const json_t *name;
    json_array_foreach (json_object_get(line, "not"), i, name) {
        if (strcmp(json_string_value(name), flag) == 0)
            return true;
    }
    return false;
}

static double real_from(const json_t *number)
{
    return json_is_string(number) ? strtod(json_string_value(number), NULL)
                                  : json_number_value(number);
}

/* Floating point stays f64, as it was stored. `dtype` gets the type that it had in PyTorch. */
static gw_value *tensor_from(gw_scope *scope, const trial *run, const json_t *stored,
                             gw_dtype *dtype)
{
    const json_t *sizes = json_array_get(stored, 1);
    *dtype = (gw_dtype)json_integer_value(json_array_get(stored, 0));
    *dtype = *dtype == GW_F64 ? run->dtype : *dtype;
    gw_layout layout = {gw_dtype_is_float(*dtype) ? GW_F64 : GW_I64,
                        .rank = json_array_size(sizes)};
    for (size_t i = 0; i < layout.rank; i++)
        layout.dims[i] = json_integer_value(json_array_get(sizes, i));
    gw_tensor *tensor = gw_tensor_create(scope, &layout);
    for (size_t i = 0; tensor && i < tensor->count; i++) {
        const json_t *element = json_array_get(json_array_get(stored, 2), i);
        if (layout.dtype == GW_F64)
            ((double *)gw_elements(tensor))[i] = real_from(element);
        else
            ((int64_t *)gw_elements(tensor))[i] = json_integer_value(element);
    }
    return (gw_value *)tensor;
}

static gw_args inputs_of(gw_scope *scope, const trial *run)
{
    gw_row inputs = {.scope = scope};
    size_t i;
    const json_t *stored;
    json_array_foreach (json_object_get(run->line, "inputs"), i, stored) {
        gw_dtype dtype;
        gw_value *input = (gw_value *)gw_moved(
            scope, (gw_tensor *)tensor_from(scope, run, stored, &dtype), gw_scope_device(scope));
        input = gw_cast(scope, input, dtype);
        gw_row_add(&inputs, gw_dtype_is_float(dtype) ? gw_require_grad(scope, input) : input);
    }
    return gw_row_args(&inputs);
}

static gw_value *reversed(gw_scope *scope, gw_value *x)
{
    int64_t order[GW_MAX_RANK];
    size_t rank = gw_shape_of(scope, x).rank;
    for (size_t i = 0; i < rank; i++)
        order[i] = (int64_t)(rank - 1 - i);
    return gw_permute(scope, x, (gw_shape){rank, order});
}

/* The same values, but for REPEATED, in which every entry along the first dimension is the first.
 */
static gw_value *arrange(gw_scope *scope, gw_value *x, arrangement how)
{
    if (how == CONTIGUOUS)
        return x;
    gw_shape shape = gw_shape_of(scope, x);
    gw_value *junk = gw_full(scope, gw_dtype_of(scope, x), shape, 99);
    if (how == SPACED)
        return gw_select(scope, gw_stack(scope, -1, GW_ARGS(junk, x)), -1, 1);
    if (!shape.rank)
        return x;
    if (how == COLUMN_MAJOR)
        return reversed(scope, gw_clone(scope, reversed(scope, x)));
    if (how == PADDED)
        return gw_slice(scope, gw_cat(scope, -1, GW_ARGS(junk, x)), -1, gw_size(scope, x, -1),
                        INT64_MAX);
    return gw_expand(scope, gw_slice(scope, x, 0, 0, 1), shape);
}

static gw_value *argument_from(gw_scope *scope, const json_t *stored, gw_args inputs, gw_args steps)
{
    const json_t *input = json_object_get(stored, "input");
    if (json_is_object(stored))
        return gw_arg(scope, input ? inputs : steps,
                      (size_t)json_integer_value(input ? input : json_object_get(stored, "step")));
    if (json_is_array(stored)) {
        gw_row items = {.scope = scope};
        for (size_t i = 0; i < json_array_size(stored); i++)
            gw_row_add(&items, argument_from(scope, json_array_get(stored, i), inputs, steps));
        return gw_list(scope, gw_row_args(&items));
    }
    if (json_is_null(stored) || json_is_boolean(stored))
        return json_is_null(stored) ? gw_nil(scope) : gw_bool(scope, json_is_true(stored));
    return json_is_integer(stored) ? gw_int(scope, json_integer_value(stored))
                                   : gw_float(scope, real_from(stored));
}

static const char *name_of(const json_t *step)
{
    return json_string_value(json_array_get(step, 0));
}

static gw_value *run_steps(gw_scope *scope, gw_args inputs, void *data)
{
    const trial *run = data;
    gw_row arranged = {.scope = scope};
    gw_row results = {.scope = scope};
    for (size_t i = 0; i < inputs.count; i++) {
        gw_value *input = arrange(scope, inputs.items[i], run->arranged);
        gw_row_add(&arranged, run->copies_inputs ? gw_clone(scope, input) : input);
    }
    size_t index;
    const json_t *step;
    json_array_foreach (json_object_get(run->line, "steps"), index, step) {
        gw_row args = {.scope = scope};
        for (size_t i = 1; i < json_array_size(step); i++)
            gw_row_add(&args, argument_from(scope, json_array_get(step, i), gw_row_args(&arranged),
                                            gw_row_args(&results)));
        gw_row_add(&results, call_public(scope, name_of(step), gw_row_args(&args)));
    }
    return gw_arg(scope, gw_row_args(&results), results.count - 1);
}

/* The result, and then the gradient of each input or nil. */
static gw_args outcome_of(gw_scope *scope, trial *run)
{
    gw_args inputs = inputs_of(scope, run);
    gw_value *result = (run->run_elsewhere ? run->run_elsewhere : run_steps)(scope, inputs, run);
    gw_row outcome = {.scope = scope};
    gw_row_add(&outcome, result);
    if (result && ((gw_tensor *)result)->history.tape) {
        double *weights = gw_scope_allocate(scope, ((gw_tensor *)result)->count, sizeof *weights);
        for (size_t i = 0; i < ((gw_tensor *)result)->count; i++)
            weights[i] = ((double)(i * 5 % 7) - 2.5) / 4;
        gw_value *above =
            gw_cast(scope, gw_tensor_from(scope, GW_F64, gw_shape_of(scope, result), weights),
                    gw_dtype_of(scope, result));
        if (run->arranged != CONTIGUOUS) { /* so that the gradient is not contiguous either */
            result = reversed(scope, result);
            above = reversed(scope, above);
        }
        gw_backward_from(scope, GW_ARGS(result), &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(above)));
    }
    for (size_t i = 0; i < inputs.count; i++) {
        bool is_leaf = gw_dtype_is_float(gw_dtype_of(scope, inputs.items[i]));
        gw_value *gradient = is_leaf ? gw_gradient(scope, inputs.items[i]) : gw_nil(scope);
        gw_row_add(&outcome,
                   gw_kind_of(gradient) == GW_NIL ? gradient : gw_to_dense(scope, gradient));
    }
    return gw_row_args(&outcome);
}

static void expect(gw_scope *scope, size_t position, gw_value *actual, gw_value *expected,
                   gw_dtype dtype, double tolerance)
{
    const gw_tensor *got = gw_as_tensor(scope, actual);
    const gw_tensor *wanted = gw_as_tensor(scope, expected);
    if (!got || !wanted)
        return;
    if (gw_has_elements(got) && got->layout.device != gw_scope_device(scope))
        gw_fail(scope, GW_ERR_FAILED, "outcome %zu is on the wrong device", position);
    if (!(got = gw_moved(scope, got, GW_DEVICE_CPU)) ||
        !(wanted = gw_moved(scope, wanted, GW_DEVICE_CPU)))
        return;
    if (got->layout.dtype != dtype || !gw_same_shape(&got->layout, &wanted->layout))
        gw_fail(scope, GW_ERR_FAILED, "outcome %zu is %s, not %s in %s", position,
                GW_SHOW(&got->layout), GW_SHOW(&wanted->layout), gw_dtype_name(dtype));
    for (size_t i = 0; gw_ok(scope) && gw_has_elements(got) && i < got->count; i++) {
        double a = gw_element_as_float(got, i);
        double b = gw_element_as_float(wanted, i);
        bool agrees = gw_dtype_is_float(dtype)
                          ? a == b || (isnan(a) && isnan(b)) ||
                                (isfinite(b) && fabs(a - b) <= tolerance * (1 + fabs(b)))
                          : gw_element_as_int(got, i) == gw_element_as_int(wanted, i);
        if (!agrees)
            gw_fail(scope, GW_ERR_FAILED, "element %zu of outcome %zu is %.12g, not %.12g", i,
                    position, a, b);
    }
}

/* By the narrowest floating-point type that it passed through. */
static double tolerance_of(gw_scope *scope, gw_args outcome)
{
    double epsilon = 0;
    for (size_t i = 0; i < outcome.count; i++) {
        const gw_tensor *tensor = gw_if_tensor(outcome.items[i]);
        if (tensor && gw_dtype_is_float(tensor->layout.dtype))
            epsilon = fmax(epsilon, gw_finfo(scope, tensor->layout.dtype).epsilon);
    }
    return 1e-10 + 4 * epsilon;
}

static void compare_with_pytorch(gw_scope *scope, trial *run)
{
    gw_args outcome = outcome_of(scope, run);
    const char *first = name_of(json_array_get(json_object_get(run->line, "steps"), 0));
    for (size_t i = 0; i < outcome.count && gw_ok(scope); i++) {
        const json_t *stored = i ? json_array_get(json_object_get(run->line, "gradients"), i - 1)
                                 : json_object_get(run->line, "result");
        if (json_is_null(stored)) {
            gw_value_expect(scope, outcome.items[i], GW_NIL);
            continue;
        }
        gw_dtype dtype;
        gw_value *expected = tensor_from(scope, run, stored, &dtype);
        bool must_be_exact = !i && strcmp(first, "cast") == 0;
        expect(scope, i, outcome.items[i], expected, dtype,
               must_be_exact ? 1e-10 : tolerance_of(scope, outcome));
    }
}

static void compare_with_a_copy(gw_scope *scope, trial *run)
{
    trial copying = *run;
    copying.copies_inputs = true;
    gw_args outcome = outcome_of(scope, run);
    gw_args expected = outcome_of(scope, &copying);
    for (size_t i = 0; i < outcome.count && gw_ok(scope); i++) {
        if (gw_kind_of(expected.items[i]) != GW_NIL)
            expect(scope, i, outcome.items[i], expected.items[i],
                   gw_dtype_of(scope, expected.items[i]), tolerance_of(scope, outcome));
    }
}

static void compare_with_finite_differences(gw_scope *scope, trial *run)
{
    gw_args inputs = inputs_of(scope, run);
    if (gw_dtype_of(scope, run_steps(scope, inputs, run)) == GW_F64)
        gw_check_gradients(scope, run_steps, inputs, run,
                           &GW_CHECK_OPTIONS(.absolute_tolerance = 1e-7, .relative_tolerance = 1e-6,
                                             .forward_mode = true));
}

static void compare_meta(gw_scope *scope, trial *run)
{
    gw_args real = outcome_of(scope, run);
    gw_scope *plan = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.meta = true));
    gw_args planned = outcome_of(plan, run);
    for (size_t i = 0; i < planned.count && gw_ok(plan); i++) {
        if (gw_kind_of(real.items[i]) != GW_NIL)
            expect(plan, i, planned.items[i], real.items[i], gw_dtype_of(plan, real.items[i]), 0);
    }
    gw_scope_fail_with(scope, &plan->error);
    gw_scope_end(plan);
}

/* Returns 1 if it fails, so that a run lists every case that does. */
static int attempt(void (*compare)(gw_scope *, trial *), trial run, size_t index)
{
    if ((run.dtype != GW_F64 && lacks(run.line, "any_type")) ||
        (run.arranged != CONTIGUOUS && lacks(run.line, "any_strides")))
        return 0;
    gw_scope *scope = gw_scope_begin(
        node, &GW_SCOPE_OPTIONS(.record_gradients = true, .device = getenv("GRADWIRE_DEVICE")));
    compare(scope, &run);
    if (gw_scope_end(scope) == GW_OK)
        return 0;
    print_error("line %zu (%s), %s, arrangement %d: %s\n", index + 2,
                name_of(json_array_get(json_object_get(run.line, "steps"), 0)),
                gw_dtype_name(run.dtype), run.arranged, gw_last_error());
    return 1;
}

static int on_every_path_and_type(void (*compare)(gw_scope *, trial *), arrangement arranged)
{
    const gw_dtype dtypes[] = {GW_F64, GW_F32, GW_F16, GW_BF16};
    const gw_cpu_path *const *paths;
    size_t path_count = gw_cpu_paths(&paths);
    path_count = getenv("GRADWIRE_DEVICE") ? 1 : path_count;
    int failures = 0;
    for (size_t path = 0; path < path_count && !failures; path++) {
        gw_cpu_use_path(paths[path]);
        for (size_t i = 0; i < json_array_size(lines); i++) {
            for (size_t k = 0; k < GW_COUNT_OF(dtypes); k++)
                failures += attempt(
                    compare, (trial){json_array_get(lines, i), dtypes[k], .arranged = arranged}, i);
        }
    }
    return failures;
}

static void values_and_gradients_are_pytorchs(void **state)
{
    (void)state;
    for (arrangement arranged = CONTIGUOUS; arranged < REPEATED; arranged++)
        assert_int_equal(on_every_path_and_type(compare_with_pytorch, arranged), 0);
}

static void an_expanded_input_gives_what_its_copy_does(void **state)
{
    (void)state;
    assert_int_equal(on_every_path_and_type(compare_with_a_copy, REPEATED), 0);
}

static void both_modes_agree_with_finite_differences(void **state)
{
    (void)state;
    int failures = 0;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        for (arrangement how = CONTIGUOUS; how <= COLUMN_MAJOR && !lacks(line, "smooth"); how++)
            failures +=
                attempt(compare_with_finite_differences, (trial){line, GW_F64, .arranged = how}, i);
    }
    assert_int_equal(failures, 0);
}

static gw_value *run_on_references(gw_scope *scope, gw_args inputs, void *run)
{
    gw_row references = {.scope = scope};
    for (size_t i = 0; i < inputs.count; i++)
        gw_row_add(&references, gw_share(scope, inputs.items[i]));
    return gw_fetch(scope, run_steps(scope, gw_row_args(&references), run));
}

static gw_value *as_model(gw_scope *scope, gw_value *weights, gw_args inputs, void *run)
{
    (void)weights;
    return run_steps(scope, inputs, run);
}

static gw_value *run_described(gw_scope *scope, gw_args inputs, void *run)
{
    gw_program *program =
        gw_program_read(scope, gw_describe(scope, as_model, NULL, inputs.count, run), 0);
    return program ? gw_program_run(scope, gw_map(scope, GW_NO_ARGS), inputs, program) : NULL;
}

static bool has_step_like(const json_t *line, const char *words)
{
    size_t i;
    const json_t *step;
    json_array_foreach (json_object_get(line, "steps"), i, step) {
        if (strstr(name_of(step), words))
            return true;
    }
    return false;
}

static void ops_on_references_and_in_descriptions_give_the_same(void **state)
{
    (void)state;
    node = gw_node_create(&GW_NODE_OPTIONS(.key = TEST_KEY));
    assert_ok(gw_node_join(node));
    int failures = 0;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        if (!json_array_size(json_object_get(line, "inputs")) || has_step_like(line, "in_place") ||
            has_step_like(line, "assign"))
            continue;
        failures += attempt(compare_with_pytorch,
                            (trial){line, GW_F64, .run_elsewhere = run_on_references}, i);
        if (!has_step_like(line, "split"))
            failures += attempt(compare_with_pytorch,
                                (trial){line, GW_F64, .run_elsewhere = run_described}, i);
    }
    assert_ok(gw_node_close(node));
    node = NULL;
    assert_int_equal(failures, 0);
}

static void meta_tensors_get_the_same_types_and_shapes(void **state)
{
    (void)state;
    int failures = 0;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        if (strcmp(name_of(json_array_get(json_object_get(line, "steps"), 0)), "strip_pad") != 0)
            failures += attempt(compare_meta, (trial){line, .dtype = GW_F64}, i);
    }
    assert_int_equal(failures, 0);
}

static bool has_empty_input(const json_t *line)
{
    size_t i;
    const json_t *input;
    json_array_foreach (json_object_get(line, "inputs"), i, input) {
        if (!json_array_size(json_array_get(input, 2)))
            return true;
    }
    return false;
}

static void every_op_has_a_case_with_an_empty_input_and_one_without(void **state)
{
    (void)state;
    for (int op = 0; op < GW_PUBLIC_OP_COUNT; op++) {
        bool has[2] = {false, false};
        for (size_t i = 0; i < json_array_size(lines); i++) {
            const json_t *line = json_array_get(lines, i);
            const json_t *step = json_array_get(json_object_get(line, "steps"), 0);
            has[has_empty_input(line)] |= strcmp(name_of(step), gw_op_name((gw_op)op)) == 0;
        }
        if (!has[0] || !has[1])
            fail_msg("cases.py lacks one for %s", gw_op_name((gw_op)op));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_gradients_are_pytorchs),
        cmocka_unit_test(an_expanded_input_gives_what_its_copy_does),
        cmocka_unit_test(both_modes_agree_with_finite_differences),
        cmocka_unit_test(ops_on_references_and_in_descriptions_give_the_same),
        cmocka_unit_test(meta_tensors_get_the_same_types_and_shapes),
        cmocka_unit_test(every_op_has_a_case_with_an_empty_input_and_one_without),
    };
    return cmocka_run_group_tests(tests, read_fixtures, free_fixtures);
}
