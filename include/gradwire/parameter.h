/* A parameter is a named tensor that a server keeps, with its optimizer's state, for as long as the
 * server runs. Its handle is a reference: gw_fetch pulls it, and it can be passed in calls. */
#ifndef GRADWIRE_PARAMETER_H
#define GRADWIRE_PARAMETER_H

#include <gradwire/optimizer.h>
#include <gradwire/reference.h>

#define GW_MAX_PARAMETER_NAME 255

typedef struct gw_parameter_options {
    size_t size;
    gw_value *init;          /* the first weights, f32 or f64; without them, attach only */
    gw_optimizer *optimizer; /* without one, a new parameter is frozen until gw_optimizer_add */
    const char *server;      /* the node to keep it, even a worker; NULL chooses a server */
} gw_parameter_options;

#define GW_PARAMETER_OPTIONS(...)                                                                  \
    ((gw_parameter_options){.size = sizeof(gw_parameter_options), __VA_ARGS__})

/* Creates the parameter, or attaches to it if it exists, so every worker can run the same code.
 * The name is any UTF-8 text without control characters. NULL options attach. A parameter dies
 * with its server, and its name can then be created anew.
 * Errors: attaching with another type, shape, optimizer or server changes nothing and fails. */
GW_API gw_value *gw_parameter(gw_scope *scope, const char *name,
                              const gw_parameter_options *options);

/* Updates the parameter with a gradient of its own type and shape, and returns once it is applied.
 * It may be sparse: see gw_algorithm.
 * Errors: a mismatched or non-finite gradient changes nothing. Only with GW_OUTCOME_UNKNOWN may a
 * failed push have been applied. */
GW_API void gw_push(gw_scope *scope, gw_value *parameter, gw_value *gradient);

#endif
