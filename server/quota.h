/* The memory that a node's parameters may take together. Thread-safe. */
#pragma once

#include "base/scope.h"

typedef struct gw_quota {
    size_t limit;
    atomic_size_t used;
} gw_quota;

static inline bool gw_quota_has_room(const gw_quota *quota, size_t bytes)
{
    return quota->used + bytes <= quota->limit;
}

/* False, and nothing is taken, if that would pass the limit. */
bool gw_quota_take(gw_quota *quota, size_t bytes);

/* Fails the scope for want of room for `what`. Returns false. */
bool gw_quota_refuse(gw_scope *scope, const gw_quota *quota, const char *what);
