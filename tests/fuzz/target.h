/* What each fuzz_NAME.c provides, and may use. It is linked once with libFuzzer, and once into a
 * program that writes its seeds. */
#pragma once

#include "proto/link/packet.h"
#include "proto/wire/pack.h"

/* Whether the library took all of it as well-formed, as it must every seed. */
bool feed(const char *bytes, size_t length);

typedef void seed_sink(const char *bytes, size_t length);
void make_seeds(seed_sink *add_seed);

/* Aborts, which is how libFuzzer learns to keep the input. */
#define require(condition) ((condition) ? (void)0 : violated(#condition, __FILE__, __LINE__))
_Noreturn void violated(const char *condition, const char *file, int line);

/* Packets lie end to end in an input, as they do in a frame. */
typedef struct packet_reader {
    const char *next;
    size_t left;
    char *payload; /* a block of its own, so that reading past it shows */
} packet_reader;

/* False at the end, or with bytes left at one that is malformed. Free `payload` after the last. */
bool read_packet(packet_reader *reader, gw_packet *packet);
void write_packet(msgpack_sbuffer *stream, const gw_packet *packet);
