/* A record is a length, its checksum, an Event in protobuf, and that one's checksum. */
#include "io/formats/events.h"

#include <string.h>

enum { VARINT = 0, EIGHT_BYTES = 1, DELIMITED = 2, FOUR_BYTES = 5 };
enum { WALL_TIME = 1, STEP = 2, FILE_VERSION = 3, SUMMARY = 5 }; /* of an Event */
enum { VALUE = 1 };                                              /* of a Summary */
enum { TAG = 1, SIMPLE_VALUE = 2 };                              /* of a Value */

static void put(gw_event_record *out, const void *bytes, size_t length)
{
    memcpy(out->bytes + out->length, bytes, length);
    out->length += length;
}

static void put_varint(gw_event_record *out, uint64_t number)
{
    for (; number > 127; number >>= 7)
        out->bytes[out->length++] = (unsigned char)(number | 128);
    out->bytes[out->length++] = (unsigned char)number;
}

static void put_field(gw_event_record *out, unsigned field, unsigned type, const void *bytes,
                      size_t length)
{
    put_varint(out, field << 3 | type);
    if (type == DELIMITED)
        put_varint(out, length);
    put(out, bytes, length);
}

/* Castagnoli's CRC, which none of our libraries has, and then TensorFlow's mask. */
static void put_checksum(gw_event_record *out, const void *bytes, size_t length)
{
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < 8 * length; i++) {
        sum ^= i % 8 ? 0U : ((const unsigned char *)bytes)[i / 8];
        sum = sum >> 1 ^ (sum & 1 ? 0x82F63B78 : 0);
    }
    sum = (~sum >> 15 | ~sum << 17) + 0xA282EAD8;
    put(out, &sum, sizeof sum);
}

static gw_event_record frame(const gw_event_record *event)
{
    gw_event_record record = {.length = 0};
    uint64_t length = event->length;
    put(&record, &length, sizeof length);
    put_checksum(&record, &length, sizeof length);
    put(&record, event->bytes, event->length);
    put_checksum(&record, event->bytes, event->length);
    return record;
}

gw_event_record gw_first_event(double time)
{
    const char *version = "brain.Event:2";
    gw_event_record event = {.length = 0};
    put_field(&event, WALL_TIME, EIGHT_BYTES, &time, sizeof time);
    put_field(&event, FILE_VERSION, DELIMITED, version, strlen(version));
    return frame(&event);
}

gw_event_record gw_scalar_event(double time, int64_t step, const char *tag, float value)
{
    gw_event_record scalar = {.length = 0};
    gw_event_record summary = {.length = 0};
    gw_event_record event = {.length = 0};
    put_field(&scalar, TAG, DELIMITED, tag, strnlen(tag, GW_LONGEST_TAG));
    put_field(&scalar, SIMPLE_VALUE, FOUR_BYTES, &value, sizeof value);
    put_field(&summary, VALUE, DELIMITED, scalar.bytes, scalar.length);
    put_field(&event, WALL_TIME, EIGHT_BYTES, &time, sizeof time);
    put_varint(&event, STEP << 3 | VARINT);
    put_varint(&event, (uint64_t)step);
    put_field(&event, SUMMARY, DELIMITED, summary.bytes, summary.length);
    return frame(&event);
}
