#include "server/save/bundle.h"

#include "io/formats/safetensors.h"
#include "io/storage/storage.h"
#include "kernels/device.h"
#include "proto/rpc/node.h"
#include "train/pieces.h"

#include <gradwire/call.h>
#include <inttypes.h>
#include <libdeflate.h>

enum {
    CHECKED_AT_ONCE = 256 << 10
}; /* so that they are still in the cache when they are written */

typedef struct tally {
    gw_output *output;
    uint32_t crc;
    size_t size;
} tally;

static void write_checked(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    tally *self = state;
    for (size_t at = 0; at < length && gw_ok(scope); at += CHECKED_AT_ONCE) {
        size_t step = gw_smaller(length - at, CHECKED_AT_ONCE);
        self->crc = libdeflate_crc32(self->crc, bytes + at, step);
        gw_output_write(scope, self->output, bytes + at, step);
    }
    self->size += length;
}

static size_t number_of(const gw_part *part, size_t index)
{
    return part->number + index * part->terms->servers.count;
}

/* Wider types first. A piece's tensors each have a buffer of their own. */
static gw_stored_arrays list_arrays(gw_scope *scope, const gw_bundle *bundle)
{
    size_t count = bundle->pieces.count;
    gw_stored_arrays arrays = {
        .items = gw_scope_allocate(scope, count, sizeof(gw_stored_array[2 * GW_COLUMNS]))};
    for (size_t turn = 0; turn < 4 * count && gw_ok(scope); turn++) {
        const gw_bundled *piece = &bundle->pieces.items[turn % count];
        gw_args named =
            gw_items(scope, gw_portrait_piece(scope, piece->part, piece->portrait, piece->index));
        for (size_t i = 0; i < named.count; i += 2) {
            const gw_tensor *tensor = (const gw_tensor *)named.items[i + 1];
            if (gw_dtype_size(tensor->layout.dtype) != sizeof(double) >> turn / count)
                continue;
            arrays.items[arrays.count++] =
                (gw_stored_array){gw_scope_print(scope, "%s/%zu/%s", piece->part->terms->name,
                                                 number_of(piece->part, piece->index),
                                                 gw_string_arg(scope, named, i)),
                                  .layout = tensor->layout, .file = tensor->buffer};
        }
    }
    return arrays;
}

static gw_value *write_file(gw_scope *scope, const gw_bundle *bundle)
{
    const char *name = gw_scope_print(scope, "%08" PRIx32 "-%" PRIu32 "-%zu.safetensors",
                                      bundle->tag, (uint32_t)scope->node->id, bundle->files.count);
    const char *uri = gw_storage_join(scope, bundle->folder, name);
    tally file = {.output = gw_storage_create(scope, uri)};
    if (scope->error.status == GW_ERR_NOT_FOUND)
        gw_error_locate(&scope->error, "the folder must be one that all hosts share");
    gw_sink sink = {write_checked, .state = &file};
    gw_stored_arrays arrays = list_arrays(scope, bundle);
    gw_safetensors_write_header(scope, sink, arrays);
    for (size_t i = 0; i < arrays.count && gw_ok(scope); i++) {
        gw_buffer *kept = arrays.items[i].file;
        gw_buffer *here =
            kept->device ? gw_buffer_copy_to(scope, kept, GW_DEVICE_CPU) : gw_object_retain(kept);
        if (here)
            gw_sink_write(scope, sink, here->bytes, here->size);
        gw_object_release(here);
    }
    gw_output_finish(scope, file.output);
    gw_error_locate(&scope->error, "%s", uri);
    return gw_map(scope, GW_ARGS(gw_string(scope, "name"), gw_string(scope, name),
                                 gw_string(scope, "size"), gw_int(scope, (int64_t)file.size),
                                 gw_string(scope, "crc32"),
                                 gw_string(scope, gw_scope_print(scope, "%08" PRIx32, file.crc))));
}

static void check_still_wanted(gw_scope *scope, const gw_allowance *allowance)
{
    if (allowance->trouble == GW_ERR_TIMEOUT)
        gw_fail(scope, GW_ERR_TIMEOUT,
                "it gave up because updates had waited for it for %g s, its longest pause",
                (double)allowance->longest_pause_ms / 1000);
    else if (allowance->trouble)
        gw_scope_no_memory(scope);
    else if (gw_cancelled(scope))
        gw_fail(scope, GW_ERR_CANCELLED, "the save was given up");
}

void gw_bundle_flush(gw_scope *scope, gw_bundle *bundle)
{
    if (!gw_ok(scope) || !bundle->pieces.count)
        return;
    gw_scope writing;
    gw_scope_init_child(&writing, scope);
    gw_row_add(&bundle->files, gw_scope_leave_child(&writing, scope, write_file(&writing, bundle)));
    for (size_t i = 0; i < bundle->pieces.count; i++)
        gw_portrait_note_written(bundle->pieces.items[i].portrait, bundle->pieces.items[i].index);
    check_still_wanted(scope, bundle->pieces.items[0].portrait->allowance);
    bundle->bytes = bundle->pieces.count = 0;
}

static gw_value *describe(gw_scope *scope, const gw_bundle *bundle, const gw_bundled *piece,
                          gw_value *tensors)
{
    const gw_optimizer_state *optimizer = &piece->portrait->optimizer;
    gw_row fields = {.scope = scope};
    gw_row_put(&fields, "number", gw_int(scope, (int64_t)number_of(piece->part, piece->index)));
    gw_row_put(&fields, "file", gw_int(scope, (int64_t)bundle->files.count));
    if (gw_is_table(piece->part->terms)) {
        gw_value *keys = gw_get(scope, tensors, gw_column_names[0][GW_COLUMN_KEYS]);
        gw_row_put(&fields, "rows",
                   gw_int(scope, gw_size(scope, gw_get(scope, tensors, GW_PIECE_WEIGHTS), 0)));
        gw_row_put(&fields, "keys_length", gw_int(scope, gw_size(scope, keys, 0)));
    } else {
        gw_row_put(&fields, "steps", gw_int(scope, optimizer->steps));
        gw_row_put(&fields, "has_momentum", gw_bool(scope, optimizer->has_momentum));
    }
    return gw_map(scope, gw_row_args(&fields));
}

gw_value *gw_bundle_add(gw_scope *scope, gw_bundle *bundle, gw_part *part, gw_portrait *portrait,
                        size_t index)
{
    gw_bundled piece = {part, portrait, index};
    if (!gw_ok(scope) || !GW_PUSH(bundle->pieces, piece))
        return gw_scope_no_memory(scope);
    gw_scope adding;
    gw_scope_init_child(&adding, scope);
    gw_value *tensors = gw_portrait_piece(&adding, part, portrait, index);
    bundle->bytes += tensors ? tensors->weight : 0;
    gw_value *entry =
        gw_scope_leave_child(&adding, scope, describe(&adding, bundle, &piece, tensors));
    if (bundle->bytes >= bundle->file_bytes)
        gw_bundle_flush(scope, bundle);
    return entry;
}
