#include "proto/rpc/members.h"

#include "base/text.h"
#include "proto/rpc/call.h"
#include "proto/rpc/watchers.h"

#include <stdio.h>

enum { ID, NAME, ROLE, RANK, ADDRESS, IS_HEIR };

gw_value *gw_member_to_value(gw_scope *scope, const gw_member *member)
{
    return gw_list(
        scope, GW_ARGS([ID] = gw_int(scope, member->id), [NAME] = gw_string(scope, member->name),
                       [ROLE] = gw_int(scope, member->role), [RANK] = gw_int(scope, member->rank),
                       [ADDRESS] = gw_string(scope, member->address.text),
                       [IS_HEIR] = gw_bool(scope, member->is_heir)));
}

gw_member gw_member_from_value(gw_scope *scope, const gw_value *value)
{
    gw_args fields = gw_items(scope, value);
    gw_member member = {
        .id = (uint32_t)gw_int_arg(scope, fields, ID, 1, GW_LAST_NODE_ID),
        .role = (gw_role)gw_int_arg(scope, fields, ROLE, 0, GW_ROLE_COUNT - 1),
        .rank = (int)gw_int_arg(scope, fields, RANK, 0, GW_MOST_NODES),
        .is_heir = fields.count > IS_HEIR && gw_as_bool(scope, fields.items[IS_HEIR]),
    };
    gw_text_copy(member.name, sizeof member.name, gw_string_arg(scope, fields, NAME));
    gw_text_copy(member.address.text, sizeof member.address.text,
                 gw_string_arg(scope, fields, ADDRESS));
    return member;
}

gw_member *gw_member_by_id(const gw_members *members, uint32_t id)
{
    return gw_dict_get(&members->by_id, GW_KEY_OF(id));
}

gw_member *gw_member_by_name(const gw_members *members, const char *name)
{
    return gw_dict_get(&members->by_name, gw_text_key(name));
}

gw_member *gw_member_by_rank(const gw_members *members, gw_role role, int rank)
{
    int place[] = {(int)role, rank};
    return gw_dict_get(&members->by_rank, GW_KEY_OF(place));
}

void gw_members_mark_gone(gw_node *node, uint32_t id, const char *why)
{
    gw_member *member = gw_member_by_id(&node->members, id);
    if (member && !member->is_gone) {
        member->is_gone = true;
        member->why_gone = strdup(why);
        gw_tell_watchers(node, member);
    }
}

static void free_member(void *member)
{
    free(((gw_member *)member)->why_gone);
    free(member);
}

void gw_members_clear(gw_members *members)
{
    GW_CLEAR(members->watches);
    gw_dict_clear(&members->by_name, NULL);
    gw_dict_clear(&members->by_rank, NULL);
    gw_dict_clear(&members->by_id, free_member);
}

static bool add_locked(gw_node *node, const gw_member *news, const gw_address *address)
{
    gw_members *members = &node->members;
    gw_member *member = malloc(sizeof *member);
    if (!member || !gw_dict_put(&members->by_id, GW_KEY_OF(news->id), member)) {
        free(member);
        return false;
    }
    *member = *news;
    member->peer =
        (gw_peer){member->name, member->address.text, member->role, member->rank, member->id};
    gw_tell_watchers(node, member);
    if (member->id == node->id) {
        node->self = member;
        gw_pool_wake(node); /* requests have been waiting for this */
    }
    /* The head is reached at the address that this node joined through. */
    bool needs_locating =
        member->id != node->id && member->id != node->head && *member->address.text;
    int place[] = {(int)member->role, member->rank};
    return gw_dict_put(&members->by_name, gw_text_key(member->name), member) &&
           gw_dict_put(&members->by_rank, GW_KEY_OF(place), member) &&
           (!needs_locating || gw_transport_locate(node->transport, member->id, address));
}

