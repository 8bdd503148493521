/* Where a group's letters arrive. A letter is a request that lies in its sender's seat, in the
 * order of its channel, until the collective that it belongs to reads it. */
#pragma once

#include "client/collective/group.h"

#define GW_GROUP_LETTER "gw.group.letter"

/* Its arguments. The number is the receiver's for the group, and the rank is the sender's. */
enum { GW_LETTER_NUMBER, GW_LETTER_RANK, GW_LETTER_SEQUENCE, GW_LETTER_CONTENT };

bool gw_groups_attach(gw_node *node, gw_error *error);

/* From one to the other, the group gets its letters. */
void gw_mailbox_open(gw_scope *scope, gw_group *group);
void gw_mailbox_close(gw_group *group);
