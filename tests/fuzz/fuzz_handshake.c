/* The input is all that a stranger sends on a new connection. It is tried on a listener and on a
 * dialler, and again on two that hold another key, which must never let it in. */
#include "proto/link/handshake.h"
#include "tests/fuzz/target.h"

#include <sodium.h>

static const gw_job_key seeds_key = {{1}}, other_key = {{2}};
static const gw_parties parties = {.job = 77, .dialler = 2, .listener = 1};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
/* With fixed nonces a seed's proof holds, and an input that fails does so every time. */
void __wrap_randombytes_buf(void *bytes, size_t size)
{
    memset(bytes, 7, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

typedef struct party {
    gw_handshake handshake;
    gw_handshake_reply reply;
    msgpack_sbuffer sent;
    bool was_let_in;
} party;

static void send_reply(party *self)
{
    gw_writer *payload = &self->reply.payload;
    gw_packet packet = {
        .kind = self->reply.kind, .bytes = payload->bytes, .length = payload->length};
    if (packet.length)
        write_packet(&self->sent, &packet);
    gw_writer_clear(payload);
}

static void begin(party *self, const gw_job_key *key, bool dials)
{
    *self = (party){0};
    gw_writer_init(&self->reply.payload);
    if (dials)
        gw_handshake_dial(&self->handshake, key, parties, &self->reply);
    else
        gw_handshake_listen(&self->handshake, key);
    send_reply(self);
}

/* Returns whether it ended well, or in a refusal that could be read. */
static bool hear(party *self, const char *bytes, size_t length)
{
    gw_handshake *handshake = &self->handshake;
    packet_reader reader = {.next = bytes, .left = length};
    gw_error error = {0};
    for (gw_packet packet; handshake->stage != GW_REFUSED && read_packet(&reader, &packet);) {
        bool goes_on = gw_handshake_step(handshake, &packet, &self->reply, &error);
        require(goes_on == (error.status == GW_OK));
        if (!goes_on)
            gw_handshake_refuse(handshake, &error, &self->reply);
        else if (handshake->stage == GW_KEY_PROVEN)
            gw_handshake_welcome(handshake, handshake->parties, &self->reply);
        self->was_let_in |= handshake->stage == GW_ESTABLISHED;
        send_reply(self);
    }
    free(reader.payload);
    return handshake->stage == GW_ESTABLISHED || handshake->referrer;
}

bool feed(const char *bytes, size_t length)
{
    bool is_accepted = false;
    for (int dials = 0; dials < 2; dials++) {
        party member, outsider;
        begin(&member, &seeds_key, dials);
        begin(&outsider, &other_key, dials);
        is_accepted |= hear(&member, bytes, length);
        hear(&outsider, bytes, length);
        require(!outsider.was_let_in);
        msgpack_sbuffer_destroy(&member.sent);
        msgpack_sbuffer_destroy(&outsider.sent);
    }
    return is_accepted;
}

static void take_turn(party *self, const party *other, size_t *heard)
{
    hear(self, other->sent.data + *heard, other->sent.size - *heard);
    *heard = other->sent.size;
}

void make_seeds(seed_sink *add_seed)
{
    party dialler, listener;
    size_t dialler_heard = 0, listener_heard = 0;
    begin(&dialler, &seeds_key, true);
    begin(&listener, &seeds_key, false);
    for (int round = 0; round < 2; round++) {
        take_turn(&listener, &dialler, &listener_heard);
        take_turn(&dialler, &listener, &dialler_heard);
    }
    add_seed(dialler.sent.data, dialler.sent.size);
    add_seed(listener.sent.data, listener.sent.size);

    static const gw_error referral = {.status = GW_ERR_NOT_FOUND, .text = "ask the first node"};
    listener.handshake.founder = (gw_address_text){"127.0.0.1:7100"};
    listener.handshake.referrer = 3;
    msgpack_sbuffer_clear(&listener.sent);
    gw_handshake_refuse(&listener.handshake, &referral, &listener.reply);
    send_reply(&listener);
    add_seed(listener.sent.data, listener.sent.size);
    msgpack_sbuffer_destroy(&dialler.sent);
    msgpack_sbuffer_destroy(&listener.sent);
}
