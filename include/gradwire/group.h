/* Collectives: operations in which every member of a group of nodes takes part. Each member has a
 * rank in the group, and all must start the same collectives in the same order.
 *
 * They take dense tensors of any type. No gradient passes through them, so one that has a gradient
 * must be detached. Ranks that get the same result get the same bits.
 *
 * Threads: one at a time may start a group's collectives, which then run in that order. Until the
 * future of an _async one has finished, its tensors and all views of them are for that group's
 * later collectives alone.
 *
 * Errors: if the ranks disagree, or one has a bad argument, all get GW_ERR_INVALID with who called
 * what. Nothing has then changed, and the group can go on. Any other failure breaks the group: this
 * collective fails on the ranks that have not finished it, and so do all later ones. A death gives
 * GW_ERR_PEER_LOST and a deadline GW_ERR_TIMEOUT, and both name the ranks. A tensor that was being
 * written is then spoilt. */
#ifndef GRADWIRE_GROUP_H
#define GRADWIRE_GROUP_H

#include <gradwire/future.h>

#define GW_MAX_GROUP_SIZE 1024

/* Ownership: the scope's. Ending it fails any collective in which the others then wait for this
 * node. */
typedef struct gw_group gw_group;

/* Waits until all `members`, a list of node names in the order of their ranks, have called it with
 * the same list. Nil means all workers. */
GW_API gw_group *gw_group_create(gw_scope *scope, gw_value *members);

/* A new group of the old one's living members, in their order, all of which must call this. It
 * breaks the old one. Deaths meanwhile only make the new one smaller. */
GW_API gw_group *gw_group_reform(gw_scope *scope, gw_group *old);

/* For NULL these give 0, 0 and false. */
GW_API int gw_group_rank(const gw_group *group);
GW_API int gw_group_size(const gw_group *group);
GW_API bool gw_group_is_broken(gw_group *group);
/* A list of their names, by rank. */
GW_API gw_value *gw_group_members(gw_scope *scope, const gw_group *group);

/* Element by element, in the tensors' own type: integers wrap around, and 16-bit floats round at
 * each step. For booleans the sum is OR and the product AND. The numbers cross the wire. */
typedef enum gw_reducer {
    GW_REDUCE_SUM = 0,
    GW_REDUCE_AVERAGE = 1, /* the sum over the group's size; of floating point only */
    GW_REDUCE_PRODUCT = 2,
    GW_REDUCE_MIN = 3, /* these two give NaN if any rank has it */
    GW_REDUCE_MAX = 4
} gw_reducer;

/* These three work in place, on tensors of one type and shape, and return x. Every rank gets the
 * reduction, the root alone gets it, or every rank gets the root's elements. */
GW_API gw_value *gw_group_all_reduce(gw_scope *scope, gw_group *group, gw_value *x,
                                     gw_reducer reducer);
GW_API gw_value *gw_group_reduce(gw_scope *scope, gw_group *group, gw_value *x, gw_reducer reducer,
                                 int root);
GW_API gw_value *gw_group_broadcast(gw_scope *scope, gw_group *group, gw_value *x, int root);

/* In the rest, the tensors have one type and shape but for their first size, which may be uneven.
 * `parts` has one for each rank: see gw_split. */

/* A list of each rank's x. With a root, the others get nil. */
GW_API gw_value *gw_group_all_gather(gw_scope *scope, gw_group *group, gw_value *x);
GW_API gw_value *gw_group_gather(gw_scope *scope, gw_group *group, gw_value *x, int root);
/* The root's part for this rank. The other ranks' parts are not read. */
GW_API gw_value *gw_group_scatter(gw_scope *scope, gw_group *group, gw_args parts, int root);
/* A list of each rank's part for this one. */
GW_API gw_value *gw_group_all_to_all(gw_scope *scope, gw_group *group, gw_args parts);
/* The reduction of those, which must be of one size. */
GW_API gw_value *gw_group_reduce_scatter(gw_scope *scope, gw_group *group, gw_args parts,
                                         gw_reducer reducer);

/* Waits until every rank has called it. */
GW_API void gw_group_barrier(gw_scope *scope, gw_group *group);

/* The same, done on the node's threads. Cancelling one breaks the group. */
GW_API gw_future *gw_group_all_reduce_async(gw_scope *scope, gw_group *group, gw_value *x,
                                            gw_reducer reducer);
GW_API gw_future *gw_group_reduce_async(gw_scope *scope, gw_group *group, gw_value *x,
                                        gw_reducer reducer, int root);
GW_API gw_future *gw_group_broadcast_async(gw_scope *scope, gw_group *group, gw_value *x, int root);
GW_API gw_future *gw_group_all_gather_async(gw_scope *scope, gw_group *group, gw_value *x);
GW_API gw_future *gw_group_gather_async(gw_scope *scope, gw_group *group, gw_value *x, int root);
GW_API gw_future *gw_group_scatter_async(gw_scope *scope, gw_group *group, gw_args parts, int root);
GW_API gw_future *gw_group_all_to_all_async(gw_scope *scope, gw_group *group, gw_args parts);
GW_API gw_future *gw_group_reduce_scatter_async(gw_scope *scope, gw_group *group, gw_args parts,
                                                gw_reducer reducer);
GW_API gw_future *gw_group_barrier_async(gw_scope *scope, gw_group *group);

#endif
