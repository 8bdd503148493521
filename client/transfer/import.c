#include "client/transfer/transfer.h"

#include "base/text.h"
#include "client/assignment.h"
#include "client/parameter.h"
#include "client/trip.h"
#include "io/formats/weights.h"
#include "kernels/backend.h"
#include "train/parts.h"

#include <gradwire/factories.h>
#include <gradwire/ops.h>
#include <gradwire/views.h>
#include <inttypes.h>

/* The file's rows that are to be set, in its order, and the key of each. */
typedef struct selection {
    gw_keys keys;
    int64_t *rows;
    size_t repeats;
} selection;

static int64_t *numbers_in(gw_scope *scope, const gw_transfer *self, const gw_keys *words)
{
    int64_t *ids = gw_scope_allocate(scope, words->count + 1, sizeof *ids);
    for (size_t i = 0; gw_ok(scope) && words->texts && i < words->count; i++) {
        if (!gw_text_to_int(words->texts[i], INT64_MIN, INT64_MAX, &ids[i]))
            gw_fail(scope, GW_ERR_INVALID,
                    "the rows of '%s' have numbers, and '%s' is none; a vocabulary can number the "
                    "words",
                    self->name, words->texts[i]);
    }
    return ids;
}

/* Gives each row of the file a key of the kind that the parameter has. Where `places` is set, it is
 * -1 for a row that the vocabulary lacks. */
static gw_keys key_rows(gw_scope *scope, const gw_transfer *self, const gw_weights_file *file,
                        int64_t **places)
{
    const gw_keys *vocabulary = &self->vocabulary;
    size_t height = (size_t)file->values.layout.dims[0];
    gw_keys keys = {0};
    if (file->keys && gw_keys_read(scope, &file->keys->value, &keys) && keys.count != height)
        gw_fail(scope, GW_ERR_INVALID, "it has %zu keys for %zu rows", keys.count, height);
    if (!file->keys && vocabulary->texts && vocabulary->count != height)
        gw_fail(scope, GW_ERR_INVALID, "it has %zu rows, but the vocabulary has %zu words", height,
                vocabulary->count);
    if (keys.ids && vocabulary->texts)
        gw_fail(scope, GW_ERR_INVALID, "its keys are ids, so a vocabulary has no use");
    bool wants_texts = self->terms ? self->terms->string_keys : keys.texts || vocabulary->texts;
    if (!gw_ok(scope) || keys.ids)
        return keys;
    if (!file->keys && wants_texts && !vocabulary->texts)
        gw_fail(scope, GW_ERR_INVALID,
                "the keys of '%s' are strings, so the rows need a vocabulary", self->name);
    if (!file->keys)
        return wants_texts ? *vocabulary : (gw_keys){height, .ids = gw_count_up(scope, height)};
    *places = vocabulary->texts ? gw_find_words(scope, &keys, vocabulary) : NULL;
    return wants_texts
               ? keys
               : (gw_keys){height, .ids = *places ? *places : numbers_in(scope, self, &keys)};
}

static selection select_rows(gw_scope *scope, const gw_transfer *self, const gw_weights_file *file)
{
    int64_t *places = NULL;
    gw_keys all = key_rows(scope, self, file, &places);
    gw_distinct distinct;
    if (!gw_ok(scope) || !gw_keys_distinct(scope, &all, &distinct))
        return (selection){0};
    size_t wanted = all.count;
    size_t kept = 0;
    for (size_t i = 0; places && i < all.count; i++)
        wanted -= places[i] < 0;
    for (size_t i = 0; i < distinct.count; i++) {
        if (!places || places[distinct.firsts[i]] >= 0)
            distinct.firsts[kept++] = distinct.firsts[i];
    }
    selection chosen = {.rows = gw_count_up(scope, kept), .repeats = wanted - kept};
    for (size_t i = 0; chosen.rows && i < kept; i++)
        chosen.rows[i] = distinct.firsts[i];
    gw_keys_read(scope, (gw_value *)gw_keys_pick(scope, &all, distinct.firsts, kept), &chosen.keys);
    return chosen;
}

