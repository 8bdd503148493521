/* Takes every name, has the servers load the files between them, and only then lets anyone in. */
#include "client/checkpoint/checkpoint.h"

#include "client/batch.h"
#include "client/checkpoint/files.h"
#include "client/checkpoint/series.h"
#include "client/creation.h"
#include "train/atlas.h"
#include "train/messages.h"
#include "train/parts.h"

enum { FILES_AT_ONCE = 2 }; /* on a server: one is read while the other is taken in */

static gw_listing take_name(gw_scope *scope, const gw_saved_parameter *saved)
{
    gw_terms *terms = gw_terms_from_stored(scope, gw_get(scope, saved->entry, "terms"));
    if (!terms)
        return (gw_listing){0};
    terms->is_restored = true;
    gw_creation_place(scope, terms, terms->is_pinned ? gw_find_home(scope, saved->entry) : NULL);
    gw_listing ours = {.terms = terms};
    while (gw_ok(scope) && !ours.revision) {
        gw_listing found = gw_listing_await(scope, terms->name);
        if (found.terms && !found.maker && !gw_lost_server(scope->node, found.terms))
            gw_fail(scope, GW_ERR_EXISTS, "the job has a parameter '%s' already", terms->name);
        ours = gw_creation_begin(scope, terms, found);
    }
    return ours;
}

static void open_table(gw_scope *scope, const gw_terms *terms, const gw_saved_parameter *saved)
{
    gw_value *past =
        gw_map(scope, GW_ARGS(gw_string(scope, "steps"), gw_int(scope, saved->steps),
                              gw_string(scope, "first_optimizer"), saved->first_optimizer));
    gw_batch calls = {.scope = scope, .first = GW_ARGS(gw_terms_to_map(scope, terms))};
    for (size_t part = 0; part < gw_part_count(terms); part++)
        gw_batch_add(&calls, gw_server_of(terms, part),
                     GW_ARGS(gw_int(scope, (int64_t)part), gw_nil(scope), saved->optimizer,
                             gw_list(scope, GW_NO_ARGS), past));
    gw_batch_start(&calls, GW_PARAMETER_OPEN, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
}

/* The owner of one of its pieces, which on as many servers as before has them all. */
static uint32_t loader_for(gw_scope *scope, gw_file_contents contents, size_t file,
                           const gw_listing *parameters)
{
    gw_filed_piece chosen = contents.items[file % contents.count];
    return gw_keeper_node(scope,
                          gw_server_of(parameters[chosen.parameter].terms, chosen.piece->number));
}

static void load_files(gw_scope *scope, const gw_manifest *manifest, const gw_listing *parameters)
{
    const gw_file_contents *contents = gw_contents_by_file(scope, manifest);
    gw_value **shared = gw_scope_allocate(scope, manifest->parameter_count, sizeof(gw_value *));
    for (size_t i = 0; gw_ok(scope) && i < manifest->parameter_count; i++) {
        const gw_saved_parameter *saved = &manifest->parameters[i];
        shared[i] =
            gw_list(scope, GW_ARGS(gw_terms_to_map(scope, parameters[i].terms), saved->optimizer,
                                   saved->first_optimizer, gw_int(scope, saved->terms->shards)));
    }
    gw_batch calls = {.scope = scope,
                      .first = GW_ARGS(gw_string(scope, manifest->folder)),
                      .window = FILES_AT_ONCE};
    /* A writer's files are listed together, and taking them in strides keeps all the loaders busy.
     */
    size_t count = manifest->file_count;
    size_t writers =
        (size_t)gw_int_in(scope, manifest->whole, "writers", count > 0, (int64_t)count);
    size_t stride = writers ? (count + writers - 1) / writers : 0;
    for (size_t turn = 0; turn < stride * writers && gw_ok(scope); turn++) {
        size_t file = turn % writers * stride + turn / writers;
        if (file >= count || !contents[file].count)
            continue;
        gw_row args = {.scope = scope};
        gw_row_add(&args, manifest->files[file].entry);
        for (size_t i = 0; i < contents[file].count; i++)
            gw_row_extend(&args, GW_ARGS(shared[contents[file].items[i].parameter],
                                         contents[file].items[i].piece->entry));
        gw_batch_add_alone(&calls, loader_for(scope, contents[file], file, parameters),
                           gw_row_args(&args), NULL);
    }
    gw_batch_start(&calls, GW_CHECKPOINT_LOAD, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
}

static void restore(gw_scope *scope, const gw_manifest *manifest)
{
    gw_listing *parameters =
        gw_scope_allocate(scope, manifest->parameter_count, sizeof *parameters);
    gw_value *metadata = gw_get(scope, manifest->whole, "metadata");
    size_t count = 0;
    if (gw_ok(scope))
        gw_node_catch_up(scope);
    for (; count < manifest->parameter_count && gw_ok(scope); count++)
        parameters[count] = take_name(scope, &manifest->parameters[count]);
    for (size_t i = 0; i < manifest->modules.count; i++)
        gw_module_check_saved(scope, manifest->modules.items[i], parameters, count);
    for (size_t i = 0; i < count && gw_ok(scope); i++) {
        if (parameters[i].terms && gw_is_table(parameters[i].terms))
            open_table(scope, parameters[i].terms, &manifest->parameters[i]);
    }
    load_files(scope, manifest, parameters);
    for (size_t i = 0; i < count && gw_ok(scope); i++)
        gw_creation_finish(scope, &parameters[i]);
    for (size_t i = 0; i < manifest->modules.count && gw_ok(scope); i++)
        gw_module_restore(scope, manifest->modules.items[i], parameters, count);
    gw_set_metadata(scope, metadata);
    for (size_t i = 0; i < count && !gw_ok(scope); i++) {
        if (parameters[i].terms && parameters[i].terms->id)
            gw_creation_undo(scope->node, parameters[i].terms);
    }
}

void gw_restore_checkpoint(gw_scope *scope, const char *folder)
{
    if (!gw_node_of(scope))
        return;
    gw_scope restoring;
    gw_scope_init_unhurried(&restoring, scope);
    gw_manifest manifest = gw_series_open(&restoring, folder);
    restore(&restoring, &manifest);
    gw_error_locate(&restoring.error, "restoring");
    gw_scope_leave_child(&restoring, scope, NULL);
}
