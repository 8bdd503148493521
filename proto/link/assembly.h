/* Puts a channel's chunks, which come once and in order, back together as messages. */
#pragma once

#include "base/dict.h"
#include "proto/link/packet.h"
#include "proto/wire/parts.h"

/* A long chunk of a tensor, still to be copied into place. Fresh pages can make that take
 * milliseconds, so it is left to the caller, who need hold no lock for it. */
typedef struct gw_filling {
    gw_buffer *tensor; /* held; NULL if there is nothing to copy */
    size_t offset, length;
    const char *bytes; /* the chunk's */
} gw_filling;

/* Copies, and lets go of the tensor. */
void gw_filling_apply(const gw_filling *filling);

/* What a chunk has completed: a body, a transfer, or with all zeros nothing. */
typedef struct gw_delivery {
    gw_parts message; /* the caller's; empty unless a body has arrived */
    int64_t read_at;  /* for the caller to set; 0 is now */
    uint32_t age_ms;  /* how long, at least, the message was held up on its way */
    /* With a message: its tensors have no elements yet, and this transfer will bring them.
     * Without one: this transfer has. */
    uint64_t transfer;
    gw_filling filling; /* to be applied first */
} gw_delivery;

typedef struct gw_intake gw_intake;

/* All zeros is a new one. */
typedef struct gw_assembly {
    gw_parts message; /* from its sizes or its first chunk until its body is whole */
    size_t body_filled;
    uint64_t transfer;
    gw_dict intakes; /* by transfer */
} gw_assembly;

/* False, with nothing changed, if the chunk is wrong or, with no error, if memory is short. */
bool gw_assembly_add(gw_assembly *assembly, const gw_packet *chunk, gw_delivery *delivery,
                     gw_error *error);

void gw_assembly_clear(gw_assembly *assembly);
