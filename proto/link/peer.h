/* The inside of a transport, which its two halves share: sessions.c gets and loses connections, and
 * transport.c moves packets over them. */
#pragma once

#include "proto/link/channel.h"
#include "proto/link/faults.h"
#include "proto/link/handshake.h"
#include "proto/link/transport.h"

#include <sys/queue.h>

typedef struct gw_peer_state gw_peer_state;

/* One connection. */
typedef struct gw_session {
    gw_connection *connection;
    gw_handshake handshake;
    gw_peer_state *peer; /* NULL for one that came in and has not been welcomed */
    bool is_dialled, is_handshaking;
    bool is_trial;   /* it only finds out whether the address takes connections */
    uint64_t opened; /* the tick */
    LIST_ENTRY(gw_session) in_handshakes;
} gw_session;

/* Time is counted in ticks that this node has handled, so that one that was itself stopped for a
 * while does not wake up and find everyone else silent. */
struct gw_peer_state {
    uint32_t id;
    bool has_address, is_watched, is_unreachable;
    bool refuses;      /* that is why it is unreachable, and not its silence */
    bool shuns_memory; /* the last dial went through shared memory, and failed */
    gw_address address;
    gw_channel channel;
    gw_session *dialled, *accepted; /* both ends may dial at once */
    gw_session *route;              /* the one that is sent on */
    uint64_t heard, next_dial;
    uint64_t unanswered_ticks;            /* for which the route has owed an acknowledgement */
    unsigned failed_dials, garbled_dials; /* in a row */
    gw_error trouble;
};

struct gw_transport {
    gw_link *link;
    gw_logger *log;
    gw_job_key key;
    gw_faults *faults; /* usually NULL */
    uint64_t job;
    uint32_t id, head, last_given_id, referrer;
    bool turns_newcomers_away;
    gw_address first_contact;
    uint64_t ticks, silence_ticks;
    gw_dict peers, forgotten;
    LIST_HEAD(, gw_session) handshakes;
    size_t handshake_count;
    GW_ARRAY(uint32_t) unreachable; /* to be reported */
};

/* transport.c */
gw_peer_state *gw_peer_find(const gw_transport *transport, uint32_t id);
/* NULL when out of memory. */
gw_peer_state *gw_peer_find_or_add(gw_transport *transport, uint32_t id);
/* Sends what the channel has, or sees to a connection for it. */
void gw_peer_flush(gw_transport *transport, gw_peer_state *peer);
/* For a newcomer, which learns the head's id from its welcome. False when out of memory. */
bool gw_peer_name_head(gw_transport *transport, gw_peer_state *peer, uint32_t id);
void gw_peer_report_unreachable(gw_transport *transport, gw_peer_state *peer);

/* sessions.c */
void gw_session_dial(gw_transport *transport, gw_peer_state *peer);
/* Finds out whether its address takes connections, and otherwise forgets that. */
void gw_session_try_address(gw_transport *transport, gw_peer_state *peer);
/* Accepts NULL. */
void gw_session_close(gw_transport *transport, gw_session *session);
/* Tells the other end why, and closes it. */
void gw_session_refuse(gw_transport *transport, gw_session *session, const gw_error *reason);
/* Any event on a connection but a channel's packet on an established one. */
void gw_session_handle(gw_transport *transport, const gw_link_event *event);
void gw_sessions_tick(gw_transport *transport);
