/* Keeps the requests on a node within its budget, by making their callers wait.
 *
 * Each caller has a small window, which it spends without asking, and which replies move on. For a
 * request that does not fit its window it first asks for room, and is answered when there is some.
 * So the waiting is done before a request is sent, and never holds up what is behind it. A request
 * counts from then until its function returns. */
#pragma once

#include "base/dict.h"
#include "proto/wire/message.h"

#define GW_ADMIT "gw.admit"

typedef struct gw_request gw_request;
typedef struct gw_grant gw_grant;

/* Between this node and one other. It lasts as long as the node's memory. */
typedef struct gw_account {
    uint64_t spent, limit;          /* as its caller */
    _Atomic uint64_t freed, window; /* as its callee */
} gw_account;

/* Under the node's lock. */
typedef struct gw_admission {
    gw_dict accounts, grants;
    GW_ARRAY(gw_request *) asks; /* in their order */
    size_t used, widened;        /* the latter is the part of the former that windows have */
    gw_grant *oversize[2];       /* the second only for a nested call */
    int stuck_ticks;
} gw_admission;

bool gw_admission_attach(gw_node *node, gw_error *error);

/* For the caller. Sets the envelope's charge or ticket, which may take until the deadline. */
bool gw_admission_obtain(gw_scope *scope, uint32_t to, gw_args args, gw_envelope *envelope);
/* The request was not sent after all. */
void gw_admission_give_back(gw_node *node, uint32_t to, const gw_envelope *envelope);
/* With the lock held. */
void gw_admission_hear_limit(gw_node *node, uint32_t from, uint64_t limit);

/* For the callee. With the lock held: ties the request to its account or its room. */
void gw_admission_enter(gw_request *request);
/* It may be called twice, from two threads. Returns the limit to put in the reply. */
uint64_t gw_admission_leave(gw_request *request);
/* A request was refused before it was made into one. */
uint64_t gw_admission_write_off(gw_node *node, uint32_t from, const gw_envelope *envelope);
/* The room that this ask got, if any, will not be used. */
void gw_admission_cancel(gw_node *node, gw_id ask);
