#include "proto/link/shared_memory.h"

#include "base/descriptor.h"
#include "base/text.h"
#include "proto/link/neighbours.h"
#include "proto/link/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* Small, so that the reader copies one chunk out while the writer copies the next in. */
enum { CHUNK_SIZE = 64 << 10 };

enum { DIALLER, LISTENER, RING_COUNT }; /* by who writes */

typedef struct waiting_packet {
    STAILQ_ENTRY(waiting_packet) in_backlog;
    gw_packet packet; /* it holds the buffer, or else its bytes follow */
    char bytes[];
} waiting_packet;

struct gw_shared_connection {
    gw_connection base;
    int socket;
    gw_ring *rings; /* NULL for the listener, and until the dialler has sent them */
    gw_ring_end in, out;
    STAILQ_HEAD(, waiting_packet) backlog; /* what the ring had no room for */
    bool is_listener, is_new, has_hung_up, is_garbled;

    /* The driver's. */
    bool is_polled;
    gw_ring_end blocked; /* `out` as it was when it had no room; otherwise the ring is NULL */
    LIST_ENTRY(gw_shared_connection) in_polled;
};

static const gw_carrier carrier;

bool gw_link_shares_memory(const gw_connection *connection)
{
    return connection->carrier == &carrier;
}

static void attach(gw_shared_connection *self, gw_ring *rings, int side)
{
    self->rings = rings;
    self->out.ring = &rings[side];
    self->in.ring = &rings[!side];
}

/* Takes the socket, which may be -1. */
static gw_shared_connection *add_connection(gw_link *link, int socket, const char *remote_host)
{
    gw_shared_connection *self =
        socket < 0 ? NULL : gw_connection_create(link, &carrier, sizeof *self);
    if (!self) {
        gw_descriptor_close(&socket);
        return NULL;
    }
    self->socket = socket;
    STAILQ_INIT(&self->backlog);
    gw_text_copy(self->base.remote_host, sizeof self->base.remote_host, remote_host);
    /* By edges, so that a listener that is out of descriptors does not keep the driver busy. */
    if (gw_connection_watch(link, &self->base, EPOLL_CTL_ADD, socket,
                            EPOLLIN | EPOLLRDHUP | EPOLLET))
        return self;
    gw_connection_free(link, &self->base);
    return NULL;
}

static void drop_first_waiting(gw_shared_connection *self)
{
    waiting_packet *first = STAILQ_FIRST(&self->backlog);
    STAILQ_REMOVE_HEAD(&self->backlog, in_backlog);
    gw_object_release(first->packet.buffer);
    free(first);
}

static void release(gw_link *link, gw_connection *connection)
{
    gw_shared_connection *self = (gw_shared_connection *)connection;
    if (self->is_polled)
        LIST_REMOVE(self, in_polled);
    while (!STAILQ_EMPTY(&self->backlog))
        drop_first_waiting(self);
    gw_connection_watch(link, connection, EPOLL_CTL_DEL, self->socket, 0);
    gw_descriptor_close(&self->socket);
    if (self->rings)
        munmap(self->rings, RING_COUNT * sizeof(gw_ring));
}

bool gw_shared_memory_listen(gw_link *link, const gw_address *address)
{
    gw_shared_connection *self =
        add_connection(link, gw_neighbours_listen(address, link->encrypts), "");
    if (self)
        self->is_listener = true;
    return self != NULL;
}

gw_connection *gw_shared_memory_dial(gw_link *link, const gw_address *address)
{
    gw_shared_connection *self = add_connection(
        link, gw_neighbours_connect(address, link->encrypts), gw_address_format(address).text);
    if (!self)
        return NULL;
    gw_ring *rings = gw_neighbours_offer_memory(self->socket, RING_COUNT * sizeof(gw_ring));
    if (!rings) {
        gw_link_close(link, &self->base);
        return NULL;
    }
    attach(self, rings, DIALLER);
    self->is_new = true;
    gw_connection_announce(link, &self->base);
    return &self->base;
}

