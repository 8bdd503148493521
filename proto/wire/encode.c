#include "kernels/cuda/staging.h"
#include "proto/wire/codec.h"

/* Smaller tensors go inside the body, where a copy costs less than a part of their own. */
enum { LARGEST_INLINE_TENSOR = 8 << 10 };

/* More than any envelope or extension uses, so that what passes here passes at the receiver. */
enum { OVERHEAD_ELEMENTS = 16 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor elements travel as they lie");

void gw_encoder_begin(gw_encoder *encoder, gw_scope *scope, const gw_codec *codec, uint32_t to)
{
    encoder->scope = scope;
    encoder->codec = codec;
    encoder->to = to;
    encoder->stays_here = codec && codec->own_id && *codec->own_id == to;
    encoder->parts = (gw_parts){0};
    encoder->elements = OVERHEAD_ELEMENTS;
    encoder->tensor_bytes = 0;
    memset(&encoder->extensions, 0, sizeof encoder->extensions);
    gw_writer_init(&encoder->writer);
    if (!GW_PUSH(encoder->parts, NULL)) /* the body's place */
        gw_scope_no_memory(scope);
}

/* Whether the message can take this much more. */
static bool has_room(gw_encoder *encoder, size_t elements, size_t body_bytes)
{
    gw_scope *scope = encoder->scope;
    encoder->elements += elements;
    if (encoder->elements > GW_MOST_ELEMENTS)
        gw_fail(scope, GW_ERR_LIMIT,
                "a message has at most %d elements; send many numbers as a tensor",
                GW_MOST_ELEMENTS);
    else if (encoder->writer.length + body_bytes > GW_MOST_BODY_BYTES)
        gw_fail(scope, GW_ERR_LIMIT, "a message has at most %zu MiB outside its large tensors",
                GW_MOST_BODY_BYTES >> 20);
    else if (encoder->parts.count > GW_MOST_PARTS ||
             encoder->tensor_bytes > GW_MOST_MESSAGE_BYTES - GW_MOST_BODY_BYTES)
        gw_fail(scope, GW_ERR_LIMIT, "a message has under %zu GiB, in under %d large tensors",
                GW_MOST_MESSAGE_BYTES >> 30, GW_MOST_PARTS);
    return gw_ok(scope);
}

static void encode_elements(gw_encoder *encoder, const gw_tensor *tensor)
{
    gw_scope *scope = encoder->scope;
    const gw_tensor *own = tensor->root == tensor ? tensor : gw_snapshot(scope, tensor);
    if (!own)
        return;
    bool is_on_gpu = gw_is_gpu(own->layout.device);
    if (own->buffer->size <= LARGEST_INLINE_TENSOR && !(is_on_gpu && encoder->stays_here)) {
        if (!is_on_gpu || (own = gw_as_readable(scope, &own->value)))
            gw_write_bytes(&encoder->writer, own->buffer->bytes, own->buffer->size);
        return;
    }
    gw_write_uint(&encoder->writer, encoder->parts.count);
    encoder->tensor_bytes += own->buffer->size;
    if (!GW_PUSH(encoder->parts, is_on_gpu && !encoder->stays_here
                                     ? gw_gpu_stage(own->buffer, &scope->error)
                                     : gw_object_retain(own->buffer)))
        gw_scope_no_memory(scope);
}

static void encode_tensor(gw_encoder *encoder, gw_tensor *tensor)
{
    gw_scope *scope = encoder->scope;
    gw_writer *writer = &encoder->writer;
    const gw_history *history = &tensor->history;
    if (history->tangent || (tensor->root->history.tangent && !history->is_detached))
        gw_fail(scope, GW_ERR_INVALID, "%s has a tangent, which cannot be sent: detach it",
                GW_SHOW(&tensor->layout));
    size_t begun = gw_write_extension_begin(writer, GW_EXTENSION_TENSOR);
    gw_write_array(writer, 5);
    gw_write_uint(writer, tensor->layout.dtype);
    gw_write_uint(writer, tensor->layout.device);
    gw_write_array(writer, tensor->layout.rank);
    for (size_t i = 0; i < tensor->layout.rank; i++)
        gw_write_uint(writer, (uint64_t)tensor->layout.dims[i]);
    if (gw_has_elements(tensor))
        encode_elements(encoder, tensor);
    else
        gw_write_bytes(writer, "", 0);
    gw_write_uint(writer,
                  scope->context ? encoder->codec->tensor_leaving(scope, tensor, encoder->to) : 0);
    gw_write_extension_end(writer, begun);
}

static void encode_extension(gw_encoder *encoder, gw_extension *value)
{
    if (value->node != encoder->scope->node) {
        gw_fail(encoder->scope, GW_ERR_INVALID, "the reference is held by another node");
        return;
    }
    size_t begun = gw_write_extension_begin(&encoder->writer, value->type->code);
    value->type->write(encoder->scope, &encoder->writer, value, encoder->to);
    gw_write_extension_end(&encoder->writer, begun);
    if (value->type->sending && !GW_PUSH(encoder->extensions, value))
        gw_scope_no_memory(encoder->scope);
}

static void encode_blob(gw_encoder *encoder, const gw_blob *blob)
{
    if (!has_room(encoder, 0, blob->length))
        return;
    if (blob->value.kind == GW_STRING)
        gw_write_string(&encoder->writer, blob->bytes, blob->length);
    else
        gw_write_bytes(&encoder->writer, blob->bytes, blob->length);
}

static void encode_each(gw_encoder *encoder, gw_args items)
{
    for (size_t i = 0; i < items.count && gw_ok(encoder->scope); i++)
        gw_encode(encoder, items.items[i]);
}

void gw_encode_args(gw_encoder *encoder, gw_args args)
{
    gw_write_array(&encoder->writer, args.count);
    if (gw_values_present(encoder->scope, args))
        encode_each(encoder, args);
}

static void encode_sparse(gw_encoder *encoder, const gw_sequence *parts)
{
    size_t begun = gw_write_extension_begin(&encoder->writer, GW_EXTENSION_SPARSE);
    gw_encode_args(encoder, (gw_args){parts->count, parts->items});
    gw_write_extension_end(&encoder->writer, begun);
}

void gw_encode(gw_encoder *encoder, gw_value *value)
{
    gw_kind kind = gw_kind_of(value);
    if (!has_room(encoder, kind == GW_TENSOR || kind == GW_REFERENCE ? OVERHEAD_ELEMENTS : 1, 0))
        return;
    switch (kind) {
    case GW_NIL:
        gw_write_nil(&encoder->writer);
        break;
    case GW_BOOL:
        gw_write_bool(&encoder->writer, ((gw_scalar *)value)->flag);
        break;
    case GW_INT:
        gw_write_int(&encoder->writer, ((gw_scalar *)value)->integer);
        break;
    case GW_FLOAT:
        gw_write_float(&encoder->writer, ((gw_scalar *)value)->real);
        break;
    case GW_STRING:
    case GW_BYTES:
        encode_blob(encoder, (gw_blob *)value);
        break;
    case GW_LIST:
        gw_encode_args(encoder, gw_items(encoder->scope, value));
        break;
    case GW_MAP:
        gw_write_map(&encoder->writer, ((gw_sequence *)value)->count / 2);
        encode_each(encoder, gw_items(encoder->scope, value));
        break;
    case GW_TENSOR:
        encode_tensor(encoder, (gw_tensor *)value);
        break;
    case GW_SPARSE:
        encode_sparse(encoder, (gw_sequence *)value);
        break;
    case GW_REFERENCE:
        encode_extension(encoder, (gw_extension *)value);
        break;
    }
}

gw_parts gw_encoder_finish(gw_encoder *encoder)
{
    gw_scope *scope = encoder->scope;
    gw_writer *writer = &encoder->writer;
    if (has_room(encoder, 0, 0)) {
        gw_buffer *body = writer->out_of_memory ? NULL : gw_buffer_create(writer->length);
        if (body)
            memcpy(body->bytes, writer->bytes, writer->length);
        else
            gw_scope_no_memory(scope);
        encoder->parts.items[0] = body;
    }
    for (size_t i = 0; i < encoder->extensions.count && gw_ok(scope); i++) {
        gw_extension *value = encoder->extensions.items[i];
        value->type->sending(scope, value, encoder->to);
    }
    GW_CLEAR(encoder->extensions);
    gw_writer_clear(writer);
    if (!gw_ok(scope))
        gw_parts_clear(&encoder->parts);
    return encoder->parts;
}
