/* Creating a parameter, or attaching to it. */
#include "base/log.h"
#include "base/options.h"
#include "client/creation.h"
#include "client/optimizer.h"
#include "client/parameter.h"
#include "client/rounds.h"
#include "train/atlas.h"
#include "train/messages.h"
#include "train/optimizer.h"
#include "train/parts.h"

typedef struct request {
    gw_terms *terms;
    bool may_create;
    gw_tensor *init; /* a dense one's */
    gw_optimizer *optimizer;
    const char *server;
    gw_value *members;
    gw_value *settings; /* the optimizer's, or nil */
} request;

static void attach(gw_scope *scope, const request *asked, gw_terms *existing)
{
    gw_terms_match(scope, existing, asked->terms, asked->may_create);
    uint32_t first = existing->servers.items[0];
    if (asked->server && !existing->is_restored && !gw_is_tablet(first) &&
        (gw_node_find(scope, asked->server) != first || existing->servers.count > 1))
        gw_fail(scope, GW_ERR_INVALID, "it exists on %s%s, not on %s",
                gw_node_name_of(scope->node, first),
                existing->servers.count > 1 ? " and others" : "", asked->server);
    gw_directory_enter(scope, existing);
    gw_batch checks = {.scope = scope};
    gw_batch_add_owners(&checks, gw_handle_of(scope, existing),
                        GW_ARGS(asked->settings, gw_bool(scope, false)));
    gw_batch_start(&checks, GW_PARAMETER_EQUIP, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&checks);
    if (existing->is_restored && gw_has_rounds(existing) &&
        (gw_kind_of(asked->members) != GW_NIL || gw_node_role(scope->node) == GW_ROLE_WORKER))
        gw_seat_first_members(scope, existing, asked->members);
}

static void send_parts(gw_scope *scope, const request *asked)
{
    const gw_terms *terms = asked->terms;
    gw_value *members = gw_first_members(scope, terms, asked->members);
    gw_batch openings = {.scope = scope, .first = GW_ARGS(gw_terms_to_map(scope, terms))};
    for (size_t part = 0; part < gw_part_count(terms) && gw_ok(scope); part++) {
        gw_value *weights =
            asked->init ? gw_block_of(scope, terms, &asked->init->value, part) : gw_nil(scope);
        gw_batch_add_alone(&openings, gw_server_of(terms, part),
                           GW_ARGS(gw_int(scope, (int64_t)part), weights, asked->settings, members),
                           NULL);
    }
    gw_batch_start(&openings, GW_PARAMETER_OPEN, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&openings);
}

/* In place of `last`, which is nothing or is of no use. False if another node came first. */
static bool create(gw_scope *scope, const request *asked, gw_listing last)
{
    gw_terms *terms = asked->terms;
    gw_creation_place(scope, terms, asked->server);
    if (!gw_ok(scope))
        return false;
    gw_listing ours = gw_creation_begin(scope, terms, last);
    if (ours.revision) {
        if (last.terms && !last.maker)
            gw_log_at(&scope->node->log, GW_LOG_WARNING,
                      "'%s' starts again from its first weights, because %s is gone", terms->name,
                      gw_keeper_title(scope, gw_lost_server(scope->node, last.terms)));
        send_parts(scope, asked);
        gw_creation_finish(scope, &ours);
    }
    if (!gw_ok(scope))
        gw_creation_undo(scope->node, terms);
    return ours.revision != 0;
}

/* Where processes come back by themselves, starting afresh would soon be saved over what is left.
 */
static void check_may_start_again(gw_scope *scope, const gw_terms *lost)
{
    uint32_t keeper = gw_lost_server(scope->node, lost);
    if (gw_is_tablet(keeper) || scope->node->settings.is_restarted)
        gw_fail(scope, GW_ERR_PEER_LOST,
                "%s is gone, so restore it from a checkpoint, or delete it to start again",
                gw_keeper_title(scope, keeper));
}

