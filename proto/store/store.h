/* The job's one authority on who is in it. It runs on the head. Losing that node ends the job,
 * unless there are heirs, for whom all that the store knows is also in etcd. */
#pragma once

#include "proto/store/archive.h"

/* What the store tells its members, all in order on their channels. */
#define GW_NEWS_JOINED "gw.news.joined"
#define GW_NEWS_GONE "gw.news.gone"
#define GW_NEWS_ENDED "gw.news.ended"

#define GW_LEFT "it left the job" /* why one is gone that did not die */

/* On a node that may be the head. The rest are for one that is. */
bool gw_store_attach(gw_node *node, gw_error *error);

/* Tells every member that the job is over, which ends their gw_node_wait. */
void gw_store_end_job(gw_node *head);

/* Declares a node gone. On an heir, only the clerk may. */
void gw_store_strike_off(gw_node *head, uint32_t id, const char *why);

/* For an heir that is about to take over: takes the members, without the last head. */
void gw_store_inherit(gw_scope *scope, const gw_archived_job *job);
/* Once it has: tells them so, and all that they may have missed. */
void gw_store_proclaim(gw_node *head, int64_t term, uint32_t last_head, const char *why);
