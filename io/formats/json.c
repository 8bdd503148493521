#include "io/formats/json.h"

#include "kernels/tensor.h"

#include <gradwire/factories.h>
#include <jansson.h>
#include <math.h>
#include <sodium.h>

enum { BASE64 = sodium_base64_VARIANT_ORIGINAL };

/* Jansson's constructors take over what they are given, and give NULL for NULL. */

static json_t *to_json(gw_scope *scope, gw_value *value);

static json_t *to_base64(gw_scope *scope, const void *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, BASE64);
    char *text = gw_scope_allocate(scope, size, 1);
    return text ? json_string(sodium_bin2base64(text, size, bytes, length, BASE64)) : NULL;
}

static json_t *to_array(gw_scope *scope, gw_args items)
{
    json_t *array = json_array();
    for (size_t i = 0; i < items.count && gw_ok(scope); i++) {
        if (json_array_append_new(array, to_json(scope, items.items[i])) != 0)
            gw_scope_no_memory(scope);
    }
    return array;
}

static json_t *to_object(gw_scope *scope, gw_args items)
{
    json_t *object = json_object();
    for (size_t i = 0; i < items.count && gw_ok(scope); i += 2) {
        const gw_blob *key = (const gw_blob *)items.items[i];
        if (key->value.kind != GW_STRING || strlen(key->bytes) != key->length ||
            *key->bytes == '$' || json_object_get(object, key->bytes)) {
            json_decref(object);
            return json_pack("{so}", "$map", to_array(scope, items));
        }
        if (json_object_set_new(object, key->bytes, to_json(scope, items.items[i + 1])) != 0)
            gw_scope_no_memory(scope);
    }
    return object;
}

static json_t *tensor_to_json(gw_scope *scope, gw_value *value)
{
    const gw_tensor *tensor = gw_packed(scope, gw_as_readable(scope, value));
    if (!tensor)
        return NULL;
    gw_dtype dtype = tensor->layout.dtype;
    return json_pack("{s[soo]}", "$tensor", gw_dtype_name(dtype),
                     to_json(scope, gw_shape_to_list(scope, gw_layout_shape(&tensor->layout))),
                     to_base64(scope, gw_elements(tensor), tensor->count * gw_dtype_size(dtype)));
}

static json_t *to_json(gw_scope *scope, gw_value *value)
{
    const gw_scalar *scalar = (const gw_scalar *)value;
    const gw_blob *blob = (const gw_blob *)value;
    switch (gw_kind_of(value)) {
    case GW_NIL:
        return json_null();
    case GW_BOOL:
        return json_boolean(scalar->flag);
    case GW_INT:
        return json_integer(scalar->integer);
    case GW_FLOAT:
        return isfinite(scalar->real) ? json_real(scalar->real)
                                      : json_pack("{ss}", "$float",
                                                  isnan(scalar->real) ? "nan"
                                                  : scalar->real < 0  ? "-inf"
                                                                      : "inf");
    case GW_STRING:
        return json_stringn(blob->bytes, blob->length);
    case GW_BYTES:
        return json_pack("{so}", "$bytes", to_base64(scope, blob->bytes, blob->length));
    case GW_LIST:
        return to_array(scope, gw_items(scope, value));
    case GW_MAP:
        return to_object(scope, gw_items(scope, value));
    case GW_TENSOR:
        return tensor_to_json(scope, value);
    default:
        gw_fail(scope, GW_ERR_INVALID, "%s cannot be stored", gw_value_describe(value));
        return NULL;
    }
}

char *gw_json_write(gw_scope *scope, gw_value *value, bool is_indented)
{
    json_t *json = gw_ok(scope) ? to_json(scope, value) : NULL;
    size_t flags = JSON_ENCODE_ANY | (is_indented ? JSON_INDENT(1) : JSON_COMPACT);
    size_t length = json && gw_ok(scope) ? json_dumpb(json, NULL, 0, flags) : 0;
    char *text = length ? gw_scope_allocate(scope, length + 1, 1) : NULL;
    if (!text || json_dumpb(json, text, length, flags) != length)
        text = gw_scope_no_memory(scope);
    json_decref(json);
    return text;
}

