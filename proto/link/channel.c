#include "proto/link/channel.h"

#include <endian.h>

enum {
    ACK_AFTER_BYTES = 2 * GW_CHUNK_SIZE,
    MOST_BYTES_IN_FLIGHT = 4 * GW_CHUNK_SIZE, /* before transfers wait; bodies never do */
    PACKET_WEIGHT = 512,
};

struct gw_transfer {
    gw_transfer *next;
    uint64_t number;
    size_t at, offset, count; /* the tensors before `at` have been released */
    gw_buffer *tensors[];
};

static gw_chunk *chunk_at(const gw_channel *channel, uint64_t sequence)
{
    return &channel->chunks[sequence & (channel->capacity - 1)];
}

static bool make_room(gw_channel *channel, size_t extra)
{
    size_t capacity = channel->capacity ? channel->capacity : 16;
    while (capacity < channel->queued - channel->acked + extra)
        capacity *= 2;
    if (capacity == channel->capacity)
        return true;
    gw_chunk *chunks = calloc(capacity, sizeof *chunks);
    if (!chunks)
        return false;
    for (uint64_t sequence = channel->acked; sequence < channel->queued; sequence++)
        chunks[sequence & (capacity - 1)] = *chunk_at(channel, sequence);
    free(channel->chunks);
    channel->chunks = chunks;
    channel->capacity = capacity;
    return true;
}

static size_t next_length(const gw_channel *channel, gw_packet_kind kind, size_t left)
{
    return gw_smaller(left, kind == GW_PACKET_TENSOR && channel->chunk_size ? channel->chunk_size
                                                                            : GW_CHUNK_SIZE);
}

/* Returns where the buffer's next chunk starts. */
static size_t queue_chunk(gw_channel *channel, gw_packet_kind kind, uint64_t number,
                          gw_buffer *buffer, size_t offset)
{
    size_t length = next_length(channel, kind, buffer->size - offset);
    gw_packet packet = {.kind = kind,
                        .sequence = channel->queued,
                        .number = number,
                        .bytes = buffer->bytes + offset,
                        .length = length,
                        .buffer = gw_object_retain(buffer)};
    *chunk_at(channel, channel->queued++) = (gw_chunk){packet, channel->ticks};
    channel->bytes_in_flight += length;
    return offset + length;
}

static bool begin_transfer(gw_channel *channel, gw_buffer *const *tensors, size_t count)
{
    gw_buffer *sizes = gw_buffer_create(count * sizeof(uint64_t));
    gw_transfer *transfer = sizes ? malloc(sizeof *transfer + count * sizeof(gw_buffer *)) : NULL;
    if (transfer) {
        for (size_t i = 0; i < count; i++) {
            ((uint64_t *)sizes->bytes)[i] = htole64(tensors[i]->size);
            transfer->tensors[i] = gw_object_retain(tensors[i]);
        }
        queue_chunk(channel, GW_PACKET_SIZES, 0, sizes, 0);
        gw_transfer *last = channel->last_transfer ? channel->last_transfer : transfer;
        transfer->number = channel->queued;
        transfer->at = transfer->offset = 0;
        transfer->count = count;
        transfer->next = last == transfer ? transfer : last->next;
        channel->last_transfer = last->next = transfer;
    }
    gw_object_release(sizes);
    return transfer != NULL;
}

bool gw_channel_send(gw_channel *channel, const gw_parts *message)
{
    gw_buffer *body = message->items[0];
    if (!make_room(channel, body->size / GW_CHUNK_SIZE + 2) ||
        (message->count > 1 && !begin_transfer(channel, message->items + 1, message->count - 1)))
        return false;
    for (size_t offset = 0; offset < body->size;)
        offset = queue_chunk(channel, GW_PACKET_BODY, body->size, body, offset);
    return true;
}

static void end_next_transfer(gw_channel *channel)
{
    gw_transfer *ended = channel->last_transfer->next;
    if (ended == channel->last_transfer)
        channel->last_transfer = NULL;
    else
        channel->last_transfer->next = ended->next;
    while (ended->at < ended->count)
        gw_object_release(ended->tensors[ended->at++]);
    free(ended);
}

