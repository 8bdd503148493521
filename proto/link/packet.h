/* What travels on a connection: a msgpack array of small numbers, and then raw bytes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum { GW_CHUNK_SIZE = 1 << 20, GW_LONGEST_HEADER = 64, GW_TICK_MS = 100 };

typedef enum gw_packet_kind {
    /* The handshake's. */
    GW_PACKET_HELLO,
    GW_PACKET_CHALLENGE,
    GW_PACKET_PROOF,
    GW_PACKET_WELCOME,
    GW_PACKET_REFUSAL,
    /* The channel's. The first three are numbered, and kept until they are acknowledged. */
    GW_PACKET_BODY,   /* a chunk of a message's body; `number` is the size of the whole */
    GW_PACKET_SIZES,  /* those of the tensors that go with the next body */
    GW_PACKET_TENSOR, /* a chunk of them; `number` is the sequence of that body's first chunk */
    GW_PACKET_ACK,
    GW_PACKET_PROBE,  /* `sequence` is how many have been sent, and `number` the round */
    GW_PACKET_ANSWER, /* both come back as they were */
    GW_PACKET_KIND_COUNT
} gw_packet_kind;

typedef struct gw_packet {
    gw_packet_kind kind;
    uint64_t ack; /* how many numbered packets the sender has received, in order */
    uint64_t sequence, number;
    uint32_t age_ms; /* how long, at least, the sender has had it */
    uint32_t via;    /* for a relayed packet: the node that it is for, or that it is from */
    const char *bytes;
    size_t length;
    gw_buffer *buffer; /* what holds the bytes, if they may be shared or kept */
} gw_packet;

static inline bool gw_packet_is_numbered(gw_packet_kind kind)
{
    return kind >= GW_PACKET_BODY && kind <= GW_PACKET_TENSOR;
}

/* Returns its length. */
size_t gw_packet_write_header(const gw_packet *packet, char header[GW_LONGEST_HEADER]);

/* Fills in all but the bytes, and returns the header's length, or 0 if it is malformed. Each byte
 * is read once, so it is safe on memory that another process can write. */
size_t gw_packet_read_header(const char *bytes, size_t length, gw_packet *packet, gw_error *error);
