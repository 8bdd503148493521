/* Has each node that keeps parameters write its share, and then writes the manifest. */
#include "client/checkpoint/checkpoint.h"

#include "base/options.h"
#include "client/batch.h"
#include "client/checkpoint/series.h"
#include "client/creation.h"
#include "client/trip.h"
#include "io/storage/storage.h"
#include "proto/store/locks.h"
#include "proto/store/meeting.h"
#include "train/atlas.h"
#include "train/messages.h"

#include <inttypes.h>

#include <sodium.h>

/* A node or a tablet, as it was when the save was planned. */
typedef struct keeper {
    uint32_t id, node, term;
} keeper;

typedef struct plan {
    size_t count;
    gw_listing *parameters;
    int64_t *least_rounds;
    gw_row writers;  /* their ids */
    gw_dict keepers; /* by id; the scope has them */
} plan;

enum { MOST_ATTEMPTS = 8 };
enum { STEPS, OPTIMIZER, FIRST_OPTIMIZER, PIECES };

/* Named, since a server may not know yet that it has stopped being a tablet's primary. */
static gw_value *keepers_on(gw_scope *scope, const plan *self, const gw_terms *terms, int64_t node)
{
    gw_row ids = {.scope = scope};
    GW_EACH_OF (const uint32_t, id, terms->servers) {
        const keeper *known = gw_dict_get(&self->keepers, GW_KEY_OF(*id));
        if (known && known->node == node)
            gw_row_add(&ids, gw_int(scope, *id));
    }
    return gw_list(scope, gw_row_args(&ids));
}

static void add_writer(plan *self, uint32_t node)
{
    gw_scope *scope = self->writers.scope;
    for (size_t i = 0; i < self->writers.count; i++) {
        if (gw_as_int(scope, self->writers.items[i]) == node)
            return;
    }
    gw_row_add(&self->writers, gw_int(scope, node));
}

static void add_keeper(plan *self, uint32_t id)
{
    gw_scope *scope = self->writers.scope;
    if (gw_dict_get(&self->keepers, GW_KEY_OF(id)))
        return;
    gw_chain chain = gw_is_tablet(id) ? gw_atlas_chain(scope, id) : (gw_chain){.servers = {id}};
    keeper *added = gw_scope_allocate(scope, 1, sizeof *added);
    if (!added || !gw_dict_put(&self->keepers, GW_KEY_OF(id), added)) {
        gw_scope_no_memory(scope);
        return;
    }
    *added = (keeper){id, chain.servers[0], chain.term};
    add_writer(self, added->node);
}

/* Waits for this node's pushes to an asynchronous one to be sent. */
static int64_t least_round(gw_scope *scope, gw_terms *terms)
{
    gw_known *known = gw_directory_enter(scope, terms);
    gw_trips_await(scope, known);
    if (!known || terms->consistency != GW_SYNCHRONOUS)
        return -1;
    pthread_mutex_lock(&known->lock);
    int64_t round = known->round;
    pthread_mutex_unlock(&known->lock);
    return round;
}

static plan make_plan(gw_scope *scope)
{
    size_t listed;
    plan self = {.parameters = gw_listings(scope, &listed), .writers = {.scope = scope}};
    self.least_rounds = gw_scope_allocate(scope, listed, sizeof(int64_t));
    for (size_t i = 0; i < listed && gw_ok(scope); i++) {
        gw_terms *terms = self.parameters[i].terms;
        if (self.parameters[i].maker)
            continue;
        uint32_t lost = gw_lost_server(scope->node, terms);
        if (lost)
            gw_fail(scope, GW_ERR_PEER_LOST, "'%s' cannot be saved, because %s is gone",
                    terms->name, gw_keeper_title(scope, lost));
        for (size_t k = 0; k < terms->servers.count; k++)
            add_keeper(&self, terms->servers.items[k]);
        self.least_rounds[self.count] = least_round(scope, terms);
        self.parameters[self.count++] = self.parameters[i];
    }
    return self;
}

/* A call in turn returns after all that this node has sent there, large tensors too. One to a
 * tablet also waits out a change of its primary. */
