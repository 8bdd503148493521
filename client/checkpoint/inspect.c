#include "client/checkpoint/checkpoint.h"

#include "client/checkpoint/files.h"
#include "client/checkpoint/series.h"
#include "train/hyperparameters.h"

/* Gives the bytes of them all. */
static int64_t verify(gw_scope *parent, const gw_manifest *manifest)
{
    const gw_file_contents *contents = gw_contents_by_file(parent, manifest);
    size_t bytes = 0;
    for (size_t i = 0; i < manifest->file_count && gw_ok(parent); i++) {
        gw_scope scope;
        gw_scope_init_child(&scope, parent);
        gw_opened_file file = gw_saved_file_open(&scope, manifest->folder, &manifest->files[i]);
        for (const gw_filed_piece *each = contents[i].items;
             each < contents[i].items + contents[i].count; each++)
            gw_saved_piece_read(&scope, &file, manifest->parameters[each->parameter].terms,
                                each->piece);
        gw_scope_leave_child(&scope, parent, NULL);
        bytes += manifest->files[i].size;
    }
    return (int64_t)bytes;
}

static gw_value *describe(gw_scope *scope, const gw_saved_parameter *saved)
{
    gw_layout layout = saved->terms->layout;
    if (gw_is_table(saved->terms))
        layout.dims[0] = saved->rows;
    gw_optimizer_options settings;
    bool has_optimizer = gw_kind_of(saved->optimizer) != GW_NIL &&
                         gw_hyperparameters_from_map(scope, saved->optimizer, &settings);
    gw_row fields = {.scope = scope};
    gw_row_put(&fields, "dtype", gw_string(scope, gw_dtype_name(layout.dtype)));
    gw_row_put(&fields, "shape", gw_shape_to_list(scope, gw_layout_shape(&layout)));
    gw_row_put(&fields, "is_table", gw_bool(scope, gw_is_table(saved->terms)));
    gw_row_put(&fields, "steps", gw_int(scope, saved->steps));
    gw_row_put(&fields, "optimizer",
               has_optimizer ? gw_string(scope, gw_algorithm_name(settings.algorithm))
                             : gw_nil(scope));
    return gw_map(scope, gw_row_args(&fields));
}

static gw_value *summarise(gw_scope *scope, const gw_manifest *manifest)
{
    gw_row parameters = {.scope = scope};
    gw_row modules = {.scope = scope};
    gw_row fields = {.scope = scope};
    for (size_t i = 0; i < manifest->parameter_count; i++)
        gw_row_put(&parameters, manifest->parameters[i].terms->name,
                   describe(scope, &manifest->parameters[i]));
    for (size_t i = 0; i < manifest->modules.count; i++)
        gw_row_add(&modules, gw_get(scope, manifest->modules.items[i], "name"));
    gw_row_put(&fields, "uri", gw_string(scope, manifest->folder));
    gw_row_put(&fields, "time", gw_get(scope, manifest->whole, "time"));
    gw_row_put(&fields, "format", gw_get(scope, manifest->whole, "format"));
    gw_row_put(&fields, "files", gw_int(scope, (int64_t)manifest->file_count));
    gw_row_put(&fields, "bytes", gw_int(scope, verify(scope, manifest)));
    gw_row_put(&fields, "metadata", gw_get(scope, manifest->whole, "metadata"));
    gw_row_put(&fields, "parameters", gw_map(scope, gw_row_args(&parameters)));
    gw_row_put(&fields, "modules", gw_list(scope, gw_row_args(&modules)));
    return gw_map(scope, gw_row_args(&fields));
}

gw_value *gw_inspect_checkpoint(gw_scope *scope, const char *folder)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope reading;
    gw_scope_init_unhurried(&reading, scope);
    gw_manifest manifest = gw_series_open(&reading, folder);
    return gw_scope_leave_child(&reading, scope, summarise(&reading, &manifest));
}