static gw_value *finite_as(gw_scope *scope, const gw_tensor *read, gw_dtype dtype)
{
    gw_tensor *values = gw_converted(scope, read, dtype);
    if (values && !gw_all_finite(scope, values))
        gw_fail(scope, GW_ERR_INVALID, "it has a NaN, an infinity, or a number too large for %s",
                gw_dtype_name(dtype));
    return gw_ok(scope) ? (gw_value *)values : NULL;
}

/* The chosen rows from `first` up to `end`. */
static gw_value *read_rows(gw_scope *scope, const gw_stored_array *values, const selection *chosen,
                           size_t first, size_t end, gw_dtype dtype)
{
    int64_t top = chosen->rows[first];
    gw_value *span =
        (gw_value *)gw_stored_rows(scope, values, (size_t)top, (size_t)chosen->rows[end - 1] + 1);
    gw_value *positions =
        gw_tensor_from(scope, GW_I64, GW_SHAPE((int64_t)(end - first)), chosen->rows + first);
    return finite_as(
        scope,
        (gw_tensor *)gw_index_select(scope, span, 0, gw_sub(scope, positions, gw_int(scope, top))),
        dtype);
}

/* With NULL terms it only checks them. */
static void send_rows(gw_scope *parent, const gw_transfer *self, const gw_terms *terms,
                      const gw_stored_array *values, const selection *chosen)
{
    int64_t span = (int64_t)gw_rows_at_once((size_t)values->layout.dims[1]);
    for (size_t first = 0, end = 0; first < chosen->keys.count && gw_ok(parent); first = end) {
        while (end < chosen->keys.count && chosen->rows[end] - chosen->rows[first] < span)
            end++;
        gw_scope scope;
        gw_scope_init_child(&scope, parent);
        gw_value *rows = read_rows(&scope, values, chosen, first, end, GW_F32);
        if (terms)
            gw_assign_rows(
                &scope, terms,
                &(gw_assigned_rows){
                    .columns = {gw_keys_slice(&scope, &chosen->keys, first, end), rows}});
        gw_scope_leave_child(&scope, parent, NULL);
        gw_transfer_tell(self, terms ? "sending" : "checking", end, chosen->keys.count);
    }
}

static void fill_table(gw_scope *scope, const gw_transfer *self, const gw_stored_array *values,
                       const selection *chosen)
{
    if (self->terms)
        gw_check_keys(scope, self->terms, &chosen->keys);
    send_rows(scope, self, NULL, values, chosen);
    gw_table_options options = GW_TABLE_OPTIONS(.width = values->layout.dims[1],
                                                .string_keys = chosen->keys.texts != NULL);
    const gw_known *known = gw_known_of(scope, self->terms ? gw_handle_of(scope, self->terms)
                                                           : gw_table(scope, self->name, &options));
    if (!known)
        return;
    send_rows(scope, self, known->terms, values, chosen);
    if (self->terms) {
        gw_error_locate(&scope->error, "some rows may have been set");
    } else if (!gw_ok(scope)) {
        gw_scope undoing;
        gw_scope_init_on(&undoing, scope->node);
        gw_delete_parameter(&undoing, self->name);
        gw_scope_clear(&undoing);
    }
}

