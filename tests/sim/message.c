#include "tests/sim/message.h"

#include "proto/link/packet.h"
#include "tests/sim/world.h"

#include <string.h>

/* The longest tensor is more than a channel will have in flight. */
enum { MOST_CHUNKS = 12, FILLER_STARTS = 251 };

/* It differs from message to message and from part to part, so a misplaced chunk shows. */
static const char *filler(const sim_label *label, size_t part)
{
    static char noise[MOST_CHUNKS * GW_CHUNK_SIZE + FILLER_STARTS];
    static bool is_made;
    for (uint32_t i = 0; !is_made && i < sizeof noise; i++)
        noise[i] = (char)(i * i * UINT32_C(2654435761) >> 24);
    is_made = true;
    return noise + (label->serial * GW_COUNT_OF(label->sizes) + part) % FILLER_STARTS;
}

static size_t filler_start(const sim_label *label, size_t part)
{
    return part ? 0 : sizeof *label + label->content_size;
}

/* Often at the very edge of a chunk. */
static size_t roll_size(uint32_t most_chunks)
{
    size_t whole_chunks = sim_between(1, most_chunks - 1) * (size_t)GW_CHUNK_SIZE;
    return sim_chance(50) ? whole_chunks - 1 + sim_below(3) : 1 + sim_below(whole_chunks);
}

gw_parts sim_message_make(sim_label label, const void *content)
{
    size_t least = filler_start(&label, 0);
    size_t wanted = sim_chance(5) ? roll_size(4) : 0;
    label.sizes[0] = wanted > least ? wanted : least;
    label.part_count = sim_chance(8) ? sim_between(2, GW_COUNT_OF(label.sizes)) : 1;
    for (size_t i = 1; i < label.part_count; i++)
        label.sizes[i] = roll_size(sim_chance(15) ? MOST_CHUNKS : 3);

    gw_parts message = {0};
    for (size_t i = 0; i < label.part_count; i++) {
        gw_buffer *part = gw_buffer_create(label.sizes[i]);
        sim_require_memory(part && GW_PUSH(message, part));
        size_t start = filler_start(&label, i);
        memcpy(part->bytes + start, filler(&label, i), part->size - start);
        if (i == 0) {
            memcpy(part->bytes, &label, sizeof label);
            memcpy(part->bytes + sizeof label, content, label.content_size);
        }
    }
    return message;
}

static const sim_label *label_of(const gw_parts *message)
{
    return (const sim_label *)message->items[0]->bytes;
}

static bool is_intact(const gw_parts *message, size_t index)
{
    const sim_label *label = label_of(message);
    const gw_buffer *part = message->items[index];
    size_t start = filler_start(label, index);
    return part->size == label->sizes[index] &&
           memcmp(part->bytes + start, filler(label, index), part->size - start) == 0;
}

const sim_label *sim_message_check_body(const gw_parts *message)
{
    sim_require(message->items[0]->size >= sizeof(sim_label) &&
                    label_of(message)->part_count == message->count && is_intact(message, 0),
                "a body arrived changed");
    return label_of(message);
}

void sim_message_check_tensors(const gw_parts *message)
{
    for (size_t i = 1; i < message->count; i++)
        sim_require(is_intact(message, i), "a tensor arrived changed");
}
