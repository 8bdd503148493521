/* msgpack-c's own parser allocates for as many elements as are announced, and has no hook to refuse
 * them. Checking first would mean reading everything twice, so this builds its objects directly.
 * The fuzzer holds the two to the same results. */
#include "proto/wire/pack.h"

enum { MOST_LEVELS = 32, MOST_SALVAGED = 16 /* more than any envelope has */ };

typedef struct parser {
    const unsigned char *at, *end;
    msgpack_zone *zone;
    size_t budget;
    gw_error *error;
} parser;

/* An element starts with a type byte and a number: its value, length or count. */
typedef struct head {
    msgpack_object_type type;
    unsigned char width; /* of the number, which is big-endian */
    uint64_t number;     /* if that is 0 */
} head;

#define HEAD(type, width, number)                                                                  \
    {                                                                                              \
        MSGPACK_OBJECT_##type, width, number                                                       \
    }
enum { FIRST_LISTED = 0xC0, NEVER_USED = 0xC1, LAST_LISTED = 0xDF };

// clang-format off
static const head heads[] = {
    HEAD(NIL, 0, 0), {0}, HEAD(BOOLEAN, 0, 0), HEAD(BOOLEAN, 0, 1),
    HEAD(BIN, 1, 0), HEAD(BIN, 2, 0), HEAD(BIN, 4, 0),
    HEAD(EXT, 1, 0), HEAD(EXT, 2, 0), HEAD(EXT, 4, 0),
    HEAD(FLOAT32, 4, 0), HEAD(FLOAT64, 8, 0),
    HEAD(POSITIVE_INTEGER, 1, 0), HEAD(POSITIVE_INTEGER, 2, 0),
    HEAD(POSITIVE_INTEGER, 4, 0), HEAD(POSITIVE_INTEGER, 8, 0),
    HEAD(NEGATIVE_INTEGER, 1, 0), HEAD(NEGATIVE_INTEGER, 2, 0),
    HEAD(NEGATIVE_INTEGER, 4, 0), HEAD(NEGATIVE_INTEGER, 8, 0),
    HEAD(EXT, 0, 1), HEAD(EXT, 0, 2), HEAD(EXT, 0, 4), HEAD(EXT, 0, 8), HEAD(EXT, 0, 16),
    HEAD(STR, 1, 0), HEAD(STR, 2, 0), HEAD(STR, 4, 0),
    HEAD(ARRAY, 2, 0), HEAD(ARRAY, 4, 0),
    HEAD(MAP, 2, 0), HEAD(MAP, 4, 0),
};
// clang-format on

static bool has_left(parser *self, uint64_t bytes)
{
    return bytes <= (uint64_t)(self->end - self->at) ||
           gw_error_set(self->error, GW_ERR_PROTOCOL, "the msgpack data is cut short");
}

static inline bool read_head(parser *self, head *read)
{
    if (!has_left(self, 1))
        return false;
    unsigned byte = *self->at++;
    if (byte < 0x80)
        *read = (head)HEAD(POSITIVE_INTEGER, 0, byte);
    else if (byte < 0xA0)
        *read = (head){byte < 0x90 ? MSGPACK_OBJECT_MAP : MSGPACK_OBJECT_ARRAY, 0, byte & 0x0F};
    else if (byte < FIRST_LISTED)
        *read = (head)HEAD(STR, 0, byte & 0x1F);
    else if (byte > LAST_LISTED)
        *read = (head)HEAD(NEGATIVE_INTEGER, 0, byte);
    else if (byte != NEVER_USED)
        *read = heads[byte - FIRST_LISTED];
    else
        return gw_error_set(self->error, GW_ERR_PROTOCOL, "the data is not msgpack");
    if (!has_left(self, read->width))
        return false;
    for (size_t i = 0; i < read->width; i++)
        read->number = read->number << 8 | *self->at++;
    return true;
}

static bool parse(parser *self, msgpack_object *object, int level);

_Static_assert(sizeof(msgpack_object_kv) == 2 * sizeof(msgpack_object), "a pair is two objects");

