/* One backward pass on one node. No sockets, clocks or locks: it takes letters from other nodes,
 * computes what it can, and gives the letters to send.
 *
 * The pass covers what the tape held when the node learned of it. Each tensor that the node had
 * sent by then gets exactly one answer: a gradient, or nil for word that none will come. So the
 * node tells each neighbour which edges it awaits, and the neighbour answers at once for those that
 * nothing of its own pass depends on, or that it never got. Unused results and calls in flight
 * therefore hold nothing up. */
#pragma once

#include "autograd/tape.h"

/* An answer is three values in a row: the edge, the gradient or nil, and the span that sent it. */
enum { GW_ANSWER_FIELDS = 3 };

typedef struct gw_letter {
    uint32_t peer;
    gw_row awaited; /* edges */
    gw_row answers;
} gw_letter;

/* What the steps give. Its scope owns the values, and takes any error. */
typedef struct gw_outbox {
    gw_scope *scope;
    GW_ARRAY(gw_letter) letters; /* at most one for each peer */
    gw_row named;                /* the names of the named leaves that got a gradient */
    bool (*is_unwanted)(const gw_scope *scope); /* asked before each step; may be NULL */
} gw_outbox;

typedef struct gw_pass gw_pass;

/* Only where the pass starts are there roots. This is the only step that reads the tape itself, and
 * it computes nothing. */
gw_pass *gw_pass_begin(const gw_tape *tape, gw_entry *const *roots, size_t root_count,
                       bool retains_graph, gw_outbox *out);

/* Gives a root its gradient, once for each time that it was listed. It may be nil. */
void gw_pass_seed(gw_pass *pass, const gw_entry *root, gw_value *gradient, gw_outbox *out);

/* Takes a letter. A NULL pass stands for a node that has nothing of the context. */
void gw_pass_hear(gw_pass *pass, uint32_t from, gw_args awaited, gw_args answers, gw_outbox *out);

/* Goes back through every entry whose gradient is complete. */
void gw_pass_run(gw_pass *pass, gw_outbox *out);

/* After a failure, which is on its way to the start of the pass: nothing more is computed here.
 * Unlike the rest, it is safe while another thread uses the pass. */
void gw_pass_abandon(gw_pass *pass);

/* Whether every edge has had its answer, and every entry its turn. */
bool gw_pass_is_finished(const gw_pass *pass);

void gw_pass_destroy(void *pass);
