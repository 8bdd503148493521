#include "client/collective/ring.h"

#include "client/collective/post.h"
#include "client/collective/reducers.h"

/* A step is one hop of one piece. LANES pieces go round side by side, so a step passes on what came
 * LANES steps before it. A rank asks further ahead than that, or the ring would wait on itself.
 * The first two are part of the protocol. */
enum { PIECE_BYTES = 512 << 10, LANES = 4, MOST_ASKED = 2 * LANES };

typedef struct inbound {
    gw_scope scope; /* holds the piece from when it is asked for until it has been passed on */
    gw_future *asked;
} inbound;

typedef struct ring {
    const gw_collective *collective;
    gw_group *group;
    const gw_segment_route *segments;
    size_t first_hop, hops, steps; /* hops 0 to size - 2 reduce, and the rest spread */

    size_t next_to_ask; /* a step */
    size_t asked, taken, given;
    inbound inbounds[MOST_ASKED];
} ring;

typedef struct hop {
    size_t number;
    gw_stretch share, result;
} hop;

static gw_stretch piece_of(gw_stretch whole, size_t piece)
{
    size_t start = gw_smaller(piece * PIECE_BYTES, whole.length);
    return (gw_stretch){whole.buffer, whole.offset + start,
                        gw_smaller(PIECE_BYTES, whole.length - start)};
}

/* The piece that this rank gives at a step, or gets from the rank before it. */
static hop hop_at(const ring *self, size_t step, bool is_inbound)
{
    size_t number = self->first_hop + step / LANES % self->hops;
    size_t piece = step / LANES / self->hops * LANES + step % LANES;
    const gw_segment_route *segment =
        &self->segments[gw_rank_before(self->group, number + 1 + is_inbound)];
    return (hop){number, piece_of(segment->share, piece), piece_of(segment->result, piece)};
}

static bool spreads_at(const ring *self, hop at)
{
    return at.number >= self->group->size - 1;
}

static gw_stretch landing_for(const ring *self, hop at)
{
    return spreads_at(self, at) ? at.result : (gw_stretch){.length = at.result.length};
}

static inbound *inbound_at(ring *self, size_t count)
{
    return &self->inbounds[count % GW_COUNT_OF(self->inbounds)];
}

static void ask_ahead(gw_scope *scope, ring *self)
{
    while (self->asked - self->taken < MOST_ASKED && self->next_to_ask < self->steps &&
           gw_ok(scope)) {
        hop at = hop_at(self, self->next_to_ask++, true);
        if (!at.result.length)
            continue;
        inbound *next = inbound_at(self, self->asked);
        gw_scope_init_child(&next->scope, scope);
        next->asked = gw_transfer_ask(&next->scope, self->group, gw_rank_before(self->group, 1),
                                      self->asked++, landing_for(self, at));
        gw_scope_fail_with(scope, &next->scope.error);
    }
}

/* Gives the piece as it is to be passed on. */
static gw_stretch take(gw_scope *scope, const ring *self, hop at, gw_future *asked)
{
    gw_stretch came = gw_transfer_take(scope, self->group, asked, landing_for(self, at));
    if (!came.buffer || spreads_at(self, at))
        return came;
    const gw_collective *collective = self->collective;
    size_t count = came.length / gw_dtype_size(collective->gives[0]->layout.dtype);
    bool is_home = at.number == self->group->size - 2;
    gw_stretch sum = is_home ? at.result : came;
    gw_reduce_pair(collective, count, gw_stretch_bytes(sum), gw_stretch_bytes(came),
                   gw_stretch_bytes(at.share));
    if (is_home)
        gw_finish_reducing(collective, count, gw_stretch_bytes(sum));
    return sum;
}

static void take_step(gw_scope *scope, ring *self, size_t step)
{
    inbound *arrived = NULL;
    gw_stretch passed_on = {0};
    ask_ahead(scope, self);
    hop in = step >= LANES ? hop_at(self, step - LANES, true) : (hop){0};
    if (in.result.length && gw_ok(scope)) {
        arrived = inbound_at(self, self->taken++);
        passed_on = take(scope, self, in, arrived->asked);
    }
    hop out = step < self->steps ? hop_at(self, step, false) : (hop){0};
    if (out.result.length && gw_ok(scope)) {
        gw_transfer_give(scope, self->group, gw_rank_after(self->group, 1), self->given++,
                         out.number == self->first_hop ? out.share : passed_on);
    }
    if (arrived) {
        gw_scope_fail_with(&arrived->scope, &scope->error);
        gw_scope_clear(&arrived->scope);
    }
}

void gw_run_ring(gw_scope *scope, const gw_collective *collective, const gw_segment_route *segments,
                 bool reduces, bool spreads)
{
    gw_group *group = collective->group;
    ring self = {collective, group, segments, .first_hop = reduces ? 0 : group->size - 1,
                 .hops = (group->size - 1) * ((size_t)reduces + spreads)};
    size_t longest = 0;
    for (size_t rank = 0; rank < group->size; rank++)
        longest = segments[rank].result.length > longest ? segments[rank].result.length : longest;
    size_t turns = (longest + LANES * PIECE_BYTES - 1) / (LANES * PIECE_BYTES);
    self.steps = turns * self.hops * LANES;

    for (size_t step = 0; step < self.steps + LANES && gw_ok(scope); step++)
        take_step(scope, &self, step);
    for (; self.taken < self.asked; self.taken++) { /* a scope that has failed cancels its call */
        gw_scope_fail_with(&inbound_at(&self, self.taken)->scope, &scope->error);
        gw_scope_clear(&inbound_at(&self, self.taken)->scope);
    }
    if (self.taken)
        gw_transfer_thank(scope, group, gw_rank_before(group, 1));
    if (self.given)
        gw_transfer_await_thanks(scope, group, gw_rank_after(group, 1));
}
