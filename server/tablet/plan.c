#include "server/tablet/plan.h"

/* Few, since a push to a table is a call to each. */
enum { FEWEST_TABLETS = 4, TABLETS_A_SERVER = 2 };

bool gw_plan_make_tablets(gw_shard_map *map, size_t servers)
{
    size_t usual = servers * TABLETS_A_SERVER;
    usual = usual < FEWEST_TABLETS ? FEWEST_TABLETS : gw_smaller(usual, GW_MOST_TABLETS);
    size_t count = map->wanted_tablets ? map->wanted_tablets : usual;
    if (!GW_RESERVE(map->chains, count))
        return false;
    while (map->chains.count < count)
        map->chains.items[map->chains.count++] = (gw_chain){.generation = 1};
    return true;
}

static int by_id(const void *id, const void *server)
{
    uint32_t other = ((const gw_plan_server *)server)->id;
    return (*(const uint32_t *)id > other) - (*(const uint32_t *)id < other);
}

/* NULL if it is dead. */
static gw_plan_server *server_of(gw_plan_servers servers, uint32_t id)
{
    return servers.count ? bsearch(&id, servers.items, servers.count, sizeof *servers.items, by_id)
                         : NULL;
}

static void remove_at(gw_chain *chain, uint32_t place)
{
    if (place == --chain->count)
        chain->learning_since = 0;
    memmove(chain->servers + place, chain->servers + place + 1,
            (chain->count - place) * sizeof(uint32_t));
    chain->servers[chain->count] = chain->leaver = chain->heir = 0;
    chain->epoch++;
    if (!place)
        chain->term = chain->epoch;
}

static void make_primary(gw_chain *chain, uint32_t server)
{
    memmove(chain->servers + 1, chain->servers, gw_chain_find(chain, server) * sizeof(uint32_t));
    chain->servers[0] = server;
    chain->term = ++chain->epoch;
    chain->heir = 0;
}

void gw_plan_take_step(gw_chain *chain, uint32_t epoch)
{
    if (chain->epoch != epoch)
        return;
    if (chain->heir) {
        make_primary(chain, chain->heir);
    } else if (chain->learning_since) {
        chain->learning_since = 0;
        chain->epoch++;
        if (chain->leaver)
            remove_at(chain, gw_chain_find(chain, chain->leaver));
    }
}

static void drop_the_dead(gw_chain *chain, gw_plan_servers servers)
{
    bool had_copies = chain->count;
    for (uint32_t place = chain->count; place-- > 0;) {
        const gw_plan_server *server = server_of(servers, chain->servers[place]);
        if (!server || (server->is_draining && place >= gw_chain_whole_copies(chain)))
            remove_at(chain, place);
    }
    if (had_copies && !gw_chain_whole_copies(chain))
        *chain = (gw_chain){.generation = chain->generation + 1,
                            .epoch = chain->epoch + 1,
                            .term = chain->epoch + 1};
}

/* Adds a chain to the servers' loads, or with -1 takes it away. */
static void weigh(const gw_chain *chain, gw_plan_servers servers, int sign)
{
    if (!chain->count)
        return;
    for (uint32_t i = 0; i < chain->count; i++)
        server_of(servers, chain->servers[i])->copies +=
            chain->servers[i] == chain->leaver ? 0 : sign;
    uint32_t primary = chain->servers[chain->servers[0] == chain->leaver];
    server_of(servers, chain->heir ? chain->heir : primary)->primaries += sign;
}

/* The hosts of a chain's servers, but for one that may be about to leave. */
typedef struct company {
    uint64_t hosts[GW_LONGEST_CHAIN];
    size_t count;
} company;

static company company_of(const gw_chain *chain, gw_plan_servers servers, uint32_t excepted)
{
    company others = {0};
    for (uint32_t i = 0; i < chain->count; i++) {
        if (chain->servers[i] != excepted)
            others.hosts[others.count++] = server_of(servers, chain->servers[i])->host;
    }
    return others;
}

/* Of giving it a copy. Sharing a host outweighs any load. */
static int cost_of(const gw_plan_server *server, const company *others)
{
    int cost = server->copies;
    for (size_t i = 0; i < others->count; i++)
        cost += others->hosts[i] == server->host ? 2 * GW_MOST_TABLETS : 0;
    return cost;
}

/* NULL if every server has a copy or drains. */
static const gw_plan_server *cheapest(const gw_chain *chain, gw_plan_servers servers,
                                      const company *others)
{
    const gw_plan_server *best = NULL;
    for (const gw_plan_server *each = servers.items; each < servers.items + servers.count; each++) {
        if (!each->is_draining && !gw_chain_has(chain, each->id) &&
            (!best || cost_of(each, others) < cost_of(best, others)))
            best = each;
    }
    return best;
}

