/* The memory that a node's parameters may take together. Thread-safe. */
#pragma once

#include "base/scope.h"

typedef struct gw_quota {
    size_t limit;
    atomic_size_t used;
    /* If set, this one is only a way to draw on that. A copy of a tablet does so leniently, since
     * it cannot refuse what its primary has taken. */
    struct gw_quota *whole;
    atomic_bool is_lenient;
} gw_quota;

bool gw_quota_has_room(const gw_quota *quota, size_t bytes);

/* False, and nothing is taken, if that would pass the limit. */
bool gw_quota_take(gw_quota *quota, size_t bytes);
void gw_quota_take_anyway(gw_quota *quota, size_t bytes);
void gw_quota_refund(gw_quota *quota, size_t bytes);

/* Fails the scope for want of room for `what`. Returns false. */
bool gw_quota_refuse(gw_scope *scope, const gw_quota *quota, const char *what);
