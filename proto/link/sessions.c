#include "base/log.h"
#include "proto/link/peer.h"

#include <errno.h>

enum {
    HANDSHAKE_TICKS = 5000 / GW_TICK_MS,
    MOST_HANDSHAKES = 8192,
    MOST_DOUBLINGS = 6,     /* of the wait between dials to a peer that can be reached by relay */
    MOST_GARBLED_DIALS = 5, /* one alone may be a connection that was cut */
};

static gw_session *open_session(gw_transport *transport)
{
    gw_session *session = calloc(1, sizeof *session);
    if (session) {
        session->opened = transport->ticks;
        session->is_handshaking = true;
        LIST_INSERT_HEAD(&transport->handshakes, session, in_handshakes);
        transport->handshake_count++;
        gw_handshake_listen(&session->handshake, &transport->key);
    }
    return session;
}

static void end_handshake(gw_transport *transport, gw_session *session)
{
    if (session->is_handshaking) {
        LIST_REMOVE(session, in_handshakes);
        transport->handshake_count--;
    }
    session->is_handshaking = false;
}

static void set_route(gw_peer_state *peer, gw_session *route)
{
    peer->route = route && !route->is_handshaking ? route : NULL;
    peer->unanswered_ticks = 0;
    gw_channel_resend(&peer->channel);
}

void gw_session_close(gw_transport *transport, gw_session *session)
{
    if (!session)
        return;
    gw_peer_state *peer = session->peer;
    if (peer) {
        *(session->is_dialled ? &peer->dialled : &peer->accepted) = NULL;
        if (peer->route == session)
            set_route(peer, session->is_dialled ? peer->accepted : peer->dialled);
    }
    end_handshake(transport, session);
    if (session->connection)
        gw_link_close(transport->link, session->connection);
    free(session);
}

static void dial(gw_transport *transport, gw_peer_state *peer, bool is_trial)
{
    bool is_urgent =
        peer->is_watched || peer->id == transport->head || transport->id == transport->head;
    unsigned doublings = peer->failed_dials < MOST_DOUBLINGS ? peer->failed_dials : MOST_DOUBLINGS;
    peer->next_dial = transport->ticks + (is_urgent ? 1 : 1U << doublings);
    gw_session *session = open_session(transport);
    if (!session)
        return;
    session->is_dialled = true;
    session->is_trial = is_trial;
    session->peer = peer;
    peer->dialled = session;
    session->connection =
        gw_link_dial(transport->link, &peer->address, !is_trial && !peer->shuns_memory, session);
    if (!session->connection)
        gw_session_close(transport, session);
}

void gw_session_dial(gw_transport *transport, gw_peer_state *peer)
{
    dial(transport, peer, false);
}

void gw_session_try_address(gw_transport *transport, gw_peer_state *peer)
{
    dial(transport, peer, true);
}

/* `is_final`: whoever is at that address will not take this node's connections. */
static void drop(gw_transport *transport, gw_session *session, const gw_error *reason,
                 bool is_final)
{
    gw_peer_state *peer = session->peer;
    bool was_dialling = session->is_dialled && session->is_handshaking;
    bool was_put_off = session->handshake.stage == GW_REFUSED && !is_final;
    if (was_dialling)
        peer->shuns_memory = gw_link_shares_memory(session->connection) && !was_put_off;
    gw_session_close(transport, session);
    if (!peer)
        return;
    if (was_dialling && (!peer->is_unreachable || is_final)) {
        peer->trouble = *reason;
        peer->failed_dials++;
        if (is_final && !peer->route && (peer->is_watched || peer->id == transport->head)) {
            peer->refuses = true;
            gw_peer_report_unreachable(transport, peer);
        }
    }
    /* Whoever referred this node to the head may soon know of another. */
    if (!transport->id && transport->referrer && !is_final) {
        peer->address = transport->first_contact;
        transport->referrer = 0;
    }
    gw_peer_flush(transport, peer);
}

static void on_broken(gw_transport *transport, gw_session *session, int code)
{
    gw_error reason = {0};
    gw_peer_state *peer = session->peer;
    if (peer && code == EXDEV) {
        gw_error_set(&reason, GW_ERR_IO,
                     "GRADWIRE_LINK is shm, but %s shares no memory: it must be on this host, of "
                     "this user, encrypt or not alike, and not have GRADWIRE_LINK=tcp",
                     gw_link_remote_host(session->connection));
        drop(transport, session, &reason,
             !transport->id && ++peer->garbled_dials >= MOST_GARBLED_DIALS);
        return;
    }
    /* An encrypted listener gives no reason to one that it cannot understand. */
    if (peer && !transport->id && (code == EPROTO || code == ECONNRESET)) {
        gw_error_set(&reason, GW_ERR_DENIED,
                     "it hangs up at once: either it is no gradwire node, only one of the two "
                     "encrypts, or both do and the key is wrong");
        drop(transport, session, &reason, ++peer->garbled_dials >= MOST_GARBLED_DIALS);
        return;
    }
    gw_error_set(&reason, GW_ERR_PEER_LOST, "connecting to %s: %s",
                 gw_link_remote_host(session->connection), strerror(code));
    /* Before joining, a refusal may only mean that the head has not started yet. */
    drop(transport, session, &reason, code == ECONNREFUSED && transport->id);
}

