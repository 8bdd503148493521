#include "base/descriptor.h"
#include "proto/link/connection.h"
#include "proto/link/shared_memory.h"
#include "proto/link/zeromq.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
    LOOKS_PER_ROUND = 16,

    MOST_HELD_BYTES = 8 << 10,
    LONGEST_POLL_PERIOD = 500 * GW_MICROSECOND,
    POLL_PERIOD = 20 * GW_MICROSECOND, /* of the descriptors, while only shared memory is busy */
};

void *gw_connection_create(gw_link *link, const gw_carrier *carrier, size_t size)
{
    gw_connection *connection = calloc(1, size);
    if (connection) {
        connection->carrier = carrier;
        LIST_INSERT_HEAD(&link->all, connection, in_all);
    }
    return connection;
}

void gw_connection_free(gw_link *link, gw_connection *connection)
{
    connection->carrier->release(link, connection);
    if (connection->is_in_use)
        LIST_REMOVE(connection, in_use);
    LIST_REMOVE(connection, in_all);
    free(connection);
}

static bool watch(gw_link *link, int operation, int descriptor, uint32_t events, void *subject)
{
    struct epoll_event event = {.events = events, .data.ptr = subject};
    return epoll_ctl(link->epoll, operation, descriptor, &event) == 0;
}

bool gw_connection_watch(gw_link *link, gw_connection *connection, int operation, int descriptor,
                         uint32_t events)
{
    return watch(link, operation, descriptor, events, connection);
}

void gw_connection_mark(gw_link *link, gw_connection *connection)
{
    if (!connection->is_ready)
        STAILQ_INSERT_TAIL(&link->ready, connection, in_ready);
    connection->is_ready = true;
}

void gw_connection_announce(gw_link *link, gw_connection *connection)
{
    gw_connection_mark(link, connection);
    gw_link_wake(link);
}

void gw_connection_fail(gw_link *link, gw_connection *connection, int reason)
{
    if (!connection->failure)
        connection->failure = reason;
    gw_connection_announce(link, connection);
}

size_t gw_connection_read_packet(gw_link *link, const char *bytes, size_t length,
                                 const char *payload, size_t payload_length, gw_link_event *event)
{
    gw_packet *packet = &event->packet;
    link->mistake.status = GW_OK;
    size_t header_length = gw_packet_read_header(bytes, length, packet, &link->mistake);
    bool is_apart = payload && header_length == length;
    packet->bytes = is_apart ? payload : bytes + header_length;
    if (header_length &&
        (is_apart ? packet->length != payload_length : packet->length > length - header_length))
        gw_error_set(&link->mistake, GW_ERR_PROTOCOL, "a packet is malformed: it is cut short");
    event->kind = link->mistake.status == GW_OK ? GW_LINK_PACKET : GW_LINK_GARBAGE;
    event->mistake = &link->mistake;
    return header_length;
}

static bool start(gw_link *link)
{
    const gw_time tick = GW_TICK_MS * GW_MILLISECOND;
    link->epoll = epoll_create1(EPOLL_CLOEXEC);
    link->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    link->timer = gw_timer_create();
    return link->epoll >= 0 && link->wakeup >= 0 && link->timer >= 0 &&
           gw_timer_set(link->timer, gw_now() + tick, tick) &&
           watch(link, EPOLL_CTL_ADD, link->timer, EPOLLIN, &link->timer) &&
           watch(link, EPOLL_CTL_ADD, link->wakeup, EPOLLIN, &link->wakeup);
}

gw_link *gw_link_open(gw_address *address, const gw_job_key *key, gw_link_choice choice,
                      gw_error *error)
{
    gw_link *link = calloc(1, sizeof *link);
    if (!link) {
        gw_error_no_memory(error);
        return NULL;
    }
    STAILQ_INIT(&link->ready);
    link->choice = choice;
    link->encrypts = key != NULL;
    link->prompt_pushes = UINT_MAX;
    link->is_dozing = true;
    if (!start(link) || !gw_zeromq_open(link, address, key)) {
        int reason = errno;
        gw_error_set(error, reason == EADDRINUSE ? GW_ERR_EXISTS : GW_ERR_IO, "cannot %s%s: %s",
                     address ? "listen on " : "start ZeroMQ",
                     address ? gw_address_format(address).text : "", gw_zeromq_explain(reason));
    } else if (address && choice != GW_LINK_TCP && !gw_shared_memory_listen(link, address) &&
               choice == GW_LINK_SHM) {
        gw_error_set(error, GW_ERR_IO, "cannot offer shared memory, as GRADWIRE_LINK asks: %s",
                     strerror(errno));
    } else {
        return link;
    }
    gw_link_destroy(link);
    return NULL;
}

