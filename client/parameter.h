/* A handle on a parameter. It is only a name, an id and its first server, so it needs no claim. */
#pragma once

#include "client/batch.h"
#include "rref/reference.h"
#include "train/directory.h"

typedef struct gw_parameter_handle {
    gw_reference reference;
    int64_t id;
    char name[];
} gw_parameter_handle;

extern const gw_reference_type gw_parameter_type;

bool gw_is_parameter(const gw_value *value);
gw_value *gw_parameter_handle_for(gw_scope *scope, const char *name, int64_t id, uint32_t server);

static inline gw_value *gw_handle_of(gw_scope *scope, const gw_terms *terms)
{
    return gw_parameter_handle_for(scope, terms->name, terms->id, terms->servers.items[0]);
}

/* NULL, with an error in the scope, unless the value is a handle on one that can be found. */
gw_known *gw_known_of(gw_scope *scope, gw_value *handle);

/* What the autograd context calls a parameter. Any other value is returned as it is. */
gw_value *gw_leaf_of(gw_scope *scope, gw_value *weights);

/* For each node that has some of a parameter or an adopted leaf: its target, and then `more`. */
void gw_batch_add_owners(gw_batch *batch, gw_value *target, gw_args more);
