/* The options with which `run`, `serve` and `demo` let a job be seen into. */
#pragma once

#include <gradwire/node.h>

typedef struct gw_watching {
    const char *trace_file, *metrics, *tensorboard, *log_level;
    int64_t trace_every;
    bool trace_details, logs_json;
} gw_watching;

/* clang-format off */
#define GW_WATCHING_FLAGS(watching)                                                                \
    {"trace", "FILE", "write a trace of the whole job, for `gradwire trace`",                      \
     .text = &(watching).trace_file},                                                              \
    {"trace-every", "N", "only of each Nth step of each node",                                     \
     .number = &(watching).trace_every, .low = 1, .high = INT64_MAX},                              \
    {"trace-details", NULL, "with tensors' shapes and memory",                                     \
     .is_set = &(watching).trace_details},                                                         \
    {"metrics", "HOST:PORT", "serve /metrics for Prometheus, and /health",                         \
     .text = &(watching).metrics},                                                                 \
    {"log", "LEVEL", "error, warning (the default), info or debug",                                \
     .text = &(watching).log_level},                                                               \
    {"log-json", NULL, "log a JSON object a line", .is_set = &(watching).logs_json}

#define GW_TENSORBOARD_FLAG(watching)                                                              \
    {"tensorboard", "DIR", "write the workers' curves there", .text = &(watching).tensorboard}
/* clang-format on */

/* Exits if they do not go together. It puts those that every process needs in the environment, so
 * call it before any thread exists. */
void gw_watching_apply(const char *command, const gw_watching *watching);

/* Those that are for the node. */
void gw_watching_configure(const gw_watching *watching, gw_node_options *options);

/* Serves any metrics until the scope that it returns is ended. NULL after a complaint. */
gw_scope *gw_watching_start(const gw_watching *watching, gw_node *node);
