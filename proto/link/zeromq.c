#include "proto/link/zeromq.h"

#include "base/descriptor.h"
#include "base/dict.h"
#include "base/text.h"
#include "proto/link/curve.h"
#include "proto/link/frames.h"
#include "proto/link/scout.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>

enum { MOST_SOCKETS = 16384, BACKLOG = 4096, FRAME_SLACK = 2048 /* a header, and CURVE's share */ };

typedef struct zeromq_connection {
    gw_connection base;
    void *socket; /* NULL if it came in, or is still being dialled */
    gw_scout scout;
    gw_address address;
    gw_outgoing_frames outgoing;
    bool is_unsure;
    LIST_ENTRY(zeromq_connection) in_unsure;
    size_t route_length;
    char route[];
} zeromq_connection;

struct gw_zeromq {
    void *context;
    zeromq_connection *listener, *gate; /* either may be NULL */
    gw_curve curve;
    gw_dict routes;
    /* A socket's descriptor says nothing after a send or a receive, until it has been asked for its
     * events. That is a system call, so it is put off until the driver has nothing else. */
    LIST_HEAD(, zeromq_connection) unsure;
    gw_incoming_frames incoming;
    zeromq_connection *reading; /* whose those are, until all their packets are out */
    size_t read_offset;
};

static const gw_carrier carrier;

static int int_option(void *socket, int option)
{
    int value = 0;
    size_t size = sizeof value;
    while (zmq_getsockopt(socket, option, &value, &size) != 0 && errno == EINTR)
        continue;
    return value;
}

static void set_option(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

static zeromq_connection *add_connection(gw_link *link, size_t route_length)
{
    zeromq_connection *self = gw_connection_create(link, &carrier, sizeof *self + route_length);
    if (self) {
        self->scout.socket = -1;
        self->route_length = route_length;
    }
    return self;
}

static bool watch_socket(gw_link *link, zeromq_connection *self, int operation)
{
    return gw_connection_watch(link, &self->base, operation, int_option(self->socket, ZMQ_FD),
                               EPOLLIN);
}

static void dismiss_scout(gw_link *link, zeromq_connection *self)
{
    if (self->scout.socket >= 0)
        gw_connection_watch(link, &self->base, EPOLL_CTL_DEL, self->scout.socket, 0);
    gw_descriptor_close(&self->scout.socket);
}

static void close_connection(gw_link *link, gw_connection *connection)
{
    zeromq_connection *self = (zeromq_connection *)connection;
    if (self->route_length)
        gw_dict_remove(&link->zeromq->routes, (gw_key){self->route, self->route_length});
}

static void release(gw_link *link, gw_connection *connection)
{
    zeromq_connection *self = (zeromq_connection *)connection;
    dismiss_scout(link, self);
    gw_frames_discard(&self->outgoing);
    if (self->is_unsure)
        LIST_REMOVE(self, in_unsure);
    if (self->socket) {
        watch_socket(link, self, EPOLL_CTL_DEL);
        zmq_close(self->socket);
    }
}

/* Binds a ROUTER or connects a DEALER. On failure errno says why. */
static bool open_socket(gw_link *link, zeromq_connection *self, int type)
{
    void *socket = self->socket = zmq_socket(link->zeromq->context, type);
    if (!socket)
        return false;
    int64_t largest_frame = GW_CHUNK_SIZE + FRAME_SLACK;
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &largest_frame, sizeof largest_frame);
    set_option(socket, ZMQ_LINGER, 0);
    set_option(socket, ZMQ_SNDHWM, 0); /* the channel keeps what it sends in any case */
    set_option(socket, ZMQ_IPV6, self->address.any.sa_family == AF_INET6);
    set_option(socket, ZMQ_RECONNECT_IVL, -1);
    set_option(socket, ZMQ_BACKLOG, BACKLOG);
    if (type == ZMQ_ROUTER)
        set_option(socket, ZMQ_ROUTER_MANDATORY, 1);
    if (link->encrypts && !gw_curve_apply(&link->zeromq->curve, socket, type == ZMQ_ROUTER))
        return false;

    char endpoint[8 + sizeof(gw_address_text)];
    snprintf(endpoint, sizeof endpoint, "tcp://%s", gw_address_format(&self->address).text);
    int status;
    while ((status = (type == ZMQ_ROUTER ? zmq_bind : zmq_connect)(socket, endpoint)) != 0 &&
           errno == EINTR)
        continue;
    return status == 0 && watch_socket(link, self, EPOLL_CTL_ADD);
}

