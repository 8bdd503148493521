/* A parameter is a named tensor or table that servers keep, with its optimizer's state, until it is
 * deleted. Its handle is a reference: gw_fetch and gw_fetch_async pull a dense one, and it can be
 * passed in calls. table.h has the rest for tables.
 *
 * One thread's pushes and pulls of a parameter take effect in the order in which it starts them,
 * whether or not it waits for them. */
#ifndef GRADWIRE_PARAMETER_H
#define GRADWIRE_PARAMETER_H

#include <gradwire/optimizer.h>
#include <gradwire/reference.h>

#define GW_MAX_PARAMETER_NAME 255

/* In the last two modes a parameter has members, each of whose pushes is its next round. A push or
 * a step counts for the node that asks for it. A pull counts for the node that opened its scope's
 * autograd context. Without one it counts for its own node, or on a server for the caller.
 *
 * The numbers cross the wire and never change. */
typedef enum gw_consistency {
    /* Each push is applied as it comes. A pull may get its parts from different steps. */
    GW_ASYNCHRONOUS = 0,
    /* A round's gradients are averaged, and applied as one step. A push returns once it is
     * accepted, and the member's next pull or push waits for that step. */
    GW_SYNCHRONOUS = 1,
    /* Each push is applied by itself. A member's pull or push waits while it has pushed more than
     * `staleness` rounds past the slowest. */
    GW_BOUNDED_STALENESS = 2
} gw_consistency;

typedef struct gw_parameter_options {
    size_t size;
    gw_value *init;          /* the first weights, f32 or f64; without them, attach only */
    gw_optimizer *optimizer; /* without one, a new parameter is frozen until gw_optimizer_add */
    /* The node to keep it whole, even a worker. With NULL it is spread over the servers in blocks
     * of about 1 MiB. */
    const char *server;
    gw_consistency consistency;
    int64_t staleness;
    /* A list of the nodes' names that the first round waits for; only the creator's counts. NULL
     * is all workers if the job has a fixed number of them, and otherwise none. */
    gw_value *members;
} gw_parameter_options;

#define GW_PARAMETER_OPTIONS(...)                                                                  \
    ((gw_parameter_options){.size = sizeof(gw_parameter_options), __VA_ARGS__})

/* Creates the parameter, or attaches to it if it exists, so every worker can run the same code. All
 * its first weights are one creator's. The name is any UTF-8 text without control characters. NULL
 * options attach. Without replicas a parameter dies with any of its servers, and its name can then
 * be created anew. Errors: attaching with another type, shape, optimizer, consistency or server
 * changes nothing and fails. A server that has no room gives GW_ERR_LIMIT. */
GW_API gw_value *gw_parameter(gw_scope *scope, const char *name,
                              const gw_parameter_options *options);

/* Updates the parameter with a gradient of its own type and shape, and returns once it is applied.
 * It may be sparse: see gw_algorithm. A table's is from gw_keyed. Nil takes a round without one.
 * Errors: a mismatched or non-finite gradient changes nothing. Only with GW_OUTCOME_UNKNOWN may any
 * of a failed push have been applied, and the text then says what is known. */
GW_API void gw_push(gw_scope *scope, gw_value *parameter, gw_value *gradient);

/* A push and then a pull, in one round trip. A table gives the row of each of the gradient's keys.
 */
GW_API gw_value *gw_push_pull(gw_scope *scope, gw_value *parameter, gw_value *gradient);

/* The same two, of the gradient as it is now. The work is done on the node's threads. */
GW_API gw_future *gw_push_async(gw_scope *scope, gw_value *parameter, gw_value *gradient);
GW_API gw_future *gw_push_pull_async(gw_scope *scope, gw_value *parameter, gw_value *gradient);

/* No round waits for this node any more. gw_node_shutdown, gw_node_close and death do this too.
 * It takes a parameter, or a list or a map of them, and passes over the asynchronous ones. */
GW_API void gw_leave_rounds(gw_scope *scope, gw_value *parameters);
/* The next round waits for this node. A push by a node that is no member does this first. */
GW_API void gw_join_rounds(gw_scope *scope, gw_value *parameters);

/* A map from the names of the job's parameters, in order, to their handles. */
GW_API gw_value *gw_list_parameters(gw_scope *scope);

/* A map, to which later versions may add:
 *   "dtype"        such as "f32"
 *   "shape"        a list, which for a table is [its rows now, width]
 *   "is_table", "string_keys"
 *   "consistency"  a gw_consistency
 *   "steps"        the most that any of its parts has taken
 *   "optimizer"    its settings now, by the names of gw_optimizer_options; nil if it is frozen
 *   "bytes"        a map from its servers' names to the memory that it takes on each */
GW_API gw_value *gw_parameter_info(gw_scope *scope, gw_value *parameter);

/* Frees it on all its servers. Its handles then give GW_ERR_NOT_FOUND, as do the pushes and pulls
 * that were waiting, even once the name has been created anew. */
GW_API void gw_delete_parameter(gw_scope *scope, const char *name);

#endif