bool gw_node_add_member(gw_node *node, const gw_member *member, gw_error *error)
{
    gw_address address;
    if (!gw_check_node_name(member->name, error) ||
        (*member->address.text && !gw_address_parse(member->address.text, false, &address, error)))
        return false;
    pthread_mutex_lock(&node->lock);
    bool is_news = !gw_member_by_id(&node->members, member->id);
    bool added = gw_node_can_reach_locked(node, member->id, error) &&
                 (!is_news || add_locked(node, member, &address) || gw_error_no_memory(error));
    pthread_cond_broadcast(&node->changed);
    pthread_mutex_unlock(&node->lock);
    if (added && is_news && member->id == node->id)
        node->log.name = gw_node_name(node);
    if (added && is_news && node->self)
        gw_log_at(&node->log, GW_LOG_INFO, "%s is in the job%s%s", member->name,
                  *member->address.text ? ", at " : "", member->address.text);
    GW_EACH_OF (const gw_attached_service, each, node->services) {
        if (added && is_news && each->service->on_joined)
            each->service->on_joined(node, each->state, member);
    }
    return added;
}

bool gw_node_is_gone(gw_node *node, uint32_t id)
{
    pthread_mutex_lock(&node->lock);
    bool gone = node->stage == GW_NODE_OVER || gw_transport_has_forgotten(node->transport, id);
    pthread_mutex_unlock(&node->lock);
    return gone;
}

const gw_member *gw_node_member(gw_node *node, uint32_t id)
{
    pthread_mutex_lock(&node->lock);
    const gw_member *member = gw_member_by_id(&node->members, id);
    pthread_mutex_unlock(&node->lock);
    return member;
}

bool gw_job_has_archive(gw_node *node)
{
    const gw_member *head = gw_node_member(node, node->head);
    return head && head->is_heir;
}

bool gw_head_has_successor(gw_node *node)
{
    bool has = false;
    pthread_mutex_lock(&node->lock);
    gw_dict_walk walk = {.dict = &node->members.by_rank};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        const gw_member *member = entry->value;
        has |= member->is_heir && !member->is_gone && member->id != node->head;
    }
    pthread_mutex_unlock(&node->lock);
    return has;
}

const char *gw_node_name_of(gw_node *node, uint32_t id)
{
    const gw_member *member = gw_node_member(node, id);
    if (member)
        return member->name;
    if (id == node->head)
        return "the job's first node";
    return id && id < node->id ? "an earlier node" : "an unknown node";
}

void gw_node_catch_up(gw_scope *scope)
{
    /* The store's news and its reply share one ordered channel. */
    gw_call_head(scope, "gw.ping", GW_NO_ARGS);
}

static void fail_unknown_name(gw_scope *scope, const char *name)
{
    char known[200] = "";
    size_t length = 0;
    gw_dict_walk walk = {.dict = &scope->node->members.by_name};
    for (gw_dict_entry *entry; length < sizeof known && (entry = gw_dict_next(&walk));) {
        if (!((gw_member *)entry->value)->is_gone)
            length += (size_t)snprintf(known + length, sizeof known - length, "%s%s",
                                       length ? ", " : "", entry->key);
    }
    gw_fail(scope, GW_ERR_NOT_FOUND, "the job has no node named '%s'; it has %s%s", name, known,
            length < sizeof known ? "" : "...");
}

uint32_t gw_node_find(gw_scope *scope, const char *name)
{
    gw_node *node = gw_node_of(scope);
    if (!name)
        gw_fail(scope, GW_ERR_INVALID, "the node's name is NULL");
    for (bool caught_up = false; node && name && gw_ok(scope); caught_up = true) {
        pthread_mutex_lock(&node->lock);
        const gw_member *member = gw_member_by_name(&node->members, name);
        /* One that is gone may have come back under its old name. */
        bool found = member && (caught_up || !member->is_gone);
        if (!member && caught_up)
            fail_unknown_name(scope, name);
        else if (!found)
            gw_node_can_reach_locked(node, node->head, &scope->error);
        pthread_mutex_unlock(&node->lock);
        if (found)
            return member->id;
        gw_node_catch_up(scope);
    }
    return 0;
}

static const gw_peer *peer_or_nobody(gw_scope *scope, const gw_member *member)
{
    static const gw_peer nobody = {.name = "", .address = "", .rank = -1};
    return member && gw_ok(scope) ? &member->peer : &nobody;
}

const gw_peer *gw_peer_named(gw_scope *scope, const char *name)
{
    uint32_t id = gw_node_find(scope, name);
    return peer_or_nobody(scope, id ? gw_node_member(scope->node, id) : NULL);
}

