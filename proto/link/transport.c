#include "proto/link/peer.h"

#include <sodium.h>

enum {
    HEARTBEAT_TICKS = 2,
    PATIENCE_TICKS = 3,                    /* with a dial, before the relay is used meanwhile */
    LEAST_STALL_TICKS = 3000 / GW_TICK_MS, /* before a connection that is mute is replaced */
};

gw_peer_state *gw_peer_find(const gw_transport *transport, uint32_t id)
{
    return gw_dict_get(&transport->peers, GW_KEY_OF(id));
}

gw_peer_state *gw_peer_find_or_add(gw_transport *transport, uint32_t id)
{
    gw_peer_state *peer = gw_peer_find(transport, id);
    if (peer)
        return peer;
    peer = calloc(1, sizeof *peer);
    if (!peer || !gw_dict_put(&transport->peers, GW_KEY_OF(id), peer)) {
        free(peer);
        return NULL;
    }
    peer->id = id;
    peer->heard = transport->ticks;
    return peer;
}

bool gw_peer_name_head(gw_transport *transport, gw_peer_state *peer, uint32_t id)
{
    if (id != peer->id && !gw_dict_put(&transport->peers, GW_KEY_OF(id), peer))
        return false;
    if (id != peer->id)
        gw_dict_remove(&transport->peers, GW_KEY_OF(peer->id));
    transport->head = peer->id = id;
    return true;
}

void gw_peer_report_unreachable(gw_transport *transport, gw_peer_state *peer)
{
    peer->is_unreachable = true;
    (void)GW_PUSH(transport->unreachable, peer->id); /* or else at the next tick */
}

/* The peer's own connection, or the head's if there is none to be had. */
static gw_session *way_to(const gw_transport *transport, const gw_peer_state *peer)
{
    if (peer->route || transport->id == transport->head)
        return peer->route;
    bool is_promising =
        peer->has_address && !peer->failed_dials &&
        (!peer->dialled || transport->ticks - peer->dialled->opened < PATIENCE_TICKS);
    const gw_peer_state *head = gw_peer_find(transport, transport->head);
    return is_promising || !head ? NULL : head->route;
}

static bool emit(gw_transport *transport, gw_session *way, uint32_t to, gw_packet *packet)
{
    packet->via = way->peer->id == to ? 0 : to;
    return gw_link_send(transport->link, way->connection, packet);
}

static void emit_delayed(void *data, uint32_t to, const gw_packet *packet)
{
    gw_transport *transport = data;
    const gw_peer_state *peer = gw_peer_find(transport, to);
    gw_session *way = peer ? way_to(transport, peer) : NULL;
    gw_packet copy = *packet;
    if (way && emit(transport, way, to, &copy))
        gw_link_push(transport->link, way->connection, GW_PROMPTLY);
}

static void dial_if_possible(gw_transport *transport, gw_peer_state *peer)
{
    if (!peer->route && peer->has_address && !peer->dialled && transport->ticks >= peer->next_dial)
        gw_session_dial(transport, peer);
}

static void send_queued(gw_transport *transport, gw_peer_state *peer, gw_haste haste)
{
    if (peer->is_watched || !gw_channel_is_drained(&peer->channel))
        dial_if_possible(transport, peer);
    gw_session *way = way_to(transport, peer);
    if (!way)
        return;
    peer->channel.chunk_size = gw_link_chunk_size(way->connection);
    gw_packet packet;
    for (bool sent = true; sent && gw_channel_next(&peer->channel, &packet);) {
        int copies = transport->faults ? gw_faults_decide(transport->faults, peer->id, &packet) : 1;
        while (copies--)
            sent = emit(transport, way, peer->id, &packet);
    }
    gw_link_push(transport->link, way->connection, haste);
}

void gw_peer_flush(gw_transport *transport, gw_peer_state *peer)
{
    if (!peer->route || gw_channel_has_next(&peer->channel))
        send_queued(transport, peer, GW_PROMPTLY);
}

