#include "kernels/dtype.h"

#include "base/scope.h"

#include <float.h>

static const struct {
    const char *name;
    size_t size;
    double epsilon, tiny, max;
} dtypes[GW_DTYPE_COUNT] = {
    [GW_F32] = {"f32", 4, FLT_EPSILON, FLT_MIN, FLT_MAX},
    [GW_F64] = {"f64", 8, DBL_EPSILON, DBL_MIN, DBL_MAX},
    [GW_F16] = {"f16", 2, 0x1p-10, 0x1p-14, 0x1.FFCp15},
    [GW_BF16] = {"bf16", 2, 0x1p-7, FLT_MIN, 0x1.FEp127},
    [GW_I64] = {.name = "i64", .size = 8},
    [GW_I32] = {.name = "i32", .size = 4},
    [GW_U8] = {.name = "u8", .size = 1},
    [GW_BOOLEAN] = {.name = "bool", .size = 1},
};

size_t gw_dtype_size(gw_dtype dtype)
{
    return (unsigned)dtype < GW_DTYPE_COUNT ? dtypes[dtype].size : 0;
}

const char *gw_dtype_name(gw_dtype dtype)
{
    return (unsigned)dtype < GW_DTYPE_COUNT ? dtypes[dtype].name : "an unknown type";
}

gw_float_info gw_finfo(gw_scope *scope, gw_dtype dtype)
{
    if (!gw_dtype_is_float(dtype))
        gw_fail(scope, GW_ERR_INVALID, "finfo: needs floating point, not %s", gw_dtype_name(dtype));
    if (!gw_ok(scope))
        return (gw_float_info){0};
    return (gw_float_info){8 * (int)dtypes[dtype].size, dtypes[dtype].epsilon, dtypes[dtype].tiny,
                           -dtypes[dtype].max, dtypes[dtype].max};
}

gw_dtype gw_dtype_promoted(gw_dtype a, gw_dtype b)
{
    if (gw_dtype_category(a) != gw_dtype_category(b))
        return gw_dtype_category(a) > gw_dtype_category(b) ? a : b;
    if (a != b && dtypes[a].size == dtypes[b].size) /* f16 and bf16 */
        return GW_F32;
    return dtypes[a].size > dtypes[b].size ? a : b;
}

gw_dtype gw_dtype_named(const char *name)
{
    int dtype = 0;
    while (dtype < GW_DTYPE_COUNT && (!name || strcmp(name, gw_dtype_name((gw_dtype)dtype)) != 0))
        dtype++;
    return (gw_dtype)dtype;
}
