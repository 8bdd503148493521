/* A reference stands for a value that stays on its owner. It is a value too: pass it in calls,
 * return it, put it in lists. The owner frees the value when the last reference is released or its
 * holder dies. References that form a cycle last until their owners close. */
#ifndef GRADWIRE_REFERENCE_H
#define GRADWIRE_REFERENCE_H

#include <gradwire/call.h>

/* Starts `function` on the node named `to`, which keeps the result.
 * Errors: the function's failure shows when the reference is fetched. So does a request that was
 * held up past the scope's deadline, and so never ran. */
GW_API gw_value *gw_remote(gw_scope *scope, const char *to, const char *function, gw_args args);

/* A reference to a value that this node then owns. */
GW_API gw_value *gw_share(gw_scope *scope, gw_value *value);

/* Waits until the value exists and brings it here. In a recording scope its gradient flows back to
 * the owner. For a parameter this is a pull: the current weights, which later updates leave alone.
 * Errors: after a timeout the reference is still good. */
GW_API gw_value *gw_fetch(gw_scope *scope, gw_value *reference);
GW_API gw_future *gw_fetch_async(gw_scope *scope, gw_value *reference);

/* The same on the owner alone, where nothing is copied. Elsewhere the error names the owner. */
GW_API gw_value *gw_local(gw_scope *scope, gw_value *reference);

/* The name of the node that keeps the value, valid until the scope ends; "" on failure. */
GW_API const char *gw_owner(gw_scope *scope, gw_value *reference);

#endif