/* If the socket is full, it is ringing already. */
static void ring_doorbell(const gw_shared_connection *self)
{
    send(self->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool add_to_backlog(gw_shared_connection *self, const gw_packet *packet)
{
    size_t copied = packet->buffer ? 0 : packet->length;
    waiting_packet *last = malloc(sizeof *last + copied);
    if (!last)
        return false;
    last->packet = *packet;
    gw_object_retain(packet->buffer);
    if (copied)
        last->packet.bytes = memcpy(last->bytes, packet->bytes, copied);
    STAILQ_INSERT_TAIL(&self->backlog, last, in_backlog);
    return true;
}

static void send_packet(gw_link *link, gw_connection *connection, const gw_packet *packet)
{
    gw_shared_connection *self = (gw_shared_connection *)connection;
    bool has_backlog = !STAILQ_EMPTY(&self->backlog);
    if (!has_backlog && gw_ring_write(&self->out, packet))
        return;
    if (!add_to_backlog(self, packet))
        gw_connection_fail(link, connection, ENOMEM);
    else if (!has_backlog)
        gw_connection_announce(link, connection);
}

static void flush(gw_link *link, gw_connection *connection)
{
    gw_shared_connection *self = (gw_shared_connection *)connection;
    if (gw_ring_publish(&self->out))
        ring_doorbell(self);
    if (!self->is_polled && !link->is_dozing) /* so that the answer need not ring */
        gw_connection_announce(link, connection);
}

/* One packet at a time, so that the other direction keeps moving. */
static bool reduce_backlog(gw_link *link, gw_shared_connection *self)
{
    self->blocked.ring = NULL;
    if (STAILQ_EMPTY(&self->backlog))
        return false;
    if (!gw_ring_write(&self->out, &STAILQ_FIRST(&self->backlog)->packet)) {
        self->blocked = self->out;
        return false;
    }
    drop_first_waiting(self);
    flush(link, &self->base);
    return true;
}

static bool read_packet(gw_link *link, gw_shared_connection *self, gw_link_event *event)
{
    if (gw_ring_release(&self->in))
        ring_doorbell(self);
    size_t length;
    const char *bytes = gw_ring_peek(&self->in, &length);
    if (!bytes)
        return false;
    size_t header_length = gw_connection_read_packet(link, bytes, length, NULL, 0, event);
    if (event->kind == GW_LINK_PACKET)
        gw_ring_skip(&self->in, header_length + event->packet.length);
    else
        self->is_garbled = true; /* there is no telling where the next one starts */
    return true;
}

static void answer_doorbell(gw_shared_connection *self)
{
    char rings[64];
    if (self->base.wakening)
        recv(self->socket, rings, sizeof rings, MSG_DONTWAIT);
    self->has_hung_up |= (self->base.wakening & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    self->base.wakening = 0;
}

static void start_polling(gw_link *link, gw_shared_connection *self)
{
    if (self->is_polled)
        return;
    self->is_polled = true;
    LIST_INSERT_HEAD(&link->polled, self, in_polled);
    self->in.ring->reader_waits = self->out.ring->writer_waits = 0;
}

static void accept_all(gw_link *link, const gw_shared_connection *listener)
{
    for (int socket; (socket = gw_neighbours_accept(listener->socket)) >= 0;)
        add_connection(link, socket, "a process on this host");
}

static bool take_rings(gw_link *link, gw_shared_connection *self)
{
    gw_ring *rings = gw_neighbours_take_memory(self->socket, RING_COUNT * sizeof(gw_ring));
    if (rings)
        attach(self, rings, LISTENER);
    else if (errno != EAGAIN)
        gw_link_close(link, &self->base);
    return rings != NULL;
}

static bool find_event(gw_link *link, gw_connection *connection, gw_link_event *event)
{
    gw_shared_connection *self = (gw_shared_connection *)connection;
    if (self->is_listener)
        accept_all(link, self);
    if (self->is_listener || (!self->rings && !take_rings(link, self)))
        return false;
    answer_doorbell(self);
    start_polling(link, self);
    bool is_busy = self->is_new;
    event->kind = self->is_new ? GW_LINK_CONNECTED : GW_LINK_NOTHING;
    self->is_new = false;
    /* What a peer wrote before it hung up is still read. */
    if (!is_busy && !connection->failure && !self->is_garbled) {
        is_busy = reduce_backlog(link, self);
        is_busy |= read_packet(link, self, event);
    }
    if (is_busy) {
        gw_connection_mark(link, connection);
        return true;
    }
    if ((self->has_hung_up || self->is_garbled) && !connection->failure)
        connection->failure = ECONNRESET;
    event->kind = GW_LINK_BROKEN;
    return connection->failure != 0;
}

static bool has_news(const gw_shared_connection *self)
{
    return gw_ring_has_packet(&self->in) ||
           (self->blocked.ring && gw_ring_has_more_room(&self->blocked));
}

bool gw_shared_memory_has_news(const gw_link *link)
{
    const gw_shared_connection *each = LIST_FIRST(&link->polled);
    while (each && !has_news(each))
        each = LIST_NEXT(each, in_polled);
    return each != NULL;
}

void gw_shared_memory_mark_news(gw_link *link)
{
    for (gw_shared_connection *each = LIST_FIRST(&link->polled); each;
         each = LIST_NEXT(each, in_polled)) {
        if (has_news(each))
            gw_connection_mark(link, &each->base);
    }
}

void gw_shared_memory_stop_polling(gw_link *link)
{
    for (gw_shared_connection *each; (each = LIST_FIRST(&link->polled));) {
        LIST_REMOVE(each, in_polled);
        each->is_polled = false;
        each->in.ring->reader_waits = 1;
        if (each->blocked.ring)
            each->out.ring->writer_waits = 1;
        if (has_news(each)) /* it came before the flags were up */
            gw_connection_mark(link, &each->base);
    }
}

static const gw_carrier carrier = {.chunk_size = CHUNK_SIZE,
                                   .most_held_packets = 16,
                                   .send = send_packet,
                                   .flush = flush,
                                   .find_event = find_event,
                                   .release = release};
