/* The store's state in etcd, from which an heir can take the head's place. Not thread-safe.
 *
 * Every write is a compare-and-swap on the key that names the head. So only the head's succeed, and
 * whoever swaps itself in knows that what it read with that key is still the whole state. */
#pragma once

#include "io/storage/etcd.h"
#include "proto/rpc/node.h"

#define GW_ARCHIVED_MEMBERS "member/"
#define GW_ARCHIVED_RECORDS "record/"

typedef struct gw_reign {
    int64_t revision; /* of the key; 0 if no job has had this name */
    uint64_t job;
    uint32_t head, last_id;
    int64_t term;   /* how many heads came before */
    int64_t writes; /* so that no two versions are alike */
    gw_address_text address;
} gw_reign;

/* It is the scope's. */
typedef struct gw_archived_job {
    gw_reign reign;
    bool has_lease; /* the head has lately shown etcd that it lives */
    size_t member_count;
    gw_member *members;
    gw_etcd_entries all;
} gw_archived_job;

gw_archived_job gw_archive_read(gw_scope *scope, gw_etcd *etcd);
const gw_member *gw_archived_member(const gw_archived_job *job, uint32_t id);

typedef struct gw_archive {
    gw_etcd *etcd;  /* held */
    gw_reign reign; /* this node's, once it is the head */
    int64_t lease;
    gw_time renews_at;
    bool is_away; /* the log says so */
} gw_archive;

/* Only on an heir, which takes a hold on its client. */
bool gw_archive_attach(gw_node *node, gw_etcd *etcd, gw_error *error);
/* NULL on any other node. */
gw_archive *gw_archive_of(const gw_node *node);

/* These two make the node the head in place of `last`: of a new job, and of its own. They are
 * false, with no error, if another node came first. */
bool gw_archive_found(gw_scope *scope, const gw_reign *last);
bool gw_archive_usurp(gw_scope *scope, const gw_reign *last);

/* On the head, for a member or a record. NULL deletes it. It waits as long as etcd is away, and
 * gives the change's revision. If another node has become the head, it ends this one. Without an
 * archive it gives 0. */
int64_t gw_archive_write(gw_scope *scope, const char *key, gw_value *value);
void gw_archive_write_member(gw_scope *scope, uint32_t id, const gw_member *member);

/* Fails the scope and ends the node, for which etcd has no place any more. */
void gw_archive_disowns(gw_scope *scope);

/* Fails the scope unless etcd answers now, and logs when that changes. */
bool gw_archive_is_at_hand(gw_scope *scope);
void gw_archive_note_outcome(gw_scope *scope);

/* On the head. Returns when that is next due. */
gw_time gw_archive_renew_lease(gw_scope *scope);
