#include "proto/link/handshake.h"

#include <endian.h>
#include <inttypes.h>
#include <sodium.h>

#define PROTOCOL_NAME "gradwire"

enum { LONGEST_PAYLOAD = 2048, MOST_ELEMENTS = 64 };
enum { DIALLER, LISTENER, PROOF_SIZE = crypto_auth_hmacsha256_BYTES };

/* Each end offers the optional features that it has, and both use those that they share. */
static const uint64_t FEATURES = 0;

/* The packet's kind is part of what is signed, so a proof cannot be sent back as a welcome. */
static void sign(const gw_handshake *handshake, gw_packet_kind kind,
                 unsigned char proof[PROOF_SIZE])
{
    const gw_parties *parties = &handshake->parties;
    uint64_t numbers[] = {htobe64(kind), htobe64(parties->job), htobe64(parties->dialler),
                          htobe64(parties->listener)};
    unsigned char transcript[sizeof handshake->nonces + sizeof numbers];
    memcpy(transcript, handshake->nonces, sizeof handshake->nonces);
    memcpy(transcript + sizeof handshake->nonces, numbers, sizeof numbers);
    crypto_auth_hmacsha256(proof, transcript, sizeof transcript, handshake->key->bytes);
}

static gw_writer *begin_reply(gw_handshake_reply *out, gw_packet_kind kind, size_t fields)
{
    out->kind = kind;
    gw_write_array(&out->payload, fields);
    return &out->payload;
}

static void write_greeting(gw_handshake *handshake, gw_packet_kind kind, int side,
                           gw_handshake_reply *out)
{
    randombytes_buf(handshake->nonces[side], GW_NONCE_SIZE);
    gw_writer *writer = begin_reply(out, kind, 4);
    gw_write_text(writer, PROTOCOL_NAME);
    gw_write_uint(writer, GW_PROTOCOL_VERSION);
    gw_write_uint(writer, FEATURES);
    gw_write_bytes(writer, handshake->nonces[side], GW_NONCE_SIZE);
}

static bool read_greeting(gw_handshake *handshake, int side, gw_fields *fields, gw_error *error)
{
    char name[sizeof PROTOCOL_NAME];
    gw_read_text(fields, name, sizeof name);
    uint64_t version = gw_read_uint(fields, UINT64_MAX);
    if (fields->bad || strcmp(name, PROTOCOL_NAME) != 0)
        return gw_error_set(error, GW_ERR_PROTOCOL, "the greeting is not gradwire's");
    if (version != GW_PROTOCOL_VERSION)
        return gw_error_set(error, GW_ERR_PROTOCOL,
                            "protocol version %" PRIu64 " is unknown to gradwire " GW_VERSION
                            ", which speaks version %d",
                            version, GW_PROTOCOL_VERSION);
    gw_read_uint(fields, UINT64_MAX); /* features, of which this version has none */
    gw_read_bytes(fields, handshake->nonces[side], GW_NONCE_SIZE);
    return !fields->bad || gw_error_set(error, GW_ERR_PROTOCOL, "the greeting is malformed");
}

static void write_proof(const gw_handshake *handshake, gw_packet_kind kind, gw_handshake_reply *out)
{
    unsigned char proof[PROOF_SIZE];
    sign(handshake, kind, proof);
    gw_writer *writer = begin_reply(out, kind, 4);
    gw_write_uint(writer, handshake->parties.job);
    gw_write_uint(writer, handshake->parties.dialler);
    gw_write_uint(writer, handshake->parties.listener);
    gw_write_bytes(writer, proof, sizeof proof);
}

static bool read_proof(gw_handshake *handshake, gw_packet_kind kind, gw_fields *fields,
                       gw_error *error)
{
    unsigned char given[PROOF_SIZE];
    unsigned char expected[PROOF_SIZE];
    handshake->parties.job = gw_read_uint(fields, UINT64_MAX);
    handshake->parties.dialler = gw_read_node_id(fields);
    handshake->parties.listener = gw_read_node_id(fields);
    gw_read_bytes(fields, given, sizeof given);
    if (fields->bad)
        return gw_error_set(error, GW_ERR_PROTOCOL, "the proof of the key is malformed");
    sign(handshake, kind, expected);
    return sodium_memcmp(given, expected, sizeof given) == 0 ||
           gw_error_set(error, GW_ERR_DENIED,
                        "wrong key: give every node the same GRADWIRE_KEY or GRADWIRE_KEY_FILE");
}

