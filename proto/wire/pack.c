#include "proto/wire/pack.h"

#include "base/text.h"

#include <endian.h>

__attribute__((noinline)) static bool grow(gw_writer *writer, size_t more)
{
    bool on_heap = writer->bytes != writer->first_bytes;
    size_t capacity = 2 * writer->capacity + more;
    char *grown = realloc(on_heap ? writer->bytes : NULL, capacity);
    if (!grown) {
        writer->out_of_memory = true;
        return false;
    }
    if (!on_heap)
        memcpy(grown, writer->bytes, writer->length);
    writer->bytes = grown;
    writer->capacity = capacity;
    return true;
}

static inline int append(void *state, const char *bytes, size_t length)
{
    gw_writer *writer = state;
    if (length > writer->capacity - writer->length && !grow(writer, length))
        return -1;
    if (length)
        memcpy(writer->bytes + writer->length, bytes, length);
    writer->length += length;
    return 0;
}

/* A new one each time, so that the compiler sees which function it calls. */
#define PACKER(writer) (&(msgpack_packer){(writer), append})

void gw_writer_init(gw_writer *writer)
{
    writer->bytes = writer->first_bytes;
    writer->length = 0;
    writer->capacity = sizeof writer->first_bytes;
    writer->out_of_memory = false;
}

void gw_writer_clear(gw_writer *writer)
{
    if (writer->bytes != writer->first_bytes)
        free(writer->bytes);
    gw_writer_init(writer);
}

void gw_write_nil(gw_writer *writer)
{
    msgpack_pack_nil(PACKER(writer));
}

void gw_write_bool(gw_writer *writer, bool flag)
{
    (flag ? msgpack_pack_true : msgpack_pack_false)(PACKER(writer));
}

__attribute__((flatten)) void gw_write_uint(gw_writer *writer, uint64_t number)
{
    msgpack_pack_uint64(PACKER(writer), number);
}

void gw_write_int(gw_writer *writer, int64_t number)
{
    msgpack_pack_int64(PACKER(writer), number);
}

void gw_write_float(gw_writer *writer, double number)
{
    msgpack_pack_double(PACKER(writer), number);
}

void gw_write_string(gw_writer *writer, const char *text, size_t length)
{
    msgpack_pack_str(PACKER(writer), length);
    append(writer, text, length);
}

void gw_write_text(gw_writer *writer, const char *text)
{
    gw_write_string(writer, text, strlen(text));
}

void gw_write_bytes(gw_writer *writer, const void *bytes, size_t length)
{
    msgpack_pack_bin(PACKER(writer), length);
    append(writer, bytes, length);
}

void gw_write_array(gw_writer *writer, size_t count)
{
    msgpack_pack_array(PACKER(writer), count);
}

void gw_write_map(gw_writer *writer, size_t pairs)
{
    msgpack_pack_map(PACKER(writer), pairs);
}

size_t gw_write_extension_begin(gw_writer *writer, int8_t type)
{
    /* The largest length forces the 32-bit form, which is then filled in. */
    msgpack_pack_ext(PACKER(writer), UINT32_MAX, type);
    return writer->length;
}

void gw_write_extension_end(gw_writer *writer, size_t begun)
{
    uint32_t length = htobe32((uint32_t)(writer->length - begun));
    if (!writer->out_of_memory)
        memcpy(writer->bytes + begun - sizeof(int8_t) - sizeof length, &length, sizeof length);
}

gw_fields gw_fields_of(const msgpack_object *array)
{
    if (array->type != MSGPACK_OBJECT_ARRAY)
        return (gw_fields){.bad = true};
    return (gw_fields){.next = array->via.array.ptr, .left = array->via.array.size};
}

const msgpack_object *gw_read_object(gw_fields *fields)
{
    static const msgpack_object nothing = {.type = MSGPACK_OBJECT_NIL};
    if (!fields->left) {
        fields->bad = true;
        return &nothing;
    }
    fields->left--;
    return fields->next++;
}

bool gw_read_nil(gw_fields *fields)
{
    return fields->left && fields->next->type == MSGPACK_OBJECT_NIL && gw_read_object(fields);
}

static bool require(gw_fields *fields, bool condition)
{
    fields->bad |= !condition;
    return condition;
}

uint64_t gw_read_uint(gw_fields *fields, uint64_t most)
{
    const msgpack_object *object = gw_read_object(fields);
    bool fits = object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 <= most;
    return require(fields, fits) ? object->via.u64 : 0;
}

void gw_read_text(gw_fields *fields, char *text, size_t size)
{
    const msgpack_object *object = gw_read_object(fields);
    const msgpack_object_str *string = &object->via.str;
    bool fits = object->type == MSGPACK_OBJECT_STR && string->size < size;
    size_t length = require(fields, fits) ? string->size : 0;
    if (length &&
        require(fields, !memchr(string->ptr, 0, length) && gw_text_is_utf8(string->ptr, length)))
        memcpy(text, string->ptr, length);
    else
        length = 0;
    text[length] = '\0';
}

void gw_read_bytes(gw_fields *fields, void *bytes, size_t length)
{
    const msgpack_object *object = gw_read_object(fields);
    if (require(fields, object->type == MSGPACK_OBJECT_BIN && object->via.bin.size == length))
        memcpy(bytes, object->via.bin.ptr, length);
    else
        memset(bytes, 0, length);
}
