/* A collective's letters: sending them, and waiting for them. This is for the holder of the group's
 * turn, in a scope that has a deadline. */
#pragma once

#include "client/collective/group.h"
#include "proto/rpc/request.h"

/* In the roll call, a rank writes to those 1, 2 and 3 times each power of this before it. */
enum { GW_RADIX = 4 };

/* Numbers a collective, and fails the scope if the group is broken or has lost a member. */
void gw_post_begin(gw_scope *scope, gw_group *group);

/* The same checks, for a wait that no rank can have finished. */
bool gw_post_check(gw_scope *scope, gw_group *group);

/* Neither is sure to go until the flush. The second wants a reply, as gw_call_into does. */
void gw_post_send(gw_scope *scope, gw_group *group, size_t to, gw_args content);
gw_future *gw_post_ask(gw_scope *scope, gw_group *group, size_t to, gw_args content,
                       gw_buffer *landing);
void gw_post_flush(gw_group *group);

/* Until each of those ranks has a letter here. */
void gw_post_await(gw_scope *scope, gw_group *group, const size_t *ranks, size_t count);

/* Waits for that rank's next letter, which the scope then owns. */
gw_request *gw_post_read(gw_scope *scope, gw_group *group, size_t from, gw_args *content);

/* Waits for the reply to gw_post_ask, which lasts as long as the future. */
gw_value *gw_post_reply(gw_scope *scope, gw_group *group, gw_future *asked);
