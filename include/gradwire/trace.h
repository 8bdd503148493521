/* Tracing, from a program. `gradwire trace FILE` explains the file, and docs/tracing.md has the
 * other ways to get one. */
#ifndef GRADWIRE_TRACE_H
#define GRADWIRE_TRACE_H

#include <gradwire/scope.h>

typedef struct gw_trace_options {
    size_t size;
    /* If not 0: each such step of every node in the job, in place of the scope's own work. */
    int64_t every;
    bool whole_job; /* all that any node does meanwhile, for whomever */
    bool details;   /* the shapes and the memory of tensors */
} gw_trace_options;

#define GW_TRACE_OPTIONS(...) ((gw_trace_options){.size = sizeof(gw_trace_options), __VA_ARGS__})

/* Traces from now until the scope ends: its work, that of the children that it opens from now on,
 * and what their calls bring about on any node. The end of the scope writes the file, even if the
 * scope has failed. That is a path or an s3:// URI, and is packed if its name ends in ".gz". NULL
 * options mean the defaults.
 * Errors: a file that cannot be written, now or at the end. A job has at most 8 traces under way.
 * A node that does not answer is no error, but the trace says what it lacks. */
GW_API void gw_trace(gw_scope *scope, const char *file, const gw_trace_options *options);

/* Whether a trace with .details covers the scope. For code that can label its work more finely, at
 * a cost. */
GW_API bool gw_trace_wants_details(const gw_scope *scope);

#endif
