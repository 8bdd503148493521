/* Makes a kernel of each body. This is all of the plugin that only a GPU can test. */
#define AT(type, pointer, index) (((type *)(pointer))[index])

#include "kernels/cuda/bodies/all.h"

/* `join` must not mind the order of its two arguments. */
template <typename Number, typename Join>
GW_INLINE Number over_team(gw_team team, Number own, Join join)
{
    enum { WARPS = GW_CUDA_BLOCK / GW_CUDA_WARP };
    __shared__ Number of_warps[WARPS];
    if (team.lanes == 1)
        return own;
    __syncwarp(); /* which a shuffle alone is not, for memory */
    for (int distance = GW_CUDA_WARP / 2; distance; distance /= 2)
        own = join(own, __shfl_xor_sync(~0U, own, distance));
    if (team.lanes == GW_CUDA_WARP)
        return own;
    __syncthreads(); /* until all have read what the last call left */
    if (team.lane % GW_CUDA_WARP == 0)
        of_warps[team.lane / GW_CUDA_WARP] = own;
    __syncthreads();
    own = of_warps[0];
    for (int warp = 1; warp < WARPS; warp++)
        own = join(own, of_warps[warp]);
    return own;
}

GW_INLINE double team_sum_real(gw_team team, double own)
{
    return over_team(team, own, [](double a, double b) { return a + b; });
}

GW_INLINE int64_t team_sum_integer(gw_team team, int64_t own)
{
    return over_team(team, own, [](int64_t a, int64_t b) { return a + b; });
}

GW_INLINE double team_max_real(gw_team team, double own)
{
    return over_team(team, own, [](double a, double b) { return fmax(a, b); });
}

GW_INLINE int64_t team_max_integer(gw_team team, int64_t own)
{
    return over_team(team, own, [](int64_t a, int64_t b) { return a > b ? a : b; });
}

#define GW_CUDA_ENTRY(name, arguments)                                                             \
    static __global__ void __launch_bounds__(GW_CUDA_BLOCK)                                        \
        gw_##name##_kernel(const __grid_constant__ arguments job, size_t items, unsigned shift)    \
    {                                                                                              \
        gw_team team = team_of(blockIdx.x, threadIdx.x, shift);                                    \
        if (team.item < items)                                                                     \
            name(&job, team);                                                                      \
    }
GW_CUDA_ENTRIES
#undef GW_CUDA_ENTRY

#define GW_CUDA_ENTRY(name, arguments) (const void *)gw_##name##_kernel,
extern "C" const void *const gw_cuda_kernels[GW_CUDA_ENTRY_COUNT] = {GW_CUDA_ENTRIES};
