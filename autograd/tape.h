/* One node's share of a context's graph: what it computed, in order, and which tensors crossed to
 * and from other nodes. Entries are only added, and never move. Not thread-safe. */
#pragma once

#include "base/dict.h"
#include "kernels/ops.h"

#include <gradwire/hooks.h>

typedef enum gw_entry_kind {
    GW_ENTRY_LEAF,    /* its gradient is collected here */
    GW_ENTRY_OP,      /* its gradient goes to the op's inputs */
    GW_ENTRY_OUTPUT,  /* its gradient goes to the custom op that is its one input */
    GW_ENTRY_RECEIVED /* its gradient goes back to the node that sent it */
} gw_entry_kind;

/* A value that an op keeps for its backward step. */
typedef struct gw_saved {
    gw_value *value; /* held; of a tensor, what the pack hook gave, until a pass has used it */
    bool is_tensor, is_read;
    gw_layout layout;
    uint64_t version;
} gw_saved;

/* Where an op was in the forward pass. Only anomaly mode numbers them, from 1. */
typedef struct gw_place {
    int64_t number;
    const void *caller;
} gw_place;

typedef struct gw_hook {
    gw_tensor_hook *on_tensor;
    gw_op_hook *on_op;
    void *data;
} gw_hook;

typedef struct gw_custom gw_custom;

/* A tensor that has a gradient, or a custom op. */
typedef struct gw_entry {
    gw_entry_kind kind;
    uint32_t index;
    gw_layout layout;
    GW_ARRAY(gw_hook) hooks;

    /* An op's. */
    const char *name;
    gw_op op;
    gw_custom *custom; /* held; NULL for an op of the table */
    gw_modes *modes;   /* held; those of the scope that ran it */
    gw_place place;
    size_t input_count, saved_count;
    struct gw_entry **inputs; /* NULL for an argument with no gradient */
    gw_saved *saved;

    size_t position; /* of an output, in its op's result */

    /* For traces: its op's span, and the id that its own will have in the pass that is running. */
    uint64_t forward_span, backward_span;

    uint32_t peer;
    uint64_t edge; /* the sender's number for it */

    gw_value *leaf_name; /* held; of a named leaf */
    gw_value *gradient;  /* held; the sum over the passes so far */
} gw_entry;

/* A tensor that went to another node, which owes a gradient for it in each pass. */
typedef struct gw_sent {
    uint32_t peer;
    uint64_t edge;
    gw_entry *entry;
} gw_sent;

typedef struct gw_tape {
    uint64_t serial; /* unique in the process, so a tensor's history never fits another tape */
    GW_ARRAY(gw_entry *) entries;
    GW_ARRAY(gw_sent) sent;
    gw_dict leaves;       /* by number */
    gw_dict named_leaves; /* by name */
} gw_tape;

void gw_tape_init(gw_tape *tape);
void gw_tape_clear(gw_tape *tape);

/* Zeroed, and on no tape yet. */
gw_entry *gw_entry_create(gw_scope *scope, gw_entry_kind kind, size_t input_count,
                          size_t saved_count);
void gw_entry_destroy(gw_entry *entry);

/* NULL if the tensor has no gradient here, or is a leaf that nothing has used yet. */
gw_entry *gw_tape_find(const gw_tape *tape, const gw_tensor *tensor);
/* The same, but enters a leaf when it is first seen. */
gw_entry *gw_tape_track(gw_scope *scope, gw_tape *tape, gw_tensor *tensor);

/* Enters it if it is new. */
gw_entry *gw_tape_named_leaf(gw_scope *scope, gw_tape *tape, const gw_layout *layout,
                             const char *name);

/* These three take a tensor that nobody else has seen yet, and give it its history. */

/* The tape then owns the entry, unless this fails. The tensor may be NULL. */
bool gw_tape_add(gw_scope *scope, gw_tape *tape, gw_entry *entry, gw_tensor *tensor);
void gw_tape_record_received(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t from,
                             uint64_t edge);
/* All tensors of one name are one leaf. */
void gw_tape_record_named(gw_scope *scope, gw_tape *tape, gw_tensor *tensor,
                          const gw_layout *layout, const char *name);

/* Returns the edge, or 0 if the tensor has no gradient. */
uint64_t gw_tape_record_sent(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t to);
