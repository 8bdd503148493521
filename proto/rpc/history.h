/* A node's last few thousand calls. They are written to a file, with the last lines of its log,
 * when the node is lost or its process crashes, and on SIGUSR2. */
#pragma once

#include "base/log.h"
#include "proto/rpc/members.h"

typedef struct gw_past_call {
    gw_time at;       /* the first of them */
    const char *peer; /* a member's name, or NULL */
    uint32_t peer_id, repeats;
    bool is_incoming;
    char function[39];
} gw_past_call;

/* Under the node's lock. */
typedef struct gw_call_history {
    gw_past_call *calls; /* NULL if it keeps none */
    size_t count;
    char *folder;
} gw_call_history;

/* Also handles each of the signals that nothing else in the process does. */
bool gw_history_open(gw_node *node, gw_error *error);
void gw_history_close(gw_node *node);

/* With the lock held. A run of like calls takes one place. */
void gw_history_note(gw_node *node, bool is_incoming, uint32_t peer, const char *function);

/* It takes no lock, so that it works in a signal's handler and in a node that is stuck. */
void gw_history_write(gw_node *node, const char *why);
