/* Calling registered functions on other nodes, or on this one. A call runs at most once, and
 * exactly once while both nodes live. Calls that are in flight together may run in any order.
 *
 * A node that is short of room makes its callers wait. So every call here, even one that does not
 * wait for a result, may block until the callee has room for it or the deadline passes.
 *
 * A lone call goes out at once. Later ones of a burst may be held to share a frame, until the
 * caller waits or for about a millisecond, and their replies may lie unread as long. */
#ifndef GRADWIRE_CALL_H
#define GRADWIRE_CALL_H

#include <gradwire/future.h>

#define GW_MAX_FUNCTION_NAME 127

/* Runs in a scope that holds the arguments and has the caller's deadline and autograd context.
 * Returns the result (NULL counts as nil). If the scope fails, the caller gets that error.
 * Ownership: the result is borrowed, and the scope is ended for you.
 * Threads: runs on the node's threads, many at once. It may make calls and wait for them. */
typedef gw_value *gw_function(gw_scope *scope, gw_args args, void *data);

/* Offers a function to the job. Names are UTF-8 with no '#', and those that start with "gw." are
 * the library's. `data` must stay valid until the node is closed. Safe from any thread. */
GW_API gw_status gw_register(gw_node *node, const char *name, gw_function *function, void *data);

/* Runs `function` on the node named `to` and waits for the result. Here and wherever a function is
 * called, its name may be followed by '#' and a remark, which traces and errors show. */
GW_API gw_value *gw_call(gw_scope *scope, const char *to, const char *function, gw_args args);

/* Starts the call.
 * Errors: the call's failure enters a scope only when the future is waited on there. */
GW_API gw_future *gw_call_async(gw_scope *scope, const char *to, const char *function,
                                gw_args args);

/* A call with no reply. Once sent it has no deadline, and runs unless one of the nodes dies.
 * Errors: only a failure to send enters the scope. The callee logs any other. */
GW_API void gw_send(gw_scope *scope, const char *to, const char *function, gw_args args);

/* For a function or a continuation that computes for long: whether nobody wants its result any
 * more, because of gw_cancel, the deadline, or the caller's death. One that waits need not ask,
 * since its wait then fails. After true, whatever it returns is dropped, and the call fails. */
GW_API bool gw_cancelled(const gw_scope *scope);

#endif
