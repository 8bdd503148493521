/* What train/dispatch.c does, and the judge of what workers see. */
#include "tests/sim/tablets/cluster.h"

enum { MOST_UNANSWERED = 6, MOST_GENERATIONS = NODES };

typedef struct errand {
    call call;
    push_set due; /* what was acknowledged when it began */
} errand;

typedef struct lane {
    gw_chain chain;
    int64_t last_sequence;
    errand unanswered[MOST_UNANSWERED];
    size_t count;
} lane;

static struct {
    lane lanes[WORKERS + 1][TABLETS];
    push_set acknowledged[TABLETS][MOST_GENERATIONS][CELLS];
    uint32_t pushes;
} all;

void workers_begin(void)
{
    memset(&all, 0, sizeof all);
}

const push_set *acknowledged_in(uint32_t tablet, uint32_t generation, uint32_t which_cell)
{
    return &all.acknowledged[tablet][generation][which_cell];
}

static void send_from(uint32_t id, uint32_t tablet, size_t first)
{
    const lane *way = &all.lanes[id][tablet];
    for (size_t i = first; i < way->count; i++) {
        letter sent = {CALL,   id,         way->chain.servers[0],
                       tablet, way->chain, .call = way->unanswered[i].call};
        sent.call.floor = way->unanswered[0].call.sequence;
        post(sent);
    }
}

void worker_act(uint32_t id)
{
    uint32_t tablet = sim_below(TABLETS);
    lane *way = &all.lanes[id][tablet];
    if (!way->chain.count || way->count == MOST_UNANSWERED)
        return;
    call next = {.sequence = ++way->last_sequence, .cell = sim_below(CELLS)};
    if ((next.is_push = all.pushes < MOST_PUSHES && sim_chance(40)))
        next.push = all.pushes++;
    sim_note("%u calls tablet %u, number %d%s", id, tablet, (int)next.sequence,
             next.is_push ? ", to push" : "");
    way->unanswered[way->count++] =
        (errand){next, *acknowledged_in(tablet, way->chain.generation, next.cell)};
    send_from(id, tablet, way->count - 1);
}

static void follow_map(uint32_t id, uint32_t tablet, const gw_chain *chain)
{
    lane *way = &all.lanes[id][tablet];
    bool has_moved = chain->term != way->chain.term;
    if (chain->generation != way->chain.generation)
        way->count = 0;
    way->chain = *chain;
    if (has_moved)
        send_from(id, tablet, 0);
}

static void judge(const letter *answer, const errand *asked)
{
    const call *what = &asked->call;
    sim_tally(what->is_push ? "pushes acknowledged" : "pulls answered");
    if (what->is_push)
        add_push(&all.acknowledged[answer->tablet][answer->chain.generation][what->cell],
                 what->push);
    for (size_t i = 0; !what->is_push && i < GW_COUNT_OF(asked->due.bits); i++)
        sim_require(!(asked->due.bits[i] & ~answer->seen.bits[i]),
                    "a pull from %u missed a push that was acknowledged before it began",
                    answer->from);
}

void worker_hear(const letter *come)
{
    for (uint32_t tablet = 0; come->kind == MAP && tablet < TABLETS; tablet++)
        follow_map(come->to, tablet, &come->chains[tablet]);
    lane *way = &all.lanes[come->to][come->tablet];
    for (size_t i = 0; come->kind == ANSWER && i < way->count; i++) {
        if (way->unanswered[i].call.sequence != come->call.sequence ||
            come->from != way->chain.servers[0])
            continue;
        judge(come, &way->unanswered[i]);
        memmove(way->unanswered + i, way->unanswered + i + 1, (--way->count - i) * sizeof(errand));
    }
}

bool are_workers_answered(void)
{
    size_t unanswered = 0;
    for (size_t id = 1; id <= WORKERS; id++) {
        for (size_t tablet = 0; tablet < TABLETS; tablet++)
            unanswered += all.lanes[id][tablet].count;
    }
    return !unanswered;
}
