#include "server/table/index.h"

enum { FULL = GW_SEGMENT_SLOTS / 8 * 7, DEEPEST = 32 - GW_SLOT_BITS };

static void put(gw_segment *segment, gw_index_slot slot)
{
    gw_probe probe = {segment, slot.tag, slot.tag};
    while (gw_probe_slot(&probe)->next_row)
        probe.at++;
    *gw_probe_slot(&probe) = slot;
    segment->count++;
}

static bool deepen(gw_index *index, gw_supply *supply)
{
    size_t count = (size_t)1 << index->depth;
    gw_segment **directory = malloc(2 * count * sizeof(gw_segment *));
    if (!directory)
        return gw_supply_no_memory(supply);
    for (size_t i = 0; i < count; i++)
        directory[2 * i] = directory[2 * i + 1] = index->directory[i];
    free(index->directory);
    index->directory = directory;
    index->depth++;
    return true;
}

/* The segment of that tag. */
static bool split(gw_index *index, gw_supply *supply, uint32_t tag)
{
    gw_segment *low = gw_index_probe(index, tag).segment;
    if (low->depth == DEEPEST) {
        supply->trouble = GW_ERR_LIMIT;
        return false;
    }
    gw_segment *high = low->depth < index->depth || deepen(index, supply)
                           ? gw_supply_take(supply, sizeof *high)
                           : NULL;
    if (!high)
        return false;
    gw_segment before = *low;
    *low = (gw_segment){.depth = before.depth + 1};
    high->depth = low->depth;
    for (size_t i = 0; i < GW_SEGMENT_SLOTS; i++) {
        if (before.slots[i].next_row)
            put(before.slots[i].tag >> (32 - low->depth) & 1 ? high : low, before.slots[i]);
    }
    size_t half = (size_t)1 << (index->depth - low->depth);
    size_t first = (tag >> (32 - index->depth)) / (2 * half) * (2 * half) + half;
    for (size_t i = first; i < first + half; i++)
        index->directory[i] = high;
    return true;
}

static bool begin(gw_index *index, gw_supply *supply)
{
    gw_segment **directory = malloc(sizeof(gw_segment *));
    if (!directory)
        gw_supply_no_memory(supply);
    else if ((*directory = gw_supply_take(supply, sizeof(gw_segment))))
        *index = (gw_index){.directory = directory};
    else
        free(directory);
    return index->directory != NULL;
}

bool gw_index_add(gw_index *index, gw_supply *supply, uint32_t tag, uint32_t row)
{
    if (!index->directory && !begin(index, supply))
        return false;
    while (gw_index_probe(index, tag).segment->count == FULL) {
        if (!split(index, supply, tag))
            return false;
    }
    put(gw_index_probe(index, tag).segment, (gw_index_slot){tag, row + 1});
    return true;
}

static gw_probe find(const gw_index *index, uint32_t tag, uint32_t row)
{
    gw_probe probe = gw_index_probe(index, tag);
    while (gw_probe_slot(&probe)->next_row != row + 1)
        probe.at++;
    return probe;
}

/* Later slots move back into the hole, so that no search need pass over the dead. */
void gw_index_remove(gw_index *index, uint32_t tag, uint32_t row)
{
    gw_probe hole = find(index, tag, row);
    gw_probe next = hole;
    for (next.at++; gw_probe_slot(&next)->next_row; next.at++) {
        if ((next.at - gw_probe_slot(&next)->tag) % GW_SEGMENT_SLOTS >= next.at - hole.at) {
            *gw_probe_slot(&hole) = *gw_probe_slot(&next);
            hole.at = next.at;
        }
    }
    *gw_probe_slot(&hole) = (gw_index_slot){0};
    hole.segment->count--;
}

void gw_index_renumber(gw_index *index, uint32_t tag, uint32_t row, uint32_t new_row)
{
    gw_probe probe = find(index, tag, row);
    gw_probe_slot(&probe)->next_row = new_row + 1;
}

void gw_index_clear(gw_index *index)
{
    free(index->directory);
}
