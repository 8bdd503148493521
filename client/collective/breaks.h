/* How all the ranks learn that a group is broken, and why. A break holds from one collective on, so
 * a rank that is still in an earlier one finishes that. */
#pragma once

#include "client/collective/group.h"

/* (the sender's number for a group, sequence): it ended before it had read a letter. */
#define GW_GROUP_ENDED "gw.group.ended"

/* `groups` has the node's, by their numbers. */
bool gw_breaks_attach(gw_node *node, gw_dict *groups, gw_error *error);

/* From this node's next collective on. */
void gw_group_give_up(gw_group *group, const gw_error *why);

/* From the one that has just failed here. A timeout's error gets the ranks that are to blame. */
void gw_group_fail(gw_group *group, gw_error *error);

/* Whether the break holds for the last collective to have begun here. */
static inline bool gw_group_has_failed_locked(const gw_group *group)
{
    return group->broken_from && group->broken_from <= group->sequence;
}
