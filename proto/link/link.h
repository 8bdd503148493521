/* Connections that carry packets: through shared memory to a node of the same user on this host,
 * and otherwise over ZeroMQ. A connection is never replaced behind its owner's back, so a key that
 * was proved on it stays proved, and its end is an event.
 *
 * Threads: the caller holds one lock around everything but gw_link_poll and gw_link_sleep. Only one
 * thread at a time, the driver, may use the functions from gw_link_rouse on. */
#pragma once

#include "base/clock.h"
#include "proto/link/address.h"
#include "proto/link/key.h"
#include "proto/link/packet.h"

typedef struct gw_link gw_link;
typedef struct gw_connection gw_connection;

typedef enum gw_link_choice { GW_LINK_ANY, GW_LINK_TCP, GW_LINK_SHM } gw_link_choice;

/* The latter is for what nobody waits for, which is held whenever anything may be. */
typedef enum gw_haste { GW_PROMPTLY, GW_AT_LEISURE } gw_haste;

typedef enum gw_link_event_kind {
    GW_LINK_NOTHING, /* the link has got on with its own work */
    GW_LINK_TICK,
    GW_LINK_CONNECTED, /* a dialled connection can now be sent on */
    GW_LINK_PACKET,
    GW_LINK_GARBAGE, /* what came is no packet */
    GW_LINK_BROKEN   /* the owner must still close it */
} gw_link_event_kind;

/* What it points to is valid until the next event. The peer may be able to change a packet's bytes
 * meanwhile, so they must be copied before they are judged. */
typedef struct gw_link_event {
    gw_link_event_kind kind;
    gw_connection *connection;
    void *owner; /* NULL for a connection that has just come in, which must be adopted or closed */
    /* An errno. If the listener is there: EPROTO if ZeroMQ's own handshake failed, and EXDEV if
     * shared memory is required and cannot be had. */
    int reason;
    gw_packet packet;
    const gw_error *mistake; /* with garbage */
} gw_link_event;

/* Port 0 in `address` is replaced by the one that was bound; with no address the link only dials.
 * With a key, every connection over ZeroMQ is encrypted. */
gw_link *gw_link_open(gw_address *address, const gw_job_key *key, gw_link_choice choice,
                      gw_error *error);
void gw_link_destroy(gw_link *link);

/* NULL when out of memory. Any other failure arrives as an event. */
gw_connection *gw_link_dial(gw_link *link, const gw_address *address, bool may_share_memory,
                            void *owner);
void gw_link_adopt(gw_connection *connection, void *owner);
/* No more events come for it. */
void gw_link_close(gw_link *link, gw_connection *connection);

/* The host at the other end, for messages. */
const char *gw_link_remote_host(const gw_connection *connection);
bool gw_link_shares_memory(const gw_connection *connection);
/* The size in which it moves a tensor best. */
size_t gw_link_chunk_size(const gw_connection *connection);

/* Never blocks, and copies the bytes or takes its own hold on their buffer. False if the connection
 * is broken, which an event will also say. Follow a run of these with gw_link_push. */
bool gw_link_send(gw_link *link, gw_connection *connection, const gw_packet *packet);
/* Sends the packets on their way, unless they may be held for more to join them. */
void gw_link_push(gw_link *link, gw_connection *connection, gw_haste haste);

/* Until the next flush, which the caller must see to, each connection's pushes past the first few
 * are held, and go in batches. */
void gw_link_hold(gw_link *link, unsigned prompt_pushes);
void gw_link_flush(gw_link *link);

/* Of all that it has sent. The bytes are without the packets' headers. */
typedef struct gw_link_totals {
    size_t packets, bytes;
} gw_link_totals;

gw_link_totals gw_link_sent(const gw_link *link);

/* Gets the driver's attention. */
void gw_link_wake(gw_link *link);

/* Flushes, and from now on makes the descriptor readable whenever there may be an event. That costs
 * the senders a system call. Only for the driver, or while there is none. */
void gw_link_doze(gw_link *link);
int gw_link_descriptor(const gw_link *link);

/* Ends the doze. */
void gw_link_rouse(gw_link *link);
/* While it dozes: waits for the descriptor. */
void gw_link_sleep(gw_link *link, int timeout_ms);
/* While it does not: whether there may be an event. After a look, polls will do until there is. */
bool gw_link_look(gw_link *link, gw_time now);
bool gw_link_poll(gw_link *link, gw_time now);
/* Whether the next event will probably come by way of another thread of this process. */
bool gw_link_needs_a_core(const gw_link *link);

/* The next event. If there is none, the next look may still find one. */
bool gw_link_next(gw_link *link, gw_link_event *event);
