/* The CPU's backend. What is reduced, or is the same for all, goes round the ring. What is for one
 * rank alone goes straight there. */
#include "client/collective/post.h"
#include "client/collective/ring.h"

enum { SEGMENT_ALIGNMENT = 64 };

static void split_evenly(const gw_tensor *x, size_t count, gw_segment_route *segments)
{
    gw_stretch rest = gw_stretch_of(x);
    size_t lines = (rest.length + SEGMENT_ALIGNMENT - 1) / SEGMENT_ALIGNMENT;
    for (size_t i = 0; i < count; i++) {
        gw_stretch next = rest;
        next.length =
            gw_smaller(rest.length, (lines / count + (i < lines % count)) * SEGMENT_ALIGNMENT);
        segments[i] = (gw_segment_route){next, next};
        rest.offset += next.length;
        rest.length -= next.length;
    }
}

static void go_round(gw_scope *scope, const gw_collective *self)
{
    const gw_group *group = self->group;
    gw_segment_route *segments = gw_scope_allocate(scope, group->size, sizeof *segments);
    if (!segments)
        return;
    if (self->kind == GW_ALL_REDUCE) {
        split_evenly(self->total, group->size, segments);
    } else if (gw_traits_of(self)->is_in_place) {
        split_evenly(self->gives[0], 1, &segments[self->root]);
    } else {
        for (size_t rank = 0; rank < group->size; rank++)
            split_evenly(self->gets ? self->gets[rank] : self->gives[rank], 1, &segments[rank]);
        if (self->total)
            segments[group->rank].result = gw_stretch_of(self->total);
    }
    bool reduces = gw_traits_of(self)->reduces;
    gw_run_ring(scope, self, segments, reduces, !reduces || self->kind == GW_ALL_REDUCE);
}

/* With no length if there is nothing. */
static gw_stretch bytes_for(const gw_collective *self, size_t to)
{
    return gw_is_giver(self, self->group->rank) && gw_is_getter(self, to)
               ? gw_stretch_of(self->gives[gw_part_for(self, to)])
               : (gw_stretch){0};
}

static gw_stretch place_for(const gw_collective *self, size_t from)
{
    return self->gets[from] ? gw_stretch_of(self->gets[from]) : (gw_stretch){0};
}

/* Each rank starts with another, so that they do not all send to the same one first. */
static void go_straight(gw_scope *scope, const gw_collective *self)
{
    gw_group *group = self->group;
    gw_future **asked = gw_scope_allocate(scope, group->size, sizeof(gw_future *));
    for (size_t far = 1; asked && far < group->size; far++) {
        size_t from = gw_rank_before(group, far);
        if (place_for(self, from).length)
            asked[far] = gw_transfer_ask(scope, group, from, 0, place_for(self, from));
    }
    gw_post_flush(group);
    for (size_t far = 1; far < group->size; far++) {
        size_t to = gw_rank_after(group, far);
        if (bytes_for(self, to).length)
            gw_transfer_give(scope, group, to, 0, bytes_for(self, to));
    }
    for (size_t far = 1; asked && far < group->size; far++) {
        size_t from = gw_rank_before(group, far);
        if (asked[far] && gw_transfer_take(scope, group, asked[far], place_for(self, from)).buffer)
            gw_transfer_thank(scope, group, from);
    }
    for (size_t far = 1; far < group->size; far++) {
        if (bytes_for(self, gw_rank_after(group, far)).length)
            gw_transfer_await_thanks(scope, group, gw_rank_after(group, far));
    }
}

void gw_move_over_links(gw_scope *scope, const gw_collective *collective)
{
    gw_scope moving;
    gw_scope_init_child(&moving, scope);
    (collective->gets && collective->kind != GW_ALL_GATHER ? go_straight : go_round)(&moving,
                                                                                     collective);
    gw_scope_leave_child(&moving, scope, NULL);
    gw_transfers_settle(scope, collective->group);
}
