/* msgpack for bytes from the network, with errors that stick so that a run of reads or writes needs
 * one check. */
#pragma once

#include "base/error.h"

#include <msgpack.h>

/* In one message. The parser takes 24 bytes for each before it has seen them. */
enum { GW_MOST_ELEMENTS = 1 << 21 };

/* It points into itself, so it must stay where it was initialised. */
typedef struct gw_writer {

    char *bytes;
    size_t length, capacity;
    bool out_of_memory;
    char first_bytes[512];
} gw_writer;

void gw_writer_init(gw_writer *writer);
void gw_writer_clear(gw_writer *writer);

void gw_write_nil(gw_writer *writer);
void gw_write_bool(gw_writer *writer, bool flag);
void gw_write_uint(gw_writer *writer, uint64_t number);
void gw_write_int(gw_writer *writer, int64_t number);
void gw_write_float(gw_writer *writer, double number);
void gw_write_string(gw_writer *writer, const char *text, size_t length);
void gw_write_text(gw_writer *writer, const char *text);
void gw_write_bytes(gw_writer *writer, const void *bytes, size_t length);
void gw_write_array(gw_writer *writer, size_t count);
void gw_write_map(gw_writer *writer, size_t pairs);

/* What is written between these two becomes the payload of an extension. */
size_t gw_write_extension_begin(gw_writer *writer, int8_t type);
void gw_write_extension_end(gw_writer *writer, size_t begun);

/* Parses exactly one object, whose strings point into `bytes` and the rest into `zone`. `budget`
 * is how many elements may still be made, and goes down. */
bool gw_unpack(const char *bytes, size_t length, msgpack_zone *zone, size_t *budget,
               msgpack_object *object, gw_error *error);

/* Reads an array's elements in order. One that is missing or of the wrong kind reads as zero and
 * sets `bad`. Elements left over are no error: that is how later versions add fields. */
typedef struct gw_fields {
    const msgpack_object *next;
    size_t left;
    bool bad;
} gw_fields;

gw_fields gw_fields_of(const msgpack_object *array);
/* Of an array that gw_unpack refused: the first few elements, as far as they are small and whole.
 */
gw_fields gw_unpack_start(const char *bytes, size_t length, msgpack_zone *zone);

/* Never NULL. */
const msgpack_object *gw_read_object(gw_fields *fields);
/* Skips the next element if it is nil. */
bool gw_read_nil(gw_fields *fields);
uint64_t gw_read_uint(gw_fields *fields, uint64_t most);
/* UTF-8 with no NUL, which must fit with its end. */
void gw_read_text(gw_fields *fields, char *text, size_t size);
/* Exactly `length` bytes. */
void gw_read_bytes(gw_fields *fields, void *bytes, size_t length);

static inline uint32_t gw_read_node_id(gw_fields *fields)
{
    return (uint32_t)gw_read_uint(fields, UINT32_MAX);
}
