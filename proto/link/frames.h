/* Packets in a ZeroMQ message: a route if it passes a ROUTER, a frame with one or more packets, and
 * perhaps a frame with the last one's payload, which is then not copied. */
#pragma once

#include "base/array.h"
#include "proto/link/packet.h"

#include <zmq.h>

/* All zeros is an empty one. */
typedef struct gw_outgoing_frames {
    GW_ARRAY(char) packets;
    gw_packet last; /* if its buffer is set, that is held, and its bytes are the payload frame */
} gw_outgoing_frames;

/* Otherwise those that are there must be sent first. */
bool gw_frames_have_room(const gw_outgoing_frames *frames, const gw_packet *packet);
/* False when out of memory. */
bool gw_frames_add(gw_outgoing_frames *frames, const gw_packet *packet);
/* All or nothing. Either way it is empty afterwards. */
bool gw_frames_send(gw_outgoing_frames *frames, void *socket, const char *route,
                    size_t route_length);
void gw_frames_discard(gw_outgoing_frames *frames);

typedef struct gw_incoming_frames {
    zmq_msg_t route, packets, payload, surplus;
    bool has_payload;
    gw_buffer *kept_payload; /* held until the next message */
} gw_incoming_frames;

void gw_frames_init(gw_incoming_frames *frames);
/* False if no message is waiting. */
bool gw_frames_receive(gw_incoming_frames *frames, void *socket, bool has_route);
/* Moves the payload into a buffer of its own, at the same address. NULL if it is short, or without
 * memory. */
gw_buffer *gw_frames_keep_payload(gw_incoming_frames *frames);
void gw_frames_clear(gw_incoming_frames *frames);
