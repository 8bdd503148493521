#include "client/checkpoint/files.h"

#include "io/storage/storage.h"
#include "train/parts.h"
#include "train/pieces.h"

#include <libdeflate.h>

typedef struct intake {
    gw_buffer *bytes;
    size_t size;
    uint32_t crc;
} intake;

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    intake *self = state;
    if (length > self->bytes->size - self->size) {
        gw_fail(scope, GW_ERR_INVALID, "it is damaged: it has more than its %zu bytes",
                self->bytes->size);
        return;
    }
    self->crc = libdeflate_crc32(self->crc, bytes, length);
    memcpy(self->bytes->bytes + self->size, bytes, length);
    self->size += length;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const gw_stored_array *)a)->name, ((const gw_stored_array *)b)->name);
}

gw_opened_file gw_saved_file_open(gw_scope *scope, const char *folder, const gw_saved_file *file)
{
    gw_opened_file opened = {.uri = gw_storage_join(scope, folder, file->name)};
    if (!gw_ok(scope))
        return opened;
    intake read = {.bytes = gw_scope_own(scope, gw_buffer_create(file->size))};
    gw_storage_read(scope, opened.uri,
                    (gw_sink){take_bytes, .state = &read, .is_last_reader = true});
    if (read.size < file->size)
        gw_fail(scope, GW_ERR_INVALID, "it is cut short: it has %zu of its %zu bytes", read.size,
                file->size);
    else if (read.crc != file->crc)
        gw_fail(scope, GW_ERR_INVALID, "it is damaged: its checksum does not match");
    opened.arrays = gw_safetensors_read(scope, read.bytes);
    if (opened.arrays.count)
        qsort(opened.arrays.items, opened.arrays.count, sizeof(gw_stored_array), by_name);
    gw_error_locate(&scope->error, "%s", opened.uri);
    return opened;
}

static size_t first_from(gw_stored_arrays arrays, const char *name)
{
    size_t low = 0;
    for (size_t high = arrays.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(arrays.items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void expect(gw_scope *scope, gw_value *tensors, const char *kind, gw_layout layout)
{
    const gw_tensor *tensor = gw_if_tensor(gw_get_if_there(tensors, kind));
    if (!tensor || !gw_layout_equal(&tensor->layout, &layout))
        gw_fail(scope, GW_ERR_INVALID, "its %s should be %s", kind, GW_SHOW(&layout));
}

gw_value *gw_saved_piece_read(gw_scope *scope, const gw_opened_file *file, const gw_terms *terms,
                              const gw_saved_piece *piece)
{
    const char *prefix = gw_scope_print(scope, "%s/%zu/", terms->name, piece->number);
    size_t length = strlen(prefix);
    if (!gw_ok(scope))
        return NULL;
    gw_row items = {.scope = scope};
    for (size_t i = first_from(file->arrays, prefix);
         i < file->arrays.count && strncmp(file->arrays.items[i].name, prefix, length) == 0; i++) {
        const gw_stored_array *array = &file->arrays.items[i];
        if (!strchr(array->name + length, '/'))
            gw_row_put(&items, array->name + length, (gw_value *)gw_stored_whole(scope, array));
    }
    gw_value *tensors = gw_map(scope, gw_row_args(&items));
    if (gw_is_table(terms)) {
        expect(scope, tensors, GW_PIECE_WEIGHTS,
               (gw_layout){GW_F32, GW_DEVICE_CPU, 2, {piece->rows, terms->layout.dims[1]}});
        expect(scope, tensors, gw_column_names[0][GW_COLUMN_KEYS],
               (gw_layout){
                   terms->string_keys ? GW_U8 : GW_I64, GW_DEVICE_CPU, 1, {piece->keys_length}});
    } else {
        expect(scope, tensors, GW_PIECE_WEIGHTS, gw_block_layout(terms, piece->number));
    }
    gw_error_locate(&scope->error, "%s: piece %zu of '%s'", file->uri, piece->number, terms->name);
    return gw_ok(scope) ? tensors : NULL;
}

gw_file_contents *gw_contents_by_file(gw_scope *scope, const gw_manifest *manifest)
{
    gw_file_contents *all = gw_scope_allocate(scope, manifest->file_count, sizeof *all);
    if (!all)
        return NULL;
    for (size_t i = 0; i < manifest->parameter_count; i++) {
        for (size_t k = 0; k < manifest->parameters[i].piece_count; k++)
            all[manifest->parameters[i].pieces[k].file].count++;
    }
    for (size_t i = 0; i < manifest->file_count; i++) {
        all[i].items = gw_scope_allocate(scope, all[i].count, sizeof(gw_filed_piece));
        all[i].count = 0;
    }
    for (size_t i = 0; gw_ok(scope) && i < manifest->parameter_count; i++) {
        for (size_t k = 0; k < manifest->parameters[i].piece_count; k++) {
            const gw_saved_piece *piece = &manifest->parameters[i].pieces[k];
            all[piece->file].items[all[piece->file].count++] = (gw_filed_piece){i, piece};
        }
    }
    return gw_ok(scope) ? all : NULL;
}
