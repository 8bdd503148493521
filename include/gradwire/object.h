/* An object is state of your own that stays on one node, with methods that any holder of its
 * reference can call. */
#ifndef GRADWIRE_OBJECT_H
#define GRADWIRE_OBJECT_H

#include <gradwire/reference.h>

/* The function's `data` is the object's state.
 * Threads: like all functions, methods run many at once, so state that changes needs a lock. */
typedef struct gw_method {
    const char *name; /* NULL ends the table */
    gw_function *function;
} gw_method;

/* A reference to a new object on this node. Return it from a function to make that a constructor,
 * for gw_call or gw_remote. The table must stay valid until the node is closed.
 * Ownership: takes over `state`. `destroy`, if not NULL, is called once: on one of the node's
 * threads after the last holder has let go, when the node closes, or if this fails. */
GW_API gw_value *gw_share_object(gw_scope *scope, const gw_method *methods, void *state,
                                 void (*destroy)(void *state));

/* As gw_call, gw_call_async and gw_remote, on the object's owner. They wait there for an object
 * that is still being constructed. An unknown method is GW_ERR_NOT_FOUND. */
GW_API gw_value *gw_call_method(gw_scope *scope, gw_value *object, const char *method,
                                gw_args args);
GW_API gw_future *gw_call_method_async(gw_scope *scope, gw_value *object, const char *method,
                                       gw_args args);
GW_API gw_value *gw_remote_method(gw_scope *scope, gw_value *object, const char *method,
                                  gw_args args);

#endif
