/* A protocol's content wrapped as a real message, in which every byte can be checked on arrival. */
#pragma once

#include "proto/wire/parts.h"
#include "tests/sim/protocol.h"

/* The start of the body. The content follows it, and filler follows that. */
typedef struct sim_label {
    const sim_protocol *protocol;
    uint64_t serial; /* in its channel */
    uint64_t sent_at;
    size_t content_size;
    size_t part_count, sizes[4];
} sim_label;

/* Fills in the label's parts. Some messages get bodies of several chunks, and some get tensors. */
gw_parts sim_message_make(sim_label label, const void *content);

/* Fails the run unless the body is as it was sent. */
const sim_label *sim_message_check_body(const gw_parts *message);
void sim_message_check_tensors(const gw_parts *message);

static inline const void *sim_content(const sim_label *label)
{
    return label + 1;
}