static void establish(gw_transport *transport, gw_session *session, gw_peer_state *peer)
{
    end_handshake(transport, session);
    if (session->is_dialled) {
        peer->failed_dials = 0;
    } else {
        gw_session_close(transport, peer->accepted);
        peer->accepted = session;
        session->peer = peer;
    }
    peer->is_watched |= transport->id == transport->head || peer->id == transport->head;
    peer->heard = transport->ticks;
    if (!peer->is_unreachable)
        peer->trouble = (gw_error){0};
    set_route(peer, session);
    gw_peer_flush(transport, peer);
}

static void refer_to_head(gw_transport *transport, gw_handshake *handshake, gw_error *error)
{
    const gw_peer_state *head = gw_peer_find(transport, transport->head);
    if (!head) {
        gw_error_no_memory(error);
        return;
    }
    handshake->founder = gw_address_format(&head->address);
    handshake->referrer = transport->id;
    gw_error_set(error, GW_ERR_NOT_FOUND, "that is not the job's first node, which is at %s",
                 handshake->founder.text);
}

/* A newcomer may knock at any member's door, and is sent on to the head, once. */
static bool follow_referral(gw_transport *transport, gw_session *session)
{
    gw_address address;
    gw_peer_state *founder = session->peer;
    if (transport->id || transport->referrer || !founder || !session->handshake.referrer ||
        !gw_address_parse(session->handshake.founder.text, false, &address, &(gw_error){0}))
        return false;
    transport->referrer = session->handshake.referrer;
    transport->first_contact = founder->address;
    if (gw_address_is_loopback(&address) && !gw_address_is_loopback(&founder->address))
        gw_address_set_port(&founder->address, gw_address_port(&address)); /* on that same host */
    else
        founder->address = address;
    gw_session_close(transport, session);
    gw_session_dial(transport, founder);
    return true;
}

/* Decides on a dialler that holds the key, and fills in what a newcomer does not know. */
static gw_peer_state *admit(gw_transport *transport, gw_handshake *handshake, gw_error *error)
{
    gw_parties *parties = &handshake->parties;
    bool is_newcomer = !parties->dialler;
    if (is_newcomer && transport->id != transport->head) {
        refer_to_head(transport, handshake, error);
    } else if (is_newcomer && transport->turns_newcomers_away) {
        gw_error_set(error, GW_ERR_TIMEOUT, "the job at that address is ending");
    } else if (is_newcomer && transport->last_given_id == GW_LAST_NODE_ID) {
        gw_error_set(error, GW_ERR_LIMIT, "the job has run out of node ids");
    } else if (is_newcomer) {
        *parties = (gw_parties){transport->job, ++transport->last_given_id, transport->head};
    } else if (parties->job != transport->job || parties->listener != transport->id ||
               parties->dialler == transport->id) {
        gw_error_set(error, GW_ERR_PEER_LOST, "another node has taken over its address");
    } else if (gw_transport_has_forgotten(transport, parties->dialler)) {
        gw_error_set(error, GW_ERR_CLOSED, "this node was declared dead, and must join anew");
    }
    gw_peer_state *peer =
        error->status == GW_OK ? gw_peer_find_or_add(transport, parties->dialler) : NULL;
    if (!peer)
        gw_error_no_memory(error);
    return peer;
}

static void send_reply(gw_transport *transport, gw_session *session, gw_handshake_reply *reply)
{
    gw_packet packet = {
        .kind = reply->kind, .bytes = reply->payload.bytes, .length = reply->payload.length};
    if (packet.length && !reply->payload.out_of_memory)
        gw_link_send(transport->link, session->connection, &packet);
    gw_link_push(transport->link, session->connection, GW_PROMPTLY);
    gw_writer_clear(&reply->payload);
}

