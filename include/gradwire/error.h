/* What went wrong, and whether a failed call took effect. */
#ifndef GRADWIRE_ERROR_H
#define GRADWIRE_ERROR_H

#include <gradwire/common.h>

/* The numbers cross the wire and never change. Later versions may add more. */
typedef enum gw_status {
    GW_OK = 0,
    GW_ERR_FAILED = 1,    /* a function of the user's failed for reasons of its own */
    GW_ERR_INVALID = 2,   /* a wrong type, shape, setting or file content */
    GW_ERR_NOT_FOUND = 3, /* no such node, function, parameter, key or file */
    GW_ERR_EXISTS = 4,    /* a name, rank or port is taken */
    GW_ERR_NO_MEMORY = 5,
    GW_ERR_LIMIT = 6, /* past a stated limit of size, nesting or threads */
    GW_ERR_IO = 7,
    GW_ERR_TIMEOUT = 8,
    GW_ERR_PEER_LOST = 9,       /* the other node died or left */
    GW_ERR_REFERENCE_LOST = 10, /* the node passing a reference on died before it was claimed */
    GW_ERR_DENIED = 11,         /* the two nodes hold different keys */
    GW_ERR_PROTOCOL = 12,       /* a malformed message, or another protocol version */
    GW_ERR_CLOSED = 13,         /* the node is not in a job, or no longer */
    GW_ERR_CANCELLED = 14
} gw_status;

typedef enum gw_outcome {
    GW_DID_NOT_RUN = 0,    /* safe to try again */
    GW_RAN_AND_FAILED = 1, /* the function started and reported the error */
    GW_OUTCOME_UNKNOWN = 2 /* no answer came: it may have run, or may still */
} gw_outcome;

/* Describes the last failure that a function returned on this thread: what failed, on which node,
 * in which function. The text is valid until the next such failure. Never NULL. */
GW_API const char *gw_last_error(void);

/* For the same failure: what became of the remote call behind it. */
GW_API gw_outcome gw_last_outcome(void);

#endif
