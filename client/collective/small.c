#include "client/collective/small.h"

#include "client/collective/reducers.h"

static const char *part_in(const gw_answer *answer, size_t part)
{
    const char *at = answer->elements;
    for (size_t i = 0; i < part; i++)
        at += gw_answer_bytes(answer, i);
    return at;
}

/* In the order of the ranks, so that all get the same bits. */
static void reduce(const gw_collective *self, const gw_answer *answers, size_t part)
{
    const gw_tensor *total = self->total;
    size_t offset = (size_t)(part_in(&answers[0], part) - answers[0].elements);
    const void *so_far = answers[0].elements + offset;
    for (size_t rank = 1; rank < self->group->size; rank++) {
        gw_reduce_pair(self, total->count, gw_elements(total), so_far,
                       answers[rank].elements + offset);
        so_far = gw_elements(total);
    }
    gw_finish_reducing(self, total->count, gw_elements(total));
}

bool gw_finish_if_small(const gw_collective *collective, const gw_answer *answers)
{
    const gw_group *group = collective->group;
    for (size_t rank = 0; rank < group->size; rank++) {
        if (gw_is_giver(collective, rank) && !answers[rank].elements)
            return false;
    }
    size_t part = gw_part_for(collective, group->rank);
    if (collective->total && gw_traits_of(collective)->reduces)
        reduce(collective, answers, part);
    else if (collective->total)
        memcpy(gw_elements(collective->total), answers[collective->root].elements,
               gw_answer_bytes(&answers[collective->root], 0));
    for (size_t from = 0; collective->gets && from < group->size; from++) {
        if (collective->gets[from] && from != group->rank)
            memcpy(gw_elements(collective->gets[from]), part_in(&answers[from], part),
                   gw_answer_bytes(&answers[from], part));
    }
    return true;
}
