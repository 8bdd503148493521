/* Locks of the whole job. Each is a record with its holder's id, and a dead node holds none.
 * Waiting ends at the scope's own deadline, and otherwise lasts as long as the holder lives. */
#pragma once

#include "proto/rpc/node.h"

/* Holds it until the scope ends. */
void gw_store_lock(gw_scope *scope, const char *key);

/* Waits while another node holds it. */
void gw_store_await_unlocked(gw_scope *scope, const char *key);

/* On the founder, before it joins: has it hold the lock from the job's start. */
void gw_store_lock_from_start(gw_scope *scope, const char *key);
/* Whatever became of the scope. */
void gw_store_unlock(gw_node *node, const char *key);
