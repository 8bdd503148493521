/* The inside of a group, and the turns in which its collectives run. */
#pragma once

#include "kernels/layout.h"
#include "proto/rpc/future.h"

#include <gradwire/group.h>

typedef struct gw_seat {
    const gw_member *member;

    /* Under the node's lock. */
    int64_t number; /* the member's own for the group; 0 until the group has formed */
    gw_task_queue letters;
    size_t letter_count;
} gw_seat;

struct gw_group {
    gw_object object;
    gw_node *node; /* held */
    int64_t number;
    size_t rank, size;
    gw_object *loans; /* held, and by each piece of a tensor that has been lent to the links */

    /* Under the node's lock. Collectives count from 1, and only the turn's holder begins one. */
    int64_t sequence;    /* of the last to have begun */
    int64_t broken_from; /* 0 if it is sound */
    bool has_told;       /* its neighbours of that */
    gw_error breakage;
    const size_t *awaited; /* the ranks whose letters its collective is waiting for */
    size_t awaited_count;
    gw_time awaited_since;
    gw_latch news;         /* opens with each letter */
    size_t queued;         /* turns on the node's threads that have not ended */
    const gw_scope *owner; /* of the turn that is being taken */
    pthread_t owners_thread;

    /* The turn's holder's; see communicator.h. */
    bool knows_gpu_way;
    gw_device gpu_way;
    struct gw_cuda_ranks *communicator;

    gw_seat seats[];
};

static inline uint32_t gw_group_id_at(const gw_group *group, size_t rank)
{
    return group->seats[rank].member->id;
}

/* So many places on from this node, round the ring. */
static inline size_t gw_rank_after(const gw_group *group, size_t places)
{
    return (group->rank + places) % group->size;
}

static inline size_t gw_rank_before(const gw_group *group, size_t places)
{
    return gw_rank_after(group, group->size - places % group->size);
}

/* Fails the scope unless the group is there, and is one of its node's. */
bool gw_group_check(gw_scope *scope, const gw_group *group);

/* It runs exactly once, even in a scope that has failed, and has the group to itself: collectives
 * that it starts run at once, on its thread. */
typedef gw_value *gw_turn_work(gw_scope *scope, gw_group *group, void *data);

/* After all that was started before it. This one runs on the caller's thread if it can. */
gw_value *gw_group_take_turn(gw_scope *scope, gw_group *group, gw_turn_work *work, void *data);
gw_future *gw_group_queue_turn(gw_scope *scope, gw_group *group, gw_turn_work *work, void *data);
