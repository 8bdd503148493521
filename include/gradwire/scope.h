/* A scope owns the temporaries, futures, deadline, autograd context and first error of one unit of
 * work, so that the work needs one check and no frees. */
#ifndef GRADWIRE_SCOPE_H
#define GRADWIRE_SCOPE_H

#include <gradwire/error.h>

#define GW_TIMEOUT_DEFAULT (-1)
#define GW_TIMEOUT_NONE INT64_MAX

typedef struct gw_scope_options {
    size_t size;
    /* One deadline for all calls in the scope, which the calls that they make inherit. With
     * GW_TIMEOUT_DEFAULT each call has the node's timeout instead, from the time that it starts. */
    int64_t timeout_ms;
    /* Opens an autograd context, which follows the scope's calls and closes with the scope. In a
     * child of a scope that has one it uses that, even under .no_grad. */
    bool record_gradients;
    /* Counts the scope as a step of training, for traces and `gradwire status`. One that opens an
     * autograd context is a step anyway, unless it is within one. */
    bool step;

    /* The rest hold for the scope's children too. */

    /* Records nothing, and its calls carry no context. Gradients can still be read. */
    bool no_grad;
    /* Fails at the first op, forward or backward, that gives a NaN, and says where in the forward
     * pass that op was. It holds in the functions that the scope calls too, and takes time. */
    bool detect_anomalies;
    /* On this node, factories and ops give meta tensors, whose memory gw_meta_memory counts. */
    bool meta;
    /* What traces call the scope, and an op's error this part of a model. It is copied. For errors
     * it joins the labels of the scopes around it in a path, of which 127 bytes are kept. */
    const char *label;
    /* Where factories, files, pulls and lookups put their tensors: see device.h. NULL is the
     * parent's, or else the node's. */
    const char *device;
} gw_scope_options;

#define GW_SCOPE_OPTIONS(...)                                                                      \
    ((gw_scope_options){                                                                           \
        .size = sizeof(gw_scope_options), .timeout_ms = GW_TIMEOUT_DEFAULT, __VA_ARGS__})

/* Opens a scope. NULL options mean the defaults. With a NULL node, all but calls work.
 * Ownership: the caller ends it with gw_scope_end.
 * Errors: never returns NULL. Bad options or lack of memory give a scope that has failed. */
GW_API gw_scope *gw_scope_begin(gw_node *node, const gw_scope_options *options);

/* Opens a child, which shares the parent's autograd context and cannot outlast its deadline, but
 * has its own temporaries and its own error. That is how to retry. The child of a scope that has
 * failed starts with that failure.
 * Threads: several threads may open children of a parent that nothing else is using. */
GW_API gw_scope *gw_scope_nest(gw_scope *parent, const gw_scope_options *options);

/* Waits for the scope's unfinished calls (or cancels them, if it has failed), frees what it owns,
 * and returns its first error, which gw_last_error then describes. */
GW_API gw_status gw_scope_end(gw_scope *scope);

/* Ends a scope as a part of another, which gets its error or else keeps `result`. That may be NULL.
 * Returns the result, or NULL if either scope has failed. */
GW_API gw_value *gw_scope_return(gw_scope *scope, gw_scope *to, gw_value *result);

/* From now on, while this thread waits for the job, `is_interrupted` is called on it about ten
 * times a second, until this is called with NULL. True fails the wait with GW_ERR_CANCELLED, which
 * is how to answer Ctrl-C. What was waited for may still take effect. */
GW_API void gw_interrupt_waits(bool (*is_interrupted)(void *data), void *data);

/* The first error so far, which gw_last_error then describes. */
GW_API gw_status gw_scope_status(const gw_scope *scope);

/* Fails the scope, unless it has failed already. Returns NULL, for `return gw_fail(...)`. */
GW_API gw_value *gw_fail(gw_scope *scope, gw_status status, const char *format, ...)
    GW_PRINTF(3, 4);

#endif
