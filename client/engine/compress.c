/* The library's own bucket hooks. They use the public API alone, as a program's would. */
#include <gradwire/engine.h>
#include <gradwire/ops.h>

static gw_value *average_in(gw_scope *scope, gw_group *group, gw_value *bucket, gw_dtype dtype)
{
    gw_value *share =
        gw_div_in_place(scope, gw_cast(scope, bucket, dtype), gw_int(scope, gw_group_size(group)));
    return gw_group_all_reduce(scope, group, share, GW_REDUCE_SUM);
}

gw_value *gw_compress_f16(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                          void *data)
{
    (void)index, (void)data;
    return average_in(scope, group, bucket, GW_F16);
}

gw_value *gw_compress_bf16(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                           void *data)
{
    (void)index, (void)data;
    return average_in(scope, group, bucket, GW_BF16);
}
