/* Forming groups. */
#include "client/collective/breaks.h"
#include "client/collective/communicator.h"
#include "client/collective/mailbox.h"
#include "proto/rpc/call.h"
#include "proto/store/meeting.h"

#include <libdeflate.h>

static void destroy_group(void *self)
{
    gw_group *group = self;
    gw_mailbox_close(group);
    gw_communicator_close(group);
    gw_object_release(group->loans);
    gw_object_release(group->node);
}

/* Each member says which ranks it has given to whom, since the store does not mind the order. */
static void introduce(gw_scope *scope, gw_group *group)
{
    gw_row ids = {.scope = scope};
    uint32_t order = 0;
    for (size_t rank = 0; rank < group->size; rank++) {
        uint32_t id = gw_group_id_at(group, rank);
        gw_row_add(&ids, gw_int(scope, id));
        order = libdeflate_crc32(order, &id, sizeof id);
    }
    gw_value *own = gw_list(scope, GW_ARGS(gw_int(scope, group->number), gw_int(scope, order)));
    gw_value *all = gw_exchange_among(scope, gw_list(scope, gw_row_args(&ids)), GW_GROUP_TAG, own);
    for (size_t rank = 0; rank < group->size && gw_ok(scope); rank++) {
        gw_seat *seat = &group->seats[rank];
        gw_args said = gw_list_in(scope, all, seat->member->name);
        int64_t number = gw_int_arg(scope, said, 0, 1, INT64_MAX);
        if (gw_as_int(scope, gw_arg(scope, said, 1)) != order)
            gw_fail(scope, GW_ERR_INVALID, "%s lists the members in another order",
                    seat->member->name);
        pthread_mutex_lock(&group->node->lock);
        seat->number = number;
        pthread_mutex_unlock(&group->node->lock);
    }
}

static gw_group *form(gw_scope *scope, gw_member_list members)
{
    if (members.count > GW_MAX_GROUP_SIZE)
        gw_fail(scope, GW_ERR_LIMIT, "a group has at most %d members, not %zu", GW_MAX_GROUP_SIZE,
                members.count);
    gw_group *group =
        gw_scope_create(scope, sizeof *group + members.count * sizeof(gw_seat), destroy_group);
    if (!group)
        return NULL;
    group->node = gw_object_retain(scope->node);
    group->number = (int64_t)++group->node->last_call;
    if (!(group->loans = gw_object_create(sizeof(gw_object), NULL)))
        return gw_scope_no_memory(scope);
    group->size = group->rank = members.count;
    for (size_t rank = 0; rank < members.count; rank++) {
        group->seats[rank].member = members.items[rank];
        STAILQ_INIT(&group->seats[rank].letters);
        group->rank = members.items[rank]->id == group->node->id ? rank : group->rank;
    }
    if (group->rank == group->size)
        gw_fail(scope, GW_ERR_INVALID, "this node, %s, is not one of its members",
                gw_node_name(group->node));
    gw_mailbox_open(scope, group); /* first, since a member that is quicker may write at once */
    introduce(scope, group);
    return gw_ok(scope) ? group : NULL;
}

static gw_member_list members_named(gw_scope *scope, gw_value *list)
{
    if (gw_kind_of(list) == GW_NIL) {
        gw_node_catch_up(scope);
        return gw_node_list(scope, GW_ROLE_WORKER);
    }
    gw_args names = gw_value_expect(scope, list, GW_LIST) ? gw_items(scope, list) : GW_NO_ARGS;
    gw_member_list members = {gw_scope_allocate(scope, names.count, sizeof(gw_member *)), 0};
    for (; members.items && members.count < names.count; members.count++)
        members.items[members.count] = gw_node_member(
            scope->node, gw_node_find(scope, gw_string_arg(scope, names, members.count)));
    return members;
}

gw_group *gw_group_create(gw_scope *scope, gw_value *members)
{
    if (!gw_node_of(scope))
        return NULL;
    gw_scope forming;
    gw_scope_init_child(&forming, scope);
    gw_group *group = form(&forming, members_named(&forming, members));
    gw_error_locate(&forming.error, "forming a group");
    return gw_scope_leave_child(&forming, scope, group);
}

static gw_member_list survivors(gw_scope *scope, const gw_group *old)
{
    gw_node_catch_up(scope);
    gw_member_list living = {gw_scope_allocate(scope, old->size, sizeof(gw_member *)), 0};
    for (size_t rank = 0; living.items && rank < old->size; rank++) {
        if (!gw_node_is_gone(old->node, gw_group_id_at(old, rank)))
            living.items[living.count++] = old->seats[rank].member;
    }
    return living;
}

gw_group *gw_group_reform(gw_scope *scope, gw_group *old)
{
    if (!gw_group_check(scope, old))
        return NULL;
    gw_error why = {0};
    gw_error_set(&why, GW_ERR_CANCELLED, "it is forming a new group");
    gw_group_give_up(old, &why);
    for (size_t tries = old->size;; tries--) { /* each one that fails has a member fewer */
        gw_scope forming;
        gw_scope_init_child(&forming, scope);
        gw_group *group = form(&forming, survivors(&forming, old));
        if (forming.error.status != GW_ERR_PEER_LOST || !tries) {
            gw_error_locate(&forming.error, "forming a new group");
            return gw_scope_leave_child(&forming, scope, group);
        }
        gw_scope_clear(&forming);
    }
}

bool gw_group_check(gw_scope *scope, const gw_group *group)
{
    if (!group)
        gw_fail(scope, GW_ERR_INVALID, "the group is NULL");
    else if (gw_node_of(scope) && group->node != scope->node)
        gw_fail(scope, GW_ERR_INVALID, "the group is another node's");
    return group && gw_ok(scope);
}

int gw_group_rank(const gw_group *group)
{
    return group ? (int)group->rank : 0;
}

int gw_group_size(const gw_group *group)
{
    return group ? (int)group->size : 0;
}

bool gw_group_is_broken(gw_group *group)
{
    if (!group)
        return false;
    pthread_mutex_lock(&group->node->lock);
    bool is_broken = group->broken_from != 0;
    pthread_mutex_unlock(&group->node->lock);
    return is_broken;
}

gw_value *gw_group_members(gw_scope *scope, const gw_group *group)
{
    gw_row names = {.scope = scope};
    for (size_t rank = 0; gw_group_check(scope, group) && rank < group->size; rank++)
        gw_row_add(&names, gw_string(scope, group->seats[rank].member->name));
    return gw_list(scope, gw_row_args(&names));
}