static void fill_matrix(gw_scope *scope, const gw_terms *terms, const gw_stored_array *values,
                        const selection *chosen)
{
    size_t count = chosen->keys.count;
    for (size_t i = 0; i < count; i++) {
        if (chosen->keys.ids[i] < 0 || chosen->keys.ids[i] >= terms->layout.dims[0])
            gw_fail(scope, GW_ERR_INVALID, "'%s' is %s, and so has no row %" PRId64, terms->name,
                    GW_SHOW(&terms->layout), chosen->keys.ids[i]);
    }
    const gw_tensor *rows =
        count ? (gw_tensor *)read_rows(scope, values, chosen, 0, count, terms->layout.dtype) : NULL;
    gw_tensor *all = rows ? (gw_tensor *)gw_fetch(scope, gw_handle_of(scope, terms)) : NULL;
    if (!all || !gw_tensor_begin_write(scope, all, "import"))
        return;
    size_t size = rows->buffer->size / count;
    for (size_t i = 0; i < count; i++)
        memcpy((char *)gw_elements(all) + (size_t)chosen->keys.ids[i] * size,
               (char *)gw_elements(rows) + i * size, size);
    gw_assign_dense(scope, terms, &all->value);
}

static void set_whole(gw_scope *scope, const gw_transfer *self, const gw_stored_array *values)
{
    const gw_terms *terms = self->terms;
    if (terms && !gw_same_shape(&terms->layout, &values->layout))
        gw_fail(scope, GW_ERR_INVALID, "it has %s, but '%s' is %s", GW_SHOW(&values->layout),
                self->name, GW_SHOW(&terms->layout));
    gw_value *weights =
        finite_as(scope, gw_stored_whole(scope, values),
                  terms ? terms->layout.dtype : gw_dtype_widened(values->layout.dtype));
    if (terms)
        gw_assign_dense(scope, terms, weights);
    else if (weights)
        gw_parameter(scope, self->name, &GW_PARAMETER_OPTIONS(.init = weights));
}

static selection set_rows(gw_scope *scope, const gw_transfer *self, const gw_weights_file *file)
{
    const gw_terms *terms = self->terms;
    const gw_layout *layout = &file->values.layout;
    if (layout->rank != 2 || layout->dims[1] < 1)
        gw_fail(scope, GW_ERR_INVALID, "it has %s, which is not rows of numbers", GW_SHOW(layout));
    else if (terms && (size_t)layout->dims[1] != gw_row_size(&terms->layout))
        gw_fail(scope, GW_ERR_INVALID,
                "its rows have %" PRId64 " numbers, but those of '%s' have %zu", layout->dims[1],
                self->name, gw_row_size(&terms->layout));
    selection chosen = select_rows(scope, self, file);
    if (!terms || gw_is_table(terms))
        fill_table(scope, self, &file->values, &chosen);
    else if (gw_ok(scope))
        fill_matrix(scope, terms, &file->values, &chosen);
    return chosen;
}

static gw_value *import(gw_scope *scope, gw_transfer *self)
{
    const gw_file_options *options = &self->options;
    gw_weights_file file =
        gw_weights_read(scope, &(gw_weights_request){self->uri, options->format, options->tensor,
                                                     self->name, options->progress, options->data});
    if (self->terms) /* so that it comes after this node's pushes */
        gw_trips_await(scope, gw_directory_enter(scope, self->terms));
    if (!gw_ok(scope))
        return NULL;
    selection chosen = {.keys.count =
                            file.values.layout.rank ? (size_t)file.values.layout.dims[0] : 1};
    if (file.keys || self->vocabulary.texts || (self->terms && gw_is_table(self->terms)))
        chosen = set_rows(scope, self, &file);
    else
        set_whole(scope, self, &file.values);
    gw_row report = {.scope = scope};
    gw_row_put(&report, "rows", gw_int(scope, (int64_t)chosen.keys.count));
    gw_row_put(&report, "repeats", gw_int(scope, (int64_t)chosen.repeats));
    if (self->vocabulary.texts)
        gw_row_put(&report, "found", gw_int(scope, (int64_t)chosen.keys.count));
    return gw_map(scope, gw_row_args(&report));
}

gw_value *gw_import(gw_scope *scope, const char *name, const char *uri,
                    const gw_file_options *options)
{
    return gw_transfer_run(scope, (gw_transfer){name, .uri = uri}, options, import);
}
