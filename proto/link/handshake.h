/* How the two ends of a connection agree on a version and prove that they hold the key, which does
 * not itself cross. No sockets, clocks or locks: it reads packets and writes the ones to send.
 *
 * The dialler proves first, so a stranger gets nothing from a listener to guess the key against. */
#pragma once

#include "proto/link/address.h"
#include "proto/link/key.h"
#include "proto/link/packet.h"
#include "proto/wire/pack.h"

enum { GW_PROTOCOL_VERSION = 1, GW_NONCE_SIZE = 16 };

/* Who is at the two ends. A dialler that has yet to join sends 0 for the job and for itself. */
typedef struct gw_parties {
    uint64_t job;
    uint32_t dialler, listener;
} gw_parties;

typedef enum gw_handshake_stage {
    GW_AWAITING_HELLO,     /* the listener starts here */
    GW_AWAITING_CHALLENGE, /* the dialler */
    GW_AWAITING_PROOF,
    GW_AWAITING_WELCOME,
    GW_KEY_PROVEN, /* the listener's owner must now welcome or refuse `parties` */
    GW_ESTABLISHED,
    GW_REFUSED
} gw_handshake_stage;

typedef struct gw_handshake {
    gw_handshake_stage stage;
    const gw_job_key *key;
    unsigned char nonces[2][GW_NONCE_SIZE]; /* the dialler's, then the listener's */
    gw_parties parties;
    /* From a refusal by a member that is not the founder: where that is, and who refused. */
    gw_address_text founder;
    uint32_t referrer;
} gw_handshake;

/* A packet to send, if its payload is not empty. Initialise and clear the payload. */
typedef struct gw_handshake_reply {
    gw_packet_kind kind;
    gw_writer payload;
} gw_handshake_reply;

void gw_handshake_listen(gw_handshake *handshake, const gw_job_key *key);
void gw_handshake_dial(gw_handshake *handshake, const gw_job_key *key, gw_parties parties,
                       gw_handshake_reply *out);

/* Takes the next packet, and may write a reply. False, with the reason, when either end refuses. */
bool gw_handshake_step(gw_handshake *handshake, const gw_packet *packet, gw_handshake_reply *out,
                       gw_error *error);

void gw_handshake_welcome(gw_handshake *handshake, gw_parties parties, gw_handshake_reply *out);
/* It passes on `founder` and `referrer`, if the owner has set them. */
void gw_handshake_refuse(gw_handshake *handshake, const gw_error *reason, gw_handshake_reply *out);
