#include "server/tablet/replica.h"

static const gw_time FIRST_PATIENCE = 2000 * GW_MILLISECOND;

/* 0 if there is none. */
static uint32_t neighbour(const gw_replica *replica, int step)
{
    const gw_chain *chain = &replica->chain;
    uint32_t place = gw_chain_find(chain, replica->self);
    uint32_t other = place + (uint32_t)step;
    return place < chain->count && other < chain->count ? chain->servers[other] : 0;
}

static void acknowledge(gw_replica *replica, uint64_t index)
{
    size_t count = gw_smaller(index - replica->acked, replica->unacked.count);
    for (size_t i = 0; i < count; i++) {
        const gw_change *change = &replica->unacked.items[i];
        if (change->made_at)
            replica->leased_until = change->made_at + GW_LEASE;
        replica->unacked_weight -= change->content->weight;
        gw_release(change->content);
    }
    if (count)
        memmove(replica->unacked.items, replica->unacked.items + count,
                (replica->unacked.count -= count) * sizeof(gw_change));
    replica->acked = index;
    replica->sent = replica->sent > index ? replica->sent : index;
    replica->owes_ack = true;
    replica->resends_at = replica->patience = 0;
}

void gw_replica_clear(gw_replica *replica)
{
    acknowledge(replica, replica->last);
    GW_CLEAR(replica->unacked);
    *replica = (gw_replica){.self = replica->self};
}

bool gw_replica_adopt(gw_replica *replica, const gw_chain *chain)
{
    gw_chain before = replica->chain;
    replica->chain = *chain;
    /* It may have missed being dropped and taken back. */
    bool starts_learning =
        gw_replica_is_learner(replica) && chain->learning_since != before.learning_since;
    bool starts_over = starts_learning || chain->generation != before.generation ||
                       !gw_chain_has(chain, replica->self);
    if (starts_over) {
        gw_replica_clear(replica);
        replica->chain = *chain;
        replica->is_blank = gw_replica_is_learner(replica);
    }
    if (chain->term != before.term) {
        replica->leased_until = 0;
        GW_EACH_OF (gw_change, change, replica->unacked)
            change->made_at = 0;
    }
    replica->sent = replica->acked;
    if (!neighbour(replica, 1) && replica->acked < replica->last)
        acknowledge(replica, replica->last);
    return starts_over;
}

static bool add(gw_replica *replica, gw_change change)
{
    if (!neighbour(replica, 1)) {
        acknowledge(replica, ++replica->last);
        return true;
    }
    if (!GW_PUSH(replica->unacked, change))
        return false;
    gw_keep(change.content);
    replica->unacked_weight += change.content->weight;
    replica->last++;
    return true;
}

bool gw_replica_append(gw_replica *replica, gw_value *content, gw_time now)
{
    return add(replica, (gw_change){content, now});
}

bool gw_replica_receive(gw_replica *replica, const gw_replica_message *message, gw_time now)
{
    if (message->epoch != replica->chain.epoch ||
        message->from != neighbour(replica, message->content ? -1 : 1))
        return false;
    if (!message->content) {
        if (message->index > replica->acked && message->index <= replica->last)
            acknowledge(replica, message->index);
        return false;
    }
    if (replica->is_blank)
        replica->last = replica->sent = replica->acked = message->base;
    replica->is_blank = false;
    replica->owes_ack |= message->index <= replica->acked;
    if (message->index != replica->last + 1)
        return false;
    replica->promised_until = now + GW_PROMISE;
    return add(replica, (gw_change){message->content, 0});
}

bool gw_replica_next(gw_replica *replica, gw_replica_message *message)
{
    *message = (gw_replica_message){.from = replica->self,
                                    .epoch = replica->chain.epoch,
                                    .index = replica->acked,
                                    .base = replica->acked};
    if (replica->sent < replica->last) {
        message->to = neighbour(replica, 1);
        message->content = replica->unacked.items[replica->sent - replica->acked].content;
        message->index = ++replica->sent;
    } else if (replica->owes_ack) {
        message->to = neighbour(replica, -1);
        replica->owes_ack = false;
    }
    return message->to != 0;
}

/* Each wait is twice the last, so that a slow link is not buried. */
void gw_replica_tick(gw_replica *replica, gw_time now)
{
    if (replica->acked == replica->last || now < replica->resends_at)
        return;
    if (replica->patience)
        replica->sent = replica->acked;
    replica->patience = replica->patience ? 2 * replica->patience : FIRST_PATIENCE;
    replica->resends_at = now + replica->patience;
}

bool gw_replica_may_answer(const gw_replica *replica, uint64_t index, gw_time now)
{
    return replica->acked >= index && now >= replica->promised_until;
}

bool gw_replica_has_lease(const gw_replica *replica, gw_time now)
{
    return now >= replica->promised_until &&
           (replica->chain.count == 1 || now < replica->leased_until);
}
