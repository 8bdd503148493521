/* The gradient check. It holds one input's Jacobian at a time, as [input element][result element].
 */
#include "autograd/recording.h"
#include "base/options.h"
#include "kernels/device.h"

#include <gradwire/autograd.h>
#include <gradwire/factories.h>
#include <gradwire/ops.h>
#include <gradwire/views.h>
#include <math.h>

enum { MOST_PAIRS = 1 << 24 };

typedef struct check {
    gw_function *function;
    void *data;
    gw_check_options options;
    gw_args inputs;
    size_t which;
    gw_layout result;
    size_t result_count;
    double *differences;
} check;

static const gw_tensor *input_of(const check *all)
{
    return (const gw_tensor *)all->inputs.items[all->which];
}

static gw_value *evaluate(gw_scope *scope, const check *all, gw_value *input)
{
    gw_row args = {.scope = scope};
    for (size_t i = 0; i < all->inputs.count; i++)
        gw_row_add(&args, i == all->which ? input : all->inputs.items[i]);
    gw_value *result = gw_ok(scope) ? all->function(scope, gw_row_args(&args), all->data) : NULL;
    const gw_tensor *tensor = gw_as_tensor(scope, result);
    if (tensor && tensor->layout.dtype != GW_F64)
        return gw_fail(scope, GW_ERR_INVALID, "the result must be f64, not %s",
                       GW_SHOW(&tensor->layout));
    if (tensor && all->differences && !gw_same_shape(&tensor->layout, &all->result))
        gw_layouts_clash(scope, &all->result, &tensor->layout, "both came as the result");
    return gw_ok(scope) ? result : NULL;
}

/* All zeros but for one element. */
static gw_value *spike(gw_scope *scope, const gw_layout *layout, size_t index, double height)
{
    gw_layout here = *layout;
    here.device = GW_DEVICE_CPU;
    gw_tensor *tensor = gw_tensor_zeros(scope, &here);
    if (tensor)
        ((double *)gw_elements(tensor))[index] = height;
    return (gw_value *)gw_moved(scope, tensor, layout->device);
}

/* Zeros for nil. */
static const double *read_slopes(gw_scope *scope, gw_value *slopes, const gw_layout *layout)
{
    slopes = gw_kind_of(slopes) == GW_NIL ? (gw_value *)gw_tensor_zeros(scope, layout) : slopes;
    return gw_tensor_data(scope, gw_to_dense(scope, slopes), GW_F64);
}

static void compare(gw_scope *scope, const check *all, size_t element, size_t output,
                    const char *mode, double slope)
{
    double expected = all->differences[element * all->result_count + output];
    if (!(fabs(slope - expected) <=
          all->options.absolute_tolerance + all->options.relative_tolerance * fabs(expected)))
        gw_fail(
            scope, GW_ERR_FAILED,
            "for element %zu of the result by element %zu of input %zu, %s gives %.9g and finite "
            "differences give %.9g",
            output, element, all->which, mode, slope, expected);
}

static void take_differences(gw_scope *scope, const check *all, size_t element)
{
    gw_value *input = all->inputs.items[all->which];
    gw_value *step = spike(scope, &input_of(all)->layout, element, all->options.step);
    const double *above =
        gw_tensor_data(scope, evaluate(scope, all, gw_add(scope, input, step)), GW_F64);
    const double *below =
        gw_tensor_data(scope, evaluate(scope, all, gw_sub(scope, input, step)), GW_F64);
    for (size_t i = 0; above && below && i < all->result_count; i++)
        all->differences[element * all->result_count + i] =
            (above[i] - below[i]) / (2 * all->options.step);
}

static void check_tangents(gw_scope *scope, const check *all, size_t element)
{
    gw_value *dual = gw_dual(scope, all->inputs.items[all->which],
                             spike(scope, &input_of(all)->layout, element, 1));
    const double *slopes =
        read_slopes(scope, gw_tangent(scope, evaluate(scope, all, dual)), &all->result);
    for (size_t i = 0; slopes && i < all->result_count; i++)
        compare(scope, all, element, i, "forward mode", slopes[i]);
}

static void check_backward(gw_scope *scope, const check *all, size_t output)
{
    gw_context_open(scope);
    gw_value *leaf = gw_require_grad(scope, all->inputs.items[all->which]);
    gw_value *result = evaluate(scope, all, leaf);
    if (result && gw_has_gradient(scope, (gw_tensor *)gw_clone(scope, result)))
        gw_backward_from(
            scope, GW_ARGS(result),
            &GW_BACKWARD_OPTIONS(.gradients = GW_ARGS(spike(scope, &all->result, output, 1))));
    const double *slopes = read_slopes(scope, gw_gradient(scope, leaf), &input_of(all)->layout);
    for (size_t i = 0; slopes && i < input_of(all)->count; i++)
        compare(scope, all, i, output, "backward", slopes[i]);
}

static void for_each(gw_scope *scope, const check *all, size_t count,
                     void (*run)(gw_scope *, const check *, size_t))
{
    for (size_t i = 0; i < count && gw_ok(scope); i++) {
        gw_scope trial;
        gw_scope_init_child(&trial, scope);
        run(&trial, all, i);
        gw_scope_leave_child(&trial, scope, NULL);
    }
}

static void check_input(gw_scope *scope, const check *given, size_t which)
{
    check all = *given;
    all.which = which;
    const gw_tensor *input = gw_if_tensor(all.inputs.items[which]);
    if (!input || !gw_dtype_is_float(input->layout.dtype))
        return;
    gw_tensor_data(scope, all.inputs.items[which], GW_F64);
    gw_error_locate(&scope->error, "input %zu", which);
    const gw_tensor *result =
        gw_as_real(scope, evaluate(scope, &all, gw_clone(scope, all.inputs.items[which])));
    if (!result)
        return;
    all.result = result->layout;
    all.result_count = result->count;
    if (result->count && input->count > MOST_PAIRS / result->count)
        gw_fail(scope, GW_ERR_LIMIT, "%s by %s is over %d pairs", GW_SHOW(&result->layout),
                GW_SHOW(&input->layout), MOST_PAIRS);
    all.differences = gw_scope_allocate(scope, input->count * result->count, sizeof(double));
    for_each(scope, &all, input->count, take_differences);
    for_each(scope, &all, result->count, check_backward);
    for_each(scope, &all, all.options.forward_mode ? input->count : 0, check_tangents);
}

void gw_check_gradients(gw_scope *scope, gw_function *function, gw_args inputs, void *data,
                        const gw_check_options *options)
{
    if (!gw_ok(scope))
        return;
    gw_scope aside;
    gw_scope_init_aside(&aside, scope);
    check all = {function, data, GW_CHECK_OPTIONS(), .inputs = inputs};
    gw_options_read(&all.options, options, "GW_CHECK_OPTIONS", &aside.error);
    bool has_floats = false;
    gw_values_present(&aside, inputs);
    for (size_t i = 0; gw_ok(&aside) && i < inputs.count; i++) {
        const gw_tensor *input = gw_if_tensor(inputs.items[i]);
        has_floats |= input && gw_dtype_is_float(input->layout.dtype);
    }
    if (!function || !has_floats)
        gw_fail(&aside, GW_ERR_INVALID, "it needs a function, and an f64 tensor among the inputs");
    if (!(all.options.step > 0))
        gw_fail(&aside, GW_ERR_INVALID, "the step cannot be %g", all.options.step);
    for_each(&aside, &all, inputs.count, check_input);
    gw_error_locate(&aside.error, "gradient check");
    gw_scope_leave_child(&aside, scope, NULL);
}
