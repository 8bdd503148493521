#include "client/creation.h"

#include "base/patience.h"
#include "client/placement.h"
#include "train/atlas.h"
#include "train/dispatch.h"
#include "train/messages.h"

uint32_t gw_lost_server(gw_node *node, const gw_terms *terms)
{
    for (size_t i = 0; i < terms->servers.count; i++) {
        if (gw_keeper_is_gone(node, terms->servers.items[i]))
            return terms->servers.items[i];
    }
    return 0;
}

void gw_drop_parts(gw_scope *scope, const gw_terms *terms)
{
    for (size_t i = 0; i < terms->servers.count && gw_ok(scope); i++) {
        gw_scope one;
        gw_scope_init_child(&one, scope);
        gw_wait(&one, gw_dispatch(&one, terms->servers.items[i], GW_PARAMETER_DROP,
                                  GW_ARGS(gw_target_of(&one, terms)), GW_AS_CONTROL, NULL));
        if (one.error.status == GW_ERR_PEER_LOST)
            one.error.status = GW_OK;
        gw_scope_leave_child(&one, scope, NULL);
    }
}

void gw_creation_place(gw_scope *scope, gw_terms *terms, const char *server)
{
    gw_node_ids servers = gw_choose_keepers(scope, terms->name, server);
    GW_CLEAR(terms->servers);
    for (size_t i = 0; i < servers.count; i++) {
        if (!GW_PUSH(terms->servers, servers.items[i]))
            gw_scope_no_memory(scope);
    }
    terms->is_pinned = server != NULL;
    if (gw_ok(scope))
        gw_terms_place(terms, gw_directory_next_id(scope->node));
}

gw_listing gw_creation_begin(gw_scope *scope, gw_terms *terms, gw_listing last)
{
    gw_listing ours = {last.revision, terms, scope->node->id};
    if (gw_listing_swap(scope, terms->name, &ours) && last.terms)
        gw_drop_parts(scope, last.terms);
    return ours;
}

void gw_creation_finish(gw_scope *scope, gw_listing *begun)
{
    begun->maker = 0;
    if (!gw_listing_swap(scope, begun->terms->name, begun))
        gw_fail(scope, GW_ERR_PEER_LOST, "another node took over its creation");
    gw_directory_enter(scope, begun->terms);
}

/* With a deadline of its own, since the creation's may be what failed. Others wait for this. */
void gw_creation_undo(gw_node *node, const gw_terms *terms)
{
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    scope.has_deadline = true;
    gw_patience patience = {0};
    do {
        scope.deadline = gw_deadline_after(node->settings.silence_ms);
        gw_listing found = gw_listing_get(&scope, terms->name);
        bool is_ours = found.terms && found.terms->id == terms->id;
        if (is_ours && !found.maker)
            break; /* only the answer was lost */
        if (is_ours)
            gw_listing_swap(&scope, terms->name, &(gw_listing){.revision = found.revision});
        gw_drop_parts(&scope, terms);
    } while (gw_outwait_shortage(&patience, &scope.error));
    gw_scope_clear(&scope);
}
