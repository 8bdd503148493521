#include "tests/support/fleet.h"

#include "proto/rpc/node.h"
#include "tests/support/counting.h"

#include <signal.h>

server start_server(host where, const char *flags, ...)
{
    static int started;
    char given[512];
    va_list arguments;
    va_start(arguments, flags);
    vsnprintf(given, sizeof given, flags, arguments);
    va_end(arguments);
    server added;
    snprintf(added.name, sizeof added.name, "s%d", started++);
    added.running = adopt_first_node(
        where == HOME ? start_command("exec gradwire serve --name %s %s", added.name, given)
                      : start_on(where, "gradwire serve --name %s %s", added.name, given));
    return added;
}

void kill_server(server *victim)
{
    kill(victim->running->process, SIGKILL);
    assert_int_equal(finish_command(victim->running), 128 + SIGKILL);
}

static size_t index_of(gw_node *node, uint32_t id, const server *servers, size_t count)
{
    size_t index = 0;
    while (index < count && strcmp(gw_node_name_of(node, id), servers[index].name) != 0)
        index++;
    return index;
}

bool is_settled(gw_scope *parent, const server *servers, size_t count)
{
    gw_scope *scope = gw_scope_nest(parent, NULL);
    const gw_shard_map *map = gw_atlas_map(scope);
    assert_non_null(map);
    bool is = map->chains.count > 0;
    uint32_t used = 0;
    GW_EACH_OF (const gw_chain, chain, map->chains) {
        is = is && !gw_chain_is_changing(chain) && chain->count == gw_smaller(count, map->replicas);
        for (uint32_t i = 0; i < chain->count; i++)
            used |= 1U << index_of(scope->node, chain->servers[i], servers, count);
    }
    assert_ok(gw_scope_end(scope));
    return is && used == (1U << count) - 1;
}

size_t head_among(gw_scope *scope, const server *servers, size_t count)
{
    size_t index;
    assert_eventually((index = index_of(scope->node, scope->node->head, servers, count)) < count);
    return index;
}

void kill_in_turn(gw_scope *scope, server servers[3], const char *store, int rounds, bool has_hosts)
{
    unsigned seed = 1;
    for (int round = 0; round < rounds; round++) {
        assert_eventually(is_settled(scope, servers, 3));
        sleep_ms(rand_r(&seed) % 100);
        size_t victim = round % 3 ? (size_t)rand_r(&seed) % 3 : head_among(scope, servers, 3);
        kill_server(&servers[victim]);
        sleep_ms(rand_r(&seed) % 2 ? 0 : rand_r(&seed) % 400); /* so it joins at every stage */
        servers[victim] =
            start_server(has_hosts ? ALPHA + (host)victim : HOME, "--store %s", store);
        assert_counting_goes_on();
    }
    assert_eventually(is_settled(scope, servers, 3));
}

void cut_off_and_replace(gw_scope *scope, server servers[3], const char *store, size_t victim,
                         bool spares_etcd)
{
    host where = ALPHA + (host)victim;
    server others[] = {servers[(victim + 1) % 3], servers[(victim + 2) % 3]};
    assert_eventually(is_settled(scope, servers, 3));
    cut_off(where, spares_etcd);
    assert_eventually(is_settled(scope, others, 2));
    assert_counting_goes_on();
    remove_firewall(where);
    assert_int_equal(finish_command(servers[victim].running), 1);
    assert_contains(output_of(servers[victim].running), "declared dead");
    servers[victim] = start_server(where, "--store %s", store);
}