static bool continue_a_transfer(gw_channel *channel)
{
    if (!channel->last_transfer || channel->bytes_in_flight >= MOST_BYTES_IN_FLIGHT ||
        !make_room(channel, 1))
        return false;
    gw_transfer *transfer = channel->last_transfer->next;
    gw_buffer *tensor = transfer->tensors[transfer->at];
    size_t length = next_length(channel, GW_PACKET_TENSOR, tensor->size - transfer->offset);
    if (tensor->await && !tensor->await(tensor, transfer->offset + length)) {
        end_next_transfer(channel); /* its call is to fail by its deadline, and not get junk */
        return continue_a_transfer(channel);
    }
    transfer->offset =
        queue_chunk(channel, GW_PACKET_TENSOR, transfer->number, tensor, transfer->offset);
    if (transfer->offset == tensor->size) {
        gw_object_release(tensor);
        transfer->offset = 0;
        transfer->at++;
    }
    if (transfer->at == transfer->count)
        end_next_transfer(channel);
    else
        channel->last_transfer = transfer;
    return true;
}

bool gw_channel_has_next(const gw_channel *channel)
{
    return channel->owes_answer || channel->sent < channel->queued || channel->last_transfer ||
           channel->owes_probe || channel->unacknowledged >= ACK_AFTER_BYTES;
}

bool gw_channel_next(gw_channel *channel, gw_packet *packet)
{
    if (channel->owes_answer) {
        *packet = channel->probe;
        channel->owes_answer = false;
    } else if (channel->sent < channel->queued || continue_a_transfer(channel)) {
        const gw_chunk *chunk = chunk_at(channel, channel->sent++);
        uint64_t ticks = channel->ticks - chunk->queued_at_tick;
        *packet = chunk->packet;
        packet->age_ms = (uint32_t)(ticks ? ticks - 1 : 0) * GW_TICK_MS; /* the first was partial */
    } else if (channel->owes_probe) {
        *packet = (gw_packet){
            .kind = GW_PACKET_PROBE, .sequence = channel->sent, .number = channel->round};
        channel->owes_probe = false;
    } else if (channel->unacknowledged >= ACK_AFTER_BYTES) {
        *packet = (gw_packet){.kind = GW_PACKET_ACK};
    } else {
        return false;
    }
    packet->ack = channel->received;
    channel->unacknowledged = 0;
    return true;
}

static void forget_up_to(gw_channel *channel, uint64_t ack)
{
    for (; channel->acked < ack; channel->acked++) {
        const gw_packet *packet = &chunk_at(channel, channel->acked)->packet;
        channel->bytes_in_flight -= packet->length;
        gw_object_release(packet->buffer);
    }
    if (channel->sent < channel->acked)
        channel->sent = channel->acked;
}

bool gw_channel_receive(gw_channel *channel, const gw_packet *packet, gw_delivery *delivery,
                        gw_error *error)
{
    if (packet->ack > channel->queued)
        return gw_error_set(error, GW_ERR_PROTOCOL, "data was acknowledged that was never sent");
    forget_up_to(channel, packet->ack);

    if (packet->kind == GW_PACKET_PROBE) {
        channel->probe = (gw_packet){
            .kind = GW_PACKET_ANSWER, .sequence = packet->sequence, .number = packet->number};
        channel->owes_answer = true;
    } else if (packet->kind == GW_PACKET_ANSWER) {
        if (packet->number == channel->round && channel->acked < packet->sequence)
            gw_channel_resend(channel);
    } else if (gw_packet_is_numbered(packet->kind) && packet->sequence == channel->received) {
        /* Any other number is a repeat, or follows a loss and will come again. So does a chunk
         * that there is no memory for. */
        if (!gw_assembly_add(&channel->assembly, packet, delivery, error))
            return error->status == GW_OK;
        channel->received++;
        channel->unacknowledged += packet->length + PACKET_WEIGHT;
    }
    return true;
}

void gw_channel_tick(gw_channel *channel)
{
    channel->ticks++;
    channel->owes_probe |= channel->acked < channel->queued_at_last_tick;
    channel->queued_at_last_tick = channel->queued;
}

void gw_channel_probe(gw_channel *channel)
{
    channel->owes_probe = true;
}

void gw_channel_resend(gw_channel *channel)
{
    channel->sent = channel->acked;
    channel->round++;
}

void gw_channel_clear(gw_channel *channel)
{
    forget_up_to(channel, channel->queued);
    while (channel->last_transfer)
        end_next_transfer(channel);
    free(channel->chunks);
    gw_assembly_clear(&channel->assembly);
    *channel = (gw_channel){0};
}
