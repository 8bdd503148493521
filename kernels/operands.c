#include "kernels/operands.h"

#include "kernels/device.h"

enum { NUMBER, SCALAR_TENSOR, TENSOR, STANDINGS };

/* PyTorch's promotion: a tensor with no dimensions, and then a number, only count where they are of
 * a higher category than all before them. */
typedef struct promotion {
    bool has[STANDINGS];
    gw_dtype dtype[STANDINGS];
} promotion;

static void promote(promotion *all, int standing, gw_dtype dtype)
{
    all->dtype[standing] = all->has[standing] && all->dtype[standing] != dtype
                               ? gw_dtype_promoted(all->dtype[standing], dtype)
                               : dtype;
    all->has[standing] = true;
}

static void settle(const promotion *all, gw_dtype *dtype)
{
    int category = -1;
    for (int standing = TENSOR; standing >= NUMBER; standing--) {
        if (all->has[standing] && gw_dtype_category(all->dtype[standing]) > category) {
            *dtype = all->dtype[standing];
            category = gw_dtype_category(*dtype);
        }
    }
}

static bool read_number(const gw_value *value, gw_operands *in, size_t at, gw_dtype *dtype)
{
    const gw_scalar *number = (const gw_scalar *)value;
    if (gw_kind_of(value) == GW_FLOAT) {
        in->real[at] = number->real;
        *dtype = GW_F32;
        return true;
    }
    if (gw_kind_of(value) != GW_INT && gw_kind_of(value) != GW_BOOL)
        return false;
    in->integer[at] = value->kind == GW_INT ? number->integer : number->flag;
    in->real[at] = (double)in->integer[at];
    *dtype = value->kind == GW_INT ? GW_I64 : GW_BOOLEAN;
    return true;
}

/* Not from a tensor, as gw_as_int allows: a derivative has only the tensors that it asks for. */
static int64_t read_integer(gw_scope *scope, const gw_value *value)
{
    return gw_if_tensor(value) ? gw_value_expect(scope, value, GW_INT) : gw_as_int(scope, value);
}

static void read_list(gw_scope *scope, const gw_value *value, gw_layout *list)
{
    gw_args sizes = gw_value_expect(scope, value, GW_LIST) ? gw_items(scope, value) : GW_NO_ARGS;
    int64_t dims[GW_MAX_RANK];
    for (size_t i = 0; i < sizes.count && i < GW_MAX_RANK; i++)
        dims[i] = read_integer(scope, sizes.items[i]);
    gw_layout_make(scope, GW_U8, (gw_shape){sizes.count, dims}, list);
}

static void check_type(gw_scope *scope, char letter, const gw_tensor *tensor,
                       const gw_tensor **first_floats)
{
    const gw_layout *layout = &tensor->layout;
    if (letter == 'c' && layout->dtype != GW_BOOLEAN)
        gw_fail(scope, GW_ERR_INVALID, "needs booleans, got %s", GW_SHOW(layout));
    if (letter == 'x' && gw_dtype_category(layout->dtype) != gw_dtype_category(GW_I64))
        gw_fail(scope, GW_ERR_INVALID, "needs integers, got %s", GW_SHOW(layout));
    if (letter != 'f')
        return;
    *first_floats = *first_floats ? *first_floats : tensor;
    if (!gw_dtype_is_float(layout->dtype))
        gw_fail(scope, GW_ERR_INVALID, "needs floating point, got %s", GW_SHOW(layout));
    else if (layout->dtype != (*first_floats)->layout.dtype)
        gw_layouts_clash(scope, &(*first_floats)->layout, layout, "are of different types");
}

static bool is_optional(char letter)
{
    return letter >= 'A' && letter <= 'Z';
}

/* Returns the number of letters, or 0 if the arguments are too few or too many. */
static size_t count_letters(gw_scope *scope, const char *signature, size_t given)
{
    size_t letters = 0;
    size_t least = 0;
    for (; signature[letters] && signature[letters] != '*'; letters++)
        least = is_optional(signature[letters]) ? least : letters + 1;
    size_t most = signature[letters] ? SIZE_MAX : letters;
    if (given >= least && given <= most)
        return letters;
    const char *bound = given < least ? "at least " : "at most ";
    gw_fail(scope, GW_ERR_INVALID, "takes %s%zu arguments, got %zu", least == most ? "" : bound,
            given < least ? least : most, given);
    return 0;
}

static void read_device(gw_scope *scope, gw_args args, gw_operands *in)
{
    bool is_meta = gw_scope_device(scope) == GW_DEVICE_META;
    for (size_t i = 0; i < args.count; i++) {
        const gw_tensor *tensor = gw_if_tensor(args.items[i]);
        gw_device device = tensor ? tensor->layout.device : GW_DEVICE_CPU;
        is_meta |= device == GW_DEVICE_META;
        if (gw_is_gpu(device) && gw_is_gpu(in->device) && device != in->device)
            gw_fail(scope, GW_ERR_INVALID, "its operands are on %s and %s: see gw_to_device",
                    GW_SHOW_DEVICE(in->device), GW_SHOW_DEVICE(device));
        in->device = gw_is_gpu(device) ? device : in->device;
    }
    in->device = is_meta ? GW_DEVICE_META : in->device;
}

bool gw_operands_read(gw_scope *scope, const char *signature, gw_args args, gw_operands *in)
{
    *in = (gw_operands){0};
    size_t letters = gw_ok(scope) ? count_letters(scope, signature, args.count) : 0;
    const gw_tensor *first = NULL;
    const gw_tensor *first_floats = NULL;
    gw_layout *list = in->lists;
    promotion types = {0};
    gw_dtype number_type;
    for (size_t i = 0; i < letters && i < args.count && gw_ok(scope); i++) {
        gw_value *value = args.items[i];
        char letter = (char)(signature[i] | ('a' - 'A'));
        if (is_optional(signature[i]) && gw_kind_of(value) == GW_NIL)
            continue;
        in->value[i] = value;
        if (letter == 'i') {
            in->integer[i] = read_integer(scope, value);
        } else if (letter == 'b') {
            in->integer[i] = gw_as_bool(scope, value);
        } else if (letter == 's') {
            read_list(scope, value, list++);
        } else if (letter == 'r') {
            if (!read_number(value, in, i, &number_type))
                gw_fail(scope, GW_ERR_INVALID, "expected a number, got %s",
                        gw_value_describe(value));
        } else if (letter == 'n' && read_number(value, in, i, &number_type)) {
            promote(&types, NUMBER, number_type);
        } else if ((in->tensor[i] = gw_as_tensor(scope, value))) {
            const gw_layout *layout = gw_operand(in, i);
            first = first ? first : in->tensor[i];
            check_type(scope, letter, in->tensor[i], &first_floats);
            if (letter == 'n')
                promote(&types, layout->rank ? TENSOR : SCALAR_TENSOR, layout->dtype);
            if (letter == 'x' && layout->dtype != GW_I64)
                gw_operands_replace(in, i, gw_converted(scope, in->tensor[i], GW_I64));
        }
    }
    if (letters && signature[letters] == '*')
        in->repeated = (gw_args){args.count - letters + 1, args.items + letters - 1};
    for (size_t i = 0; i < in->repeated.count; i++)
        gw_as_tensor(scope, in->repeated.items[i]);
    in->dtype = first ? first->layout.dtype : GW_F32;
    settle(&types, &in->dtype);
    read_device(scope, args, in);
    return gw_ok(scope);
}
