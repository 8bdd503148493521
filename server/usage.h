/* Who pushes to a parameter, and how old the weights are that their gradients come from. Every push
 * reaches every part, so only the first part keeps this. Thread-safe. */
#pragma once

#include "base/dict.h"
#include "base/scope.h"

typedef struct gw_user {
    int64_t pulled_at; /* the updates so far at its last pull; -1 once it has pushed on that */
    int64_t pushes;
    /* Of its pushes that followed a pull: how many, and the updates between the two, in all. */
    int64_t informed_pushes, missed_updates;
} gw_user;

typedef struct gw_usage_record {
    pthread_mutex_t lock;
    gw_dict users; /* by id */
    _Atomic int64_t updates;
} gw_usage_record;

/* Without memory they note nothing. */
void gw_usage_note_pull(gw_node *node, gw_usage_record *usage, uint32_t member);
void gw_usage_note_push(gw_node *node, gw_usage_record *usage, uint32_t member);