static gw_value *from_json(gw_scope *scope, json_t *json, int depth);

static gw_value *from_base64(gw_scope *scope, const json_t *text)
{
    size_t size = json_string_length(text);
    size_t length = 0;
    unsigned char *bytes = gw_scope_allocate(scope, size + 1, 1);
    if (!bytes || !json_is_string(text) ||
        sodium_base642bin(bytes, size, json_string_value(text), size, NULL, &length, NULL, BASE64))
        return gw_fail(scope, GW_ERR_INVALID, "expected base64");
    return gw_bytes(scope, bytes, length);
}

static gw_args from_array(gw_scope *scope, const json_t *array, int depth)
{
    gw_row items = {.scope = scope};
    for (size_t i = 0; i < json_array_size(array) && gw_ok(scope); i++)
        gw_row_add(&items, from_json(scope, json_array_get(array, i), depth + 1));
    return gw_row_args(&items);
}

static gw_value *tensor_from_json(gw_scope *scope, const json_t *fields)
{
    gw_layout layout = {.dtype = gw_dtype_named(json_string_value(json_array_get(fields, 0)))};
    size_t count = 0;
    size_t length = 0;
    gw_layout_read_shape(scope, &layout,
                         from_array(scope, json_array_get(fields, 1), GW_MAX_NESTING - 1));
    const void *bytes = gw_as_bytes(scope, from_base64(scope, json_array_get(fields, 2)), &length);
    if ((int)layout.dtype == GW_DTYPE_COUNT || !gw_layout_count(scope, &layout, &count) ||
        count * gw_dtype_size(layout.dtype) != length)
        return gw_fail(scope, GW_ERR_INVALID, "a tensor's type, shape and bytes do not agree");
    return gw_tensor_from(scope, layout.dtype, gw_layout_shape(&layout), bytes);
}

static gw_value *from_marked(gw_scope *scope, const char *mark, json_t *content, int depth)
{
    const char *text = json_is_string(content) ? json_string_value(content) : "";
    if (strcmp(mark, "$float") == 0 && strcmp(text, "nan") == 0)
        return gw_float(scope, NAN);
    if (strcmp(mark, "$float") == 0 && strcmp(text + (*text == '-'), "inf") == 0)
        return gw_float(scope, *text == '-' ? -INFINITY : INFINITY);
    if (strcmp(mark, "$bytes") == 0)
        return from_base64(scope, content);
    if (strcmp(mark, "$map") == 0 && json_is_array(content))
        return gw_map(scope, from_array(scope, content, depth));
    if (strcmp(mark, "$tensor") == 0)
        return tensor_from_json(scope, content);
    return gw_fail(scope, GW_ERR_INVALID, "\"%s\" is unknown or malformed", mark);
}

static gw_value *from_object(gw_scope *scope, json_t *object, int depth)
{
    gw_row items = {.scope = scope};
    for (void *at = json_object_iter(object); at && gw_ok(scope);
         at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (*key == '$' && json_object_size(object) == 1)
            return from_marked(scope, key, json_object_iter_value(at), depth);
        gw_row_add(&items, gw_string(scope, key));
        gw_row_add(&items, from_json(scope, json_object_iter_value(at), depth + 1));
    }
    return gw_map(scope, gw_row_args(&items));
}

static gw_value *from_json(gw_scope *scope, json_t *json, int depth)
{
    if (depth > GW_MAX_NESTING)
        return gw_fail(scope, GW_ERR_LIMIT, "it is nested over %d deep", GW_MAX_NESTING);
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        return from_object(scope, json, depth);
    case JSON_ARRAY:
        return gw_list(scope, from_array(scope, json, depth));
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

gw_value *gw_json_read(gw_scope *scope, const char *text, size_t length)
{
    json_error_t mistake = {0};
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
    json_t *json = gw_ok(scope) ? json_loadb(text, length, flags, &mistake) : NULL;
    if (!json)
        return gw_fail(scope, GW_ERR_INVALID, "it is not JSON: line %d: %s", mistake.line,
                       mistake.text);
    gw_value *value = from_json(scope, json, 0);
    json_decref(json);
    return value;
}
