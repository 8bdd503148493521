/* The public collectives. */
#include "client/collective/collective.h"

static gw_value *run(gw_scope *scope, gw_group *group, gw_collective_call call)
{
    return gw_group_take_turn(scope, group, gw_collective_run, &call);
}

typedef struct kept_call {
    gw_collective_call call;
    gw_value *tensors[]; /* held */
} kept_call;

static gw_value *run_kept(gw_scope *scope, gw_group *group, void *data)
{
    kept_call *kept = data;
    gw_value *result = gw_collective_run(scope, group, &kept->call);
    for (size_t i = 0; kept->call.tensors.items && i < kept->call.tensors.count; i++)
        gw_release(kept->tensors[i]);
    gw_free(kept);
    return result;
}

static gw_future *start(gw_scope *scope, gw_group *group, gw_collective_call call)
{
    if (!gw_group_check(scope, group))
        return NULL;
    /* Any other number of them is refused, or is not read. */
    size_t count = call.tensors.items && call.tensors.count <= group->size ? call.tensors.count : 0;
    kept_call *kept = gw_allocate(sizeof *kept + count * sizeof(gw_value *));
    if (!kept)
        return gw_scope_no_memory(scope);
    kept->call = call;
    kept->call.tensors.items = count ? kept->tensors : NULL;
    for (size_t i = 0; i < count; i++)
        kept->tensors[i] = gw_keep(call.tensors.items[i]);
    return gw_group_queue_turn(scope, group, run_kept, kept);
}

#define CALL(kind, ...) ((gw_collective_call){kind, .tensors = __VA_ARGS__})

gw_value *gw_group_all_reduce(gw_scope *scope, gw_group *group, gw_value *x, gw_reducer reducer)
{
    return run(scope, group, CALL(GW_ALL_REDUCE, GW_ARGS(x), .reducer = reducer));
}

gw_future *gw_group_all_reduce_async(gw_scope *scope, gw_group *group, gw_value *x,
                                     gw_reducer reducer)
{
    return start(scope, group, CALL(GW_ALL_REDUCE, GW_ARGS(x), .reducer = reducer));
}

gw_value *gw_group_reduce(gw_scope *scope, gw_group *group, gw_value *x, gw_reducer reducer,
                          int root)
{
    return run(scope, group, CALL(GW_REDUCE, GW_ARGS(x), .reducer = reducer, .root = root));
}

gw_future *gw_group_reduce_async(gw_scope *scope, gw_group *group, gw_value *x, gw_reducer reducer,
                                 int root)
{
    return start(scope, group, CALL(GW_REDUCE, GW_ARGS(x), .reducer = reducer, .root = root));
}

gw_value *gw_group_broadcast(gw_scope *scope, gw_group *group, gw_value *x, int root)
{
    return run(scope, group, CALL(GW_BROADCAST, GW_ARGS(x), .root = root));
}

gw_future *gw_group_broadcast_async(gw_scope *scope, gw_group *group, gw_value *x, int root)
{
    return start(scope, group, CALL(GW_BROADCAST, GW_ARGS(x), .root = root));
}

gw_value *gw_group_all_gather(gw_scope *scope, gw_group *group, gw_value *x)
{
    return run(scope, group, CALL(GW_ALL_GATHER, GW_ARGS(x)));
}

gw_future *gw_group_all_gather_async(gw_scope *scope, gw_group *group, gw_value *x)
{
    return start(scope, group, CALL(GW_ALL_GATHER, GW_ARGS(x)));
}

gw_value *gw_group_gather(gw_scope *scope, gw_group *group, gw_value *x, int root)
{
    return run(scope, group, CALL(GW_GATHER, GW_ARGS(x), .root = root));
}

gw_future *gw_group_gather_async(gw_scope *scope, gw_group *group, gw_value *x, int root)
{
    return start(scope, group, CALL(GW_GATHER, GW_ARGS(x), .root = root));
}

gw_value *gw_group_scatter(gw_scope *scope, gw_group *group, gw_args parts, int root)
{
    return run(scope, group, CALL(GW_SCATTER, parts, .root = root));
}

gw_future *gw_group_scatter_async(gw_scope *scope, gw_group *group, gw_args parts, int root)
{
    return start(scope, group, CALL(GW_SCATTER, parts, .root = root));
}

gw_value *gw_group_all_to_all(gw_scope *scope, gw_group *group, gw_args parts)
{
    return run(scope, group, CALL(GW_ALL_TO_ALL, parts));
}

gw_future *gw_group_all_to_all_async(gw_scope *scope, gw_group *group, gw_args parts)
{
    return start(scope, group, CALL(GW_ALL_TO_ALL, parts));
}

gw_value *gw_group_reduce_scatter(gw_scope *scope, gw_group *group, gw_args parts,
                                  gw_reducer reducer)
{
    return run(scope, group, CALL(GW_REDUCE_SCATTER, parts, .reducer = reducer));
}

gw_future *gw_group_reduce_scatter_async(gw_scope *scope, gw_group *group, gw_args parts,
                                         gw_reducer reducer)
{
    return start(scope, group, CALL(GW_REDUCE_SCATTER, parts, .reducer = reducer));
}

void gw_group_barrier(gw_scope *scope, gw_group *group)
{
    run(scope, group, CALL(GW_BARRIER, GW_NO_ARGS));
}

gw_future *gw_group_barrier_async(gw_scope *scope, gw_group *group)
{
    return start(scope, group, CALL(GW_BARRIER, GW_NO_ARGS));
}
