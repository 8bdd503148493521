/* One run: the store, the mishaps, and what must hold at the end. */
#include "server/tablet/plan.h"
#include "tests/sim/tablets/cluster.h"

enum { ACTS = 500, TICK_MS = 20, MOST_SETTLING_MS = 600 * 1000 };

static struct {
    gw_shard_map map;
    uint32_t next_server, hosts;
    bool is_dead[NODES]; /* as the store has declared */
    bool is_calm;
    uint32_t per_mille; /* of a mishap at each step */
    uint64_t away_until;
} job;

static gw_plan_servers list_servers(gw_plan_server *room)
{
    gw_plan_servers servers = {.items = room};
    for (uint32_t id = FIRST_SERVER; id < job.next_server; id++) {
        if (!job.is_dead[id])
            room[servers.count++] = (gw_plan_server){.id = id, .host = id % job.hosts};
    }
    return servers;
}

static void tell(uint32_t node)
{
    letter news = {MAP, STORE, .to = node};
    memcpy(news.chains, job.map.chains.items, sizeof news.chains);
    post(news);
}

/* With a step that is ready, or NULL. */
static void revise(const letter *ready)
{
    gw_chain before[TABLETS];
    gw_chain *after = job.map.chains.items;
    memcpy(before, after, sizeof before);
    if (ready && after[ready->tablet].epoch == ready->chain.epoch)
        sim_tally(ready->chain.heir     ? "handovers"
                  : ready->chain.leaver ? "moves"
                                        : "copies rebuilt");
    if (ready)
        gw_plan_take_step(&after[ready->tablet], ready->chain.epoch);
    gw_plan_revise(&job.map, list_servers((gw_plan_server[NODES]){{0}}));
    for (uint32_t i = 0; i < TABLETS; i++) {
        bool is_lost = after[i].generation != before[i].generation;
        for (uint32_t k = 0; is_lost && k < gw_chain_whole_copies(&before[i]); k++)
            sim_require(job.is_dead[before[i].servers[k]], "tablet %u was given up too soon", i);
        if (is_lost)
            sim_tally("tablets that lost every copy");
        else if (before[i].count && job.is_dead[before[i].servers[0]])
            sim_tally(gw_chain_is_changing(&before[i]) ? "failovers during a move"
                                                       : "failovers at rest");
    }
    for (uint32_t node = 1; node < job.next_server && memcmp(before, after, sizeof before) != 0;
         node++)
        tell(node);
}

void store_hear(const letter *come)
{
    if (sim_now() >= job.away_until)
        revise(come);
}

static void declare_dead(const sim_timer *timer)
{
    if (sim_now() < job.away_until) {
        sim_after(TICK_MS, *timer);
        return;
    }
    sim_note("%u is declared dead", timer->node);
    if (!is_crashed(timer->node))
        sim_tally("servers declared dead while running");
    job.is_dead[timer->node] = true;
    revise(NULL);
}

static void tick(const sim_timer *timer)
{
    if (is_awake(timer->node))
        server_tick(timer->node);
    if (!is_crashed(timer->node))
        sim_after(sim_between(1, 2 * TICK_MS), *timer);
}

static void add_server(void)
{
    uint32_t id = job.next_server++;
    server_begin(id);
    sim_after(0, (sim_timer){.ring = tick, .node = id});
}

static void befall(uint32_t server)
{
    uint32_t lasting_ms = sim_between(10, 1500);
    uint32_t kind = sim_below(4);
    sim_note("mishap %u befalls %u, for %u ms", kind, server, lasting_ms);
    if (kind == 0) {
        sim_tally("crashes");
        post_crash(server);
    } else if (kind == 1) {
        sim_tally("pauses");
        post_pause(server, lasting_ms);
    } else {
        /* Some workers may still reach it, and not hear the news either. */
        sim_tally("partitions");
        uint32_t companion = sim_between(1, WORKERS);
        for (uint32_t other = 0; other < NODES; other++) {
            if (other != companion && (kind == 2 || sim_chance(50)))
                post_cut(server, other, lasting_ms);
        }
        post_cut(companion, STORE, lasting_ms);
    }
    if (kind == 0 || sim_chance(50))
        sim_after(sim_between(1, 100), (sim_timer){.ring = declare_dead, .node = server});
}

void tempt_fate(uint32_t server)
{
    if (!job.is_calm && !is_crashed(server) && sim_below(2000) < job.per_mille)
        befall(server);
}

