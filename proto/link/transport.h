/* Reliable messages between nodes, by id. It dials when there is something to send, proves the key
 * on each connection, keeps a channel for each peer, and dials again when a connection breaks.
 * Between two nodes that have no way to connect, the head relays the packets.
 *
 * Threads: as for the link, which the caller drives. */
#pragma once

#include "base/log.h"
#include "proto/link/assembly.h"
#include "proto/link/link.h"

/* The node that started the job is its first head. The head gives newcomers their ids, which are
 * never used again, and exchanges heartbeats with each node. */
enum { GW_FOUNDER = 1, GW_LAST_NODE_ID = INT32_MAX };

typedef struct gw_transport gw_transport;

typedef enum gw_transport_event_kind {
    GW_TRANSPORT_NOTHING,  /* something happened that needs nothing of the caller */
    GW_TRANSPORT_PROGRESS, /* likewise, but a large message is on the move, so more will follow */
    GW_TRANSPORT_TICK,
    GW_TRANSPORT_DELIVERY,
    /* Only of a peer that is watched: it refuses connections, or has been silent too long. This is
     * repeated until it is forgotten or heard. */
    GW_TRANSPORT_UNREACHABLE
} gw_transport_event_kind;

typedef struct gw_transport_event {
    gw_transport_event_kind kind;
    uint32_t peer;
    gw_delivery delivery;
    const gw_error *reason; /* valid until the caller's lock is released */
} gw_transport_event;

typedef struct gw_transport_options {
    const gw_job_key *key;
    const gw_address *founder; /* or any member's; NULL makes this node the founder */
    int64_t silence_ms;
    const char *faults; /* may be NULL */
    gw_logger *log;     /* likewise */
} gw_transport_options;

/* Borrows the link. */
gw_transport *gw_transport_create(gw_link *link, const gw_transport_options *options,
                                  gw_error *error);
void gw_transport_destroy(gw_transport *transport);

/* 0 until the head has let this node in, which the first message to it brings about. */
uint32_t gw_transport_id(const gw_transport *transport);

uint32_t gw_transport_head(const gw_transport *transport);
uint64_t gw_transport_job(const gw_transport *transport);

/* Takes that node for the head, and watches no other. */
void gw_transport_follow(gw_transport *transport, uint32_t head);
/* For a node that is to be the head: ids up to this one have been given. */
void gw_transport_skip_ids(gw_transport *transport, uint32_t last_id);
/* For a head that is about to close. Newcomers dial on, and find whoever has its address next. */
void gw_transport_turn_newcomers_away(gw_transport *transport);
/* Exchanges heartbeats with it from now on. */
void gw_transport_watch(gw_transport *transport, uint32_t id);

typedef enum gw_doubt {
    GW_NO_DOUBT,
    GW_SILENT,      /* for the limit */
    GW_LONG_SILENT, /* for twice that */
    GW_REFUSING
} gw_doubt;

gw_doubt gw_transport_doubt(const gw_transport *transport, uint32_t id);

/* The node at the address that this one was given to join through. */
uint32_t gw_transport_first_contact(const gw_transport *transport);

/* Until a peer's address is known, or it dials this node, messages to it are relayed. */
bool gw_transport_locate(gw_transport *transport, uint32_t id, const gw_address *address);

/* False when out of memory. Not for a peer that was forgotten. */
bool gw_transport_send(gw_transport *transport, uint32_t id, const gw_parts *message,
                       gw_haste haste);

/* Drops the peer's connections and what is queued for it, and refuses it from now on. */
void gw_transport_forget(gw_transport *transport, uint32_t id);
bool gw_transport_has_forgotten(const gw_transport *transport, uint32_t id);

/* Why the last attempt to connect to a peer failed; "" if it did not. */
const char *gw_transport_trouble(const gw_transport *transport, uint32_t id);

/* How messages to a peer go now. */
typedef enum gw_way { GW_WAY_MEMORY, GW_WAY_TCP, GW_WAY_RELAYED } gw_way;
gw_way gw_transport_way(const gw_transport *transport, uint32_t id);

/* With how many peers it has a connection. */
size_t gw_transport_connections(const gw_transport *transport);

/* Whether everything sent has been acknowledged. With `probe`, asks for what has not. */
bool gw_transport_is_drained(gw_transport *transport, bool probe);

/* For the driver: the next event, if there is one. */
bool gw_transport_next(gw_transport *transport, gw_transport_event *event);
