#include "kernels/ops.h"

#include "kernels/backend.h"
#include "kernels/shapes.h"

#include <string.h>

#define GW_OP_ROW(name, signature, rule) {#name, signature, gw_shape_rule_##rule},
static const struct {
    const char *name;
    const char *signature;
    gw_shape_rule *rule;
} ops[GW_OP_COUNT] = {GW_OPS(GW_OP_ROW)};

const char *gw_op_name(gw_op op)
{
    return ops[op].name;
}

const gw_backend *gw_backend_for(gw_device device)
{
    static const gw_backend *const backends[GW_DEVICE_COUNT] = {[GW_DEVICE_CPU] = &gw_cpu_backend};
    return backends[device];
}

static const gw_tensor *read_floats(gw_scope *scope, const gw_value *value, const gw_tensor *first)
{
    const gw_tensor *tensor = gw_as_tensor(scope, value);
    if (tensor && !gw_dtype_is_float(tensor->layout.dtype))
        gw_fail(scope, GW_ERR_INVALID, "needs floating point, got %s", GW_SHOW(&tensor->layout));
    else if (tensor && tensor->layout.dtype != first->layout.dtype)
        gw_fail(scope, GW_ERR_INVALID, "%s and %s are of different types", GW_SHOW(&first->layout),
                GW_SHOW(&tensor->layout));
    return tensor;
}

static const gw_tensor *read_indices(gw_scope *scope, const gw_value *value)
{
    const gw_tensor *tensor = gw_as_tensor(scope, value);
    if (tensor && (tensor->layout.dtype != GW_I64 || tensor->layout.rank != 1))
        gw_fail(scope, GW_ERR_INVALID, "needs a vector of i64, got %s", GW_SHOW(&tensor->layout));
    return tensor;
}

static void read_shape(gw_scope *scope, const gw_value *value, gw_dtype dtype, gw_layout *shape)
{
    gw_args sizes = gw_items(scope, value);
    int64_t dims[GW_MAX_RANK];
    for (size_t i = 0; i < sizes.count && i < GW_MAX_RANK; i++)
        dims[i] = gw_as_int(scope, sizes.items[i]);
    gw_layout_make(scope, dtype, (gw_shape){sizes.count, dims}, shape);
}

static bool read_operands(gw_scope *scope, const char *signature, gw_args args, gw_operands *in)
{
    if (args.count != strlen(signature))
        return gw_fail(scope, GW_ERR_INVALID, "takes %zu arguments, got %zu", strlen(signature),
                       args.count);
    if (!gw_values_present(scope, args))
        return false;
    bool number_first = signature[0] == 'n' && args.items[0]->kind != GW_TENSOR;
    const gw_tensor *first = gw_as_tensor(scope, args.items[number_first]);
    if (!first || (signature[0] != 't' && !read_floats(scope, &first->value, first)))
        return false;

    for (size_t i = 0; i < args.count && gw_ok(scope); i++) {
        const gw_value *value = args.items[i];
        char letter = signature[i];
        if (letter == 't')
            in->tensor[i] = gw_as_tensor(scope, value);
        else if (letter == 'x')
            in->tensor[i] = read_indices(scope, value);
        else if (letter == 'i')
            in->integer[i] = gw_as_int(scope, value);
        else if (letter == 'b')
            in->integer[i] = gw_as_bool(scope, value);
        else if (letter == 's')
            read_shape(scope, value, first->layout.dtype, &in->shape);
        else if (letter == 'n' && (value->kind == GW_INT || value->kind == GW_FLOAT))
            in->tensor[i] = gw_tensor_scalar(scope, first->layout.dtype, gw_as_float(scope, value));
        else if (letter != 'o' || value->kind != GW_NIL)
            in->tensor[i] = read_floats(scope, value, first);
    }
    return gw_ok(scope);
}

static gw_tensor *run(gw_scope *scope, gw_op op, gw_args args)
{
    gw_operands in = {0};
    gw_layout layout;
    if (!read_operands(scope, ops[op].signature, args, &in) || !ops[op].rule(scope, &in, &layout))
        return NULL;
    gw_kernel *kernel = gw_backend_for(layout.device)->kernels[op];
    if (!kernel)
        return gw_tensor_over(scope, &layout, in.tensor[0]->buffer);
    gw_tensor *out = gw_tensor_create(scope, &layout);
    if (out && out->count)
        kernel(scope, &in, out);
    return out;
}

gw_value *gw_op_run(gw_scope *scope, gw_op op, gw_args args)
{
    if (!gw_ok(scope))
        return NULL;
    gw_tensor *out = run(scope, op, args);
    gw_error_locate(&scope->error, "%s", ops[op].name);
    return gw_ok(scope) ? (gw_value *)out : NULL;
}