static gw_terms *settle(gw_scope *scope, const request *asked)
{
    gw_directory_await_restore(scope);
    while (gw_ok(scope)) {
        gw_listing found = gw_listing_await(scope, asked->terms->name);
        bool is_ready = found.terms && !found.maker;
        if (is_ready && (!asked->may_create || !gw_lost_server(scope->node, found.terms))) {
            attach(scope, asked, found.terms);
            return found.terms;
        }
        if (!asked->may_create)
            gw_fail(scope, GW_ERR_NOT_FOUND, "it does not exist, and no %s was given to create it",
                    gw_is_table(asked->terms) ? ".width" : ".init");
        if (is_ready)
            check_may_start_again(scope, found.terms);
        if (create(scope, asked, found))
            return asked->terms;
    }
    return NULL;
}

/* Ends the scope, which has the request. */
static gw_value *open_in(gw_scope *scope, gw_scope *parent, request *asked)
{
    const char *name = asked->terms->name;
    if (gw_kind_of(asked->members) != GW_NIL && !gw_has_rounds(asked->terms))
        gw_fail(scope, GW_ERR_INVALID, "members need a .consistency that has rounds");
    if (asked->may_create && gw_ok(scope))
        gw_terms_check(scope, asked->terms);
    /* The optimizer knows its weights by name alone. */
    asked->settings = asked->optimizer
                          ? gw_optimizer_terms(scope, asked->optimizer,
                                               gw_parameter_handle_for(scope, name, 0, 0))
                          : gw_nil(scope);
    const gw_terms *terms = settle(scope, asked);
    gw_value *handle = terms ? gw_handle_of(scope, terms) : NULL;
    if (asked->optimizer)
        gw_optimizer_enrol(scope, asked->optimizer, handle, handle);
    gw_error_locate(&scope->error, "%s '%s'", gw_is_table(asked->terms) ? "table" : "parameter",
                    name);
    return gw_scope_leave_child(scope, parent, handle);
}

/* NULL if it has had to end the scope again. */
static gw_terms *begin(gw_scope *scope, gw_scope *parent, const char *name)
{
    gw_scope_init_child(scope, parent);
    gw_scope_make_plain(scope);
    gw_terms *terms = gw_terms_create(scope, name);
    return terms ? terms : gw_scope_leave_child(scope, parent, NULL);
}

gw_value *gw_parameter(gw_scope *scope, const char *name, const gw_parameter_options *options)
{
    gw_parameter_options given = GW_PARAMETER_OPTIONS();
    gw_scope opening;
    gw_terms *terms =
        gw_node_of(scope) && gw_options_read(&given, options, "GW_PARAMETER_OPTIONS", &scope->error)
            ? begin(&opening, scope, name)
            : NULL;
    if (!terms)
        return NULL;
    gw_tensor *init = given.init ? gw_packed(&opening, gw_as_tensor(&opening, given.init)) : NULL;
    if (init && gw_check_first_weights(&opening, init))
        terms->layout = init->layout;
    terms->layout.device = GW_DEVICE_CPU;
    terms->consistency = given.consistency;
    terms->staleness = given.staleness;
    return open_in(&opening, scope,
                   &(request){terms, init != NULL, init, given.optimizer, given.server,
                              .members = given.members});
}

gw_value *gw_table(gw_scope *scope, const char *name, const gw_table_options *options)
{
    gw_table_options given = GW_TABLE_OPTIONS();
    gw_scope opening;
    gw_terms *terms =
        gw_node_of(scope) && gw_options_read(&given, options, "GW_TABLE_OPTIONS", &scope->error)
            ? begin(&opening, scope, name)
            : NULL;
    if (!terms)
        return NULL;
    terms->layout = (gw_layout){GW_F32, GW_DEVICE_CPU, 2, {GW_KEYED, given.width}};
    terms->consistency = given.consistency;
    terms->staleness = given.staleness;
    terms->string_keys = given.string_keys;
    terms->recipe = (gw_row_recipe){(int64_t)given.seed, given.normal, given.mean, given.spread};
    terms->admit_after = given.admit_after == 1 ? 0 : given.admit_after;
    terms->max_age = given.max_age;
    terms->max_bytes = given.max_bytes;
    terms->wire = given.wire;
    return open_in(&opening, scope,
                   &(request){terms, given.width != 0, NULL, given.optimizer, given.server,
                              .members = given.members});
}
