/* The spans of ops and of backward passes, which also draw the backward graph. */
#pragma once

#include "autograd/tape.h"
#include "base/spans.h"

void gw_record_op_span(gw_scope *scope, gw_span *span, const char *name, gw_args args,
                       gw_value *result);

/* The result is NULL for an op in place. */
static inline void gw_end_op_span(gw_scope *scope, gw_span *span, const char *name, gw_args args,
                                  gw_value *result)
{
    if (span->traces)
        gw_record_op_span(scope, span, name, args, result);
}

/* The rest need the context's backward lock. */

void gw_end_backward_span(gw_scope *scope, gw_span *span, gw_entry *entry, gw_value *gradient);

/* The entry is a leaf, or came from another node. The gradient may be NULL. Returns the span. */
uint64_t gw_trace_gradient_out(gw_scope *scope, gw_entry *entry, gw_value *gradient);
/* For an entry that went to that node, whose span `cause` has answered. */
void gw_trace_gradient_in(gw_scope *scope, gw_entry *entry, gw_value *gradient, uint32_t from,
                          uint64_t cause);
