#include "client/rounds.h"

#include "client/parameter.h"
#include "client/trip.h"
#include "train/messages.h"

#include <inttypes.h>
#include <stdio.h>

/* The store has a record under this for each worker that is shutting down, by its id. */
#define FINISHED "finished/"

static gw_args call_servers(gw_scope *scope, const gw_known *known, const char *function,
                            gw_args more)
{
    gw_row answers = {.scope = scope};
    gw_batch calls = {.scope = scope, .results = &answers};
    gw_batch_add_owners(&calls, gw_handle_of(scope, known->terms), more);
    gw_batch_start(&calls, function, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
    return gw_row_args(&answers);
}

/* Each server holds its next round for this node, and the latest of those is the one for all. */
static void join(gw_scope *scope, gw_known *known)
{
    pthread_mutex_lock(&known->lock);
    int64_t latest = known->round;
    pthread_mutex_unlock(&known->lock);
    gw_value *rank = gw_int(scope, gw_node_rank(scope->node));
    for (bool agree = false; !agree && gw_ok(scope);) {
        gw_args answers =
            call_servers(scope, known, GW_PARAMETER_JOIN, GW_ARGS(rank, gw_int(scope, latest)));
        agree = true;
        for (size_t i = 0; i < answers.count; i++) {
            int64_t round = gw_int_arg(scope, answers, i, 0, INT64_MAX - 1);
            agree = agree && (!i || round == latest);
            latest = round > latest ? round : latest;
        }
    }
    pthread_mutex_lock(&known->lock);
    known->is_member = gw_ok(scope);
    known->round = latest > known->round ? latest : known->round;
    pthread_mutex_unlock(&known->lock);
}

static void join_if_need_be(gw_scope *scope, gw_known *known)
{
    pthread_mutex_lock(&known->lock);
    bool is_member = known->is_member;
    pthread_mutex_unlock(&known->lock);
    if (!is_member)
        join(scope, known);
}

static void leave(gw_scope *scope, gw_known *known)
{
    pthread_mutex_lock(&known->lock);
    known->is_member = false;
    pthread_mutex_unlock(&known->lock);
    call_servers(scope, known, GW_PARAMETER_LEAVE, GW_NO_ARGS);
}

int64_t gw_take_round(gw_scope *scope, gw_known *known)
{
    if (!gw_ok(scope) || !gw_has_rounds(known->terms))
        return 0;
    join_if_need_be(scope, known);
    pthread_mutex_lock(&known->lock);
    int64_t round = known->round += gw_ok(scope);
    pthread_mutex_unlock(&known->lock);
    return round;
}

static void for_each(gw_scope *scope, gw_value *parameters, void (*act)(gw_scope *, gw_known *))
{
    gw_kind kind = gw_kind_of(parameters);
    if (gw_ok(scope) && (kind == GW_LIST || kind == GW_MAP)) {
        gw_args items = gw_items(scope, parameters);
        for (size_t i = kind == GW_MAP; i < items.count; i += kind == GW_MAP ? 2 : 1)
            for_each(scope, items.items[i], act);
    } else if (gw_ok(scope)) {
        gw_scope one;
        gw_scope_init_child(&one, scope);
        gw_known *known = gw_known_of(&one, parameters);
        gw_trips_await(&one, known);
        if (known && gw_ok(&one) && gw_has_rounds(known->terms))
            act(&one, known);
        gw_scope_leave_child(&one, scope, NULL);
    }
}

void gw_join_rounds(gw_scope *scope, gw_value *parameters)
{
    for_each(scope, parameters, join_if_need_be);
}

void gw_leave_rounds(gw_scope *scope, gw_value *parameters)
{
    for_each(scope, parameters, leave);
}

static bool has_finished(gw_args finished, uint32_t id)
{
    for (size_t i = 1; i < finished.count; i += 2) {
        if (finished.items[i]->kind == GW_INT && ((gw_scalar *)finished.items[i])->integer == id)
            return true;
    }
    return false;
}

static void add_member(gw_row *members, const gw_peer *peer)
{
    gw_row_extend(members,
                  GW_ARGS(gw_int(members->scope, peer->id), gw_int(members->scope, peer->rank)));
}

gw_value *gw_first_members(gw_scope *scope, const gw_terms *terms, gw_value *names)
{
    gw_row members = {.scope = scope};
    if (gw_kind_of(names) != GW_NIL) {
        gw_args given =
            gw_value_expect(scope, names, GW_LIST) ? gw_items(scope, names) : GW_NO_ARGS;
        for (size_t i = 0; i < given.count; i++)
            add_member(&members, gw_peer_named(scope, gw_string_arg(scope, given, i)));
        gw_error_locate(&scope->error, "members");
    } else if (gw_has_rounds(terms) && scope->node->settings.expected[GW_ROLE_WORKER]) {
        gw_args finished = gw_store_list(scope, FINISHED);
        gw_member_list workers = gw_node_list(scope, GW_ROLE_WORKER);
        for (size_t i = 0; i < workers.count; i++) {
            if (!has_finished(finished, workers.items[i]->id))
                add_member(&members, &workers.items[i]->peer);
        }
    }
    return gw_list(scope, gw_row_args(&members));
}

void gw_seat_first_members(gw_scope *scope, gw_terms *terms, gw_value *names)
{
    const gw_known *known = gw_directory_enter(scope, terms);
    if (known)
        call_servers(scope, known, GW_PARAMETER_SEAT,
                     GW_ARGS(gw_first_members(scope, terms, names)));
}

/* The note comes before the listing, and a creator's record before its look at the notes. So each
 * parameter is either left here, or created without this node. A failure is no reason not to shut
 * down: the deadline or a lost node will show there too. */
static void on_shutdown(gw_scope *parent, void *unused)
{
    (void)unused;
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    char key[sizeof FINISHED "4294967295"];
    uint32_t self = scope.node->id;
    snprintf(key, sizeof key, FINISHED "%" PRIu32, self);
    if (scope.node->settings.expected[GW_ROLE_WORKER])
        gw_store_swap(&scope, key, 0, gw_int(&scope, self));
    size_t count;
    const gw_listing *all = gw_listings(&scope, &count);
    for (size_t i = 0; i < count; i++) {
        if (!gw_has_rounds(all[i].terms))
            continue;
        gw_scope one;
        gw_scope_init_child(&one, &scope);
        if (all[i].maker)
            gw_listing_await(&one, all[i].terms->name);
        gw_leave_rounds(&one, gw_handle_of(&one, all[i].terms));
        gw_scope_clear(&one);
    }
    gw_scope_clear(&scope);
}

bool gw_rounds_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = 1, .on_shutdown = on_shutdown};
    return gw_node_attach(node, &service, error) != NULL;
}
