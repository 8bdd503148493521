#include "server/table/arena.h"

#include <sys/mman.h>

enum {
    ALIGNMENT = 64,
    HUGE_PAGE = 2 << 20,
    SMALL_TABLE = 8 << 20, /* it has only the pages that it touches */
    LARGEST_REGION = 1 << 30,
};

static size_t rounded_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* With the lock held. Regions grow with the table, since a process can have only so many. */
static bool add_region(gw_arena *arena, size_t least)
{
    size_t usual = gw_smaller(arena->charged / 4, LARGEST_REGION) + SMALL_TABLE;
    size_t size = rounded_up(usual > least ? usual : least, HUGE_PAGE);
    char *bytes = GW_RESERVE(arena->regions, 1)
                      ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return false;
    madvise(bytes, size, arena->regions.count ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    arena->regions.items[arena->regions.count++] = (gw_region){bytes, size};
    arena->left = size;
    return true;
}

void *gw_supply_no_memory(gw_supply *supply)
{
    supply->trouble = GW_ERR_NO_MEMORY;
    return NULL;
}

bool gw_supply_charge(gw_supply *supply, size_t size)
{
    gw_arena *arena = supply->arena;
    if (supply->may_exceed) {
        gw_quota_take_anyway(arena->quota, size);
    } else if (!gw_quota_take(arena->quota, size)) {
        supply->trouble = GW_ERR_LIMIT;
        return false;
    }
    arena->charged += size;
    return true;
}

void gw_arena_refund(gw_arena *arena, size_t size)
{
    arena->charged -= size;
    gw_quota_refund(arena->quota, size);
}

void *gw_supply_take(gw_supply *supply, size_t size)
{
    gw_arena *arena = supply->arena;
    size = rounded_up(size, ALIGNMENT);
    if (!gw_supply_charge(supply, size))
        return NULL;
    char *taken = NULL;
    pthread_mutex_lock(&arena->lock);
    if (arena->left >= size || add_region(arena, size)) {
        gw_region last = arena->regions.items[arena->regions.count - 1];
        taken = last.bytes + last.size - arena->left;
        arena->left -= size;
    }
    pthread_mutex_unlock(&arena->lock);
    if (taken)
        return taken;
    gw_arena_refund(arena, size);
    return gw_supply_no_memory(supply);
}

void gw_arena_clear(gw_arena *arena)
{
    for (size_t i = 0; i < arena->regions.count; i++)
        munmap(arena->regions.items[i].bytes, arena->regions.items[i].size);
    GW_CLEAR(arena->regions);
    gw_arena_refund(arena, arena->charged);
}