static void add_learner(gw_chain *chain, uint32_t learner, uint32_t leaver)
{
    chain->servers[chain->count++] = learner;
    chain->learning_since = ++chain->epoch;
    chain->leaver = leaver;
}

/* Its copies are all whole, since it is empty. */
static void place_afresh(gw_chain *chain, gw_plan_servers servers, uint32_t replicas)
{
    const gw_plan_server *primary = NULL;
    while (chain->count < replicas) {
        company others = company_of(chain, servers, 0);
        const gw_plan_server *next = cheapest(chain, servers, &others);
        if (!next)
            break;
        chain->servers[chain->count++] = next->id;
        primary = !primary || next->primaries < primary->primaries ? next : primary;
    }
    if (primary)
        make_primary(chain, primary->id);
}

static void meet_needs(gw_chain *chain, gw_plan_servers servers, uint32_t replicas)
{
    uint32_t draining = 0;
    bool has_stayer = false;
    for (uint32_t i = 0; i < chain->count; i++) {
        bool drains = server_of(servers, chain->servers[i])->is_draining;
        draining = drains ? chain->servers[i] : draining;
        has_stayer |= !drains;
    }
    if (chain->count >= replicas && !draining)
        return;
    uint32_t leaver = chain->count < replicas ? 0 : draining;
    company others = company_of(chain, servers, leaver);
    const gw_plan_server *learner = cheapest(chain, servers, &others);
    if (learner)
        add_learner(chain, learner->id, leaver);
    else if (draining && has_stayer)
        remove_at(chain, gw_chain_find(chain, draining));
}

typedef struct move {
    gw_chain *chain;
    uint32_t from, to;
    int gain; /* one of 1 would only swap two loads */
} move;

/* From the end, since a primary's leaving is the greater stir. */
static void consider_copies(gw_chain *chain, gw_plan_servers servers, move *best)
{
    for (uint32_t place = chain->count; place-- > 0;) {
        const gw_plan_server *from = server_of(servers, chain->servers[place]);
        company others = company_of(chain, servers, from->id);
        const gw_plan_server *to = cheapest(chain, servers, &others);
        int gain = to ? cost_of(from, &others) - cost_of(to, &others) : 0;
        if (to && gain > best->gain)
            *best = (move){chain, from->id, to->id, gain};
    }
}

static void consider_primaries(gw_chain *chain, gw_plan_servers servers, move *best)
{
    for (uint32_t place = 1; place < chain->count; place++) {
        const gw_plan_server *to = server_of(servers, chain->servers[place]);
        int gain = server_of(servers, chain->servers[0])->primaries - to->primaries;
        if (!to->is_draining && gain > best->gain)
            *best = (move){chain, 0, to->id, gain};
    }
}

/* The greatest gain first, so that nothing moves twice. */
static void even_out(gw_shard_map *map, gw_plan_servers servers,
                     void (*consider)(gw_chain *, gw_plan_servers, move *))
{
    for (;;) {
        move best = {.gain = 1};
        GW_EACH_OF (gw_chain, chain, map->chains) {
            if (!gw_chain_is_changing(chain))
                consider(chain, servers, &best);
        }
        if (!best.chain)
            return;
        weigh(best.chain, servers, -1);
        if (best.from) {
            add_learner(best.chain, best.to, best.from);
        } else {
            best.chain->heir = best.to;
            best.chain->epoch++;
        }
        weigh(best.chain, servers, 1);
    }
}

static bool is_copying(const gw_shard_map *map)
{
    GW_EACH_OF (const gw_chain, chain, map->chains) {
        if (chain->learning_since)
            return true;
    }
    return false;
}

void gw_plan_revise(gw_shard_map *map, gw_plan_servers servers)
{
    for (size_t i = map->draining.count; i-- > 0;) {
        if (!server_of(servers, map->draining.items[i]))
            GW_REMOVE_AT(map->draining, i);
    }
    for (gw_plan_server *each = servers.items; each < servers.items + servers.count; each++) {
        each->is_draining = gw_shard_map_drains(map, each->id);
        each->copies = each->primaries = 0;
    }
    GW_EACH_OF (gw_chain, chain, map->chains) {
        drop_the_dead(chain, servers);
        weigh(chain, servers, 1);
    }
    GW_EACH_OF (gw_chain, chain, map->chains) {
        weigh(chain, servers, -1);
        if (!chain->count)
            place_afresh(chain, servers, map->replicas);
        for (uint32_t epoch = 0;
             chain->count && !gw_chain_is_changing(chain) && epoch != chain->epoch;) {
            epoch = chain->epoch;
            meet_needs(chain, servers, map->replicas);
        }
        weigh(chain, servers, 1);
    }
    /* Only from rest, when every chain is there to choose from. */
    if (!is_copying(map))
        even_out(map, servers, consider_copies);
    if (!is_copying(map))
        even_out(map, servers, consider_primaries);
}
