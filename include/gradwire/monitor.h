/* Seeing inside a running job, from a program. docs/monitoring.md lists the metrics. */
#ifndef GRADWIRE_MONITOR_H
#define GRADWIRE_MONITOR_H

#include <gradwire/value.h>

/* Serves /metrics for Prometheus, and /health, over HTTP until the scope ends. The job's first node
 * gives every node's metrics, and any other its own. It is read-only, and asks for no key.
 * Returns the numeric HOST:PORT, which port 0 leaves to the system; "" on failure. */
GW_API const char *gw_serve_metrics(gw_scope *scope, const char *address);

/* Gets this node's metrics as a list of maps, to which later versions may add:
 *   "name", "value"   such as "gradwire_queued_tasks", and a float
 *   "labels"          a map of strings
 *   "type"            "counter", "gauge" or "histogram", as Prometheus means them
 * Threads: it runs on a thread of its own, and may make calls in the scope. An error that it leaves
 * there is logged. */
typedef void gw_metrics_handler(gw_scope *scope, gw_value *samples, void *data);

/* Calls the handler at that interval until the scope ends, and once more then. */
GW_API void gw_watch_metrics(gw_scope *scope, int64_t every_ms, gw_metrics_handler *handler,
                             void *data);

/* Adds a point to a curve in TensorBoard, if the node has a folder for that: see .tensorboard in
 * node.h. The tag is up to 255 bytes of UTF-8.
 * Errors: a failure to write does not stop training. It is logged, and gw_node_close reports it. */
GW_API void gw_record_scalar(gw_scope *scope, const char *tag, int64_t step, double value);

#endif
