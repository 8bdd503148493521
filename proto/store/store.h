/* The embedded store: the job's one authority on who is in it. It runs on the founder, and losing
 * that node ends the job. */
#pragma once

#include "proto/rpc/node.h"

/* What the store tells its members, all in order on their channels. */
#define GW_NEWS_JOINED "gw.news.joined"
#define GW_NEWS_GONE "gw.news.gone"
#define GW_NEWS_ENDED "gw.news.ended"

#define GW_LEFT "it left the job" /* why one is gone that did not die */

bool gw_store_attach(gw_node *founder, gw_error *error);

/* Tells every member that the job is over, which ends their gw_node_wait. */
void gw_store_end_job(gw_node *founder);
