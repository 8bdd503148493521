/* The shard map of jobs larger than a test could start. */
#include "server/tablet/plan.h"
#include "tests/support/check.h"

enum { SERVERS = 200, SERVERS_A_HOST = 4, REPLICAS = 2 };

static gw_plan_server all[SERVERS + 1];

/* With the servers from `first` up to `end`. Gives how many copies it has had to make. */
static size_t settle(gw_shard_map *map, size_t first, size_t end)
{
    for (size_t i = 0; i <= SERVERS; i++)
        all[i] = (gw_plan_server){.id = (uint32_t)i + 1, .host = i / SERVERS_A_HOST};
    size_t copied = 0;
    for (bool is_changing = true; is_changing;) {
        gw_plan_revise(map, (gw_plan_servers){end - first, all + first});
        is_changing = false;
        GW_EACH_OF (gw_chain, chain, map->chains) {
            is_changing |= gw_chain_is_changing(chain);
            copied += chain->learning_since != 0;
            gw_plan_take_step(chain, chain->epoch);
        }
    }
    GW_EACH_OF (const gw_chain, chain, map->chains) {
        assert_int_equal(chain->generation, 1);
        assert_int_equal(chain->count, REPLICAS);
        assert_int_not_equal(all[chain->servers[0] - 1].host, all[chain->servers[1] - 1].host);
    }
    size_t mean = map->chains.count * REPLICAS / (end - first);
    for (size_t i = first; i < end; i++) {
        assert_in_range(gw_shard_map_copies_on(map, all[i].id), mean, mean + 1);
        assert_in_range(all[i].primaries, 1, mean / REPLICAS + 2);
    }
    return copied;
}

TEST(copies_are_spread_evenly_and_only_those_move_that_must)
{
    gw_shard_map *map = gw_shard_map_create(scope);
    map->replicas = REPLICAS;
    assert_true(gw_plan_make_tablets(map, SERVERS));
    assert_int_equal(settle(map, 0, SERVERS), 0);
    size_t copied = settle(map, 0, SERVERS + 1);
    assert_int_equal(copied, gw_shard_map_copies_on(map, SERVERS + 1));
    size_t lost = 0;
    for (uint32_t id = 1; id <= SERVERS_A_HOST; id++)
        lost += gw_shard_map_copies_on(map, id);
    assert_int_equal(settle(map, SERVERS_A_HOST, SERVERS + 1), lost);
}

TEST(a_malformed_chain_is_refused)
{
    const gw_chain chains[] = {
        {.generation = 0, .servers = {1}, .count = 1},
        {.generation = 1, .servers = {1, 1}, .count = 2},
        {.generation = 1, .servers = {0}, .count = 1},
        {.generation = 1, .learning_since = 1, .servers = {1}, .count = 1},
        {.generation = 1, .heir = 2, .servers = {1}, .count = 1},
        {.generation = 1, .leaver = 2, .servers = {1}, .count = 1},
    };
    for (size_t i = 0; i < GW_COUNT_OF(chains); i++)
        assert_fails(GW_ERR_INVALID, "malformed",
                     gw_chain_from_value(trial, gw_chain_to_value(trial, &chains[i])));
    const uint32_t words[] = {1, 1, 1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    const size_t lengths[] = {0, 20, 25, sizeof words};
    for (size_t i = 0; i < GW_COUNT_OF(lengths); i++)
        assert_fails(GW_ERR_INVALID, "malformed",
                     gw_chain_from_value(trial, gw_bytes(trial, words, lengths[i])));
    assert_int_equal(gw_chain_from_value(scope, gw_bytes(scope, words, sizeof words - 4)).count, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_are_spread_evenly_and_only_those_move_that_must),
        cmocka_unit_test(a_malformed_chain_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
