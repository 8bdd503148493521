#include "base/value.h"

#include "base/text.h"

#include <inttypes.h>

static const char *const kind_names[] = {
    [GW_NIL] = "nil",
    [GW_BOOL] = "a boolean",
    [GW_INT] = "an integer",
    [GW_FLOAT] = "a float",
    [GW_STRING] = "a string",
    [GW_BYTES] = "bytes",
    [GW_LIST] = "a list",
    [GW_MAP] = "a map",
    [GW_TENSOR] = "a tensor",
    [GW_REFERENCE] = "a reference",
    [GW_SPARSE] = "a sparse tensor",
};

void *gw_value_create(gw_scope *scope, gw_kind kind, size_t size, void (*destroy)(void *self))
{
    gw_value *value = gw_scope_create(scope, size, destroy);
    if (value) {
        value->kind = kind;
        value->weight = size + GW_BLOCK_WEIGHT;
    }
    return value;
}

gw_value *gw_nil(gw_scope *scope)
{
    return gw_value_create(scope, GW_NIL, sizeof(gw_value), NULL);
}

gw_value *gw_bool(gw_scope *scope, bool flag)
{
    gw_scalar *scalar = gw_value_create(scope, GW_BOOL, sizeof *scalar, NULL);
    if (scalar)
        scalar->flag = flag;
    return (gw_value *)scalar;
}

gw_value *gw_int(gw_scope *scope, int64_t number)
{
    gw_scalar *scalar = gw_value_create(scope, GW_INT, sizeof *scalar, NULL);
    if (scalar)
        scalar->integer = number;
    return (gw_value *)scalar;
}

gw_value *gw_float(gw_scope *scope, double number)
{
    gw_scalar *scalar = gw_value_create(scope, GW_FLOAT, sizeof *scalar, NULL);
    if (scalar)
        scalar->real = number;
    return (gw_value *)scalar;
}

gw_blob *gw_blob_create(gw_scope *scope, gw_kind kind, size_t length)
{
    if (length > SIZE_MAX / 2)
        return gw_scope_no_memory(scope);
    gw_blob *blob = gw_value_create(scope, kind, sizeof *blob + length + 1, NULL);
    if (blob)
        blob->length = length;
    return blob;
}

static gw_value *make_blob(gw_scope *scope, gw_kind kind, const void *bytes, size_t length)
{
    if (!bytes && length)
        return gw_fail(scope, GW_ERR_INVALID, "expected %zu bytes, got NULL", length);
    gw_blob *blob = gw_blob_create(scope, kind, length);
    if (blob && length)
        memcpy(blob->bytes, bytes, length);
    return (gw_value *)blob;
}

gw_value *gw_string_from(gw_scope *scope, const char *text, size_t length)
{
    if (!gw_text_is_utf8(text, length))
        return gw_fail(scope, GW_ERR_INVALID, "a string must be UTF-8; send other text as bytes");
    return make_blob(scope, GW_STRING, text, length);
}

gw_value *gw_string(gw_scope *scope, const char *text)
{
    if (!text)
        return gw_fail(scope, GW_ERR_INVALID, "expected text, got NULL");
    return gw_string_from(scope, text, strlen(text));
}

gw_value *gw_bytes(gw_scope *scope, const void *bytes, size_t length)
{
    return make_blob(scope, GW_BYTES, bytes, length);
}

size_t gw_weigh(gw_args values)
{
    const size_t most = (size_t)1 << 40;
    size_t total = 0;
    for (size_t i = 0; i < values.count && total < most; i++)
        total += values.items[i]->weight;
    return total < most ? total : most;
}

static void destroy_sequence(void *self)
{
    gw_sequence *sequence = self;
    for (size_t i = 0; i < sequence->count; i++)
        gw_release(sequence->items[i]);
}