const gw_peer *gw_peer_at(gw_scope *scope, gw_role role, int rank)
{
    gw_node *node = gw_node_of(scope);
    const gw_member *member = NULL;
    if ((unsigned)role >= GW_ROLE_COUNT)
        gw_fail(scope, GW_ERR_INVALID, "%d is not a role", (int)role);
    for (bool caught_up = false; node && gw_ok(scope); caught_up = true) {
        pthread_mutex_lock(&node->lock);
        member = gw_member_by_rank(&node->members, role, rank);
        bool found = member && (caught_up || !member->is_gone);
        pthread_mutex_unlock(&node->lock);
        if (found)
            break;
        if (caught_up)
            gw_fail(scope, GW_ERR_NOT_FOUND, "the job has no %s of rank %d", gw_role_name(role),
                    rank);
        gw_node_catch_up(scope);
    }
    return peer_or_nobody(scope, member);
}

const gw_peer *gw_caller(gw_scope *scope)
{
    gw_node *node = gw_node_of(scope);
    uint32_t id = node ? (uint32_t)scope->task.node : 0;
    if (!id)
        gw_fail(scope, GW_ERR_INVALID, "only a function has a caller");
    else if (!gw_node_member(node, id))
        gw_node_catch_up(scope);
    const gw_member *member = id ? gw_node_member(node, id) : NULL;
    if (!member)
        gw_fail(scope, GW_ERR_NOT_FOUND, "the caller has not joined the job, or has left it");
    return peer_or_nobody(scope, member);
}

int64_t gw_member_position(const gw_member *member)
{
    static const int64_t order[GW_ROLE_COUNT] = {[GW_ROLE_WORKER] = 1, [GW_ROLE_TOOL] = 2};
    return order[member->role] * GW_MOST_NODES + member->rank;
}

static int by_position(const void *a, const void *b)
{
    return (int)(gw_member_position(*(const gw_member *const *)a) -
                 gw_member_position(*(const gw_member *const *)b));
}

static bool counts_as(const gw_node *node, const gw_member *member, gw_role role)
{
    int expected = node->settings.expected[role];
    return member->role == role && (expected ? member->rank < expected : !member->is_gone);
}

static bool is_living(const gw_node *node, const gw_member *member, gw_role role)
{
    (void)node, (void)role;
    return !member->is_gone;
}

static gw_member_list list_members(gw_scope *scope,
                                   bool (*is_wanted)(const gw_node *, const gw_member *, gw_role),
                                   gw_role role)
{
    gw_member_list list = {0};
    gw_node *node = gw_node_of(scope);
    if (!node)
        return list;
    pthread_mutex_lock(&node->lock);
    list.items = gw_scope_allocate(scope, node->members.by_rank.count, sizeof(gw_member *));
    gw_dict_walk walk = {.dict = &node->members.by_rank};
    for (gw_dict_entry *entry; list.items && (entry = gw_dict_next(&walk));) {
        if (is_wanted(node, entry->value, role))
            list.items[list.count++] = entry->value;
    }
    pthread_mutex_unlock(&node->lock);
    if (list.items)
        qsort(list.items, list.count, sizeof(gw_member *), by_position);
    return list;
}

gw_member_list gw_node_list(gw_scope *scope, gw_role role)
{
    return list_members(scope, counts_as, role);
}

gw_member_list gw_node_list_living(gw_scope *scope)
{
    return list_members(scope, is_living, 0);
}

const char *gw_node_name(const gw_node *node)
{
    const gw_member *self = node ? node->self : NULL;
    return self ? self->name : "";
}

int gw_node_rank(const gw_node *node)
{
    const gw_member *self = node ? node->self : NULL;
    return self ? self->rank : -1;
}

int gw_node_count(gw_node *node, gw_role role)
{
    if (!node || (unsigned)role >= GW_ROLE_COUNT)
        return 0;
    if (node->settings.expected[role])
        return node->settings.expected[role];
    int count = 0;
    pthread_mutex_lock(&node->lock);
    gw_dict_walk walk = {.dict = &node->members.by_rank};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        count += counts_as(node, entry->value, role);
    pthread_mutex_unlock(&node->lock);
    return count;
}
