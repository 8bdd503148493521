/* What one thread does for a backward pass: from one letter, or from the roots, until all the
 * letters that this led to have had their replies. No sockets or clocks: the caller makes the
 * calls.
 *
 * Nobody waits for a gradient, only for the replies to its own letters, so no cycle of nodes can
 * wait on itself. Errands form a tree, up which any failure reaches the start of the pass. */
#pragma once

#include "autograd/context.h"
#include "autograd/pass.h"

#define GW_BACKWARD "gw.backward"

typedef struct gw_errand gw_errand;

/* Whether the errand's node has heard of that one's end. */
typedef bool gw_gone_test(const gw_errand *errand, uint32_t peer);

struct gw_errand {
    gw_scope *scope; /* owns the values, and takes any error */
    uint32_t self;
    gw_gone_test *is_gone;
    uint32_t caller;     /* 0 where the pass starts */
    gw_context *context; /* held by the scope; NULL if this node has nothing of it */
    gw_id context_id, pass_id;
    bool retains_graph;

    gw_pass *pass;
    gw_outbox out;
    gw_row holders; /* names of named leaves and the nodes that hold their gradients, in turn */
    gw_row reached, written_off; /* ids of the nodes that took a letter, and of the dead */
};

/* Set the rest of the first group of fields, and then start or take. */
gw_errand gw_errand_for(gw_scope *scope, uint32_t self, gw_gone_test *is_gone);

void gw_errand_start(gw_errand *errand, gw_args roots, gw_args gradients);
/* The arguments of a GW_BACKWARD call. The first sets the ids, by which to find the context. */
void gw_errand_read_heading(gw_errand *errand, uint32_t caller, gw_args args);
void gw_errand_take(gw_errand *errand, gw_args args);

/* The arguments of the next call to make, as a list. NULL if there is none for now. */
gw_value *gw_errand_next_call(gw_errand *errand, uint32_t *to);
void gw_errand_hear_reply(gw_errand *errand, uint32_t from, gw_value *reply);

/* One of these ends it, once every call has had its reply or the scope has failed. */

gw_value *gw_errand_reply(gw_errand *errand);
/* Where the pass started. Returns 0, or a node whose death has spoilt the pass. */
uint32_t gw_errand_conclude(gw_errand *errand);