void gw_link_destroy(gw_link *link)
{
    for (gw_connection *next, *each = LIST_FIRST(&link->all); each; each = next) {
        next = LIST_NEXT(each, in_all);
        gw_connection_free(link, each);
    }
    gw_zeromq_destroy(link->zeromq);
    gw_descriptor_close(&link->epoll);
    gw_descriptor_close(&link->wakeup);
    gw_descriptor_close_unseen(&link->timer);
    free(link);
}

gw_connection *gw_link_dial(gw_link *link, const gw_address *address, bool may_share_memory,
                            void *owner)
{
    gw_connection *connection = may_share_memory && link->choice != GW_LINK_TCP
                                    ? gw_shared_memory_dial(link, address)
                                    : NULL;
    /* Even if it may not be used, since only TCP can tell that the listener is dead. */
    if (!connection)
        connection = gw_zeromq_dial(link, address);
    if (connection)
        connection->owner = owner;
    return connection;
}

void gw_link_adopt(gw_connection *connection, void *owner)
{
    connection->owner = owner;
}

static void flush_connection(gw_link *link, gw_connection *connection)
{
    if (connection->held_packets && !connection->failure)
        connection->carrier->flush(link, connection);
    connection->held_packets = connection->held_bytes = 0;
}

void gw_link_close(gw_link *link, gw_connection *connection)
{
    flush_connection(link, connection);
    if (connection->carrier->close)
        connection->carrier->close(link, connection);
    /* The driver frees it, because it may be asleep with the pointer in hand. */
    connection->is_closed = true;
    gw_connection_announce(link, connection);
}

const char *gw_link_remote_host(const gw_connection *connection)
{
    return connection->remote_host;
}

size_t gw_link_chunk_size(const gw_connection *connection)
{
    return connection->carrier->chunk_size;
}

bool gw_link_send(gw_link *link, gw_connection *connection, const gw_packet *packet)
{
    if (connection->failure)
        return false;
    connection->carrier->send(link, connection, packet);
    link->totals.packets++;
    link->totals.bytes += packet->length;
    connection->held_bytes += packet->length;
    if (++connection->held_packets >= connection->carrier->most_held_packets ||
        connection->held_bytes > MOST_HELD_BYTES)
        flush_connection(link, connection);
    return !connection->failure;
}

gw_link_totals gw_link_sent(const gw_link *link)
{
    return link->totals;
}

void gw_link_push(gw_link *link, gw_connection *connection, gw_haste haste)
{
    if (!connection->held_packets)
        return;
    if (link->prompt_pushes != UINT_MAX && !connection->is_in_use) {
        LIST_INSERT_HEAD(&link->in_use, connection, in_use);
        connection->is_in_use = true;
    }
    if (link->prompt_pushes == UINT_MAX ||
        (haste == GW_PROMPTLY && connection->pushes++ < link->prompt_pushes))
        flush_connection(link, connection);
}

void gw_link_hold(gw_link *link, unsigned prompt_pushes)
{
    link->prompt_pushes = prompt_pushes;
}

void gw_link_flush(gw_link *link)
{
    link->prompt_pushes = UINT_MAX;
    for (gw_connection *connection; (connection = LIST_FIRST(&link->in_use));) {
        LIST_REMOVE(connection, in_use);
        connection->is_in_use = false;
        connection->pushes = 0;
        flush_connection(link, connection);
    }
}

void gw_link_wake(gw_link *link)
{
    atomic_store_explicit(&link->is_woken, true, memory_order_relaxed);
    if (link->is_dozing && !link->has_rung) {
        eventfd_write(link->wakeup, 1);
        link->has_rung = true;
    }
}

