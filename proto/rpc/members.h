/* What a node knows of the job's members. The store keeps it up to date. */
#pragma once

#include "base/dict.h"
#include "base/value.h"
#include "proto/rpc/settings.h"

#include <gradwire/peer.h>

/* A record lasts as long as the node's memory, and only its last two fields change. */
typedef struct gw_member {
    gw_peer peer; /* what the program sees of the next five */
    uint32_t id;
    gw_role role;
    int rank;
    char name[GW_MAX_NODE_NAME + 1];
    gw_address_text address; /* "" if it only dials out */
    bool is_heir;            /* it can take the head's place */
    char *why_gone;          /* under the node's lock */
    bool is_gone;            /* likewise */
} gw_member;

/* Such as `gradwire status`, which is no part of the job's work. */
static inline bool gw_is_visitor(const gw_member *member)
{
    return member->role == GW_ROLE_TOOL && !*member->address.text;
}

typedef struct gw_watch {
    gw_watcher *watcher;
    void *data;
} gw_watch;

typedef struct gw_members {
    GW_ARRAY(gw_watch) watches;
    gw_dict by_id;
    gw_dict by_name; /* the latest to have had each name */
    gw_dict by_rank; /* likewise for each role and rank */
} gw_members;

/* As the store's news has it. */
gw_value *gw_member_to_value(gw_scope *scope, const gw_member *member);
gw_member gw_member_from_value(gw_scope *scope, const gw_value *value);

/* These four need the node's lock. */
gw_member *gw_member_by_id(const gw_members *members, uint32_t id);
gw_member *gw_member_by_name(const gw_members *members, const char *name);
gw_member *gw_member_by_rank(const gw_members *members, gw_role role, int rank);
void gw_members_mark_gone(gw_node *node, uint32_t id, const char *why);

void gw_members_clear(gw_members *members);

/* The rest take the lock themselves. */
bool gw_node_add_member(gw_node *node, const gw_member *member, gw_error *error);
bool gw_node_is_gone(gw_node *node, uint32_t id);
const gw_member *gw_node_member(gw_node *node, uint32_t id);
/* Whether the job keeps its store in etcd, and whether an heir is alive besides the head. */
bool gw_job_has_archive(gw_node *node);
bool gw_head_has_successor(gw_node *node);
/* Never NULL. */
const char *gw_node_name_of(gw_node *node, uint32_t id);

/* The id of the member with that name, dead or alive. 0, with an error in the scope, if there is
 * none. It asks the store before it gives up, in case the news is still on its way. */
uint32_t gw_node_find(gw_scope *scope, const char *name);

/* Waits until this node has heard all that the store knew when it was asked. */
void gw_node_catch_up(gw_scope *scope);

typedef struct gw_member_list {
    const gw_member **items; /* by rank; the scope owns the list */
    size_t count;
} gw_member_list;

/* The nodes of a role: all of a fixed count, even those that are gone, or else those alive now. */
gw_member_list gw_node_list(gw_scope *scope, gw_role role);

/* All that are alive now: servers, then workers, then tools, and each by rank. */
gw_member_list gw_node_list_living(gw_scope *scope);
/* A number by which members sort in that order. */
int64_t gw_member_position(const gw_member *member);
