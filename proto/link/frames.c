#include "proto/link/frames.h"

#include <errno.h>
#include <string.h>

/* ThreadSanitizer cannot see that libzmq's queues order what passes through them. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define GIVEN_TO_ZEROMQ(object) __tsan_release(object)
#define TAKEN_FROM_ZEROMQ(object) __tsan_acquire(object)
#else
#define GIVEN_TO_ZEROMQ(object) ((void)0)
#define TAKEN_FROM_ZEROMQ(object) ((void)0)
#endif

enum {
    LARGEST_COPIED_CHUNK = 16 << 10, /* below this, sharing a buffer costs more than copying it */
    LARGEST_BATCH = 32 << 10,
};

static bool is_shared(const gw_packet *packet)
{
    return packet->buffer && packet->length > LARGEST_COPIED_CHUNK;
}

bool gw_frames_have_room(const gw_outgoing_frames *frames, const gw_packet *packet)
{
    size_t copied = is_shared(packet) ? 0 : packet->length;
    return !frames->packets.count ||
           (!frames->last.buffer && frames->packets.count + copied <= LARGEST_BATCH);
}

bool gw_frames_add(gw_outgoing_frames *frames, const gw_packet *packet)
{
    size_t copied = is_shared(packet) ? 0 : packet->length;
    if (!GW_RESERVE(frames->packets, GW_LONGEST_HEADER + copied))
        return false;
    frames->packets.count +=
        gw_packet_write_header(packet, frames->packets.items + frames->packets.count);
    if (copied)
        memcpy(frames->packets.items + frames->packets.count, packet->bytes, copied);
    frames->packets.count += copied;
    if (is_shared(packet)) {
        frames->last = *packet;
        gw_object_retain(packet->buffer);
    }
    return true;
}

static void release_buffer(void *bytes, void *buffer)
{
    (void)bytes;
    TAKEN_FROM_ZEROMQ(buffer);
    gw_object_release(buffer);
}

/* A failure of these two leaves the frame empty, so it can always be closed. */
static bool copy_to_frame(zmq_msg_t *frame, const char *bytes, size_t length)
{
    if (zmq_msg_init_size(frame, length) != 0) {
        zmq_msg_init(frame);
        return false;
    }
    memcpy(zmq_msg_data(frame), bytes, length);
    return true;
}

static bool move_to_frame(zmq_msg_t *frame, gw_packet *packet)
{
    gw_buffer *buffer = packet->buffer;
    packet->buffer = NULL;
    GIVEN_TO_ZEROMQ(buffer);
    if (zmq_msg_init_data(frame, (void *)packet->bytes, packet->length, release_buffer, buffer) ==
        0)
        return true;
    gw_object_release(buffer);
    zmq_msg_init(frame);
    return false;
}

static bool send_frame(void *socket, zmq_msg_t *frame, bool more)
{
    while (zmq_msg_send(frame, socket, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}

bool gw_frames_send(gw_outgoing_frames *frames, void *socket, const char *route,
                    size_t route_length)
{
    /* All are made before any is sent, since half a message cannot be taken back. */
    zmq_msg_t made[3];
    size_t count = 0;
    bool sent = true;
    if (route_length)
        sent &= copy_to_frame(&made[count++], route, route_length);
    sent &= copy_to_frame(&made[count++], frames->packets.items, frames->packets.count);
    if (frames->last.buffer)
        sent &= move_to_frame(&made[count++], &frames->last);
    for (size_t i = 0; i < count; i++) {
        sent = sent && send_frame(socket, &made[i], i + 1 < count);
        zmq_msg_close(&made[i]);
    }
    frames->packets.count = 0;
    if (frames->packets.capacity > 2 * LARGEST_BATCH)
        gw_frames_discard(frames);
    return sent;
}

void gw_frames_discard(gw_outgoing_frames *frames)
{
    GW_CLEAR(frames->packets);
    gw_object_release(frames->last.buffer);
    frames->last.buffer = NULL;
}

static void for_each_frame(gw_incoming_frames *frames, int (*act)(zmq_msg_t *))
{
    act(&frames->route);
    act(&frames->packets);
    act(&frames->payload);
    act(&frames->surplus);
}

void gw_frames_init(gw_incoming_frames *frames)
{
    for_each_frame(frames, zmq_msg_init);
}

void gw_frames_clear(gw_incoming_frames *frames)
{
    for_each_frame(frames, zmq_msg_close);
    gw_object_release(frames->kept_payload);
}

static bool receive_frame(zmq_msg_t *frame, void *socket)
{
    while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}

bool gw_frames_receive(gw_incoming_frames *frames, void *socket, bool has_route)
{
    if ((has_route && !receive_frame(&frames->route, socket)) ||
        !receive_frame(&frames->packets, socket))
        return false;
    gw_object_release(frames->kept_payload);
    frames->kept_payload = NULL;
    frames->has_payload = zmq_msg_more(&frames->packets) && receive_frame(&frames->payload, socket);
    for (bool more = frames->has_payload && zmq_msg_more(&frames->payload); more;)
        more = receive_frame(&frames->surplus, socket) && zmq_msg_more(&frames->surplus);
    return true;
}

typedef struct kept_frame {
    gw_buffer buffer;
    zmq_msg_t frame;
} kept_frame;

static void close_frame(void *self)
{
    zmq_msg_close(&((kept_frame *)self)->frame);
}

gw_buffer *gw_frames_keep_payload(gw_incoming_frames *frames)
{
    size_t size = frames->has_payload ? zmq_msg_size(&frames->payload) : 0;
    kept_frame *kept =
        size > LARGEST_COPIED_CHUNK ? gw_object_create(sizeof *kept, close_frame) : NULL;
    if (!kept)
        return NULL;
    zmq_msg_init(&kept->frame);
    zmq_msg_move(&kept->frame, &frames->payload);
    kept->buffer.size = size;
    kept->buffer.bytes = zmq_msg_data(&kept->frame);
    return frames->kept_payload = &kept->buffer;
}