gw_value *gw_sequence_create(gw_scope *scope, gw_kind kind, gw_args items)
{
    if (!gw_values_present(scope, items))
        return NULL;
    int deepest = 0;
    for (size_t i = 0; i < items.count; i++)
        deepest = items.items[i]->nesting > deepest ? items.items[i]->nesting : deepest;
    if (deepest >= GW_MAX_NESTING)
        return gw_fail(scope, GW_ERR_LIMIT, "lists and maps nest at most %d deep", GW_MAX_NESTING);

    size_t size = sizeof(gw_sequence) + items.count * sizeof(gw_value *);
    gw_sequence *sequence = gw_value_create(scope, kind, size, destroy_sequence);
    if (!sequence)
        return NULL;
    sequence->value.nesting = kind == GW_SPARSE ? 0 : deepest + 1;
    sequence->value.weight += gw_weigh(items);
    sequence->count = items.count;
    for (size_t i = 0; i < items.count; i++)
        sequence->items[i] = gw_keep(items.items[i]);
    return &sequence->value;
}

gw_value *gw_list(gw_scope *scope, gw_args items)
{
    return gw_sequence_create(scope, GW_LIST, items);
}

gw_value *gw_map(gw_scope *scope, gw_args keys_and_values)
{
    if (keys_and_values.count % 2)
        return gw_fail(scope, GW_ERR_INVALID, "a map takes keys and values in turn; got %zu items",
                       keys_and_values.count);
    return gw_sequence_create(scope, GW_MAP, keys_and_values);
}

gw_kind gw_kind_of(const gw_value *value)
{
    return value ? value->kind : GW_NIL;
}

const char *gw_value_describe(const gw_value *value)
{
    return value ? kind_names[value->kind] : "NULL";
}

bool gw_value_expect(gw_scope *scope, const gw_value *value, gw_kind kind)
{
    if (value && value->kind == kind)
        return gw_ok(scope);
    gw_fail(scope, GW_ERR_INVALID, "expected %s, got %s", kind_names[kind],
            gw_value_describe(value));
    return false;
}

bool gw_values_present(gw_scope *scope, gw_args values)
{
    for (size_t i = 0; i < values.count; i++) {
        if (!values.items || !values.items[i]) {
            gw_fail(scope, GW_ERR_INVALID, "value %zu of %zu is NULL; gw_nil stands for nothing",
                    i + 1, values.count);
            return false;
        }
    }
    return gw_ok(scope);
}

bool gw_as_bool(gw_scope *scope, const gw_value *value)
{
    return gw_value_expect(scope, value, GW_BOOL) && ((const gw_scalar *)value)->flag;
}

const char *gw_as_string(gw_scope *scope, const gw_value *value)
{
    if (!gw_value_expect(scope, value, GW_STRING))
        return "";
    const gw_blob *blob = (const gw_blob *)value;
    if (strlen(blob->bytes) == blob->length)
        return blob->bytes;
    gw_fail(scope, GW_ERR_INVALID, "the string holds a NUL; read it with gw_as_bytes");
    return "";
}

const void *gw_as_bytes(gw_scope *scope, const gw_value *value, size_t *length)
{
    bool readable =
        gw_value_expect(scope, value, gw_kind_of(value) == GW_STRING ? GW_STRING : GW_BYTES);
    const gw_blob *blob = (const gw_blob *)value;
    if (length)
        *length = readable ? blob->length : 0;
    return readable ? blob->bytes : NULL;
}

gw_args gw_items(gw_scope *scope, const gw_value *list_or_map)
{
    if (!gw_value_expect(scope, list_or_map, gw_kind_of(list_or_map) == GW_MAP ? GW_MAP : GW_LIST))
        return GW_NO_ARGS;
    const gw_sequence *sequence = (const gw_sequence *)list_or_map;
    return (gw_args){sequence->count, sequence->items};
}

gw_value *gw_arg(gw_scope *scope, gw_args args, size_t index)
{
    if (index >= args.count)
        return gw_fail(scope, GW_ERR_INVALID, "expected at least %zu values, got %zu", index + 1,
                       args.count);
    return gw_ok(scope) ? args.items[index] : NULL;
}

gw_value *gw_get_if_there(const gw_value *map, const char *key)
{
    if (gw_kind_of(map) != GW_MAP)
        return NULL;
    gw_args items = {((const gw_sequence *)map)->count, ((const gw_sequence *)map)->items};
    for (size_t i = 0; i < items.count; i += 2) {
        const gw_blob *name = (const gw_blob *)items.items[i];
        if (name->value.kind == GW_STRING && name->length == strlen(key) &&
            strcmp(name->bytes, key) == 0)
            return items.items[i + 1];
    }
    return NULL;
}

