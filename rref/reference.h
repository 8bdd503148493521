/* What every value of kind GW_REFERENCE has in common. Parameters are one more type of them. */
#pragma once

#include "proto/rpc/call.h"

#include <gradwire/reference.h>

enum { GW_EXTENSION_REFERENCE = 2, GW_EXTENSION_PARAMETER = 3 };

typedef struct gw_reference {
    gw_extension extension;
    uint32_t owner;
} gw_reference;

typedef struct gw_reference_type {
    gw_extension_type wire;
    gw_future *(*fetch)(gw_scope *scope, gw_reference *reference);
    gw_key (*identify)(const gw_reference *reference);
    /* Runs an op of the table, in whose arguments this is the first reference. NULL stands for a
     * call to the owner. */
    gw_value *(*apply)(gw_scope *scope, gw_reference *reference, int op, gw_args args);
    /* For one whose `owner` need not be a node: gives the node. May be NULL. */
    uint32_t (*locate)(gw_scope *scope, uint32_t owner);
} gw_reference_type;

static inline const gw_reference_type *gw_reference_type_of(const gw_reference *reference)
{
    return (const gw_reference_type *)reference->extension.type;
}

static inline uint32_t gw_reference_node(gw_scope *scope, const gw_reference *reference)
{
    const gw_reference_type *type = gw_reference_type_of(reference);
    return type->locate ? type->locate(scope, reference->owner) : reference->owner;
}

/* The same bytes for all copies of one reference, and for no other. */
static inline gw_key gw_reference_identity(const gw_reference *reference)
{
    return gw_reference_type_of(reference)->identify(reference);
}

/* A zeroed struct that starts with a gw_reference. `destroy` must release its node. */
void *gw_reference_create(gw_scope *scope, const gw_reference_type *type, uint32_t owner,
                          size_t size, void (*destroy)(void *self));

/* NULL, with an error in the scope, unless it is a reference that the scope's node holds. */
gw_reference *gw_as_reference(gw_scope *scope, gw_value *value);

/* The body of a function, with the scope that it was given: calls `then` with the arguments, of
 * which each reference is fetched first. While it waits for those it holds no thread. */
gw_value *gw_with_fetched(gw_scope *scope, gw_args args, gw_function *then, void *data);
