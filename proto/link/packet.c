/* A header is only unsigned integers, and one comes with every call, so it is written and read
 * here directly: msgpack-c's parser would allocate a tree for each. */
#include "proto/link/packet.h"

enum { KIND, LENGTH, ACK, SEQUENCE, NUMBER, AGE, VIA, FIELD_COUNT };
enum { FIXARRAY = 0x90, LONGEST_FIXARRAY = 15, LARGEST_FIXINT = 0x7F, UINT8 = 0xCC, UINT64 = 0xCF };

size_t gw_packet_write_header(const gw_packet *packet, char header[GW_LONGEST_HEADER])
{
    const uint64_t fields[FIELD_COUNT] = {packet->kind,     packet->length, packet->ack,
                                          packet->sequence, packet->number, packet->age_ms,
                                          packet->via};
    size_t count = FIELD_COUNT;
    while (count > ACK && !fields[count - 1])
        count--;
    unsigned char *at = (unsigned char *)header;
    *at++ = (unsigned char)(FIXARRAY | count);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = fields[i];
        if (number <= LARGEST_FIXINT) {
            *at++ = (unsigned char)number;
            continue;
        }
        unsigned width = number >> 32 ? 3 : number >> 16 ? 2 : number >> 8 ? 1 : 0;
        *at++ = (unsigned char)(UINT8 + width);
        for (unsigned bits = 8U << width; bits; bits -= 8)
            *at++ = (unsigned char)(number >> (bits - 8));
    }
    return (size_t)((char *)at - header);
}

static bool read_number(const volatile unsigned char **at, const unsigned char *end,
                        uint64_t *number)
{
    if (*at == end)
        return false;
    unsigned type = *(*at)++;
    *number = type;
    if (type <= LARGEST_FIXINT)
        return true;
    if (type < UINT8 || type > UINT64 || end - *at < 1 << (type - UINT8))
        return false;
    *number = 0;
    for (int left = 1 << (type - UINT8); left; left--)
        *number = *number << 8 | *(*at)++;
    return true;
}

size_t gw_packet_read_header(const char *bytes, size_t length, gw_packet *packet, gw_error *error)
{
    const volatile unsigned char *at = (const unsigned char *)bytes;
    const unsigned char *end = (const unsigned char *)bytes + length;
    uint64_t fields[FIELD_COUNT + 1] = {0}; /* the last takes those of later versions */
    unsigned count = length ? *at++ - (unsigned)FIXARRAY : 0;
    bool is_whole = count >= ACK && count <= LONGEST_FIXARRAY;
    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = read_number(&at, end, &fields[i < FIELD_COUNT ? i : FIELD_COUNT]);
    if (!is_whole)
        return gw_error_set(error, GW_ERR_PROTOCOL,
                            "a packet is malformed: its header is not an array of whole numbers");
    if (fields[KIND] >= GW_PACKET_KIND_COUNT || fields[LENGTH] > GW_CHUNK_SIZE ||
        fields[AGE] > UINT32_MAX || fields[VIA] > UINT32_MAX)
        return gw_error_set(error, GW_ERR_PROTOCOL,
                            "a packet is malformed: a field of its header is out of range");
    *packet = (gw_packet){.kind = (gw_packet_kind)fields[KIND],
                          .length = fields[LENGTH],
                          .ack = fields[ACK],
                          .sequence = fields[SEQUENCE],
                          .number = fields[NUMBER],
                          .age_ms = (uint32_t)fields[AGE],
                          .via = (uint32_t)fields[VIA]};
    return (size_t)((const char *)at - bytes);
}
