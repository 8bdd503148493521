#include "proto/link/assembly.h"

#include "base/copy.h"
#include "kernels/cuda/staging.h"

#include <endian.h>
#include <inttypes.h>

enum { SHORTEST_FILLING = 32 << 10, LARGEST_CACHED = 16 << 20 };

struct gw_intake {
    size_t at, filled, count;
    struct {
        gw_buffer *buffer; /* NULL if there was no memory: it is skipped, and its call fails */
        uint64_t size;
    } tensors[];
};

static void free_intake(void *self)
{
    gw_intake *intake = self;
    for (size_t i = 0; i < intake->count; i++)
        gw_object_release(intake->tensors[i].buffer);
    free(intake);
}

static bool misfit(const gw_packet *chunk, gw_error *error)
{
    return gw_error_set(error, GW_ERR_PROTOCOL, "a chunk of %zu bytes does not fit its message",
                        chunk->length);
}

static bool read_sizes(gw_intake *intake, const gw_packet *chunk, gw_error *error)
{
    uint64_t room = GW_MOST_MESSAGE_BYTES - GW_MOST_BODY_BYTES;
    for (size_t i = 0; i < intake->count; i++) {
        uint64_t size;
        memcpy(&size, chunk->bytes + i * sizeof size, sizeof size);
        size = intake->tensors[i].size = le64toh(size);
        if (!size || size > room || size > GW_MOST_TENSOR_BYTES)
            return gw_error_set(error, size ? GW_ERR_LIMIT : GW_ERR_PROTOCOL,
                                "a tensor of %" PRIu64 " bytes is outside a message's limits",
                                size);
        room -= size;
    }
    return true;
}

static bool add_sizes(gw_assembly *assembly, const gw_packet *chunk, gw_error *error)
{
    size_t count = chunk->length / sizeof(uint64_t);
    if (assembly->message.count || !count || chunk->length % sizeof(uint64_t))
        return misfit(chunk, error);
    if (count >= GW_MOST_PARTS)
        return gw_error_set(error, GW_ERR_LIMIT, "a message has under %d large tensors",
                            GW_MOST_PARTS);
    uint64_t transfer = chunk->sequence + 1;
    gw_intake *intake = calloc(1, sizeof *intake + count * sizeof intake->tensors[0]);
    if (!intake)
        return false;
    intake->count = count;
    if (!read_sizes(intake, chunk, error) || !GW_RESERVE(assembly->message, 1 + count) ||
        !gw_dict_put(&assembly->intakes, GW_KEY_OF(transfer), intake)) {
        free(intake);
        return false;
    }
    assembly->transfer = transfer;
    assembly->message.items[assembly->message.count++] = NULL; /* the body's place */
    for (size_t i = 0; i < count; i++) {
        intake->tensors[i].buffer = gw_buffer_create(intake->tensors[i].size);
        assembly->message.items[assembly->message.count++] =
            gw_object_retain(intake->tensors[i].buffer);
    }
    return true;
}

static bool add_to_body(gw_assembly *assembly, const gw_packet *chunk, gw_delivery *delivery,
                        gw_error *error)
{
    gw_parts *message = &assembly->message;
    if (chunk->number > GW_MOST_BODY_BYTES)
        return gw_error_set(error, GW_ERR_LIMIT,
                            "a body of %" PRIu64 " bytes is outside a message's limits",
                            chunk->number);
    if ((assembly->body_filled && chunk->number != message->items[0]->size) || !chunk->length ||
        chunk->length > chunk->number - assembly->body_filled)
        return misfit(chunk, error);
    if (!assembly->body_filled) {
        if (!GW_RESERVE(*message, 1) || !(message->items[0] = gw_buffer_create(chunk->number)))
            return false;
        message->count += !message->count;
    }
    memcpy(message->items[0]->bytes + assembly->body_filled, chunk->bytes, chunk->length);
    assembly->body_filled += chunk->length;
    if (assembly->body_filled == chunk->number) {
        *delivery = (gw_delivery){
            .message = *message, .age_ms = chunk->age_ms, .transfer = assembly->transfer};
        *assembly = (gw_assembly){.intakes = assembly->intakes};
    }
    return true;
}

static bool add_to_tensor(gw_assembly *assembly, const gw_packet *chunk, gw_delivery *delivery,
                          gw_error *error)
{
    gw_intake *intake = gw_dict_get(&assembly->intakes, GW_KEY_OF(chunk->number));
    if (!intake || chunk->number == assembly->transfer || !chunk->length ||
        chunk->length > intake->tensors[intake->at].size - intake->filled)
        return misfit(chunk, error);
    gw_buffer *buffer = intake->tensors[intake->at].buffer;
    if (buffer && chunk->buffer && gw_buffer_adopt(buffer, chunk->buffer))
        buffer = NULL; /* the chunk is the whole tensor, and stays where it is */
    if (buffer && (chunk->length >= SHORTEST_FILLING || buffer->device))
        delivery->filling =
            (gw_filling){gw_object_retain(buffer), intake->filled, chunk->length, chunk->bytes};
    else if (buffer)
        memcpy(buffer->bytes + intake->filled, chunk->bytes, chunk->length);
    intake->filled += chunk->length;
    if (intake->filled < intake->tensors[intake->at].size)
        return true;
    intake->filled = 0;
    if (++intake->at == intake->count) {
        free_intake(gw_dict_remove(&assembly->intakes, GW_KEY_OF(chunk->number)));
        delivery->transfer = chunk->number;
    }
    return true;
}

void gw_filling_apply(const gw_filling *filling)
{
    char *place = filling->tensor->bytes + filling->offset;
    if (filling->tensor->device)
        gw_gpu_write(filling->tensor, filling->offset, filling->bytes, filling->length);
    else if (gw_buffer_extent(filling->tensor) > LARGEST_CACHED)
        gw_copy_to_memory(place, filling->bytes, filling->length);
    else
        memcpy(place, filling->bytes, filling->length);
    gw_object_release(filling->tensor);
}

bool gw_assembly_add(gw_assembly *assembly, const gw_packet *chunk, gw_delivery *delivery,
                     gw_error *error)
{
    if (chunk->kind == GW_PACKET_SIZES)
        return add_sizes(assembly, chunk, error);
    return (chunk->kind == GW_PACKET_BODY ? add_to_body : add_to_tensor)(assembly, chunk, delivery,
                                                                         error);
}

void gw_assembly_clear(gw_assembly *assembly)
{
    gw_parts_clear(&assembly->message);
    gw_dict_clear(&assembly->intakes, free_intake);
    *assembly = (gw_assembly){0};
}
