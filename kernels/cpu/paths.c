#include "kernels/cpu/loops.h"

#include "kernels/dtype.h"

#include <stdatomic.h>

static _Atomic(const gw_cpu_path *) chosen;

size_t gw_cpu_paths(const gw_cpu_path *const **paths)
{
#ifdef __x86_64__
    static const gw_cpu_path *const all[] = {&gw_cpu_path_portable, &gw_cpu_path_avx2,
                                             &gw_cpu_path_avx512};
    *paths = all;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
        return 3;
    return __builtin_cpu_supports("avx2") ? 2 : 1;
#else
    static const gw_cpu_path *const all[] = {&gw_cpu_path_portable};
    *paths = all;
    return 1;
#endif
}

void gw_cpu_use_path(const gw_cpu_path *path)
{
    atomic_store(&chosen, path);
}

const gw_cpu_loops *gw_cpu_loops_for(gw_dtype dtype)
{
    const gw_cpu_path *path = atomic_load(&chosen);
    if (!path) {
        const gw_cpu_path *const *paths;
        size_t count = gw_cpu_paths(&paths);
        path = paths[count - 1];
        gw_cpu_use_path(path);
    }
    if (dtype == GW_F64)
        return path->f64;
    return gw_dtype_is_float(dtype) ? path->f32 : path->i64;
}
