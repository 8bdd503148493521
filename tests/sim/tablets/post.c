#include "tests/sim/tablets/cluster.h"

typedef struct way {
    letter *first, *last;
    uint64_t cut_until;
} way;

static struct {
    way ways[NODES][NODES];
    uint64_t paused_until[NODES];
    bool is_crashed[NODES];
    uint32_t longest_delay_ms, dropped_percent;
} office;

void post_begin(void)
{
    memset(&office, 0, sizeof office);
    office.longest_delay_ms = sim_chance(50) ? 3 : 40;
    office.dropped_percent = sim_chance(20);
}

bool is_crashed(uint32_t node)
{
    return office.is_crashed[node];
}

bool is_awake(uint32_t node)
{
    return !is_crashed(node) && sim_now() >= office.paused_until[node];
}

static void discard(letter *chain)
{
    for (letter *next; chain; chain = next) {
        next = chain->next;
        gw_release(chain->message.content);
        free(chain);
    }
}

static void deliver(const sim_timer *timer)
{
    way *between = &office.ways[timer->node][timer->peer];
    letter *come = between->first;
    if (!come)
        return;
    if (!is_crashed(come->to) && (!is_awake(come->to) || sim_now() < between->cut_until)) {
        sim_after(sim_between(5, 40), *timer);
        return;
    }
    if ((between->first = come->next))
        sim_after(sim_below(2), *timer);
    come->next = NULL;
    if (come->kind == CHAIN && sim_chance(office.dropped_percent))
        sim_tally("changes and acknowledgements dropped");
    else if (!is_crashed(come->to))
        (come->to == STORE ? store_hear : come->to <= WORKERS ? worker_hear : server_hear)(come);
    discard(come);
}

void post(letter sent)
{
    if (is_crashed(sent.from))
        return;
    way *between = &office.ways[sent.from][sent.to];
    letter *kept = malloc(sizeof *kept);
    sim_require_memory(kept);
    *kept = sent;
    gw_keep(kept->message.content);
    if (!between->first)
        sim_after(sim_below(office.longest_delay_ms),
                  (sim_timer){.ring = deliver, .node = sent.from, .peer = sent.to});
    *(between->first ? &between->last->next : &between->first) = kept;
    between->last = kept;
}

void post_crash(uint32_t node)
{
    office.is_crashed[node] = true;
    for (way *each = office.ways[node]; each < office.ways[node] + NODES; each++) {
        letter **link = &each->first;
        while (*link && sim_chance(60))
            link = &(*link)->next;
        discard(*link);
        *link = NULL;
    }
}

void post_pause(uint32_t node, uint32_t milliseconds)
{
    office.paused_until[node] = sim_now() + milliseconds;
}

void post_cut(uint32_t a, uint32_t b, uint32_t milliseconds)
{
    office.ways[a][b].cut_until = office.ways[b][a].cut_until = sim_now() + milliseconds;
}

void post_end(void)
{
    for (uint32_t node = 0; node < NODES; node++)
        office.is_crashed[node] = true;
    while (sim_advance())
        continue;
}