static void act(const sim_timer *unused)
{
    (void)unused;
    uint32_t roll = sim_below(200);
    uint32_t server = sim_between(FIRST_SERVER, job.next_server - 1);
    worker_act(sim_between(1, WORKERS));
    if (roll == 0) {
        sim_tally("outages of the store");
        job.away_until = sim_now() + sim_below(500);
    } else if (roll == 1 && !gw_shard_map_drains(&job.map, server)) {
        sim_tally("drains");
        sim_require_memory(GW_PUSH(job.map.draining, server));
    } else if (roll < 5 && job.next_server < NODES - 1) {
        add_server();
    }
    if (roll && roll < 5 && sim_now() >= job.away_until)
        revise(NULL);
}

static bool is_at_rest(void)
{
    for (uint32_t id = FIRST_SERVER; id < job.next_server; id++) {
        if (is_crashed(id) && !job.is_dead[id])
            return false;
    }
    GW_EACH_OF (const gw_chain, chain, job.map.chains) {
        if (gw_chain_is_changing(chain))
            return false;
    }
    return are_workers_answered();
}

static void check_places(const gw_chain *chain, gw_plan_servers servers)
{
    uint32_t stayers = 0;
    uint32_t their_hosts = 0;
    uint32_t used_hosts = 0;
    for (const gw_plan_server *each = servers.items; each < servers.items + servers.count; each++) {
        bool drains = gw_shard_map_drains(&job.map, each->id);
        sim_require(!drains || !gw_chain_has(chain, each->id), "%u was not drained", each->id);
        stayers += !drains;
        their_hosts |= (uint32_t)!drains << each->host;
        used_hosts |= (uint32_t)gw_chain_has(chain, each->id) << each->host;
    }
    sim_require(chain->count == gw_smaller(stayers, job.map.replicas), "a tablet has %u copies",
                chain->count);
    sim_require((size_t)__builtin_popcount(used_hosts) ==
                    gw_smaller((size_t)__builtin_popcount(their_hosts), chain->count),
                "copies share a host with no need");
}

static void check_copies(uint32_t tablet, const gw_chain *chain)
{
    const cell *primary = server_cells(chain->servers[0], tablet);
    for (uint32_t i = 0; i < CELLS; i++)
        sim_require(memcmp(&primary[i].pushes, acknowledged_in(tablet, chain->generation, i),
                           sizeof(push_set)) == 0,
                    "tablet %u does not have just the pushes that were acknowledged", tablet);
    for (uint32_t i = 1; i < chain->count; i++)
        sim_require(
            memcmp(primary, server_cells(chain->servers[i], tablet), CELLS * sizeof(cell)) == 0,
            "the copies of tablet %u differ", tablet);
}

static void settle(void)
{
    job.is_calm = true;
    job.away_until = 0;
    add_server(); /* so that there is one that does not drain */
    revise(NULL);
    uint64_t limit = sim_now() + MOST_SETTLING_MS;
    for (int rests = 0; rests < 2; rests = is_at_rest() ? rests + 1 : 0) {
        sim_require(sim_now() < limit, "the job never came to rest");
        sim_run_for(rests ? 1600 : 200); /* the second outlasts any mishap */
    }
}

static void run(void)
{
    memset(&job, 0, sizeof job);
    job.next_server = FIRST_SERVER;
    job.hosts = sim_between(1, 5);
    job.per_mille = sim_between(0, 6);
    job.map.replicas = sim_chance(15) ? 1 : sim_between(2, 3);
    job.map.wanted_tablets = TABLETS;
    sim_require_memory(gw_plan_make_tablets(&job.map, 0));
    post_begin();
    workers_begin();
    for (uint32_t left = sim_between(2, 5); left; left--)
        add_server();
    revise(NULL);
    uint32_t period_ms = sim_between(1000, 5000);
    for (int i = 0; i < ACTS; i++)
        sim_after(sim_below(period_ms), (sim_timer){.ring = act});
    sim_run_for(period_ms);
    settle();
    for (uint32_t tablet = 0; tablet < TABLETS; tablet++) {
        check_places(&job.map.chains.items[tablet], list_servers((gw_plan_server[NODES]){{0}}));
        check_copies(tablet, &job.map.chains.items[tablet]);
    }
    post_end();
    servers_end();
    GW_CLEAR(job.map.chains);
    GW_CLEAR(job.map.draining);
}

int main(int argc, char **argv)
{
    return sim_run_seeds(argc, argv, run);
}