/* On the head. What cannot go on is dropped, and the two ends' channel sends it again. */
static void relay(gw_transport *transport, uint32_t from, gw_packet packet)
{
    const gw_peer_state *to = gw_peer_find(transport, packet.via);
    packet.via = from;
    if (to && to->route && gw_link_send(transport->link, to->route->connection, &packet))
        gw_link_push(transport->link, to->route->connection, GW_PROMPTLY);
}

/* NULL if the packet is to be ignored. */
static gw_peer_state *relayed_from(gw_transport *transport, const gw_peer_state *neighbour,
                                   uint32_t id)
{
    if (neighbour->id != transport->head || id == transport->id ||
        gw_transport_has_forgotten(transport, id))
        return NULL;
    gw_peer_state *peer = gw_peer_find_or_add(transport, id);
    if (!peer)
        return NULL;
    /* It has given up on the direct way, which this end may have had no cause to doubt. */
    if (peer->route && transport->ticks - peer->route->opened > LEAST_STALL_TICKS)
        gw_session_close(transport, peer->route);
    dial_if_possible(transport, peer); /* perhaps that works in this direction */
    return peer;
}

static void on_packet(gw_transport *transport, gw_session *session, const gw_packet *packet,
                      gw_transport_event *event)
{
    gw_peer_state *peer = session->peer;
    peer->heard = transport->ticks;
    peer->unanswered_ticks = 0;
    peer->is_unreachable = peer->refuses = false;
    if (packet->via && transport->id == transport->head) {
        relay(transport, peer->id, *packet);
        return;
    }
    if (packet->via && !(peer = relayed_from(transport, peer, packet->via)))
        return;
    gw_error error;
    error.status = GW_OK;
    if (!gw_channel_receive(&peer->channel, packet, &event->delivery, &error)) {
        if (!packet->via)
            gw_session_refuse(transport, session, &error);
        return;
    }
    event->peer = peer->id;
    if (event->delivery.message.count || event->delivery.transfer)
        event->kind = GW_TRANSPORT_DELIVERY;
    else if (gw_packet_is_numbered(packet->kind) || packet->kind == GW_PACKET_ACK)
        event->kind = GW_TRANSPORT_PROGRESS;
    gw_peer_flush(transport, peer);
}

static void check_silence(gw_transport *transport, gw_peer_state *peer)
{
    if (peer->is_unreachable) {
        gw_peer_report_unreachable(transport, peer);
    } else if (peer->is_watched && transport->ticks - peer->heard > transport->silence_ticks) {
        peer->trouble.status = GW_OK;
        gw_error_set(&peer->trouble, GW_ERR_PEER_LOST, "nothing was heard from it for %.1f s",
                     (double)(transport->silence_ticks * GW_TICK_MS) / 1000);
        gw_peer_report_unreachable(transport, peer);
    }
    /* TCP backs off for minutes, and never learns of a firewall that has forgotten it. */
    bool awaits = peer->is_watched || !gw_channel_is_drained(&peer->channel);
    peer->unanswered_ticks = awaits && peer->route ? peer->unanswered_ticks + 1 : 0;
    if (peer->unanswered_ticks > LEAST_STALL_TICKS &&
        peer->unanswered_ticks > transport->silence_ticks / 2)
        gw_session_close(transport, peer->route);
}

static void on_tick(gw_transport *transport)
{
    transport->ticks++;
    gw_sessions_tick(transport);
    if (transport->faults)
        gw_faults_release(transport->faults, emit_delayed, transport);
    gw_dict_walk walk = {.dict = &transport->peers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_peer_state *peer = entry->value;
        check_silence(transport, peer);
        if (peer->is_watched && transport->ticks % HEARTBEAT_TICKS == 0)
            gw_channel_probe(&peer->channel);
        gw_channel_tick(&peer->channel);
        gw_peer_flush(transport, peer);
    }
}