gw_value *gw_get(gw_scope *scope, const gw_value *map, const char *key)
{
    if (!key)
        return gw_fail(scope, GW_ERR_INVALID, "expected a key, got NULL");
    if (!gw_value_expect(scope, map, GW_MAP))
        return NULL;
    gw_value *found = gw_get_if_there(map, key);
    return found ? found : gw_fail(scope, GW_ERR_NOT_FOUND, "the map has no key '%s'", key);
}

int64_t gw_int_in(gw_scope *scope, const gw_value *map, const char *key, int64_t low, int64_t high)
{
    gw_value *found = gw_get(scope, map, key);
    int64_t number = gw_int_arg(scope, GW_ARGS(found), 0, low, high);
    if (found)
        gw_error_locate(&scope->error, "%s", key);
    return number;
}

gw_args gw_list_in(gw_scope *scope, const gw_value *map, const char *key)
{
    return gw_list_arg(scope, GW_ARGS(gw_get(scope, map, key)), 0);
}

gw_value *gw_map_tensors(gw_scope *scope, gw_value *value, gw_transform *transform, void *data)
{
    if (!transform)
        return gw_fail(scope, GW_ERR_INVALID, "the transform is NULL");
    if (!gw_values_present(scope, GW_ARGS(value)))
        return NULL;
    if (value->kind == GW_TENSOR || value->kind == GW_SPARSE)
        return transform(scope, value, data);
    if (value->kind != GW_LIST && value->kind != GW_MAP)
        return gw_keep_in(scope, value);
    gw_args items = gw_items(scope, value);
    gw_row mapped = {.scope = scope};
    for (size_t i = 0; i < items.count && gw_ok(scope); i++) {
        bool is_key = value->kind == GW_MAP && i % 2 == 0;
        gw_row_add(&mapped, is_key ? items.items[i]
                                   : gw_map_tensors(scope, items.items[i], transform, data));
    }
    return gw_sequence_create(scope, value->kind, gw_row_args(&mapped));
}

gw_value *gw_keep(gw_value *value)
{
    return gw_object_retain(value);
}

void gw_release(gw_value *value)
{
    gw_object_release(value);
}

gw_value *gw_keep_in(gw_scope *scope, gw_value *value)
{
    return value ? gw_scope_own(scope, gw_keep(value)) : NULL;
}

int64_t gw_int_arg(gw_scope *scope, gw_args args, size_t index, int64_t low, int64_t high)
{
    const gw_value *value = gw_arg(scope, args, index);
    if (!gw_value_expect(scope, value, GW_INT))
        return low;
    int64_t number = ((const gw_scalar *)value)->integer;
    if (number >= low && number <= high)
        return number;
    gw_fail(scope, GW_ERR_INVALID, "expected %" PRId64 " to %" PRId64 ", got %" PRId64, low, high,
            number);
    return low;
}

const char *gw_string_arg(gw_scope *scope, gw_args args, size_t index)
{
    return gw_as_string(scope, gw_arg(scope, args, index));
}

gw_args gw_list_arg(gw_scope *scope, gw_args args, size_t index)
{
    return gw_items(scope, gw_arg(scope, args, index));
}

void gw_row_add(gw_row *row, gw_value *value)
{
    if (row->count == row->capacity) {
        size_t capacity = row->capacity ? row->capacity * 2 : 8;
        gw_value **items = gw_scope_allocate(row->scope, capacity, sizeof(gw_value *));
        if (!items)
            return;
        if (row->count)
            memcpy(items, row->items, row->count * sizeof(gw_value *));
        row->items = items;
        row->capacity = capacity;
    }
    row->items[row->count++] = value;
}

void gw_row_extend(gw_row *row, gw_args values)
{
    for (size_t i = 0; i < values.count; i++)
        gw_row_add(row, values.items[i]);
}

void gw_row_put(gw_row *row, const char *key, gw_value *value)
{
    gw_row_extend(row, GW_ARGS(gw_string(row->scope, key), value));
}
