/* The GPUs' backend, which is NCCL. Its own gathers and scatters take even sizes in one buffer, so
 * those are made of broadcasts, reductions and sends. */
#include "client/collective/collective.h"
#include "client/collective/communicator.h"
#include "kernels/device.h"
#include "kernels/ops.h"

#include <math.h>

typedef struct plan {
    const gw_collective *collective;
    gw_cuda_exchange *calls;
    size_t count;
} plan;

/* Either tensor may be NULL. */
static void add(plan *self, gw_cuda_verb verb, const gw_tensor *from, const gw_tensor *to,
                size_t rank, gw_reducer reducer)
{
    const gw_tensor *either = from ? from : to;
    if (either && either->count)
        self->calls[self->count++] = (gw_cuda_exchange){verb,
                                                        from ? gw_elements(from) : NULL,
                                                        to ? gw_elements(to) : NULL,
                                                        either->count,
                                                        either->layout.dtype,
                                                        reducer,
                                                        (int)rank};
}

/* NCCL's minimum and maximum pass over a NaN, so where there is one is reduced beside them. Returns
 * that, if it is needed. */
static gw_value *add_reduction(gw_scope *scope, plan *self, gw_tensor *from, const gw_tensor *to,
                               size_t root)
{
    gw_reducer reducer = self->collective->reducer;
    gw_cuda_verb verb =
        self->collective->kind == GW_ALL_REDUCE ? GW_CUDA_ALL_REDUCE : GW_CUDA_REDUCE;
    add(self, verb, from, to, root, reducer);
    if (!gw_dtype_is_float(from->layout.dtype) ||
        (reducer != GW_REDUCE_MIN && reducer != GW_REDUCE_MAX))
        return NULL;
    gw_value *is_nan = GW_RUN(ne, &from->value, &from->value);
    add(self, verb, (gw_tensor *)is_nan, to ? (gw_tensor *)is_nan : NULL, root, GW_REDUCE_MAX);
    return to ? is_nan : NULL;
}

static void reduce(gw_scope *scope, plan *self)
{
    const gw_collective *all = self->collective;
    gw_tensor *total = all->total;
    gw_value *is_nan = NULL;
    for (size_t part = 0; part < all->give_count; part++) {
        bool is_whole = gw_traits_of(all)->is_in_place;
        gw_value *found = add_reduction(scope, self, all->gives[part],
                                        is_whole || part == all->group->rank ? total : NULL,
                                        is_whole ? all->root : part);
        is_nan = found ? found : is_nan;
    }
    gw_communicator_run(scope, all->group, self->calls, self->count);
    if (is_nan)
        gw_copy_into(scope, total, GW_RUN(where, is_nan, gw_float(scope, NAN), &total->value));
    if (total && all->reducer == GW_REDUCE_AVERAGE && gw_ok(scope))
        gw_op_run_in_place(scope, GW_OP_div, total, GW_INT_ARG(all->group->size), "averaging");
}

static void pass_on(gw_scope *scope, plan *self)
{
    const gw_collective *all = self->collective;
    size_t own = all->group->rank;
    if (all->kind == GW_BROADCAST)
        add(self, GW_CUDA_BROADCAST, all->gives[0], all->gives[0], all->root, 0);
    for (size_t rank = 0; all->gets && rank < all->group->size; rank++) {
        if (all->kind == GW_ALL_GATHER) {
            add(self, GW_CUDA_BROADCAST, all->gets[rank], all->gets[rank], rank, 0);
        } else if (rank != own) {
            if (gw_is_giver(all, own) && gw_is_getter(all, rank))
                add(self, GW_CUDA_SEND, all->gives[gw_part_for(all, rank)], NULL, rank, 0);
            add(self, GW_CUDA_RECEIVE, NULL, all->gets[rank], rank, 0);
        }
    }
    gw_communicator_run(scope, all->group, self->calls, self->count);
}

static void move_by_nccl(gw_scope *scope, const gw_collective *collective)
{
    plan self = {collective, .calls = gw_scope_allocate(scope, 2 * collective->group->size,
                                                        sizeof *self.calls)};
    if (self.calls)
        (gw_traits_of(collective)->reduces ? reduce : pass_on)(scope, &self);
}

static gw_tensor *room_like(gw_scope *scope, const gw_tensor *x, gw_device device)
{
    if (!x)
        return NULL;
    gw_layout layout = x->layout;
    layout.device = device;
    return gw_tensor_create(scope, &layout);
}

static void move_by_way_of(gw_scope *scope, const gw_collective *given, gw_device device)
{
    size_t size = given->group->size;
    gw_collective there = *given;
    there.gives = gw_scope_allocate(scope, 2 * size, sizeof(gw_tensor *));
    if (!there.gives)
        return;
    there.gets = given->gets ? there.gives + size : NULL;
    for (size_t i = 0; i < given->give_count; i++)
        there.gives[i] = gw_moved(scope, given->gives[i], device);
    for (size_t i = 0; given->gets && i < size; i++)
        there.gets[i] =
            (i == given->group->rank ? gw_moved : room_like)(scope, given->gets[i], device);
    there.total = given->total && gw_traits_of(given)->is_in_place
                      ? there.gives[0]
                      : room_like(scope, given->total, device);
    if (gw_ok(scope))
        (gw_is_gpu(device) ? move_by_nccl : gw_move_over_links)(scope, &there);
    if (given->total)
        gw_copy_into(scope, given->total, (gw_value *)there.total);
    for (size_t i = 0; given->gets && i < size; i++) {
        if (given->gets[i] && i != given->group->rank)
            gw_copy_into(scope, given->gets[i], (gw_value *)there.gets[i]);
    }
}

void gw_move_among_gpus(gw_scope *scope, const gw_collective *collective)
{
    gw_device way = gw_communicator_device(scope, collective->group, collective->device);
    if (gw_is_gpu(way) && way == collective->device)
        move_by_nccl(scope, collective);
    else
        move_by_way_of(scope, collective, way);
}
