/* From a 32-bit tag of a key to the numbers of the rows that may have it. All zeros is an empty
 * one. Not thread-safe.
 *
 * It is an extendible hash: a tag's high bits pick a segment, and its low bits a slot there. A full
 * segment splits by itself, so no insertion moves more than a thousand slots. */
#pragma once

#include "server/table/arena.h"

enum { GW_SLOT_BITS = 10, GW_SEGMENT_SLOTS = 1 << GW_SLOT_BITS };

#define GW_NO_ROW UINT32_MAX

typedef struct gw_index_slot {
    uint32_t tag;
    uint32_t next_row; /* 1 more than the row's number; 0 if the slot is free */
} gw_index_slot;

typedef struct gw_segment {
    gw_index_slot slots[GW_SEGMENT_SLOTS];
    uint32_t count;
    uint32_t depth; /* the high bits that all its tags share */
} gw_segment;

typedef struct gw_index {
    gw_segment **directory;
    uint32_t depth;
} gw_index;

bool gw_index_add(gw_index *index, gw_supply *supply, uint32_t tag, uint32_t row);
/* These two are for a row that it has. */
void gw_index_remove(gw_index *index, uint32_t tag, uint32_t row);
void gw_index_renumber(gw_index *index, uint32_t tag, uint32_t row, uint32_t new_row);

void gw_index_clear(gw_index *index);

/* The rest are for one that is not empty. */

typedef struct gw_probe {
    gw_segment *segment;
    uint32_t tag, at;
} gw_probe;

static inline gw_probe gw_index_probe(const gw_index *index, uint32_t tag)
{
    return (gw_probe){index->directory[(uint64_t)tag >> (32 - index->depth)], tag, tag};
}

static inline gw_index_slot *gw_probe_slot(const gw_probe *probe)
{
    return &probe->segment->slots[probe->at % GW_SEGMENT_SLOTS];
}

/* The next row with the tag, or GW_NO_ROW. */
static inline uint32_t gw_probe_next(gw_probe *probe)
{
    gw_index_slot slot;
    do {
        slot = *gw_probe_slot(probe);
        probe->at++;
    } while (slot.tag != probe->tag && slot.next_row);
    return slot.next_row - 1;
}
