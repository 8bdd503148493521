#include "kernels/device.h"
#include "kernels/sparse.h"
#include "proto/wire/codec.h"

#include <inttypes.h>

enum { ZONE_CHUNK_SIZE = 960 }; /* enough for most messages, and small enough for malloc's cache */

static gw_fields parse(gw_decoder *decoder, const char *bytes, size_t length)
{
    msgpack_object object;
    if (!gw_ok(decoder->scope) || !gw_unpack(bytes, length, &decoder->zone, &decoder->budget,
                                             &object, &decoder->scope->error))
        return (gw_fields){.bad = true};
    return gw_fields_of(&object);
}

gw_fields gw_decoder_begin(gw_decoder *decoder, gw_scope *scope, const gw_codec *codec,
                           uint32_t from, const gw_parts *parts)
{
    *decoder = (gw_decoder){.scope = scope, .codec = codec, .from = from, .parts = parts};
    const gw_buffer *body = parts->items[0];
    gw_fields fields;
    do { /* until the envelope is read, there is nobody to tell */
        decoder->budget = GW_MOST_ELEMENTS;
        if (!decoder->has_zone &&
            !(decoder->has_zone = msgpack_zone_init(&decoder->zone, ZONE_CHUNK_SIZE)))
            gw_scope_no_memory(scope);
        fields = parse(decoder, body->bytes, body->size);
    } while (gw_outwait_shortage(&decoder->patience, &scope->error));
    return gw_ok(scope) || !decoder->has_zone
               ? fields
               : gw_unpack_start(body->bytes, body->size, &decoder->zone);
}

void gw_decoder_end(gw_decoder *decoder)
{
    if (decoder->has_zone)
        msgpack_zone_destroy(&decoder->zone);
}

static gw_layout read_layout(gw_fields *fields)
{
    gw_layout layout = {.dtype = (gw_dtype)gw_read_uint(fields, GW_DTYPE_COUNT - 1)};
    layout.device = (gw_device)gw_read_uint(fields, GW_DEVICE_COUNT - 1);
    gw_fields sizes = gw_fields_of(gw_read_object(fields));
    while (sizes.left && layout.rank < GW_MAX_RANK)
        layout.dims[layout.rank++] = (int64_t)gw_read_uint(&sizes, INT64_MAX);
    fields->bad |= sizes.bad || sizes.left;
    return layout;
}

/* The scope holds it. */
static gw_buffer *read_elements(gw_decoder *decoder, const msgpack_object *data)
{
    gw_scope *scope = decoder->scope;
    if (data->type == MSGPACK_OBJECT_BIN) {
        gw_buffer *copy = gw_scope_own(scope, gw_buffer_create(data->via.bin.size));
        if (copy && copy->size)
            memcpy(copy->bytes, data->via.bin.ptr, copy->size);
        return copy;
    }
    if (data->type == MSGPACK_OBJECT_POSITIVE_INTEGER && data->via.u64 &&
        data->via.u64 < decoder->parts->count) /* NULL there is lack of memory */
        return gw_scope_own(scope, gw_object_retain(decoder->parts->items[data->via.u64]));
    gw_fail(scope, GW_ERR_PROTOCOL, "a tensor's elements are not in the message");
    return NULL;
}

/* For those that have left a GPU. A part that is still to come goes to its own piece by piece. */
static gw_buffer *take_to_device(gw_decoder *decoder, gw_buffer *elements, size_t part,
                                 gw_device theirs)
{
    gw_scope *scope = decoder->scope;
    const gw_codec *codec = decoder->codec;
    gw_device ours = codec && codec->map_device
                         ? codec->map_device(scope, decoder->from, theirs, decoder->device)
                         : decoder->device;
    if (!gw_is_gpu(ours) || elements->device)
        return elements;
    if (part && part <= decoder->highest_part) /* another tensor may have it on the CPU */
        return (gw_buffer *)gw_fail(scope, GW_ERR_PROTOCOL,
                                    "a GPU's tensor has its part out of turn");
    if (!gw_ok(scope))
        return NULL;
    bool is_here = !part || !decoder->parts_are_coming;
    gw_buffer *there = gw_scope_own(scope, is_here ? gw_buffer_copy_to(scope, elements, ours)
                                                   : gw_buffer_on(scope, ours, elements->size));
    gw_error_locate(&scope->error, "receiving a tensor");
    if (!there || is_here)
        return there;
    gw_buffer_adopt(elements, there); /* which fails only if it has a landing already */
    return elements;
}

static gw_value *read_tensor(gw_decoder *decoder, gw_fields *fields)
{
    gw_scope *scope = decoder->scope;
    gw_layout layout = read_layout(fields);
    const msgpack_object *data = gw_read_object(fields);
    uint64_t edge = gw_read_uint(fields, INT64_MAX);
    if (layout.device == GW_DEVICE_META)
        fields->bad |= data->type != MSGPACK_OBJECT_BIN || data->via.bin.size;
    gw_buffer *elements = fields->bad ? NULL : read_elements(decoder, data);
    size_t part = elements && data->type != MSGPACK_OBJECT_BIN ? data->via.u64 : 0;
    if (elements && gw_is_gpu(layout.device))
        elements = take_to_device(decoder, elements, part, layout.device);
    decoder->highest_part = part > decoder->highest_part ? part : decoder->highest_part;
    gw_tensor *tensor = elements ? gw_tensor_over(scope, &layout, elements) : NULL;
    if (tensor && edge && scope->context)
        decoder->codec->tensor_arriving(scope, tensor, decoder->from, edge);
    return (gw_value *)tensor;
}