static bool open_gate(gw_link *link)
{
    zeromq_connection *gate = link->zeromq->gate = add_connection(link, 0);
    if (!gate || !(gate->socket = zmq_socket(link->zeromq->context, ZMQ_REP)))
        return false;
    set_option(gate->socket, ZMQ_LINGER, 0);
    gw_connection_announce(link, &gate->base);
    return zmq_bind(gate->socket, GW_CURVE_GATE) == 0 && watch_socket(link, gate, EPOLL_CTL_ADD);
}

static bool listen_on(gw_link *link, gw_address *address)
{
    if (link->encrypts && !open_gate(link))
        return false;
    zeromq_connection *listener = link->zeromq->listener = add_connection(link, 0);
    if (!listener)
        return false;
    listener->address = *address;
    if (!open_socket(link, listener, ZMQ_ROUTER))
        return false;
    char bound[128] = ":";
    size_t size = sizeof bound;
    int64_t port = 0;
    zmq_getsockopt(listener->socket, ZMQ_LAST_ENDPOINT, bound, &size);
    gw_text_to_int(strrchr(bound, ':') + 1, 0, UINT16_MAX, &port);
    gw_address_set_port(address, (uint16_t)port);
    gw_connection_announce(link, &listener->base);
    return true;
}

bool gw_zeromq_open(gw_link *link, gw_address *address, const gw_job_key *key)
{
    gw_zeromq *zeromq = link->zeromq = calloc(1, sizeof *zeromq);
    if (!zeromq)
        return false;
    gw_heap_expect_large_blocks(); /* it receives each frame into a new one */
    gw_frames_init(&zeromq->incoming);
    if (key)
        gw_curve_derive(key, &zeromq->curve);
    if (!(zeromq->context = zmq_ctx_new()))
        return false;
    zmq_ctx_set(zeromq->context, ZMQ_MAX_SOCKETS, MOST_SOCKETS);
    return !address || listen_on(link, address);
}

void gw_zeromq_destroy(gw_zeromq *zeromq)
{
    if (!zeromq)
        return;
    gw_frames_clear(&zeromq->incoming);
    gw_dict_clear(&zeromq->routes, NULL);
    while (zeromq->context && zmq_ctx_term(zeromq->context) != 0 && errno == EINTR)
        continue;
    sodium_memzero(&zeromq->curve, sizeof zeromq->curve);
    free(zeromq);
}

const char *gw_zeromq_explain(int reason)
{
    return zmq_strerror(reason);
}

gw_connection *gw_zeromq_dial(gw_link *link, const gw_address *address)
{
    zeromq_connection *self = add_connection(link, 0);
    if (!self)
        return NULL;
    self->address = *address;
    gw_text_copy(self->base.remote_host, sizeof self->base.remote_host,
                 gw_address_format(address).text);
    if (!gw_scout_dial(&self->scout, address) ||
        !gw_connection_watch(link, &self->base, EPOLL_CTL_ADD, self->scout.socket, EPOLLOUT))
        gw_connection_fail(link, &self->base, errno);
    return &self->base;
}

/* A DEALER with no queue limit and no reconnection stops being writable only when it has ended. */
static bool has_news(gw_link *link, zeromq_connection *self)
{
    int events = int_option(self->socket, ZMQ_EVENTS);
    bool has_ended = self != link->zeromq->listener && !(events & (ZMQ_POLLOUT | ZMQ_POLLIN));
    if (has_ended && !self->base.failure)
        self->base.failure = self->scout.socket >= 0 ? EPROTO : ECONNRESET;
    return has_ended || events & ZMQ_POLLIN;
}

static void doubt(gw_link *link, zeromq_connection *self)
{
    if (!self->is_unsure)
        LIST_INSERT_HEAD(&link->zeromq->unsure, self, in_unsure);
    self->is_unsure = true;
}

bool gw_zeromq_make_sure(gw_link *link)
{
    bool was_unsure = !LIST_EMPTY(&link->zeromq->unsure);
    for (zeromq_connection *each; (each = LIST_FIRST(&link->zeromq->unsure));) {
        LIST_REMOVE(each, in_unsure);
        each->is_unsure = false;
        if (has_news(link, each))
            gw_connection_announce(link, &each->base);
    }
    return was_unsure;
}

static void flush(gw_link *link, gw_connection *connection)
{
    zeromq_connection *self = (zeromq_connection *)connection;
    zeromq_connection *through = self->socket ? self : link->zeromq->listener;
    if (!gw_frames_send(&self->outgoing, through->socket, self->route, self->route_length))
        gw_connection_fail(link, connection, ECONNRESET);
    doubt(link, through);
    if (link->is_dozing)
        gw_zeromq_make_sure(link);
    else if (link->is_spinning)
        gw_link_wake(link);
}

static void send_packet(gw_link *link, gw_connection *connection, const gw_packet *packet)
{
    gw_outgoing_frames *outgoing = &((zeromq_connection *)connection)->outgoing;
    if (!gw_frames_have_room(outgoing, packet))
        flush(link, connection);
    if (!gw_frames_add(outgoing, packet))
        gw_connection_fail(link, connection, ENOMEM);
}

