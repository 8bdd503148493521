#include "io/formats/safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <jansson.h>

#define METADATA "__metadata__"

enum { LENGTH_SIZE = sizeof(uint64_t), LONGEST_HEADER = 100000000, ALIGNMENT = 64 };

static const char *const type_names[GW_DTYPE_COUNT] = {"F32", "F64", "I64",  "I32",
                                                       "U8",  "F16", "BF16", "BOOL"};

static uint64_t header_length(const void *start)
{
    uint64_t length;
    memcpy(&length, start, sizeof length);
    return le64toh(length);
}

bool gw_is_safetensors(const unsigned char *start, size_t length)
{
    return length > LENGTH_SIZE && header_length(start) <= UINT32_MAX && start[LENGTH_SIZE] == '{';
}

static void read_entry(gw_scope *scope, json_t *entry, gw_stored_array *array)
{
    const char *type;
    json_t *shape;
    json_int_t start;
    json_int_t end;
    if (json_unpack(entry, "{ssso s[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &start,
                    &end) != 0 ||
        !json_is_array(shape) || start < 0 || end < start) {
        gw_fail(scope, GW_ERR_INVALID, "it needs a dtype, a shape and data_offsets");
        return;
    }
    gw_layout *layout = &array->layout;
    if (json_array_size(shape) > GW_MAX_RANK)
        gw_fail(scope, GW_ERR_LIMIT, "a tensor has at most %d dimensions", GW_MAX_RANK);
    for (; layout->rank < json_array_size(shape) && gw_ok(scope); layout->rank++) {
        const json_t *size = json_array_get(shape, layout->rank);
        layout->dims[layout->rank] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    array->offset = (size_t)start;
    array->size = (size_t)(end - start);
    while ((int)layout->dtype < GW_DTYPE_COUNT && strcmp(type, type_names[layout->dtype]) != 0)
        layout->dtype++;
    if ((int)layout->dtype == GW_DTYPE_COUNT) {
        layout->dtype = GW_U8;
        array->foreign_type = gw_scope_print(scope, "%s", type);
    } else if (!gw_shape_fills(layout, gw_dtype_size(layout->dtype), array->size)) {
        gw_fail(scope, GW_ERR_INVALID, "%zu bytes do not make %s", array->size, GW_SHOW(layout));
    }
}

static int by_place(const void *first, const void *second)
{
    const gw_stored_array *a = first;
    const gw_stored_array *b = second;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : (a->size > b->size) - (a->size < b->size);
}

static void place_all(gw_scope *scope, gw_stored_arrays arrays, gw_buffer *file, size_t data_at)
{
    size_t end = 0;
    qsort(arrays.items, arrays.count, sizeof *arrays.items, by_place);
    for (gw_stored_array *each = arrays.items; each < arrays.items + arrays.count; each++) {
        if (each->offset != end)
            gw_fail(scope, GW_ERR_INVALID, "'%s' overlaps another tensor, or follows a gap",
                    each->name);
        end = each->offset + each->size;
        each->offset += data_at;
        each->file = file;
    }
    if (end != file->size - data_at)
        gw_fail(scope, GW_ERR_INVALID,
                "the file %s: its tensors have %zu bytes, and it has %zu for them",
                end > file->size - data_at ? "is cut short" : "goes on too long", end,
                file->size - data_at);
}

gw_stored_arrays gw_safetensors_read(gw_scope *scope, gw_buffer *file)
{
    gw_stored_arrays arrays = {0};
    if (!gw_ok(scope) || !gw_is_safetensors((unsigned char *)file->bytes, file->size))
        gw_fail(scope, GW_ERR_INVALID, "it is not a safetensors file");
    else if (header_length(file->bytes) > LONGEST_HEADER)
        gw_fail(scope, GW_ERR_LIMIT, "its header has over %d bytes", LONGEST_HEADER);
    else if (header_length(file->bytes) > file->size - LENGTH_SIZE)
        gw_fail(scope, GW_ERR_INVALID, "the file is cut short inside its header");
    if (!gw_ok(scope))
        return arrays;
    size_t length = header_length(file->bytes);
    json_error_t mistake;
    json_t *header =
        json_loadb(file->bytes + LENGTH_SIZE, length, JSON_REJECT_DUPLICATES, &mistake);
    if (!header)
        gw_fail(scope, GW_ERR_INVALID, "its header is not JSON: %s", mistake.text);
    json_object_del(header, METADATA);
    arrays.items = gw_scope_allocate(scope, json_object_size(header), sizeof *arrays.items);
    for (void *at = json_object_iter(header); at && gw_ok(scope);
         at = json_object_iter_next(header, at)) {
        gw_stored_array *array = &arrays.items[arrays.count++];
        array->name = gw_scope_print(scope, "%s", json_object_iter_key(at));
        read_entry(scope, json_object_iter_value(at), array);
        gw_error_locate(&scope->error, "'%s'", array->name);
    }
    json_decref(header);
    if (gw_ok(scope))
        place_all(scope, arrays, file, LENGTH_SIZE + length);
    return gw_ok(scope) ? arrays : (gw_stored_arrays){0};
}

const gw_stored_array *gw_stored_named(gw_stored_arrays arrays, const char *name)
{
    for (size_t i = 0; i < arrays.count; i++) {
        if (strcmp(arrays.items[i].name, name) == 0)
            return &arrays.items[i];
    }
    return NULL;
}

/* Returns where its elements end. */
static json_int_t add_entry(gw_scope *scope, json_t *header, const gw_stored_array *array,
                            json_int_t start)
{
    const gw_layout *layout = &array->layout;
    json_t *shape = json_array();
    json_int_t size = (json_int_t)gw_dtype_size(layout->dtype);
    for (size_t i = 0; i < layout->rank; i++) {
        if (__builtin_mul_overflow(size, layout->dims[i], &size) || size > INT64_MAX / 2 - start)
            gw_fail(scope, GW_ERR_LIMIT, "'%s' is too large", array->name);
        if (json_array_append_new(shape, json_integer(layout->dims[i])) != 0)
            gw_scope_no_memory(scope);
    }
    size = gw_ok(scope) ? size : 0;
    if (strcmp(array->name, METADATA) == 0 || json_object_get(header, array->name))
        gw_fail(scope, GW_ERR_EXISTS, "in a safetensors file, the name '%s' is taken", array->name);
    if (json_object_set_new(header, array->name,
                            json_pack("{ssso s[II]}", "dtype", type_names[layout->dtype], "shape",
                                      shape, "data_offsets", start, start + size)) != 0)
        gw_scope_no_memory(scope);
    return start + size;
}

void gw_safetensors_write_header(gw_scope *scope, gw_sink sink, gw_stored_arrays arrays)
{
    json_t *header = json_object();
    json_int_t end = 0;
    for (size_t i = 0; i < arrays.count && gw_ok(scope); i++)
        end = add_entry(scope, header, &arrays.items[i], end);
    size_t length = gw_ok(scope) ? json_dumpb(header, NULL, 0, JSON_COMPACT) : 0;
    size_t padded = (LENGTH_SIZE + length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *bytes = length ? gw_scope_allocate(scope, padded, 1) : NULL;
    if (padded - LENGTH_SIZE > LONGEST_HEADER)
        gw_fail(scope, GW_ERR_LIMIT, "its header would have over %d bytes", LONGEST_HEADER);
    if (bytes) {
        memset(bytes, ' ', padded);
        memcpy(bytes, &(uint64_t){htole64(padded - LENGTH_SIZE)}, LENGTH_SIZE);
    }
    if (!bytes || json_dumpb(header, bytes + LENGTH_SIZE, length, JSON_COMPACT) != length)
        gw_scope_no_memory(scope);
    json_decref(header);
    gw_sink_write(scope, sink, bytes, padded);
}
