/* One node's end of its stream to another: whole messages, in order, exactly once, over connections
 * that may break. No sockets, clocks or locks: the owner feeds it events and sends what it gives.
 *
 * Chunks are numbered, and kept until they are acknowledged. A probe asks how far the receiver has
 * got. It cannot overtake data, so an answer that falls short proves a loss, and a slow link never
 * causes a resend.
 *
 * A message's body joins the stream at once, and is delivered in order with room for its large
 * tensors. Those follow as a transfer: transfers take turns a chunk at a time, and only a few
 * chunks are ever in flight, so a small message never waits behind a large one.
 *
 * All zeros is a new channel. */
#pragma once

#include "proto/link/assembly.h"

typedef struct gw_chunk {
    gw_packet packet; /* it holds the buffer */
    uint64_t queued_at_tick;
} gw_chunk;

typedef struct gw_transfer gw_transfer;

typedef struct gw_channel {
    /* Chunk n, from `acked` up to `queued`, is at n % capacity. */
    gw_chunk *chunks;
    size_t capacity;
    uint64_t acked, sent, queued;
    size_t bytes_in_flight;
    size_t chunk_size;          /* for the owner to set; 0 is the largest */
    gw_transfer *last_transfer; /* in a ring, whose next has the turn */
    uint64_t round; /* counts the times that `sent` went back, so that stale answers are ignored */
    uint64_t ticks, queued_at_last_tick;
    bool owes_probe;

    uint64_t received;
    size_t unacknowledged; /* roughly, the sender's memory that an ack would free */
    bool owes_answer;
    gw_packet probe;
    gw_assembly assembly;
} gw_channel;

/* Queues all of a message, or none of it if memory is short. It shares the buffers. */
bool gw_channel_send(gw_channel *channel, const gw_parts *message);

/* If not, gw_channel_next has nothing. */
bool gw_channel_has_next(const gw_channel *channel);
/* The next packet to put on the connection. Its bytes are valid until the next event. */
bool gw_channel_next(gw_channel *channel, gw_packet *packet);

/* `delivery` must be all zeros, and may stay so. False if the other end broke the protocol. */
bool gw_channel_receive(gw_channel *channel, const gw_packet *packet, gw_delivery *delivery,
                        gw_error *error);

/* Time has passed: probes if something has waited a whole tick for its acknowledgement. */
void gw_channel_tick(gw_channel *channel);
void gw_channel_probe(gw_channel *channel);

/* What was sent may be lost, because the connection has changed. */
void gw_channel_resend(gw_channel *channel);

static inline bool gw_channel_is_drained(const gw_channel *channel)
{
    return channel->acked == channel->queued && !channel->last_transfer;
}

void gw_channel_clear(gw_channel *channel);
