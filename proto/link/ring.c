#include "proto/link/ring.h"

#include "base/copy.h"

#include <string.h>

enum { LEAST_RELEASE = 32 << 10 }; /* each one costs the writer a cache miss */

_Static_assert(GW_RING_LAP + GW_LONGEST_HEADER + GW_CHUNK_SIZE <= GW_RING_SIZE, "a packet fits");

static void advance(gw_ring_end *end, size_t length)
{
    end->position += length;
    if (end->position % GW_RING_SIZE >= GW_RING_LAP)
        end->position += GW_RING_SIZE - end->position % GW_RING_SIZE;
}

static bool take_flag(_Atomic uint32_t *flag)
{
    return *flag && atomic_exchange(flag, 0);
}

bool gw_ring_write(gw_ring_end *writer, const gw_packet *packet)
{
    uint64_t end = writer->position + GW_LONGEST_HEADER + packet->length;
    if (end - writer->other > GW_RING_SIZE) {
        writer->other = atomic_load_explicit(&writer->ring->read, memory_order_acquire);
        if (end - writer->other > GW_RING_SIZE)
            return false;
    }
    char *at = writer->ring->bytes + writer->position % GW_RING_SIZE;
    size_t header_length = gw_packet_write_header(packet, at);
    if (packet->kind == GW_PACKET_TENSOR)
        gw_copy_from_memory(at + header_length, packet->bytes, packet->length);
    else if (packet->length)
        memcpy(at + header_length, packet->bytes, packet->length);
    advance(writer, header_length + packet->length);
    return true;
}

bool gw_ring_publish(gw_ring_end *writer)
{
    if (writer->published == writer->position)
        return false;
    writer->ring->written = writer->published = writer->position;
    return take_flag(&writer->ring->reader_waits);
}

bool gw_ring_has_more_room(const gw_ring_end *writer)
{
    return writer->ring->read != writer->other;
}

const char *gw_ring_peek(gw_ring_end *reader, size_t *length)
{
    if (reader->other == reader->position)
        reader->other = atomic_load_explicit(&reader->ring->written, memory_order_acquire);
    size_t offset = reader->position % GW_RING_SIZE;
    uint64_t waiting = reader->other - reader->position;
    size_t most = GW_RING_SIZE - 1 - offset; /* so that even nonsense ends within this lap */
    *length = waiting < most ? waiting : most;
    return waiting ? reader->ring->bytes + offset : NULL;
}

bool gw_ring_has_packet(const gw_ring_end *reader)
{
    return reader->other != reader->position || reader->ring->written != reader->position;
}

void gw_ring_skip(gw_ring_end *reader, size_t length)
{
    advance(reader, length);
}

/* A new lap always counts, so a writer never waits for a reader that has read everything. */
bool gw_ring_release(gw_ring_end *reader)
{
    if (reader->position - reader->published < LEAST_RELEASE)
        return false;
    reader->ring->read = reader->published = reader->position;
    return take_flag(&reader->ring->writer_waits);
}