static bool parse_children(parser *self, uint64_t count, int level, msgpack_object **children)
{
    *children = NULL;
    if (!count)
        return true;
    if (!has_left(self, count))
        return false;
    if (count > self->budget)
        return gw_error_set(self->error, GW_ERR_LIMIT, "a message has at most %d elements",
                            GW_MOST_ELEMENTS);
    if (level == MOST_LEVELS)
        return gw_error_set(self->error, GW_ERR_LIMIT, "the msgpack data is nested too deeply");
    self->budget -= count;
    msgpack_object *each = *children = msgpack_zone_malloc(self->zone, count * sizeof *each);
    if (!each)
        return gw_error_no_memory(self->error);
    for (; count; count--, each++) {
        if (self->at < self->end && *self->at < 0x80) { /* a small number, as most are */
            each->type = MSGPACK_OBJECT_POSITIVE_INTEGER;
            each->via.u64 = *self->at++;
        } else if (!parse(self, each, level)) {
            return false;
        }
    }
    return true;
}

static void set_signed(msgpack_object *object, const head *read)
{
    uint64_t sign = UINT64_C(1) << (read->width ? 8 * read->width - 1 : 7);
    object->via.u64 = (read->number ^ sign) - sign;
    if (!(read->number & sign))
        object->type = MSGPACK_OBJECT_POSITIVE_INTEGER;
}

static bool take_bytes(parser *self, uint64_t length, const char **bytes, uint32_t *size)
{
    if (!has_left(self, length))
        return false;
    *bytes = (const char *)self->at;
    *size = (uint32_t)length;
    self->at += length;
    return true;
}

static bool parse(parser *self, msgpack_object *object, int level)
{
    head read = {0};
    msgpack_object *pairs;
    if (!read_head(self, &read))
        return false;
    object->type = read.type;
    switch (read.type) {
    case MSGPACK_OBJECT_BOOLEAN:
        object->via.boolean = read.number;
        return true;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        set_signed(object, &read);
        return true;
    case MSGPACK_OBJECT_FLOAT32: {
        float number;
        memcpy(&number, &(uint32_t){(uint32_t)read.number}, sizeof number);
        object->via.f64 = number;
        return true;
    }
    case MSGPACK_OBJECT_STR:
        return take_bytes(self, read.number, &object->via.str.ptr, &object->via.str.size);
    case MSGPACK_OBJECT_BIN:
        return take_bytes(self, read.number, &object->via.bin.ptr, &object->via.bin.size);
    case MSGPACK_OBJECT_EXT:
        if (!has_left(self, 1))
            return false;
        object->via.ext.type = (int8_t)*self->at++;
        return take_bytes(self, read.number, &object->via.ext.ptr, &object->via.ext.size);
    case MSGPACK_OBJECT_ARRAY:
        object->via.array.size = (uint32_t)read.number;
        return parse_children(self, read.number, level + 1, &object->via.array.ptr);
    case MSGPACK_OBJECT_MAP: {
        bool is_whole = parse_children(self, 2 * read.number, level + 1, &pairs);
        object->via.map = (msgpack_object_map){(uint32_t)read.number, (msgpack_object_kv *)pairs};
        return is_whole;
    }
    default: /* nil, an unsigned integer, or a double's bits */
        object->via.u64 = read.number;
        return true;
    }
}

static parser begin(const char *bytes, size_t length, msgpack_zone *zone, size_t budget,
                    gw_error *error)
{
    const unsigned char *start = (const unsigned char *)bytes;
    return (parser){start, start + length, zone, budget, error};
}

bool gw_unpack(const char *bytes, size_t length, msgpack_zone *zone, size_t *budget,
               msgpack_object *object, gw_error *error)
{
    parser self = begin(bytes, length, zone, *budget, error);
    bool is_whole = parse(&self, object, 0) &&
                    (self.at == self.end ||
                     gw_error_set(error, GW_ERR_PROTOCOL, "bytes follow the msgpack data"));
    *budget = self.budget;
    if (!is_whole)
        object->type = MSGPACK_OBJECT_NIL;
    return is_whole;
}

gw_fields gw_unpack_start(const char *bytes, size_t length, msgpack_zone *zone)
{
    gw_error ignored = {0};
    parser self = begin(bytes, length, zone, MOST_SALVAGED, &ignored);
    head array = {0};
    msgpack_object *elements = msgpack_zone_malloc(zone, MOST_SALVAGED * sizeof *elements);
    if (!elements || !read_head(&self, &array) || array.type != MSGPACK_OBJECT_ARRAY)
        return (gw_fields){.bad = true};
    gw_fields fields = {.next = elements};
    while (fields.left < array.number && fields.left < MOST_SALVAGED &&
           parse(&self, &elements[fields.left], 1))
        fields.left++;
    return fields;
}
