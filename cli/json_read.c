#include "cli/json.h"

#include "kernels/tensor.h"

#include <gradwire/factories.h>
#include <gradwire/ops.h>
#include <jansson.h>
#include <string.h>

static gw_dtype read_dtype(gw_scope *scope, const json_t *name)
{
    gw_dtype dtype = name ? gw_dtype_named(json_string_value(name)) : GW_F32;
    if ((int)dtype != GW_DTYPE_COUNT)
        return dtype;
    gw_fail(scope, GW_ERR_INVALID, "\"dtype\" must name a type, such as \"f32\" or \"i64\"");
    return GW_F32;
}

/* Whole numbers stay whole on their way, since a double would round the largest. */
typedef struct elements {
    gw_dtype dtype;
    GW_ARRAY(union {
        int64_t whole;
        double real;
    }) read;
} elements;

static void read_elements(gw_scope *scope, const json_t *rows, gw_shape shape, elements *out)
{
    if (json_array_size(rows) != (size_t)(shape.rank ? shape.dims[0] : 0) ||
        json_is_array(rows) != (shape.rank > 0)) {
        gw_fail(scope, GW_ERR_INVALID, "the tensor's rows are not all of one length");
    } else if (shape.rank) {
        for (size_t i = 0; i < json_array_size(rows) && gw_ok(scope); i++)
            read_elements(scope, json_array_get(rows, i),
                          (gw_shape){shape.rank - 1, shape.dims + 1}, out);
    } else if (!GW_RESERVE(out->read, 1)) {
        gw_scope_no_memory(scope);
    } else if (out->dtype == GW_F64 && json_is_number(rows)) {
        out->read.items[out->read.count++].real = json_number_value(rows);
    } else if (out->dtype == GW_I64 && (json_is_integer(rows) || json_is_boolean(rows))) {
        out->read.items[out->read.count++].whole = json_integer_value(rows) + json_is_true(rows);
    } else {
        gw_fail(scope, GW_ERR_INVALID, "the tensor's elements must be %snumbers",
                out->dtype == GW_I64 ? "whole " : "");
    }
}

static void check_range(gw_scope *scope, gw_value *narrowed, const elements *given)
{
    const int64_t *kept = gw_tensor_data(scope, gw_cast(scope, narrowed, GW_I64), GW_I64);
    for (size_t i = 0; kept && i < given->read.count; i++) {
        if (kept[i] != given->read.items[i].whole)
            gw_fail(scope, GW_ERR_INVALID, "%lld does not fit the tensor's type",
                    (long long)given->read.items[i].whole);
    }
}

static gw_value *read_tensor(gw_scope *scope, const json_t *rows, gw_dtype dtype)
{
    int64_t dims[GW_MAX_RANK];
    gw_shape shape = {0, dims};
    for (const json_t *row = rows; json_is_array(row); row = json_array_get(row, 0)) {
        if (shape.rank == GW_MAX_RANK)
            return gw_fail(scope, GW_ERR_LIMIT, "a tensor has at most %d dimensions", GW_MAX_RANK);
        dims[shape.rank++] = (int64_t)json_array_size(row);
    }
    elements all = {.dtype = gw_dtype_is_float(dtype) ? GW_F64 : GW_I64};
    read_elements(scope, rows, shape, &all);
    gw_value *tensor =
        gw_cast(scope, gw_tensor_from(scope, all.dtype, shape, all.read.items), dtype);
    if (all.dtype == GW_I64)
        check_range(scope, tensor, &all);
    GW_CLEAR(all.read);
    return tensor;
}

static gw_value *read_value(gw_scope *scope, json_t *json);

static gw_value *read_object(gw_scope *scope, json_t *object)
{
    const json_t *rows = json_object_get(object, "tensor");
    const json_t *dtype = json_object_get(object, "dtype");
    if (rows && json_object_size(object) == (dtype ? 2U : 1U))
        return read_tensor(scope, rows, read_dtype(scope, dtype));
    gw_row items = {.scope = scope};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        gw_row_add(&items, gw_string(scope, json_object_iter_key(at)));
        gw_row_add(&items, read_value(scope, json_object_iter_value(at)));
    }
    return gw_map(scope, gw_row_args(&items));
}

static gw_value *read_value(gw_scope *scope, json_t *json)
{
    gw_row items = {.scope = scope};
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        return read_object(scope, json);
    case JSON_ARRAY:
        for (size_t i = 0; i < json_array_size(json); i++)
            gw_row_add(&items, read_value(scope, json_array_get(json, i)));
        return gw_list(scope, gw_row_args(&items));
    case JSON_STRING:
        return gw_string_from(scope, json_string_value(json), json_string_length(json));
    case JSON_INTEGER:
        return gw_int(scope, json_integer_value(json));
    case JSON_REAL:
        return gw_float(scope, json_real_value(json));
    case JSON_NULL:
        return gw_nil(scope);
    default:
        return gw_bool(scope, json_is_true(json));
    }
}

gw_value *gw_value_from_json(gw_scope *scope, const char *text)
{
    json_error_t mistake;
    json_t *json =
        json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &mistake);
    if (!json)
        return gw_fail(scope, GW_ERR_INVALID, "it is not JSON%s: %s",
                       strchr("[{\"-0123456789 ", *text) ? "" : " (write text as '\"text\"')",
                       mistake.text);
    gw_value *value = read_value(scope, json);
    json_decref(json);
    return value;
}
