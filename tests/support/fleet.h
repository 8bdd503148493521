/* Servers that a test starts and kills, in a job with replicas. Each has a name of its own. */
#pragma once

#include "tests/support/hosts.h"
#include "train/atlas.h"

typedef struct server {
    char name[16];
    command *running;
} server;

/* `flags` say which job. On HOME it needs no hosts, and listens on loopback. */
server start_server(host where, const char *flags, ...) GW_PRINTF(2, 3);
void kill_server(server *victim);

/* Whether the shard map has those servers alone, with all the whole copies that they can have, and
 * nothing under way. */
bool is_settled(gw_scope *scope, const server *servers, size_t count);
/* Which of them is the head. */
size_t head_among(gw_scope *scope, const server *servers, size_t count);

/* Under the counting workload, and with `hosts` on one each. Kills a server of three and starts
 * another, so many times; at first and every third time it is the head. */
void kill_in_turn(gw_scope *scope, server servers[3], const char *store, int rounds,
                  bool has_hosts);
/* Likewise, on hosts. A victim that still reaches etcd must not get in first, and declare the rest
 * dead. */
void cut_off_and_replace(gw_scope *scope, server servers[3], const char *store, size_t victim,
                         bool spares_etcd);
