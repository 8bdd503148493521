/* A table's keys are listed first, since most formats start with a count, and its rows then follow
 * a few at a time. */
#include "client/transfer/transfer.h"

#include "client/parameter.h"
#include "client/trip.h"
#include "io/formats/npy.h"
#include "io/formats/safetensors.h"
#include "io/formats/vectors.h"
#include "io/formats/weights.h"
#include "io/gzip.h"
#include "train/messages.h"
#include "train/parts.h"

#include <fnmatch.h>
#include <gradwire/factories.h>
#include <gradwire/nn.h>
#include <gradwire/ops.h>
#include <gradwire/views.h>
#include <inttypes.h>

typedef struct outgoing {
    const gw_transfer *transfer;
    gw_file_format format;
    gw_output *output;
    gw_known *known;
    gw_value *matrix; /* a dense one's weights, as rows */
    gw_keys keys;     /* of the rows to write */
    gw_layout layout; /* of them all */
} outgoing;

static gw_file_format format_by_name(gw_scope *scope, const char *uri)
{
    static const struct {
        const char *pattern;
        gw_file_format format;
    } endings[] = {{"*.safetensors", GW_FORMAT_SAFETENSORS},
                   {"*.npy", GW_FORMAT_NPY},
                   {"*.vec", GW_FORMAT_WORD2VEC},
                   {"*.txt", GW_FORMAT_WORD2VEC},
                   {"*.bin", GW_FORMAT_WORD2VEC_BINARY},
                   {"-", GW_FORMAT_GLOVE}};
    for (size_t i = 0; i < GW_COUNT_OF(endings); i++) {
        if (fnmatch(endings[i].pattern, uri, FNM_CASEFOLD) == 0 ||
            fnmatch(gw_scope_print(scope, "%s.gz", endings[i].pattern), uri, FNM_CASEFOLD) == 0)
            return endings[i].format;
    }
    gw_fail(scope, GW_ERR_INVALID,
            "give a format, or a name that ends in .safetensors, .npy, .vec, .txt or .bin");
    return GW_FORMAT_AUTO;
}