static void await_own_pushes(gw_scope *scope, const plan *self)
{
    gw_batch calls = {.scope = scope};
    gw_dict_walk walk = {.dict = &self->keepers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        gw_batch_add(&calls, ((keeper *)entry->value)->id, GW_ARGS(gw_int(scope, scope->node->id)));
    gw_batch_start(&calls, GW_PARAMETER_PUSH, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
}

/* Gives each writer's answer. */
static gw_args write_shares(gw_scope *scope, const plan *self, const char *folder,
                            int64_t longest_pause_ms)
{
    gw_row answers = {.scope = scope};
    gw_batch calls = {.scope = scope,
                      .first =
                          GW_ARGS(gw_string(scope, folder),
                                  gw_int(scope, GW_FIRST_FREE_TAG + randombytes_uniform(INT32_MAX)),
                                  gw_list(scope, gw_row_args(&self->writers)),
                                  gw_int(scope, longest_pause_ms)),
                      .results = &answers};
    for (size_t i = 0; i < self->writers.count; i++) {
        int64_t writer = gw_as_int(scope, self->writers.items[i]);
        gw_row subjects = {.scope = scope};
        for (size_t k = 0; k < self->count; k++) {
            const gw_terms *terms = self->parameters[k].terms;
            gw_row_add(&subjects, gw_list(scope, GW_ARGS(gw_string(scope, terms->name),
                                                         gw_int(scope, terms->id),
                                                         gw_int(scope, self->least_rounds[k]),
                                                         keepers_on(scope, self, terms, writer))));
        }
        gw_batch_add(&calls, (uint32_t)writer, GW_ARGS(gw_list(scope, gw_row_args(&subjects))));
    }
    gw_batch_start(&calls, GW_CHECKPOINT_WRITE, GW_AS_CONTROL);
    gw_batch_finish(&calls);
    return gw_ok(scope) ? gw_row_args(&answers) : GW_NO_ARGS;
}

/* A writer counts only its own files. */
static gw_value *renumbered(gw_scope *scope, gw_value *piece, size_t files_before)
{
    gw_args fields = gw_items(scope, piece);
    gw_row changed = {.scope = scope};
    for (size_t i = 0; i < fields.count; i += 2) {
        const char *key = gw_string_arg(scope, fields, i);
        gw_row_put(&changed, key,
                   strcmp(key, "file") == 0
                       ? gw_int(scope, gw_int_arg(scope, fields, i + 1, 0, INT32_MAX) +
                                           (int64_t)files_before)
                       : gw_arg(scope, fields, i + 1));
    }
    return gw_map(scope, gw_row_args(&changed));
}

static gw_value *entry_for(gw_scope *scope, const gw_terms *terms, size_t index, gw_args answers)
{
    gw_row pieces = {.scope = scope};
    gw_args latest = GW_NO_ARGS;
    for (size_t i = 0, files_before = 0; i < answers.count; i++) {
        gw_args answer = gw_list_arg(scope, answers, i);
        gw_value *written = gw_arg(scope, gw_list_arg(scope, answer, 1), index);
        gw_args share = gw_kind_of(written) == GW_NIL ? GW_NO_ARGS : gw_items(scope, written);
        gw_args own = share.count ? gw_list_arg(scope, share, PIECES) : GW_NO_ARGS;
        for (size_t k = 0; k < own.count; k++)
            gw_row_add(&pieces, renumbered(scope, own.items[k], files_before));
        if (share.count && (!latest.count || gw_as_int(scope, share.items[STEPS]) >
                                                 gw_as_int(scope, latest.items[STEPS])))
            latest = share;
        files_before += gw_list_arg(scope, answer, 0).count;
    }
    gw_row entry = {.scope = scope};
    gw_row_put(&entry, "terms", gw_terms_to_stored(scope, terms));
    if (terms->is_pinned)
        gw_put_home(&entry, gw_keeper_node(scope, terms->servers.items[0]));
    gw_row_put(&entry, "steps", gw_arg(scope, latest, STEPS));
    gw_row_put(&entry, "optimizer", gw_arg(scope, latest, OPTIMIZER));
    gw_row_put(&entry, "first_optimizer", gw_arg(scope, latest, FIRST_OPTIMIZER));
    gw_row_put(&entry, "pieces", gw_list(scope, gw_row_args(&pieces)));
    return gw_map(scope, gw_row_args(&entry));
}

/* Gives the manifest, once it is known to read back. */
static const char *write_all(gw_scope *scope, const plan *self, const char *folder,
                             int64_t longest_pause_ms)
{
    gw_row fields = {.scope = scope};
    gw_row files = {.scope = scope};
    gw_row parameters = {.scope = scope};
    await_own_pushes(scope, self);
    gw_row_put(&fields, "metadata", gw_metadata(scope));
    gw_row_put(&fields, "modules", gw_modules_to_save(scope, self->parameters, self->count));
    gw_args answers = write_shares(scope, self, folder, longest_pause_ms);
    for (size_t i = 0; i < answers.count; i++)
        gw_row_extend(&files, gw_list_arg(scope, gw_list_arg(scope, answers, i), 0));
    for (size_t i = 0; i < self->count; i++)
        gw_row_add(&parameters, entry_for(scope, self->parameters[i].terms, i, answers));
    gw_row_put(&fields, "writers", gw_int(scope, (int64_t)answers.count));
    gw_row_put(&fields, "files", gw_list(scope, gw_row_args(&files)));
    gw_row_put(&fields, "parameters", gw_list(scope, gw_row_args(&parameters)));
    const char *text = gw_manifest_print(scope, gw_row_args(&fields));
    gw_manifest_parse(scope, text, strlen(text));
    return text;
}

/* Whatever became of the scope. Its writers may then have missed a tablet, or had it twice. */
static bool has_any_moved(gw_scope *scope, const plan *self)
{
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    asking.error.status = GW_OK;
    asking.has_deadline = asking.deadline != GW_NEVER;
    bool has_moved = false;
    if (gw_atlas_is_in_use(scope->node))
        await_own_pushes(&asking, self);
    gw_dict_walk walk = {.dict = &self->keepers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        const keeper *each = entry->value;
        has_moved |=
            gw_is_tablet(each->id) && gw_atlas_peek(scope->node, each->id).term != each->term;
    }
    gw_scope_leave_child(&asking, scope, NULL);
    return has_moved;
}

static gw_value *attempt(gw_scope *scope, const char *series, const gw_save_options *options,
                         bool *has_moved)
{
    plan self = make_plan(scope);
    const char *name = gw_series_begin(scope, series);
    const char *folder = gw_storage_join(scope, series, name);
    gw_value *uri = gw_string(scope, folder);
    const char *manifest = uri ? write_all(scope, &self, folder, options->longest_pause_ms) : NULL;
    if ((*has_moved = uri && has_any_moved(scope, &self)))
        gw_fail(scope, GW_ERR_PEER_LOST, "tablets kept changing their primaries meanwhile");
    gw_dict_clear(&self.keepers, NULL);
    if (!uri)
        return NULL;
    gw_series_commit(scope, series, name, manifest);
    if (!gw_ok(scope))
        gw_series_discard(series, name);
    else if (options->keep)
        gw_series_prune(series, name, options->keep);
    return uri;
}

static gw_value *save(gw_scope *scope, const char *series, const gw_save_options *options)
{
    gw_directory_await_restore(scope);
    gw_store_lock(scope, "saving");
    for (int attempts = 1;; attempts++) {
        gw_scope trying;
        gw_scope_init_child(&trying, scope);
        bool has_moved;
        gw_value *uri = attempt(&trying, series, options, &has_moved);
        if (!has_moved || attempts == MOST_ATTEMPTS)
            return gw_scope_leave_child(&trying, scope, uri);
        gw_scope_clear(&trying);
    }
}

gw_value *gw_save_checkpoint(gw_scope *scope, const char *folder, const gw_save_options *options)
{
    gw_save_options given = GW_SAVE_OPTIONS();
    if (!gw_node_of(scope) || !gw_options_read(&given, options, "GW_SAVE_OPTIONS", &scope->error))
        return NULL;
    if (given.keep < 0 || given.longest_pause_ms < 0)
        return gw_fail(scope, GW_ERR_INVALID, "keep and longest_pause_ms cannot be negative");
    gw_scope saving;
    gw_scope_init_unhurried(&saving, scope);
    gw_value *uri = save(&saving, gw_storage_locate(&saving, folder), &given);
    gw_error_locate(&saving.error, "saving to %s", folder ? folder : "NULL");
    return gw_scope_leave_child(&saving, scope, uri);
}
