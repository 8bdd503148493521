/* A client of etcd's v3 HTTP API, for one job's keys. Not thread-safe.
 *
 * A request tries each endpoint once. If none could serve it, it fails with GW_ERR_IO, and may have
 * taken effect. Any other failure will not pass by itself. */
#pragma once

#include "base/value.h"

/* A counted object. */
typedef struct gw_etcd gw_etcd;

bool gw_is_etcd_uri(const char *text);

/* From etcd://HOST:PORT[,HOST:PORT...][/JOB], or etcd+https:// likewise. It reads etcdctl's
 * variables for certificates and a user. Nothing is sent yet. The scope owns it. */
gw_etcd *gw_etcd_open(gw_scope *scope, const char *uri);

/* HOST:PORT of the first. */
const char *gw_etcd_endpoint(const gw_etcd *etcd);

/* Its texts are the scope's. Keys are without the job's prefix. */
typedef struct gw_etcd_entry {
    const char *key, *value;
    int64_t revision; /* of its last change; 0 if there is none */
} gw_etcd_entry;

typedef struct gw_etcd_entries {
    size_t count;
    gw_etcd_entry *items;
} gw_etcd_entries;

/* All whose keys start so, at one instant. */
gw_etcd_entries gw_etcd_list(gw_scope *scope, gw_etcd *etcd, const char *prefix);

typedef struct gw_etcd_change {
    const char *key;
    const char *value; /* NULL deletes */
    bool is_prefix;    /* of a deletion: all whose keys start so */
    int64_t lease;     /* if not 0, it goes when that ends */
} gw_etcd_change;

/* Makes the changes together if the key has that revision. Either way it gives the key as it then
 * is. */
gw_etcd_entry gw_etcd_swap(gw_scope *scope, gw_etcd *etcd, const char *key, int64_t revision,
                           const gw_etcd_change *changes, size_t count);

int64_t gw_etcd_grant_lease(gw_scope *scope, gw_etcd *etcd, int64_t seconds);
/* False, with no error, if it has ended. */
bool gw_etcd_renew_lease(gw_scope *scope, gw_etcd *etcd, int64_t lease);
void gw_etcd_end_lease(gw_scope *scope, gw_etcd *etcd, int64_t lease);
