/* What a job with heirs does when its head is lost. etcd settles which heir takes over, and that
 * one tells the members, who so need no word with etcd themselves. */
#pragma once

#include "proto/rpc/node.h"

/* (term, member): one-way, from the new head, which it describes. */
#define GW_NEWS_HEAD "gw.news.head"

bool gw_succession_attach(gw_node *node, gw_error *error);

/* For a peer that is unreachable: whether the node is to carry on and wait for a head. */
bool gw_succession_gives_hope(gw_node *node, const gw_error *reason);

/* On an heir's clerk: takes over if that is due, or follows the one that has. */
void gw_succession_consider(gw_scope *scope);

/* Whether to declare a watched peer dead now. Silence may mean that it is this node that is cut
 * off. So one that cannot reach most members waits twice as long, and they have their say first. */
bool gw_is_beyond_doubt(gw_scope *scope, uint32_t peer);

/* For an heir that has joined by an address: fails unless its store is the job's. */
void gw_check_same_store(gw_scope *scope);
