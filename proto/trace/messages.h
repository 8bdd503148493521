/* The functions behind tracing, which docs/protocol.md has in full. A trace has a number below
 * GW_MOST_TRACES from the founder, and a collector: the node that opened it on the others. */
#pragma once

/* (claim): on the founder, a number that is the caller's until it releases that claim or is gone.
 * The caller thinks the claim up, so that it can release one whose answer it never got. */
#define GW_TRACE_RESERVE "gw.trace.reserve"
/* (claim) */
#define GW_TRACE_RELEASE "gw.trace.release"

/* (number, everything, every, details): the callee records, and sends its spans to the caller. */
#define GW_TRACE_OPEN "gw.trace.open"
/* (number): returns when the caller has the last of them. */
#define GW_TRACE_CLOSE "gw.trace.close"

/* (): [the monotonic clock, the wall clock]. */
#define GW_CLOCK "gw.clock"
/* (number, spans, text, dropped, [at, least, most], whether they are the last): whether there is
 * room for more. */
#define GW_TRACE_SPANS "gw.trace.spans"
