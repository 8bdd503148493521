#include "tests/fuzz/target.h"

#include <stdio.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
gw_buffer *__real_gw_buffer_create(size_t size);

/* A member of the job may announce gigabytes. Here memory is short for them, which is quicker, and
 * leaves libFuzzer's limit to catch any other allocation that an input can inflate. */
gw_buffer *__wrap_gw_buffer_create(size_t size)
{
    return size <= 64 << 10 ? __real_gw_buffer_create(size) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void violated(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this should hold: %s\n", file, line, condition);
    abort();
}

static void check_header_survives_rewriting(const gw_packet *packet)
{
    char header[GW_LONGEST_HEADER];
    gw_packet again;
    size_t length = gw_packet_write_header(packet, header);
    require(gw_packet_read_header(header, length, &again, &(gw_error){0}) == length);
    require(again.kind == packet->kind && again.length == packet->length &&
            again.ack == packet->ack && again.sequence == packet->sequence &&
            again.number == packet->number && again.age_ms == packet->age_ms &&
            again.via == packet->via);
}

bool read_packet(packet_reader *reader, gw_packet *packet)
{
    gw_error error = {0};
    size_t header_length = gw_packet_read_header(reader->next, reader->left, packet, &error);
    require(header_length <= reader->left && !header_length == (error.status != GW_OK));
    if (!header_length || packet->length > reader->left - header_length)
        return false;
    check_header_survives_rewriting(packet);
    free(reader->payload);
    packet->bytes = reader->payload = malloc(packet->length);
    require(reader->payload);
    memcpy(reader->payload, reader->next + header_length, packet->length);
    reader->next += header_length + packet->length;
    reader->left -= header_length + packet->length;
    return true;
}

void write_packet(msgpack_sbuffer *stream, const gw_packet *packet)
{
    char header[GW_LONGEST_HEADER];
    require(msgpack_sbuffer_write(stream, header, gw_packet_write_header(packet, header)) == 0);
    require(!packet->length || msgpack_sbuffer_write(stream, packet->bytes, packet->length) == 0);
}