static bool read_refusal(gw_handshake *handshake, gw_fields *fields, gw_error *error)
{
    char text[sizeof error->text];
    gw_status status = (gw_status)gw_read_uint(fields, UINT16_MAX);
    gw_read_text(fields, text, sizeof text);
    if (fields->left) {
        gw_read_text(fields, handshake->founder.text, sizeof handshake->founder.text);
        handshake->referrer = gw_read_node_id(fields);
    }
    return gw_error_set(error, fields->bad ? GW_ERR_PROTOCOL : status, "%s",
                        fields->bad ? "refused, with no reason given" : text);
}

void gw_handshake_listen(gw_handshake *handshake, const gw_job_key *key)
{
    *handshake = (gw_handshake){.stage = GW_AWAITING_HELLO, .key = key};
}

void gw_handshake_dial(gw_handshake *handshake, const gw_job_key *key, gw_parties parties,
                       gw_handshake_reply *out)
{
    *handshake = (gw_handshake){.stage = GW_AWAITING_CHALLENGE, .key = key, .parties = parties};
    write_greeting(handshake, GW_PACKET_HELLO, DIALLER, out);
}

static bool advance(gw_handshake *handshake, gw_packet_kind kind, gw_fields *fields,
                    gw_handshake_reply *out, gw_error *error)
{
    gw_handshake_stage stage = handshake->stage;
    if (kind == GW_PACKET_REFUSAL)
        return read_refusal(handshake, fields, error);
    if (stage == GW_AWAITING_HELLO && kind == GW_PACKET_HELLO) {
        if (!read_greeting(handshake, DIALLER, fields, error))
            return false;
        write_greeting(handshake, GW_PACKET_CHALLENGE, LISTENER, out);
        handshake->stage = GW_AWAITING_PROOF;
    } else if (stage == GW_AWAITING_CHALLENGE && kind == GW_PACKET_CHALLENGE) {
        if (!read_greeting(handshake, LISTENER, fields, error))
            return false;
        write_proof(handshake, GW_PACKET_PROOF, out);
        handshake->stage = GW_AWAITING_WELCOME;
    } else if (stage == GW_AWAITING_PROOF && kind == GW_PACKET_PROOF) {
        if (!read_proof(handshake, kind, fields, error))
            return false;
        handshake->stage = GW_KEY_PROVEN;
    } else if (stage == GW_AWAITING_WELCOME && kind == GW_PACKET_WELCOME) {
        if (!read_proof(handshake, kind, fields, error))
            return false;
        handshake->stage = GW_ESTABLISHED;
    } else if (stage == GW_AWAITING_HELLO && kind == GW_PACKET_PROOF) {
        /* The greeting has been forgotten, and the dialler did nothing wrong. */
        return gw_error_set(error, GW_ERR_TIMEOUT, "the handshake took too long");
    } else {
        return gw_error_set(error, GW_ERR_PROTOCOL, "a packet of kind %d is out of turn%s", kind,
                            stage == GW_ESTABLISHED ? "" : ": the key must be proved first");
    }
    return true;
}

bool gw_handshake_step(gw_handshake *handshake, const gw_packet *packet, gw_handshake_reply *out,
                       gw_error *error)
{
    msgpack_zone zone;
    msgpack_object payload = {.type = MSGPACK_OBJECT_NIL};
    size_t budget = MOST_ELEMENTS;
    if (!msgpack_zone_init(&zone, LONGEST_PAYLOAD))
        return gw_error_no_memory(error);
    char copy[LONGEST_PAYLOAD]; /* which the peer cannot change between the checks and the use */
    if (packet->kind <= GW_PACKET_REFUSAL && packet->length <= LONGEST_PAYLOAD &&
        !gw_unpack(memcpy(copy, packet->bytes, packet->length), packet->length, &zone, &budget,
                   &payload, error))
        gw_error_locate(error, "a packet is malformed");
    gw_fields fields = gw_fields_of(&payload);
    bool goes_on = error->status == GW_OK && advance(handshake, packet->kind, &fields, out, error);
    msgpack_zone_destroy(&zone);
    return goes_on;
}

void gw_handshake_welcome(gw_handshake *handshake, gw_parties parties, gw_handshake_reply *out)
{
    handshake->parties = parties;
    handshake->stage = GW_ESTABLISHED;
    write_proof(handshake, GW_PACKET_WELCOME, out);
}

void gw_handshake_refuse(gw_handshake *handshake, const gw_error *reason, gw_handshake_reply *out)
{
    gw_writer *writer = begin_reply(out, GW_PACKET_REFUSAL, handshake->referrer ? 4 : 2);
    handshake->stage = GW_REFUSED;
    gw_write_uint(writer, reason->status);
    gw_write_text(writer, reason->text);
    if (handshake->referrer) {
        gw_write_text(writer, handshake->founder.text);
        gw_write_uint(writer, handshake->referrer);
    }
}