static int by_id(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* In order. */
static gw_keys list_keys(gw_scope *scope, const gw_known *known)
{
    const gw_terms *terms = known->terms;
    gw_row shards = {.scope = scope};
    gw_batch calls = {.scope = scope, .first = GW_ARGS(known->target), .results = &shards};
    for (int64_t shard = 0; shard < terms->shards; shard++)
        gw_batch_add_alone(&calls, gw_server_of(terms, (size_t)shard),
                           GW_ARGS(gw_int(scope, shard)), NULL);
    gw_batch_start(&calls, GW_PARAMETER_KEYS, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
    gw_keys keys;
    if (!gw_keys_read(scope, gw_cat(scope, 0, gw_row_args(&shards)), &keys))
        return (gw_keys){0};
    if (keys.texts)
        qsort(keys.texts, keys.count, sizeof(char *), by_text);
    else
        qsort((int64_t *)keys.ids, keys.count, sizeof(int64_t), by_id);
    return keys;
}

static void choose_rows(gw_scope *scope, outgoing *self)
{
    const gw_terms *terms = self->known->terms;
    const gw_keys *vocabulary = &self->transfer->vocabulary;
    size_t height = terms->layout.rank ? (size_t)terms->layout.dims[0] : 1;
    if (!gw_is_table(terms))
        self->matrix = gw_view(scope, gw_fetch(scope, gw_handle_of(scope, terms)),
                               GW_SHAPE((int64_t)height, (int64_t)gw_row_size(&terms->layout)));
    if (self->matrix && vocabulary->texts && vocabulary->count > height)
        gw_fail(scope, GW_ERR_INVALID, "'%s' has %zu rows, but the vocabulary has %zu words",
                terms->name, height, vocabulary->count);
    height = vocabulary->texts ? vocabulary->count : height;
    if (gw_is_table(terms) && !vocabulary->texts)
        self->keys = list_keys(scope, self->known);
    else
        self->keys =
            terms->string_keys ? *vocabulary : (gw_keys){height, .ids = gw_count_up(scope, height)};
    self->layout = terms->layout;
    self->layout.dims[0] = (int64_t)self->keys.count;
}

static gw_value *read_rows(gw_scope *scope, const outgoing *self, size_t first, size_t end)
{
    if (self->matrix)
        return gw_slice(scope, self->matrix, 0, (int64_t)first, (int64_t)end);
    gw_trip trip = {self->known, .pulls = true,
                    .keys = gw_keys_slice(scope, &self->keys, first, end), .reading = GW_EXACTLY};
    gw_args brought = gw_items(scope, gw_trip_run(scope, &trip));
    return gw_embedding(scope, gw_arg(scope, brought, GW_TRIP_ROWS),
                        gw_arg(scope, brought, GW_TRIP_PLACES), NULL);
}

static const char **words_for(gw_scope *scope, const outgoing *self, size_t first, size_t end)
{
    const char **known = self->keys.texts ? self->keys.texts : self->transfer->vocabulary.texts;
    if (known)
        return known + first;
    const char **numbers = gw_scope_allocate(scope, end - first, sizeof(char *));
    for (size_t i = first; numbers && i < end; i++)
        numbers[i - first] = gw_scope_print(scope, "%" PRId64, self->keys.ids[i]);
    return numbers;
}

static void write_elements(gw_scope *scope, const outgoing *self, gw_value *value)
{
    const gw_tensor *tensor = gw_as_readable(scope, value);
    if (tensor)
        gw_output_write(scope, self->output, gw_elements(tensor),
                        tensor->count * gw_dtype_size(tensor->layout.dtype));
}

static void write_rows(gw_scope *parent, const outgoing *self)
{
    size_t step = gw_rows_at_once(gw_row_size(&self->layout));
    for (size_t first = 0; first < self->keys.count && gw_ok(parent); first += step) {
        size_t end = gw_smaller(first + step, self->keys.count);
        gw_scope scope;
        gw_scope_init_child(&scope, parent);
        gw_value *rows = read_rows(&scope, self, first, end);
        if (self->format == GW_FORMAT_NPY || self->format == GW_FORMAT_SAFETENSORS)
            write_elements(&scope, self, rows);
        else
            gw_vectors_write_rows(&scope, self->output->sink, self->format,
                                  words_for(&scope, self, first, end), rows);
        gw_scope_leave_child(&scope, parent, NULL);
        gw_transfer_tell(self->transfer, "writing", end, self->keys.count);
    }
}

/* Ids come before the rows, and strings after them, so that all are aligned. */
static void write_safetensors(gw_scope *scope, const outgoing *self)
{
    const gw_transfer *transfer = self->transfer;
    const char *name = transfer->options.tensor ? transfer->options.tensor : transfer->name;
    gw_value *keys = self->matrix ? NULL : gw_keys_slice(scope, &self->keys, 0, self->keys.count);
    bool keys_lead = keys && !self->keys.texts;
    gw_stored_array arrays[2];
    arrays[keys_lead] =
        (gw_stored_array){gw_as_string(scope, gw_string(scope, name)), .layout = self->layout};
    if (keys)
        arrays[!keys_lead] = (gw_stored_array){gw_scope_print(scope, "%s" GW_KEYS_SUFFIX, name),
                                               .layout = ((gw_tensor *)keys)->layout};
    gw_safetensors_write_header(scope, self->output->sink,
                                (gw_stored_arrays){keys ? 2 : 1, arrays});
    if (keys_lead)
        write_elements(scope, self, keys);
    write_rows(scope, self);
    if (keys && !keys_lead)
        write_elements(scope, self, keys);
}

static bool needs_no_keys(const outgoing *self)
{
    const gw_keys *keys = &self->keys;
    return self->transfer->vocabulary.texts || !keys->count ||
           (keys->ids && keys->ids[0] == 0 &&
            keys->ids[keys->count - 1] == (int64_t)keys->count - 1);
}

static gw_value *export(gw_scope *scope, gw_transfer *transfer)
{
    if (!transfer->terms)
        return gw_fail(scope, GW_ERR_NOT_FOUND, "the job has no parameter '%s'", transfer->name);
    gw_file_format format =
        transfer->options.format ? transfer->options.format : format_by_name(scope, transfer->uri);
    outgoing self = {transfer, format, .known = gw_directory_enter(scope, transfer->terms)};
    gw_trips_await(scope, self.known);
    if (gw_ok(scope))
        choose_rows(scope, &self);
    if (gw_ok(scope) && format == GW_FORMAT_NPY && !needs_no_keys(&self))
        gw_fail(scope, GW_ERR_INVALID,
                ".npy has no place for the keys of '%s'; give a vocabulary, or use safetensors",
                transfer->name);
    if (!(self.output = gw_output_by_name(scope, transfer->uri)))
        return NULL;
    if (format == GW_FORMAT_SAFETENSORS) {
        write_safetensors(scope, &self);
    } else {
        if (format == GW_FORMAT_NPY)
            gw_npy_write_header(scope, self.output->sink, &self.layout);
        else
            gw_vectors_write_header(scope, self.output->sink, format, self.keys.count,
                                    gw_row_size(&self.layout));
        write_rows(scope, &self);
    }
    gw_output_finish(scope, self.output);
    return gw_map(scope,
                  GW_ARGS(gw_string(scope, "rows"), gw_int(scope, (int64_t)self.keys.count)));
}

gw_value *gw_export(gw_scope *scope, const char *name, const char *uri,
                    const gw_file_options *options)
{
    return gw_transfer_run(scope, (gw_transfer){name, .uri = uri}, options, export);
}
