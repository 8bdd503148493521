/* A plain TCP connection that goes ahead of ZeroMQ's and stays until the first reply. It finds out
 * what ZeroMQ does not tell: why a dial failed, that the listener died in between, and that the
 * listener greets in another way. ZeroMQ does hang up on that last, but if it does so before
 * zmq_connect has returned, the socket never hears of it. */
#pragma once

#include "proto/link/address.h"

typedef struct gw_scout {
    int socket;   /* or -1 */
    size_t heard; /* of the listener's greeting, in bytes */
} gw_scout;

/* It has got through or failed once its socket is writable. On failure errno says why. */
bool gw_scout_dial(gw_scout *scout, const gw_address *address);

/* For that moment. Returns an errno, or 0. */
int gw_scout_greet(gw_scout *scout);

/* Reads what has come. False if that is not how a listener greets which encrypts, or does not. */
bool gw_scout_hear(gw_scout *scout, bool encrypts);
