/* The inside of a link, which link.c shares with the two carriers. */
#pragma once

#include "base/array.h"
#include "proto/link/link.h"

#include <sys/epoll.h>
#include <sys/queue.h>

typedef struct gw_carrier {
    size_t chunk_size;
    size_t most_held_packets; /* more save calls; fewer let the peer start sooner */
    /* It may keep the packet until `flush`. A failure is for gw_connection_fail. */
    void (*send)(gw_link *link, gw_connection *connection, const gw_packet *packet);
    void (*flush)(gw_link *link, gw_connection *connection);
    /* For one that was marked ready, which it marks again if there may be more. */
    bool (*find_event)(gw_link *link, gw_connection *connection, gw_link_event *event);
    /* At gw_link_close; may be NULL. */
    void (*close)(gw_link *link, gw_connection *connection);
    /* Later, on the driver's thread: frees all but the struct. */
    void (*release)(gw_link *link, gw_connection *connection);
} gw_carrier;

/* The start of each carrier's own struct. Listeners are connections too, with no owner. */
struct gw_connection {
    const gw_carrier *carrier;
    void *owner;
    int failure;       /* an errno */
    uint32_t wakening; /* what epoll has said of it, until the carrier clears that */
    bool is_ready, is_closed, is_in_use;
    unsigned pushes;                 /* since the link was last flushed */
    size_t held_packets, held_bytes; /* since it was itself */
    STAILQ_ENTRY(gw_connection) in_ready;
    LIST_ENTRY(gw_connection) in_all, in_use;
    char remote_host[64];
};

typedef struct gw_zeromq gw_zeromq;
typedef struct gw_shared_connection gw_shared_connection;

struct gw_link {
    gw_link_choice choice;
    bool encrypts;
    int epoll, wakeup, timer;
    gw_zeromq *zeromq;
    LIST_HEAD(, gw_connection) all, in_use; /* the latter were sent on since the last flush */
    STAILQ_HEAD(, gw_connection) ready;     /* those that may have an event, served in turn */
    unsigned prompt_pushes;
    bool is_dozing, is_spinning, has_rung, tick_is_due;
    atomic_bool is_woken;
    gw_error mistake;
    gw_link_totals totals;

    /* The driver's. */
    LIST_HEAD(, gw_shared_connection) polled; /* those whose peers need not ring */
    bool zeromq_is_busy;                      /* so every poll asks epoll */
    gw_time polled_at;
    unsigned looks;
    int wakening_count;
    struct epoll_event wakenings[64];
};

/* A zeroed struct of that size. NULL when out of memory. */
void *gw_connection_create(gw_link *link, const gw_carrier *carrier, size_t size);
/* Only for the driver, or for one that has never been watched or marked. */
void gw_connection_free(gw_link *link, gw_connection *connection);

/* epoll_ctl. A wakening marks the connection ready. */
bool gw_connection_watch(gw_link *link, gw_connection *connection, int operation, int descriptor,
                         uint32_t events);

/* For the driver: it is to look at this one. */
void gw_connection_mark(gw_link *link, gw_connection *connection);
/* The same from any thread. */
void gw_connection_announce(gw_link *link, gw_connection *connection);
/* Only the first failure counts. */
void gw_connection_fail(gw_link *link, gw_connection *connection, int reason);

/* Makes the event the packet at `bytes`, or garbage. Returns its header's length. With `payload`,
 * the bytes end with that header, and the payload is there instead. */
size_t gw_connection_read_packet(gw_link *link, const char *bytes, size_t length,
                                 const char *payload, size_t payload_length, gw_link_event *event);