bool gw_transport_next(gw_transport *transport, gw_transport_event *event)
{
    *event = (gw_transport_event){.kind = GW_TRANSPORT_NOTHING};
    if (transport->unreachable.count) {
        gw_peer_state *peer =
            gw_peer_find(transport, transport->unreachable.items[--transport->unreachable.count]);
        if (peer && peer->is_unreachable)
            *event = (gw_transport_event){
                .kind = GW_TRANSPORT_UNREACHABLE, .peer = peer->id, .reason = &peer->trouble};
        return true;
    }
    gw_link_event arrival;
    if (!gw_link_next(transport->link, &arrival))
        return false;
    gw_session *session = arrival.owner;
    if (arrival.kind == GW_LINK_NOTHING) {
        event->kind = GW_TRANSPORT_PROGRESS;
    } else if (arrival.kind == GW_LINK_TICK) {
        on_tick(transport);
        event->kind = GW_TRANSPORT_TICK;
    } else if (arrival.kind == GW_LINK_PACKET && arrival.packet.kind > GW_PACKET_REFUSAL &&
               session && session->handshake.stage == GW_ESTABLISHED) {
        on_packet(transport, session, &arrival.packet, event);
    } else {
        gw_session_handle(transport, &arrival);
    }
    return true;
}

gw_transport *gw_transport_create(gw_link *link, const gw_transport_options *options,
                                  gw_error *error)
{
    gw_transport *transport = calloc(1, sizeof *transport);
    if (!transport) {
        gw_error_no_memory(error);
        return NULL;
    }
    transport->link = link;
    transport->head = GW_FOUNDER;
    transport->log = options->log;
    transport->key = *options->key;
    transport->silence_ticks = (uint64_t)options->silence_ms / GW_TICK_MS;
    if (options->faults)
        transport->faults = gw_faults_parse(options->faults, error);
    if (!options->founder) {
        transport->id = transport->last_given_id = GW_FOUNDER;
        randombytes_buf(&transport->job, sizeof transport->job);
    } else if (!gw_transport_locate(transport, GW_FOUNDER, options->founder)) {
        gw_error_no_memory(error);
    }
    if (error->status == GW_OK)
        return transport;
    gw_transport_destroy(transport);
    return NULL;
}

static void remove_peer(gw_transport *transport, uint32_t id)
{
    gw_peer_state *peer = gw_dict_remove(&transport->peers, GW_KEY_OF(id));
    if (!peer)
        return;
    gw_session_close(transport, peer->dialled);
    gw_session_close(transport, peer->accepted);
    gw_channel_clear(&peer->channel);
    free(peer);
}