static zeromq_connection *connection_for_route(gw_link *link)
{
    gw_zeromq *zeromq = link->zeromq;
    gw_key route = {zmq_msg_data(&zeromq->incoming.route), zmq_msg_size(&zeromq->incoming.route)};
    zeromq_connection *self = gw_dict_get(&zeromq->routes, route);
    if (self || !(self = add_connection(link, route.length)))
        return self;
    memcpy(self->route, route.bytes, route.length);
    const char *host = zmq_msg_gets(&zeromq->incoming.packets, "Peer-Address");
    gw_text_copy(self->base.remote_host, sizeof self->base.remote_host, host ? host : "a peer");
    if (gw_dict_put(&zeromq->routes, route, self))
        return self;
    gw_connection_free(link, &self->base);
    return NULL;
}

bool gw_zeromq_read_on(gw_link *link, gw_link_event *event)
{
    gw_zeromq *zeromq = link->zeromq;
    zeromq_connection *self = zeromq->reading;
    zeromq->reading = NULL;
    if (!self || self->base.is_closed)
        return false;
    gw_incoming_frames *frames = &zeromq->incoming;
    size_t length = zmq_msg_size(&frames->packets);
    event->connection = &self->base;
    zeromq->read_offset += gw_connection_read_packet(
        link, (const char *)zmq_msg_data(&frames->packets) + zeromq->read_offset,
        length - zeromq->read_offset, frames->has_payload ? zmq_msg_data(&frames->payload) : NULL,
        zmq_msg_size(&frames->payload), event);
    /* The routes that ZeroMQ makes up start with 0. One that was chosen outlives its connection, so
     * whoever chose it next would inherit the proof of the key. */
    if (self->route_length && self->route[0]) {
        gw_error_set(&link->mistake, GW_ERR_PROTOCOL, "a dialler must not set a routing id");
        event->kind = GW_LINK_GARBAGE;
    }
    if (event->kind == GW_LINK_PACKET && event->packet.kind == GW_PACKET_TENSOR &&
        event->packet.bytes == zmq_msg_data(&frames->payload))
        event->packet.buffer = gw_frames_keep_payload(frames);
    if (event->kind == GW_LINK_PACKET && (zeromq->read_offset += event->packet.length) < length)
        zeromq->reading = self;
    return true;
}

static bool receive(gw_link *link, zeromq_connection *through, gw_link_event *event)
{
    gw_zeromq *zeromq = link->zeromq;
    bool is_listener = through == zeromq->listener;
    bool has_come = gw_frames_receive(&zeromq->incoming, through->socket, is_listener);
    if (has_come || !is_listener)
        doubt(link, through);
    link->zeromq_is_busy = true;
    if (!has_come)
        return false;
    dismiss_scout(link, through);
    zeromq->reading = is_listener ? connection_for_route(link) : through;
    zeromq->read_offset = 0;
    return gw_zeromq_read_on(link, event);
}

/* The scout has got through or failed. Returns an errno, or 0. */
static int finish_dialling(gw_link *link, zeromq_connection *self)
{
    int failure = gw_scout_greet(&self->scout);
    if (failure || link->choice == GW_LINK_SHM)
        return failure ? failure : EXDEV;
    self->base.wakening = 0;
    bool is_open = gw_connection_watch(link, &self->base, EPOLL_CTL_MOD, self->scout.socket,
                                       EPOLLIN | EPOLLRDHUP) &&
                   open_socket(link, self, ZMQ_DEALER);
    return is_open ? 0 : errno;
}

static bool find_event(gw_link *link, gw_connection *connection, gw_link_event *event)
{
    zeromq_connection *self = (zeromq_connection *)connection;
    if (self == link->zeromq->gate) {
        gw_curve_keep_gate(&link->zeromq->curve, self->socket);
        return false;
    }
    /* Only a scout reports these. */
    if (self->socket && connection->wakening & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
        connection->failure = ECONNRESET;
    else if (self->socket && self->scout.socket >= 0 &&
             !gw_scout_hear(&self->scout, link->encrypts))
        connection->failure = EPROTO;
    if (self->socket && !connection->failure)
        return receive(link, self, event);
    if (!connection->failure)
        connection->failure = finish_dialling(link, self);
    event->kind = connection->failure ? GW_LINK_BROKEN : GW_LINK_CONNECTED;
    return true;
}

static const gw_carrier carrier = {.chunk_size = GW_CHUNK_SIZE,
                                   .most_held_packets = 128,
                                   .send = send_packet,
                                   .flush = flush,
                                   .find_event = find_event,
                                   .close = close_connection,
                                   .release = release};
