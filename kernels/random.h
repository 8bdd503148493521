/* Random numbers that follow from a key. What is stored depends on them, so they never change. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* SplitMix64's last step: one to one, and each bit of the result depends on all that it is given.
 */
static inline uint64_t gw_scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

static inline uint64_t gw_unscramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 31) ^ (bits >> 62)) * UINT64_C(0x319642b2d24d8ec3);
    bits = (bits ^ (bits >> 27) ^ (bits >> 54)) * UINT64_C(0x96de1b173f119089);
    return bits ^ (bits >> 30) ^ (bits >> 60);
}

typedef struct gw_row_recipe {
    int64_t seed, is_normal;
    double mean, spread;
} gw_row_recipe;

void gw_draw_row(const gw_row_recipe *recipe, uint64_t key_hash, size_t width, float *row);
