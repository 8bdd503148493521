/* Small values that the job agrees on, by key. Each change gives a record a revision that no record
 * has had, and is made only if the changer has seen the last. */
#pragma once

#include "io/storage/etcd.h"
#include "proto/rpc/node.h"

bool gw_records_attach(gw_node *node, gw_error *error);
/* For an heir that is about to take over: takes them from among the job's keys. */
void gw_records_inherit(gw_scope *scope, gw_etcd_entries all);

typedef struct gw_stored {
    int64_t revision; /* 0 if there is none */
    gw_value *value;  /* then nil */
} gw_stored;

gw_stored gw_store_get(gw_scope *scope, const char *key);

/* Replaces the record if it has that revision. Nil deletes it. Gives the new revision, or 0 if
 * nothing was changed. */
int64_t gw_store_swap(gw_scope *scope, const char *key, int64_t revision, gw_value *value);

/* The same, whatever its revision. */
void gw_store_set(gw_scope *scope, const char *key, gw_value *value);
/* On the founder, before it joins: makes a record. */
void gw_records_preset(gw_scope *scope, const char *key, gw_value *value);

/* For the keys that start so, in their order: the rest of each and its value, in turn. */
gw_args gw_store_list(gw_scope *scope, const char *prefix);
