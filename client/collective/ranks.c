#include "client/collective/ranks.h"

#include "base/text.h"

enum { MOST_NAMED = 3, MOST_RUNS = 8 };

gw_ranks_text gw_ranks_format(const gw_group *group, const gw_rank_set *set)
{
    gw_ranks_text out = {""};
    size_t shown = 0;
    for (size_t rank = 0, runs = 0; rank < group->size && runs < MOST_RUNS; rank++) {
        if (!set->has[rank])
            continue;
        size_t first = rank;
        while (set->count > MOST_NAMED && rank + 1 < group->size && set->has[rank + 1])
            rank++;
        GW_APPEND(out.text, "%s%zu", runs++ ? ", " : set->count > 1 ? "ranks " : "rank ", first);
        if (rank > first)
            GW_APPEND(out.text, "-%zu", rank);
        shown += rank - first + 1;
    }
    if (shown < set->count)
        GW_APPEND(out.text, " and %zu more", set->count - shown);
    for (size_t rank = 0, named = 0; set->count <= MOST_NAMED && rank < group->size; rank++) {
        if (!set->has[rank])
            continue;
        named++;
        GW_APPEND(out.text, "%s%s%s", named > 1 ? ", " : " (", group->seats[rank].member->name,
                  named == set->count ? ")" : "");
    }
    return out;
}

gw_ranks_text gw_rank_format(const gw_group *group, size_t rank)
{
    gw_rank_set one = {0};
    gw_rank_set_add(&one, rank);
    return gw_ranks_format(group, &one);
}
