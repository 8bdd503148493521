/* IDX: two zero bytes, a type code, the rank, each size in 32 bits, then the elements. All numbers
 * are big-endian. */
#include "io/source.h"
#include "kernels/factories.h"

#include <gradwire/io.h>
#include <string.h>

enum { FIELD_SIZE = 4 };

static const struct idx_type {
    unsigned char code;
    unsigned char width;
    gw_dtype dtype;
} idx_types[] = {
    {0x08, 1, GW_U8},  {0x09, 1, GW_I32}, {0x0B, 2, GW_I32},
    {0x0C, 4, GW_I32}, {0x0D, 4, GW_F32}, {0x0E, 8, GW_F64},
};

typedef struct idx_reader {
    unsigned char header[FIELD_SIZE * (1 + GW_MAX_RANK)];
    size_t header_length;
    const struct idx_type *type;
    gw_tensor *tensor; /* the file's elements go to its start, and are widened at the end */
    size_t filled, expected;
} idx_reader;

static uint64_t big_endian(const unsigned char *bytes, size_t width)
{
    uint64_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | bytes[i];
    return number;
}

static void read_magic(gw_scope *scope, idx_reader *reader)
{
    const unsigned char *magic = reader->header;
    for (size_t i = 0; i < GW_COUNT_OF(idx_types); i++) {
        if (!magic[0] && !magic[1] && magic[2] == idx_types[i].code)
            reader->type = &idx_types[i];
    }
    if (!reader->type)
        gw_fail(scope, GW_ERR_INVALID, "not an IDX file: it starts with %02x %02x %02x %02x",
                magic[0], magic[1], magic[2], magic[3]);
    else if (magic[3] > GW_MAX_RANK)
        gw_fail(scope, GW_ERR_LIMIT, "the header gives %d dimensions; a tensor has at most %d",
                magic[3], GW_MAX_RANK);
}

static void read_header_byte(gw_scope *scope, idx_reader *reader, unsigned char byte)
{
    reader->header[reader->header_length++] = byte;
    if (reader->header_length == FIELD_SIZE)
        read_magic(scope, reader);
    size_t rank = reader->header[3];
    if (!reader->type || reader->header_length < FIELD_SIZE * (1 + rank))
        return;
    gw_layout layout = {.dtype = reader->type->dtype, .rank = rank};
    for (size_t i = 0; i < rank; i++)
        layout.dims[i] = (int64_t)big_endian(reader->header + FIELD_SIZE * (1 + i), FIELD_SIZE);
    reader->tensor = gw_tensor_create(scope, &layout);
    reader->expected = reader->tensor ? reader->tensor->count * reader->type->width : 0;
}

static void take_bytes(gw_scope *scope, void *state, const unsigned char *bytes, size_t length)
{
    idx_reader *reader = state;
    for (; length && !reader->tensor && gw_ok(scope); length--)
        read_header_byte(scope, reader, *bytes++);
    if (!reader->tensor)
        return;
    if (length > reader->expected - reader->filled) {
        gw_fail(scope, GW_ERR_INVALID, "the file goes on after the %s that its header announces",
                GW_SHOW(&reader->tensor->layout));
        return;
    }
    memcpy((char *)gw_elements(reader->tensor) + reader->filled, bytes, length);
    reader->filled += length;
}

/* From the last element back, because an element may grow over those that follow it. */
static void to_host_order(gw_tensor *tensor, size_t width)
{
    unsigned char *bytes = gw_elements(tensor);
    for (size_t i = tensor->count; i-- > 0;) {
        uint64_t bits = big_endian(bytes + i * width, width);
        uint64_t sign = width == 1 ? 0x80 : width == 2 ? 0x8000 : 0;
        uint32_t extended = (uint32_t)((bits ^ sign) - sign);
        if (width == sizeof bits)
            memcpy(bytes + i * sizeof bits, &bits, sizeof bits);
        else
            memcpy(bytes + i * sizeof extended, &extended, sizeof extended);
    }
}

gw_value *gw_read_idx(gw_scope *scope, const char *uri)
{
    if (!gw_ok(scope) || !uri || !*uri)
        return gw_fail(scope, GW_ERR_INVALID, "no path was given for the IDX file");
    idx_reader reader = {0};
    gw_source_read(scope, uri, (gw_sink){take_bytes, .state = &reader});
    if (!reader.tensor)
        gw_fail(scope, GW_ERR_INVALID, "the file is %s",
                reader.header_length ? "cut short inside its header" : "empty");
    else if (reader.filled < reader.expected)
        gw_fail(scope, GW_ERR_INVALID, "the file is cut short: %s needs %zu bytes, and it has %zu",
                GW_SHOW(&reader.tensor->layout), reader.expected, reader.filled);
    else if (reader.type->dtype != GW_U8)
        to_host_order(reader.tensor, reader.type->width);
    gw_error_locate(&scope->error, "%s", uri);
    return gw_factory_finish(scope, reader.tensor);
}