void gw_link_doze(gw_link *link)
{
    gw_link_flush(link);
    gw_zeromq_make_sure(link);
    gw_shared_memory_stop_polling(link);
    link->is_spinning = false;
    link->is_dozing = true;
    if (link->is_woken || link->wakening_count > 0 || link->tick_is_due ||
        !STAILQ_EMPTY(&link->ready))
        gw_link_wake(link);
}

int gw_link_descriptor(const gw_link *link)
{
    return link->epoll;
}

void gw_link_rouse(gw_link *link)
{
    if (link->is_dozing)
        link->polled_at = 0;
    link->is_dozing = false;
}

void gw_link_sleep(gw_link *link, int timeout_ms)
{
    if (link->wakening_count <= 0)
        link->wakening_count =
            epoll_wait(link->epoll, link->wakenings, GW_COUNT_OF(link->wakenings), timeout_ms);
}

static bool has_news(const gw_link *link)
{
    return link->wakening_count > 0 ||
           atomic_load_explicit(&link->is_woken, memory_order_relaxed) ||
           gw_shared_memory_has_news(link);
}

bool gw_link_look(gw_link *link, gw_time now)
{
    link->is_spinning = true;
    bool has_just_asked = gw_zeromq_make_sure(link);
    return has_just_asked && now - link->polled_at < LONGEST_POLL_PERIOD ? has_news(link)
                                                                         : gw_link_poll(link, now);
}

bool gw_link_poll(gw_link *link, gw_time now)
{
    if (link->zeromq_is_busy || now - link->polled_at >= POLL_PERIOD) {
        link->polled_at = now;
        gw_link_sleep(link, 0);
    }
    return has_news(link);
}

bool gw_link_needs_a_core(const gw_link *link)
{
    return link->zeromq_is_busy && LIST_EMPTY(&link->polled);
}

static void absorb_wakenings(gw_link *link)
{
    for (; link->wakening_count > 0; link->wakening_count--) {
        const struct epoll_event *wakening = &link->wakenings[link->wakening_count - 1];
        void *subject = wakening->data.ptr;
        if (subject == &link->timer) {
            link->tick_is_due |= gw_timer_take(link->timer);
        } else if (subject == &link->wakeup) {
            eventfd_read(link->wakeup, &(eventfd_t){0});
            link->has_rung = false;
        } else {
            ((gw_connection *)subject)->wakening |= wakening->events;
            gw_connection_mark(link, subject);
        }
    }
}

static bool take_tick(gw_link *link, gw_link_event *event)
{
    if (!link->tick_is_due)
        return false;
    link->tick_is_due = false;
    /* Those that are still busy come back with their next packet. */
    link->zeromq_is_busy = false;
    gw_shared_memory_stop_polling(link);
    event->kind = GW_LINK_TICK;
    event->owner = NULL;
    return true;
}

static bool find_event(gw_link *link, gw_link_event *event)
{
    if (gw_zeromq_read_on(link, event))
        return true;
    /* Not only when all is quiet, or a busy connection would keep the others out. */
    if (STAILQ_EMPTY(&link->ready) || ++link->looks % LOOKS_PER_ROUND == 0)
        gw_shared_memory_mark_news(link);
    for (gw_connection *connection; (connection = STAILQ_FIRST(&link->ready));) {
        STAILQ_REMOVE_HEAD(&link->ready, in_ready);
        connection->is_ready = false;
        event->connection = connection;
        if (connection->is_closed)
            gw_connection_free(link, connection);
        else if (connection->carrier->find_event(link, connection, event))
            return true;
    }
    return false;
}

bool gw_link_next(gw_link *link, gw_link_event *event)
{
    link->is_spinning = false;
    absorb_wakenings(link);
    bool is_tick = take_tick(link, event);
    bool is_found = is_tick || find_event(link, event);
    if (is_found && !is_tick) {
        event->owner = event->connection->owner;
        event->reason = event->connection->failure;
    }
    /* Until a look finds nothing, there may be more. */
    atomic_store_explicit(&link->is_woken, is_found, memory_order_relaxed);
    return is_found;
}