/* Only a dense tensor, so that extensions cannot nest without limit. */
static gw_value *read_dense(gw_decoder *decoder, gw_fields *fields)
{
    const msgpack_object *object = gw_read_object(fields);
    fields->bad |=
        object->type != MSGPACK_OBJECT_EXT || object->via.ext.type != GW_EXTENSION_TENSOR;
    return fields->bad ? NULL : gw_decode(decoder, object);
}

static gw_value *decode_sparse(gw_decoder *decoder, const msgpack_object_ext *extension)
{
    gw_fields fields = parse(decoder, extension->ptr, extension->size);
    const msgpack_object *first = gw_read_object(&fields);
    bool is_keyed = first->type == MSGPACK_OBJECT_NEGATIVE_INTEGER && first->via.i64 == GW_KEYED;
    fields.bad |=
        !is_keyed && (first->type != MSGPACK_OBJECT_POSITIVE_INTEGER || first->via.i64 < 0);
    int64_t height = fields.bad ? 0 : first->via.i64;
    gw_value *indices = read_dense(decoder, &fields);
    gw_value *values = read_dense(decoder, &fields);
    if (fields.bad || (indices && gw_is_gpu(((gw_tensor *)indices)->layout.device)))
        gw_fail(decoder->scope, GW_ERR_PROTOCOL, "a sparse tensor has missing or wrong fields");
    return gw_sparse_of(decoder->scope, height, indices, values);
}

/* The sender has counted a claim for this reference, which only reading it can give up. */
static void settle(gw_decoder *decoder, const gw_extension_type *type,
                   const msgpack_object_ext *extension)
{
    gw_scope *failed = decoder->scope;
    gw_scope scratch;
    gw_scope_init(&scratch, failed->node, failed->spans);
    decoder->scope = &scratch;
    gw_value *value;
    do {
        gw_fields fields = parse(decoder, extension->ptr, extension->size);
        value = type->read(&scratch, &fields, decoder->from);
    } while (!value && gw_outwait_shortage(&decoder->patience, &scratch.error));
    decoder->scope = failed;
    gw_scope_clear(&scratch);
}

static gw_value *decode_extension(gw_decoder *decoder, const msgpack_object_ext *extension)
{
    if (extension->type == GW_EXTENSION_SPARSE)
        return decode_sparse(decoder, extension);
    bool is_tensor = extension->type == GW_EXTENSION_TENSOR;
    bool in_range = extension->type >= 0 && extension->type < GW_EXTENSION_LIMIT;
    const gw_extension_type *type = in_range ? decoder->codec->types[extension->type] : NULL;
    if (!is_tensor && !type)
        return gw_fail(decoder->scope, GW_ERR_PROTOCOL, "msgpack extension %d is unknown",
                       extension->type);
    gw_fields fields = parse(decoder, extension->ptr, extension->size);
    gw_value *value = is_tensor ? read_tensor(decoder, &fields)
                                : type->read(decoder->scope, &fields, decoder->from);
    if (type && type->sending) {
        decoder->has_settled_claims = true;
        if (!value)
            settle(decoder, type, extension);
    }
    if (fields.bad)
        return gw_fail(decoder->scope, GW_ERR_PROTOCOL, "a %s has missing or wrong fields",
                       is_tensor ? "tensor" : "reference");
    return value;
}

gw_args gw_decode_args(gw_decoder *decoder, const msgpack_object *array)
{
    gw_fields fields = gw_fields_of(array);
    gw_row items = {.scope = decoder->scope};
    if (fields.bad)
        gw_fail(decoder->scope, GW_ERR_PROTOCOL, "the arguments are not an array");
    while (fields.left)
        gw_row_add(&items, gw_decode(decoder, gw_read_object(&fields)));
    return gw_row_args(&items);
}

static gw_value *decode_map(gw_decoder *decoder, const msgpack_object_map *map)
{
    gw_row items = {.scope = decoder->scope};
    for (size_t i = 0; i < map->size; i++) {
        gw_row_add(&items, gw_decode(decoder, &map->ptr[i].key));
        gw_row_add(&items, gw_decode(decoder, &map->ptr[i].val));
    }
    return gw_map(decoder->scope, gw_row_args(&items));
}

gw_value *gw_decode(gw_decoder *decoder, const msgpack_object *object)
{
    gw_scope *scope = decoder->scope;
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return gw_nil(scope);
    case MSGPACK_OBJECT_BOOLEAN:
        return gw_bool(scope, object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        if (object->via.u64 > INT64_MAX)
            return gw_fail(scope, GW_ERR_LIMIT, "%" PRIu64 " does not fit a signed 64-bit integer",
                           object->via.u64);
        return gw_int(scope, (int64_t)object->via.u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return gw_int(scope, object->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return gw_float(scope, object->via.f64);
    case MSGPACK_OBJECT_STR:
        return gw_string_from(scope, object->via.str.ptr, object->via.str.size);
    case MSGPACK_OBJECT_BIN:
        return gw_bytes(scope, object->via.bin.ptr, object->via.bin.size);
    case MSGPACK_OBJECT_ARRAY:
        return gw_list(scope, gw_decode_args(decoder, object));
    case MSGPACK_OBJECT_MAP:
        return decode_map(decoder, &object->via.map);
    default:
        return decode_extension(decoder, &object->via.ext);
    }
}