static bool shake_hands(gw_transport *transport, gw_session *session, const gw_packet *packet,
                        gw_error *error)
{
    gw_handshake *handshake = &session->handshake;
    gw_peer_state *peer = session->peer;
    gw_handshake_reply reply = {0};
    gw_writer_init(&reply.payload);
    if (!gw_handshake_step(handshake, packet, &reply, error))
        return false;
    if (handshake->stage == GW_KEY_PROVEN) {
        if (!(peer = admit(transport, handshake, error)))
            return false;
        gw_handshake_welcome(handshake, handshake->parties, &reply);
    }
    send_reply(transport, session, &reply);
    if (handshake->stage != GW_ESTABLISHED)
        return true;
    if (!transport->id) {
        if (!gw_peer_name_head(transport, peer, handshake->parties.listener))
            return gw_error_no_memory(error);
        transport->id = handshake->parties.dialler;
        transport->job = handshake->parties.job;
    }
    establish(transport, session, peer);
    return true;
}

/* A ROUTER cannot hang up, so a stranger's session stays for a while, to be ignored. */
static void give_up(gw_transport *transport, gw_session *session, const gw_error *reason)
{
    session->handshake.stage = GW_REFUSED;
    bool may_pass = reason->status == GW_ERR_NO_MEMORY || reason->status == GW_ERR_TIMEOUT;
    if (session->peer)
        drop(transport, session, reason, !may_pass);
}

static void refuse_quietly(gw_transport *transport, gw_session *session, const gw_error *reason)
{
    gw_handshake_reply reply;
    gw_writer_init(&reply.payload);
    gw_handshake_refuse(&session->handshake, reason, &reply);
    send_reply(transport, session, &reply);
    give_up(transport, session, reason);
}

void gw_session_refuse(gw_transport *transport, gw_session *session, const gw_error *reason)
{
    gw_log_at(transport->log, GW_LOG_WARNING, "refused a connection with %s: %s",
              gw_link_remote_host(session->connection), reason->text);
    refuse_quietly(transport, session, reason);
}

static void on_packet(gw_transport *transport, gw_session *session, const gw_packet *packet)
{
    gw_error error = {0};
    /* The tail of a connection that this end has already closed is nothing to warn of. */
    bool is_stale =
        session->handshake.stage == GW_AWAITING_HELLO && packet->kind > GW_PACKET_REFUSAL;
    if (shake_hands(transport, session, packet, &error))
        return;
    bool is_routine = error.status == GW_ERR_CLOSED || error.status == GW_ERR_PEER_LOST ||
                      error.status == GW_ERR_NOT_FOUND ||
                      (error.status == GW_ERR_TIMEOUT && transport->turns_newcomers_away);
    if (packet->kind != GW_PACKET_REFUSAL)
        (is_stale || is_routine ? refuse_quietly : gw_session_refuse)(transport, session, &error);
    else if (!follow_referral(transport, session))
        give_up(transport, session, &error);
}

static void on_connected(gw_transport *transport, gw_session *session)
{
    gw_handshake_reply hello;
    gw_writer_init(&hello.payload);
    gw_parties parties = {transport->job, transport->id, session->peer->id};
    gw_handshake_dial(&session->handshake, &transport->key, parties, &hello);
    send_reply(transport, session, &hello);
}

static void end_trial(gw_transport *transport, gw_session *session, int code)
{
    session->peer->has_address &= code != ECONNREFUSED;
    gw_session_close(transport, session);
}

static gw_session *accept_connection(gw_transport *transport, gw_connection *connection)
{
    gw_session *session =
        transport->handshake_count < MOST_HANDSHAKES ? open_session(transport) : NULL;
    if (session) {
        session->connection = connection;
        gw_link_adopt(connection, session);
    } else {
        gw_link_close(transport->link, connection);
    }
    return session;
}

void gw_session_handle(gw_transport *transport, const gw_link_event *event)
{
    gw_session *session =
        event->owner ? event->owner : accept_connection(transport, event->connection);
    if (!session)
        return;
    if (session->is_trial)
        end_trial(transport, session, event->reason);
    else if (event->kind == GW_LINK_BROKEN)
        on_broken(transport, session, event->reason);
    else if (session->handshake.stage == GW_REFUSED)
        return;
    else if (event->kind == GW_LINK_PACKET)
        on_packet(transport, session, &event->packet);
    else if (event->kind == GW_LINK_GARBAGE)
        gw_session_refuse(transport, session, event->mistake);
    else if (session->peer)
        on_connected(transport, session);
}

void gw_sessions_tick(gw_transport *transport)
{
    for (gw_session *next, *each = LIST_FIRST(&transport->handshakes); each; each = next) {
        next = LIST_NEXT(each, in_handshakes);
        if (transport->ticks - each->opened > HANDSHAKE_TICKS) {
            gw_error reason = {0};
            gw_error_set(&reason, GW_ERR_TIMEOUT, "%s does not answer as a gradwire node would",
                         gw_link_remote_host(each->connection));
            drop(transport, each, &reason, false);
        }
    }
}
