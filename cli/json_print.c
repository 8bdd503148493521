#include "cli/json.h"

#include "kernels/tensor.h"

#include <float.h>
#include <gradwire/gradwire.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

/* With the fewest digits that read back as the same number, and never looking like an integer. */
static void print_real(double number, bool is_double, FILE *to)
{
    if (!isfinite(number)) {
        fputs(isnan(number) ? "\"nan\"" : number < 0 ? "\"-inf\"" : "\"inf\"", to);
        return;
    }
    char text[40];
    for (int digits = is_double ? DBL_DIG : FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((is_double ? strtod(text, NULL) : strtof(text, NULL)) == number)
            break;
    }
    fprintf(to, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void print_text(gw_scope *scope, const char *text, size_t length, FILE *to)
{
    json_t *string = json_stringn(text, length);
    if (string)
        json_dumpf(string, to, JSON_ENCODE_ANY);
    else
        gw_scope_no_memory(scope);
    json_decref(string);
}

/* Moves `next` past the elements, which have been widened to GW_F64 or GW_I64. */
static void print_rows(gw_dtype dtype, gw_shape shape, const char **next, FILE *to)
{
    if (!shape.rank) {
        if (gw_dtype_is_float(dtype))
            print_real(*(const double *)*next, dtype == GW_F64, to);
        else if (dtype == GW_BOOLEAN)
            fputs(*(const int64_t *)*next ? "true" : "false", to);
        else
            fprintf(to, "%" PRId64, *(const int64_t *)*next);
        *next += sizeof(int64_t);
        return;
    }
    fputc('[', to);
    for (int64_t i = 0; i < shape.dims[0]; i++) {
        fputs(i ? ", " : "", to);
        print_rows(dtype, (gw_shape){shape.rank - 1, shape.dims + 1}, next, to);
    }
    fputc(']', to);
}

static void print_tensor(gw_scope *scope, gw_value *tensor, FILE *to)
{
    gw_dtype dtype = gw_dtype_of(scope, tensor);
    gw_dtype wide = gw_dtype_is_float(dtype) ? GW_F64 : GW_I64;
    if (gw_is_meta(scope, tensor)) {
        fprintf(to, "{\"meta\": %s, \"dtype\": \"%s\"}", GW_SHOW_SHAPE(gw_shape_of(scope, tensor)),
                gw_dtype_name(dtype));
        return;
    }
    const char *elements = gw_tensor_data(scope, gw_cast(scope, tensor, wide), wide);
    if (!elements)
        return;
    fputs("{\"tensor\": ", to);
    print_rows(dtype, gw_shape_of(scope, tensor), &elements, to);
    fprintf(to, ", \"dtype\": \"%s\"}", gw_dtype_name(dtype));
}

/* JSON has only strings for keys, so any other becomes the string of its own JSON. */
static void print_key(gw_scope *scope, gw_value *key, FILE *to)
{
    char *text = NULL;
    size_t length = 0;
    FILE *inner = gw_kind_of(key) == GW_STRING ? to : open_memstream(&text, &length);
    if (!inner) {
        gw_scope_no_memory(scope);
        return;
    }
    gw_value_print_json(scope, key, inner);
    if (inner != to && fclose(inner) == 0)
        print_text(scope, text, length, to);
    free(text);
}

static void print_items(gw_scope *scope, gw_value *sequence, FILE *to)
{
    bool is_map = gw_kind_of(sequence) == GW_MAP;
    gw_args items = gw_items(scope, sequence);
    fputc(is_map ? '{' : '[', to);
    for (size_t i = 0; i < items.count; i++) {
        fputs(!i ? "" : is_map && i % 2 ? ": " : ", ", to);
        (is_map && i % 2 == 0 ? print_key : gw_value_print_json)(scope, items.items[i], to);
    }
    fputc(is_map ? '}' : ']', to);
}

static void print_blob(gw_scope *scope, gw_value *blob, FILE *to)
{
    size_t length;
    const unsigned char *bytes = gw_as_bytes(scope, blob, &length);
    if (gw_kind_of(blob) == GW_STRING) {
        print_text(scope, (const char *)bytes, length, to);
        return;
    }
    fputs("{\"bytes\": \"", to);
    for (size_t i = 0; i < length; i++)
        fprintf(to, "%02x", bytes[i]);
    fputs("\"}", to);
}

void gw_value_print_json(gw_scope *scope, gw_value *value, FILE *to)
{
    if (!gw_ok(scope))
        return;
    switch (gw_kind_of(value)) {
    case GW_NIL:
        fputs("null", to);
        break;
    case GW_BOOL:
        fputs(gw_as_bool(scope, value) ? "true" : "false", to);
        break;
    case GW_INT:
        fprintf(to, "%" PRId64, gw_as_int(scope, value));
        break;
    case GW_FLOAT:
        print_real(gw_as_float(scope, value), true, to);
        break;
    case GW_STRING:
    case GW_BYTES:
        print_blob(scope, value, to);
        break;
    case GW_LIST:
    case GW_MAP:
        print_items(scope, value, to);
        break;
    case GW_TENSOR:
        print_tensor(scope, value, to);
        break;
    case GW_SPARSE:
        fprintf(to, "{\"sparse\": %" PRId64 ", \"indices\": ", gw_sparse_height(scope, value));
        gw_value_print_json(scope, gw_sparse_indices(scope, value), to);
        fputs(", \"values\": ", to);
        print_tensor(scope, gw_sparse_values(scope, value), to);
        fputc('}', to);
        break;
    case GW_REFERENCE:
        fprintf(to, "{\"reference\": \"%s\"}", gw_owner(scope, value)); /* names need no escapes */
        break;
    }
}
