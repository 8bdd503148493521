/* Packets from one process to another through memory that both can write. Neither trusts what is
 * there: whatever it holds, no access leaves the ring. docs/protocol.md has the layout.
 *
 * A packet is never split. It starts within a lap and may run on past its end, and the next one
 * then starts the next lap. So the largest packet fits, while small ones stay in the cache. */
#pragma once

#include "proto/link/packet.h"

#include <stdalign.h>

enum { GW_RING_LAP = 512 << 10, GW_RING_SIZE = 2 << 20 };

typedef struct gw_ring {
    /* Positions count GW_RING_SIZE for each lap. */
    alignas(128) _Atomic uint64_t written;
    alignas(128) _Atomic uint64_t read;
    /* An end that does not poll sets its flag. The other clears it, and must then wake that end. */
    alignas(128) _Atomic uint32_t reader_waits;
    _Atomic uint32_t writer_waits;
    alignas(4096) char bytes[GW_RING_SIZE];
} gw_ring;

/* One end, in its process's own memory. The positions start at 0. */
typedef struct gw_ring_end {
    gw_ring *ring;
    uint64_t position, published;
    uint64_t other; /* the other end's position, when it was last looked at */
} gw_ring_end;

/* False if there is no room yet. The reader sees it only once it is published. */
bool gw_ring_write(gw_ring_end *writer, const gw_packet *packet);
/* Returns whether the reader must be woken. */
bool gw_ring_publish(gw_ring_end *writer);
/* Whether the reader has moved on since a write failed. */
bool gw_ring_has_more_room(const gw_ring_end *writer);

/* Where the next packet starts, and at most how long it is; NULL if there is none. */
const char *gw_ring_peek(gw_ring_end *reader, size_t *length);
bool gw_ring_has_packet(const gw_ring_end *reader);
/* Moves past that packet, whose bytes the writer leaves alone until gw_ring_release. */
void gw_ring_skip(gw_ring_end *reader, size_t length);
/* Returns whether the writer must be woken. */
bool gw_ring_release(gw_ring_end *reader);
