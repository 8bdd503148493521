/* Which parameters the job has, and what this node knows of those that it uses or keeps.
 *
 * The store has a record for each: its terms, and the node that is still creating it, if one is. */
#pragma once

#include "proto/store/records.h"
#include "train/terms.h"

bool gw_directory_attach(gw_node *node, gw_error *error);

/* A counted object. */
typedef struct gw_known {
    gw_object object;
    gw_terms *terms;      /* held */
    gw_value *target;     /* held: what messages call it */
    atomic_size_t queued; /* trips that this node has started and not yet sent */

    pthread_mutex_t lock;
    bool is_member; /* of its rounds */
    int64_t round;  /* the last that this node has taken */
} gw_known;

/* The scope holds what these give. The first may ask the store. */
gw_known *gw_directory_find(gw_scope *scope, const char *name, int64_t id);
gw_known *gw_directory_enter(gw_scope *scope, gw_terms *terms);
void gw_directory_forget(gw_node *node, const gw_terms *terms);

/* For a new parameter. */
int64_t gw_directory_next_id(gw_node *node);

gw_value *gw_target_of(gw_scope *scope, const gw_terms *terms);

/* The job's lock that is held from its start until its checkpoint has been restored. */
#define GW_RESTORE_LOCK "restoring"
void gw_directory_await_restore(gw_scope *scope);

typedef struct gw_listing {
    int64_t revision;
    gw_terms *terms; /* NULL if there is none */
    uint32_t maker;  /* 0 once it is ready */
} gw_listing;

gw_listing gw_listing_get(gw_scope *scope, const char *name);
/* The same once any maker has finished, or is gone. */
gw_listing gw_listing_await(gw_scope *scope, const char *name);

/* Puts `next` in place of the revision that it has, which it then updates. False if another came
 * first. */
bool gw_listing_swap(gw_scope *scope, const char *name, gw_listing *next);

/* All of them, by name. They have no revisions. */
gw_listing *gw_listings(gw_scope *scope, size_t *count);
