#include "kernels/ops.h"

#include "kernels/backend.h"
#include "kernels/device.h"

enum { AS_GIVEN = 0, WIDE = 1, PACKED = 2, ALWAYS = 4, WIDE_ON_CPU = 8 };

#define MAP_ROW(op, letters, rule, formula) {#op, letters, .types = (rule)},
#define VIEW_ROW(op, letters) {#op, letters, .view = gw_view_##op},
#define KERNEL_ROW(op, letters, shape, flags)                                                      \
    {#op, letters, .needs = (flags), .rule = gw_shape_rule_##shape},
#define COMPOSED_ROW(op, letters, flags)                                                           \
    {#op, letters, .needs = (flags), .compose = gw_compose_##op},

static const struct row {
    const char *name;
    const char *signature;
    enum { NOT_A_MAP, ANY, REAL, TEST } types;
    int needs;
    gw_view_rule *view;
    gw_shape_rule *rule;
    gw_composition *compose;
} ops[GW_OP_COUNT] = {GW_OPS(MAP_ROW, VIEW_ROW, KERNEL_ROW, COMPOSED_ROW)};

const char *gw_op_name(gw_op op)
{
    return ops[op].name;
}

bool gw_op_is_view(gw_op op)
{
    return ops[op].view != NULL;
}

static bool needs_computing(const gw_tensor *out)
{
    return out && out->count && gw_has_elements(out);
}

/* Gives the result's layout, and leaves in->dtype as the type to compute in. */
static bool shape_map(gw_scope *scope, gw_op op, gw_operands *in, gw_layout *out)
{
    if (ops[op].types == REAL && !gw_dtype_is_float(in->dtype))
        in->dtype = GW_F32;
    *out = (gw_layout){ops[op].types == TEST ? GW_BOOLEAN : in->dtype, in->device, 0, {0}};
    const gw_layout *last = NULL;
    for (size_t i = 0; i < GW_MAX_MAP_ARGS; i++) {
        if (!in->tensor[i])
            continue;
        gw_layout before = *out;
        before.dtype = last ? last->dtype : before.dtype;
        last = gw_operand(in, i);
        if (!gw_layout_broadcast(out, last))
            return gw_layouts_clash(scope, &before, last, "do not broadcast");
    }
    return last || gw_fail(scope, GW_ERR_INVALID, "expected a tensor, got %s",
                           gw_value_describe(in->value[0]));
}

/* So that a 16-bit tensor equals the number that it was made from. */
static void round_numbers(gw_operands *in)
{
    for (size_t i = 0; i < GW_MAX_MAP_ARGS; i++) {
        float number = (float)in->real[i];
        if (in->dtype == GW_F16)
            in->real[i] = gw_from_f16(gw_to_f16(number));
        else if (in->dtype == GW_BF16)
            in->real[i] = gw_from_bf16(gw_to_bf16(number));
    }
}

static bool is_elsewhere(const gw_tensor *operand, const gw_tensor *out)
{
    return operand && operand->layout.device != out->layout.device;
}

/* On the device of `out`. */
static bool compute_map(gw_scope *scope, gw_op op, gw_operands *in, gw_tensor *out)
{
    if (!needs_computing(out))
        return gw_ok(scope);
    const gw_backend *backend = gw_backend_for(out->layout.device);
    if (!is_elsewhere(in->tensor[0], out) && !is_elsewhere(in->tensor[1], out) &&
        !is_elsewhere(in->tensor[2], out)) {
        backend->map(scope, op, in, out);
        return gw_ok(scope);
    }
    gw_scope moving;
    gw_scope_init_child(&moving, scope);
    for (size_t i = 0; i < GW_MAX_MAP_ARGS; i++) {
        if (in->tensor[i])
            gw_operands_replace(in, i, gw_moved(&moving, in->tensor[i], out->layout.device));
    }
    if (gw_ok(&moving))
        backend->map(&moving, op, in, out);
    gw_scope_leave_child(&moving, scope, NULL);
    return gw_ok(scope);
}

static gw_tensor *run_map(gw_scope *scope, gw_op op, gw_operands *in)
{
    gw_layout layout;
    gw_tensor *out = shape_map(scope, op, in, &layout) ? gw_tensor_create(scope, &layout) : NULL;
    if (ops[op].types == TEST)
        round_numbers(in);
    return compute_map(scope, op, in, out) ? out : NULL;
}

static bool prepare(gw_scope *scope, int needs, gw_operands *in)
{
    for (size_t i = 0; i < GW_MAX_OP_ARGS && gw_ok(scope); i++) {
        gw_tensor *tensor = in->tensor[i];
        if (!tensor)
            continue;
        gw_dtype wide = gw_dtype_widened(tensor->layout.dtype);
        if (in->device == GW_DEVICE_META && gw_has_elements(tensor))
            tensor = gw_tensor_outline(scope, &tensor->layout);
        tensor = gw_moved(scope, tensor, in->device);
        if (needs & WIDE && in->tensor[i]->layout.dtype != wide)
            tensor = gw_converted(scope, tensor, wide);
        gw_operands_replace(in, i, needs & PACKED ? gw_packed(scope, tensor) : tensor);
    }
    return gw_ok(scope);
}

static gw_tensor *run_kernel(gw_scope *scope, gw_op op, gw_operands *in)
{
    gw_layout layout = *gw_operand(in, 0);
    layout.device = in->device;
    if (!ops[op].rule(scope, in, &layout))
        return NULL;
    gw_dtype dtype = layout.dtype;
    int needs = ops[op].needs;
    needs |= needs & WIDE_ON_CPU && layout.device == GW_DEVICE_CPU ? WIDE : 0;
    if (needs & WIDE && layout.device != GW_DEVICE_META)
        layout.dtype = gw_dtype_widened(dtype);
    gw_tensor *out = gw_tensor_create(scope, &layout);
    bool runs = needs & ALWAYS ? out && gw_has_elements(out) : needs_computing(out);
    if (runs && prepare(scope, needs, in))
        gw_backend_for(layout.device)->kernels[op](scope, in, out);
    return layout.dtype == dtype ? out : gw_converted(scope, out, dtype);
}

static gw_tensor *run_composed(gw_scope *scope, gw_op op, gw_operands *in)
{
    const gw_tensor *out =
        prepare(scope, ops[op].needs, in) ? (gw_tensor *)ops[op].compose(scope, in) : NULL;
    return ops[op].needs & WIDE ? gw_converted(scope, out, in->dtype) : gw_snapshot(scope, out);
}

gw_value *gw_op_run(gw_scope *scope, gw_op op, gw_args args)
{
    const struct row *row = &ops[op];
    gw_operands in;
    if (!gw_ok(scope))
        return NULL;
    if (row->types != NOT_A_MAP || row->view) {
        if (!gw_operands_read(scope, row->signature, args, &in))
            return NULL;
        gw_tensor *out = row->view ? row->view(scope, &in) : run_map(scope, op, &in);
        return out && (!row->view || gw_tensor_recount(scope, out)) ? &out->value : NULL;
    }
    gw_scope inner; /* its temporaries end with it */
    gw_scope_init_child(&inner, scope);
    gw_tensor *out = NULL;
    if (gw_operands_read(&inner, row->signature, args, &in))
        out = row->compose ? run_composed(&inner, op, &in) : run_kernel(&inner, op, &in);
    return gw_scope_leave_child(&inner, scope, out);
}

bool gw_copy_into(gw_scope *scope, gw_tensor *to, gw_value *from)
{
    gw_operands in;
    return gw_operands_read(scope, ops[GW_OP_copy].signature, GW_ARGS(from), &in) &&
           compute_map(scope, GW_OP_copy, &in, to);
}

static bool read_in_place(gw_scope *scope, gw_op op, gw_tensor *x, gw_value *b, gw_operands *in)
{
    gw_layout result;
    b = gw_if_tensor(b) ? (gw_value *)gw_moved(scope, (gw_tensor *)b, x->layout.device) : b;
    if (!gw_operands_read(scope, "nn", GW_ARGS(&x->value, b), in) ||
        !shape_map(scope, op, in, &result))
        return false;
    if (result.device != x->layout.device || !gw_same_shape(&result, &x->layout) ||
        (op != GW_OP_copy && gw_dtype_category(result.dtype) > gw_dtype_category(x->layout.dtype)))
        return gw_fail(scope, GW_ERR_INVALID, "the result, %s, does not fit in %s",
                       GW_SHOW(&result), GW_SHOW(&x->layout));
    return true;
}

bool gw_op_fits_in_place(gw_scope *scope, gw_op op, gw_tensor *x, gw_value *b)
{
    gw_operands in;
    return read_in_place(scope, op, x, b, &in);
}

bool gw_op_run_in_place(gw_scope *scope, gw_op op, gw_tensor *x, gw_value *b, const char *writer)
{
    gw_operands in;
    if (!read_in_place(scope, op, x, b, &in))
        return false;
    if (in.tensor[1] && in.tensor[1]->root == x->root) /* it must not change while it is read */
        gw_operands_replace(&in, 1, gw_snapshot(scope, in.tensor[1]));
    if (!gw_ok(scope) || !gw_tensor_begin_write(scope, x, writer))
        return false;
    if (op == GW_OP_copy)
        return gw_copy_into(scope, x, in.value[1]);
    return compute_map(scope, op, &in, x);
}
