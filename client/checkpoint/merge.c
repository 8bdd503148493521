/* Joins a checkpoint's pieces into one safetensors file. A parameter's pieces go round the files of
 * its writers, so one file of each is kept in memory. */
#include "client/checkpoint/checkpoint.h"

#include "client/checkpoint/files.h"
#include "client/checkpoint/series.h"
#include "io/formats/weights.h"
#include "io/gzip.h"
#include "train/pieces.h"

typedef struct slot {
    gw_scope memory;
    gw_opened_file file;
    size_t number, last_use; /* 0 while it is empty */
} slot;

typedef struct shelf {
    const gw_manifest *manifest;
    size_t count, uses;
    slot *slots;
} shelf;

static const gw_opened_file *fetch_file(gw_scope *scope, shelf *self, size_t number)
{
    slot *chosen = self->slots;
    for (slot *each = self->slots; each < self->slots + self->count; each++) {
        if (each->last_use && each->number == number) {
            each->last_use = ++self->uses;
            return &each->file;
        }
        chosen = each->last_use < chosen->last_use ? each : chosen;
    }
    gw_scope_clear(&chosen->memory);
    gw_scope_init_child(&chosen->memory, scope);
    chosen->file =
        gw_saved_file_open(&chosen->memory, self->manifest->folder, &self->manifest->files[number]);
    chosen->number = number;
    chosen->last_use = ++self->uses;
    gw_scope_fail_with(scope, &chosen->memory.error);
    return &chosen->file;
}

typedef struct column {
    const gw_saved_parameter *parameter;
    const char *kind;
} column;

/* Wider types first. */
static gw_stored_arrays list_arrays(gw_scope *scope, const gw_manifest *manifest, column *columns)
{
    size_t count = manifest->parameter_count;
    gw_stored_arrays arrays = {.items =
                                   gw_scope_allocate(scope, 2 * count, sizeof(gw_stored_array))};
    for (size_t turn = 0; turn < 4 * count && gw_ok(scope); turn++) {
        const gw_saved_parameter *saved = &manifest->parameters[turn % count];
        const gw_terms *terms = saved->terms;
        size_t width = sizeof(double) >> turn / count;
        gw_layout keys = {
            terms->string_keys ? GW_U8 : GW_I64, GW_DEVICE_CPU, 1, {saved->keys_length}};
        gw_layout weights = terms->layout;
        weights.dims[0] = gw_is_table(terms) ? saved->rows : weights.dims[0];
        if (gw_dtype_size(weights.dtype) == width) {
            columns[arrays.count] = (column){saved, GW_PIECE_WEIGHTS};
            arrays.items[arrays.count++] = (gw_stored_array){terms->name, .layout = weights};
        } else if (gw_is_table(terms) && gw_dtype_size(keys.dtype) == width) {
            columns[arrays.count] = (column){saved, gw_column_names[0][GW_COLUMN_KEYS]};
            arrays.items[arrays.count++] = (gw_stored_array){
                gw_scope_print(scope, "%s" GW_KEYS_SUFFIX, terms->name), .layout = keys};
        }
    }
    return arrays;
}

static void copy_column(gw_scope *parent, shelf *files, column wanted, gw_output *output,
                        const char *uri)
{
    for (size_t i = 0; i < wanted.parameter->piece_count && gw_ok(parent); i++) {
        const gw_saved_piece *piece = &wanted.parameter->pieces[i];
        gw_scope scope;
        gw_scope_init_child(&scope, parent);
        gw_value *tensors = gw_saved_piece_read(&scope, fetch_file(&scope, files, piece->file),
                                                wanted.parameter->terms, piece);
        const gw_tensor *tensor = gw_as_readable(&scope, gw_get(&scope, tensors, wanted.kind));
        if (tensor) {
            gw_output_write(&scope, output, gw_elements(tensor), tensor->buffer->size);
            gw_error_locate(&scope.error, "%s", uri);
        }
        gw_scope_leave_child(&scope, parent, NULL);
    }
}

static void merge(gw_scope *scope, const gw_manifest *manifest, const char *uri)
{
    shelf files = {manifest, .count = (size_t)gw_int_in(scope, manifest->whole, "writers",
                                                        manifest->file_count > 0,
                                                        (int64_t)manifest->file_count)};
    files.slots = gw_scope_allocate(scope, files.count, sizeof(slot));
    column *columns = gw_scope_allocate(scope, 2 * manifest->parameter_count, sizeof *columns);
    gw_stored_arrays arrays = list_arrays(scope, manifest, columns);
    if (!gw_ok(scope))
        return;
    gw_output *output = gw_output_by_name(scope, uri);
    if (output)
        gw_safetensors_write_header(scope, output->sink, arrays);
    gw_error_locate(&scope->error, "%s", uri ? uri : "the file");
    for (size_t i = 0; i < arrays.count; i++)
        copy_column(scope, &files, columns[i], output, uri);
    for (size_t i = 0; i < files.count; i++)
        gw_scope_clear(&files.slots[i].memory);
    if (!gw_ok(scope))
        return;
    gw_output_finish(scope, output);
    gw_error_locate(&scope->error, "%s", uri);
}

void gw_export_checkpoint(gw_scope *scope, const char *folder, const char *file)
{
    if (!gw_ok(scope))
        return;
    gw_scope merging;
    gw_scope_init_unhurried(&merging, scope);
    gw_manifest manifest = gw_series_open(&merging, folder);
    merge(&merging, &manifest, file);
    gw_scope_leave_child(&merging, scope, NULL);
}