void gw_transport_destroy(gw_transport *transport)
{
    gw_dict_walk walk = {.dict = &transport->peers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        remove_peer(transport, ((gw_peer_state *)entry->value)->id);
    for (gw_session *next, *each = LIST_FIRST(&transport->handshakes); each; each = next) {
        next = LIST_NEXT(each, in_handshakes);
        gw_session_close(transport, each);
    }
    gw_dict_clear(&transport->peers, NULL);
    gw_dict_clear(&transport->forgotten, NULL);
    GW_CLEAR(transport->unreachable);
    gw_faults_destroy(transport->faults);
    sodium_memzero(&transport->key, sizeof transport->key);
    free(transport);
}

uint32_t gw_transport_id(const gw_transport *transport)
{
    return transport->id;
}

uint32_t gw_transport_head(const gw_transport *transport)
{
    return transport->head;
}

uint64_t gw_transport_job(const gw_transport *transport)
{
    return transport->job;
}

void gw_transport_follow(gw_transport *transport, uint32_t head)
{
    transport->head = head;
    gw_dict_walk walk = {.dict = &transport->peers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_peer_state *peer = entry->value;
        if (peer->id != head)
            peer->is_watched = peer->is_unreachable = peer->refuses = false;
    }
    if (head != transport->id)
        gw_transport_watch(transport, head);
}

void gw_transport_skip_ids(gw_transport *transport, uint32_t last_id)
{
    transport->last_given_id = last_id;
}

void gw_transport_turn_newcomers_away(gw_transport *transport)
{
    transport->turns_newcomers_away = true;
}

void gw_transport_watch(gw_transport *transport, uint32_t id)
{
    gw_peer_state *peer =
        gw_transport_has_forgotten(transport, id) ? NULL : gw_peer_find_or_add(transport, id);
    if (!peer || peer->is_watched)
        return;
    peer->is_watched = true;
    peer->heard = peer->next_dial = transport->ticks;
    gw_peer_flush(transport, peer);
}

gw_doubt gw_transport_doubt(const gw_transport *transport, uint32_t id)
{
    const gw_peer_state *peer = gw_peer_find(transport, id);
    if (!peer || !peer->is_unreachable)
        return GW_NO_DOUBT;
    if (peer->refuses)
        return GW_REFUSING;
    return (transport->ticks - peer->heard) / 2 > transport->silence_ticks ? GW_LONG_SILENT
                                                                           : GW_SILENT;
}

uint32_t gw_transport_first_contact(const gw_transport *transport)
{
    return transport->referrer ? transport->referrer : transport->head;
}

bool gw_transport_locate(gw_transport *transport, uint32_t id, const gw_address *address)
{
    gw_peer_state *peer = gw_peer_find_or_add(transport, id);
    if (!peer)
        return false;
    /* Another host's loopback address would lead to a stranger on this one. */
    const gw_peer_state *head = gw_peer_find(transport, transport->head);
    peer->has_address = !gw_address_is_loopback(address) || !head || head == peer ||
                        gw_address_is_loopback(&head->address);
    peer->address = *address;
    /* A refusal will mean a death only if the address takes connections while its node lives. */
    if (transport->id == transport->head && peer->route && !peer->dialled)
        gw_session_try_address(transport, peer);
    gw_peer_flush(transport, peer);
    return true;
}

bool gw_transport_send(gw_transport *transport, uint32_t id, const gw_parts *message,
                       gw_haste haste)
{
    gw_peer_state *peer = gw_peer_find_or_add(transport, id);
    if (!peer || !gw_channel_send(&peer->channel, message))
        return false;
    send_queued(transport, peer, haste);
    return true;
}

void gw_transport_forget(gw_transport *transport, uint32_t id)
{
    remove_peer(transport, id);
    gw_dict_put(&transport->forgotten, GW_KEY_OF(id), transport);
}

bool gw_transport_has_forgotten(const gw_transport *transport, uint32_t id)
{
    return gw_dict_get(&transport->forgotten, GW_KEY_OF(id)) != NULL;
}

const char *gw_transport_trouble(const gw_transport *transport, uint32_t id)
{
    const gw_peer_state *peer = gw_peer_find(transport, id);
    return peer ? peer->trouble.text : "";
}

gw_way gw_transport_way(const gw_transport *transport, uint32_t id)
{
    const gw_peer_state *peer = gw_peer_find(transport, id);
    if (!peer || !peer->route)
        return GW_WAY_RELAYED;
    return gw_link_shares_memory(peer->route->connection) ? GW_WAY_MEMORY : GW_WAY_TCP;
}

size_t gw_transport_connections(const gw_transport *transport)
{
    size_t count = 0;
    gw_dict_walk walk = {.dict = &transport->peers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        count += ((const gw_peer_state *)entry->value)->route != NULL;
    return count;
}

bool gw_transport_is_drained(gw_transport *transport, bool probe)
{
    bool drained = true;
    gw_dict_walk walk = {.dict = &transport->peers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_peer_state *peer = entry->value;
        bool is_out_of_reach = !peer->route && !peer->has_address && peer->is_watched;
        if (gw_channel_is_drained(&peer->channel) || is_out_of_reach)
            continue;
        drained = false;
        if (probe) {
            gw_channel_probe(&peer->channel);
            gw_peer_flush(transport, peer);
        }
    }
    return drained;
}
