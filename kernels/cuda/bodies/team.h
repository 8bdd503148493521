/* What a kernel's body is written in. Before it includes all.h, a compiler of bodies defines
 * AT(type, pointer, index), which is an element of the GPU's memory, and the four functions here.
 *
 * Every lane of a team must call those in the same order, and write nothing before the last. All
 * lanes get the same bits. */
#pragma once

#include "kernels/cuda/launch.h"
#include "kernels/scalar_math.h"

typedef struct gw_team {
    size_t item;
    unsigned lane, lanes;
} gw_team;

GW_INLINE double team_sum_real(gw_team team, double own);
GW_INLINE int64_t team_sum_integer(gw_team team, int64_t own);
GW_INLINE double team_max_real(gw_team team, double own);
GW_INLINE int64_t team_max_integer(gw_team team, int64_t own);

/* Over this lane's share of so many. */
#define SHARE(i, count) for (size_t i = team.lane; i < (count); i += team.lanes) /* NOLINT */

/* `lanes` is 2 to the `shift`. */
GW_INLINE gw_team team_of(size_t block, unsigned thread, unsigned shift)
{
    gw_team team;
    team.item = (block * GW_CUDA_BLOCK + thread) >> shift;
    team.lanes = 1U << shift;
    team.lane = thread & (team.lanes - 1);
    return team;
}

/* Of a line along the middle of [outer, size, inner]. */
GW_INLINE size_t start_of_line(size_t line, size_t size, size_t inner)
{
    return line / inner * size * inner + line % inner;
}

/* How many are below the limit, of so many that rise when taken in `order`. That may be NULL. */
GW_INLINE size_t count_below(const int64_t *numbers, const int64_t *order, size_t count,
                             int64_t limit)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        size_t place = order ? (size_t)AT(const int64_t, order, middle) : middle;
        if (AT(const int64_t, numbers, place) < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
