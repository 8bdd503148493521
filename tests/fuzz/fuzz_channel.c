/* The input is all that a peer sends after the handshake. It goes through a channel that has
 * messages of its own under way, and what that delivers goes through the decoder. */
#include "proto/link/channel.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/target.h"

enum { OWN_MESSAGES = 3, OWN_CHUNKS = 3 * OWN_MESSAGES };

typedef struct receiver {
    gw_channel channel;
    GW_ARRAY(uint64_t) transfers; /* that are yet to complete */
    msgpack_sbuffer sent;
    bool has_bad_message;
} receiver;

static gw_buffer *filled_buffer(size_t size)
{
    gw_buffer *buffer = gw_buffer_create(size);
    require(buffer);
    memset(buffer->bytes, 1, size);
    return buffer;
}

static void flush(gw_channel *channel, msgpack_sbuffer *stream)
{
    for (gw_packet packet; gw_channel_next(channel, &packet);)
        write_packet(stream, &packet);
    require(channel->acked <= channel->sent && channel->sent == channel->queued);
}

static void queue_own_messages(gw_channel *channel)
{
    gw_buffer *part = filled_buffer(16);
    for (int i = 0; i < OWN_MESSAGES; i++)
        require(gw_channel_send(channel, &(gw_parts){(gw_buffer *[]){part, part}, 2, 2}));
    gw_object_release(part);
}

static void complete_transfer(receiver *self, uint64_t transfer)
{
    size_t at = 0;
    while (at < self->transfers.count && self->transfers.items[at] != transfer)
        at++;
    require(at < self->transfers.count);
    GW_REMOVE_AT(self->transfers, at);
}

static bool receive(receiver *self, const gw_packet *packet)
{
    gw_error error = {0};
    gw_delivery delivery = {0};
    bool is_accepted = gw_channel_receive(&self->channel, packet, &delivery, &error);
    require(is_accepted == (error.status == GW_OK));
    if (delivery.message.count) {
        require(is_accepted && (delivery.message.count > 1) == (delivery.transfer != 0));
        require(!delivery.transfer || GW_PUSH(self->transfers, delivery.transfer));
        self->has_bad_message |= !check_message(&delivery.message);
        gw_parts_clear(&delivery.message);
    } else if (delivery.transfer) {
        complete_transfer(self, delivery.transfer);
    }
    gw_channel_tick(&self->channel);
    flush(&self->channel, &self->sent);
    return is_accepted;
}

bool feed(const char *bytes, size_t length)
{
    receiver self = {0};
    packet_reader reader = {.next = bytes, .left = length};
    bool is_accepted = true;
    queue_own_messages(&self.channel);
    flush(&self.channel, &self.sent);
    /* A channel outlives the connection that a wrong packet ends, so it goes on. */
    for (gw_packet packet; read_packet(&reader, &packet);)
        is_accepted &= receive(&self, &packet);
    is_accepted &= !reader.left && !self.has_bad_message && !self.transfers.count;
    free(reader.payload);
    gw_channel_clear(&self.channel);
    GW_CLEAR(self.transfers);
    msgpack_sbuffer_destroy(&self.sent);
    return is_accepted;
}

/* Whole chunks would be far too long for an input, so a body is split by hand. */
static void write_split_body(msgpack_sbuffer *stream, const gw_buffer *body)
{
    gw_packet chunk = {
        .kind = GW_PACKET_BODY, .number = body->size, .bytes = body->bytes, .length = 3};
    write_packet(stream, &chunk);
    chunk.sequence++;
    chunk.bytes += chunk.length;
    chunk.length = body->size - chunk.length;
    write_packet(stream, &chunk);
}

static void write_as_sent(msgpack_sbuffer *stream, const gw_parts *message)
{
    gw_channel sender = {0};
    require(gw_channel_send(&sender, message) && gw_channel_send(&sender, message));
    gw_channel_probe(&sender);
    flush(&sender, stream);
    write_packet(stream, &(gw_packet){.kind = GW_PACKET_ANSWER, .ack = 2, .sequence = OWN_CHUNKS});
    write_packet(stream, &(gw_packet){.kind = GW_PACKET_ACK, .ack = OWN_CHUNKS});
    gw_channel_clear(&sender);
}

void make_seeds(seed_sink *add_seed)
{
    msgpack_sbuffer stream = {0};
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        gw_parts message = sample_message(i);
        if (i % 3 == 1) /* tensors that are short, since nothing need refer to them */
            require(GW_PUSH(message, filled_buffer(5)) && GW_PUSH(message, filled_buffer(2)));
        if (i == 0)
            write_split_body(&stream, message.items[0]);
        else
            write_as_sent(&stream, &message);
        add_seed(stream.data, stream.size);
        msgpack_sbuffer_clear(&stream);
        gw_parts_clear(&message);
    }
    msgpack_sbuffer_destroy(&stream);
}
