/* One node's share of a context's graph: what it computed, in order, and which tensors crossed to
 * and from other nodes. Entries are only added, and never move. Not thread-safe. */
#pragma once

#include "base/dict.h"
#include "kernels/ops.h"

typedef enum gw_entry_kind {
    GW_ENTRY_LEAF,    /* its gradient is collected here */
    GW_ENTRY_OP,      /* its gradient goes to the op's inputs */
    GW_ENTRY_RECEIVED /* its gradient goes back to the node that sent it */
} gw_entry_kind;

/* A tensor that has a gradient. */
typedef struct gw_entry {
    gw_entry_kind kind;
    uint32_t index;

    gw_op op;
    size_t arg_count;
    gw_value *args[GW_MAX_OP_ARGS];          /* held until a pass has used them */
    struct gw_entry *inputs[GW_MAX_OP_ARGS]; /* NULL for an argument with no gradient */

    uint32_t peer;
    uint64_t edge; /* the sender's number for it */

    gw_value *subject;  /* held: a leaf's tensor, or for a named leaf its name */
    gw_value *gradient; /* held; the sum over the passes so far */
} gw_entry;

/* A tensor that went to another node, which owes a gradient for it in each pass. */
typedef struct gw_sent {
    uint32_t peer;
    uint64_t edge;
    gw_entry *entry;
    gw_layout layout;
} gw_sent;

typedef struct gw_tape {
    uint64_t serial; /* unique in the process, so a tensor's origin never fits another tape */
    GW_ARRAY(gw_entry *) entries;
    GW_ARRAY(gw_sent) sent;
    gw_dict leaves;       /* by the tensor's address */
    gw_dict named_leaves; /* by name */
} gw_tape;

void gw_tape_init(gw_tape *tape);
void gw_tape_clear(gw_tape *tape);

/* NULL if the tensor has no gradient here, or is a leaf that nothing has used yet. */
gw_entry *gw_tape_find(const gw_tape *tape, const gw_tensor *tensor);
/* The same, but enters a leaf when it is first seen. */
gw_entry *gw_tape_track(gw_scope *scope, gw_tape *tape, gw_tensor *tensor);

/* These three take a tensor that nobody else has seen yet, and set its origin. */
void gw_tape_record_op(gw_scope *scope, gw_tape *tape, gw_op op, gw_args args, gw_tensor *result);
void gw_tape_record_received(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t from,
                             uint64_t edge);
/* All tensors of one name are one leaf. */
void gw_tape_record_named(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, const char *name);

/* Returns the edge, or 0 if the tensor has no gradient. */
uint64_t gw_tape_record_sent(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t to);
