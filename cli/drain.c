#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/visit.h"
#include "io/storage/etcd.h"
#include "proto/rpc/call.h"
#include "proto/store/membership.h"
#include "train/atlas.h"
#include "train/messages.h"

#include <stdio.h>

enum { POLL_MS = 20 };

static size_t count_stayers(gw_scope *scope, const gw_shard_map *map, uint32_t leaver)
{
    gw_member_list living = gw_node_list_living(scope);
    size_t count = 0;
    for (size_t i = 0; i < living.count; i++)
        count += living.items[i]->role == GW_ROLE_SERVER && living.items[i]->id != leaver &&
                 !gw_shard_map_drains(map, living.items[i]->id);
    return count;
}

static void check(gw_scope *scope, const gw_member *server)
{
    const gw_shard_map *map = gw_atlas_map(scope);
    if (server->role != GW_ROLE_SERVER || gw_node_is_gone(scope->node, server->id))
        gw_fail(scope, GW_ERR_INVALID, "it is not one of the job's servers");
    if (!map) {
        gw_fail(scope, GW_ERR_INVALID,
                "parameters move only in a job that was started with --replicas or --store");
        return;
    }
    size_t stayers = count_stayers(scope, map, server->id);
    if (!stayers)
        gw_fail(scope, GW_ERR_INVALID, "no other server is there to take its parameters");
    else if (stayers < map->replicas && gw_ok(scope))
        gw_remark("that leaves %zu server%s for %u replicas", stayers, stayers == 1 ? "" : "s",
                  (unsigned)map->replicas);
}

/* It asks again and again, since the head may change meanwhile. */
static bool is_empty(gw_scope *parent, const gw_member *server)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    const gw_shard_map *map = gw_shard_map_from_value(
        &scope, gw_call_head(&scope, GW_SHARDS_DRAIN, GW_ARGS(gw_int(&scope, server->id))));
    bool is_done =
        map && gw_shard_map_drains(map, server->id) && !gw_shard_map_copies_on(map, server->id);
    if (map && !is_done && gw_node_is_gone(scope.node, server->id))
        gw_fail(&scope, GW_ERR_PEER_LOST, "it died meanwhile");
    else if (map && !is_done && !count_stayers(&scope, map, server->id))
        gw_fail(&scope, GW_ERR_PEER_LOST, "the other servers have gone meanwhile");
    gw_scope_leave_child(&scope, parent, NULL);
    return is_done;
}

static void drain(gw_scope *scope, const char *name)
{
    gw_node *node = scope->node;
    const gw_member *server = gw_node_member(node, gw_node_find(scope, name));
    if (!server || !gw_ok(scope))
        return;
    check(scope, server);
    while (gw_ok(scope) && !is_empty(scope, server))
        gw_pool_pause(scope, POLL_MS);
    bool is_needed = server->id == node->head && !gw_head_has_successor(node);
    if (!is_needed && gw_ok(scope))
        gw_notify_promptly(scope, server->id, GW_STOP_WAITING, GW_NO_ARGS);
    for (gw_time limit = gw_call_deadline(scope);
         !is_needed && !gw_node_is_gone(node, server->id) && gw_pool_pause(scope, POLL_MS);) {
        if (gw_now() >= limit)
            gw_fail(scope, GW_ERR_TIMEOUT, "it has no parameters any more, but has not stopped");
    }
    if (gw_ok(scope))
        printf("%s is drained, and %s\n", name,
               is_needed ? "runs on because the job needs its first node" : "has stopped");
}

int gw_command_drain(int argc, char **argv)
{
    bool encrypt = false;
    const gw_flag flags[] = {GW_ENCRYPT_FLAG(&encrypt), {0}};
    const gw_usage usage = {
        .synopsis = "HOST:PORT [NAME]",
        .summary = "Moves the parameters of the server at that address, or of the one with that\n"
                   "name, to the job's other servers while training goes on. Then it stops it.",
        .flags = flags,
    };
    int first_word = gw_parse_flags(argc, argv, &usage);
    int words = argc - first_word;
    if (words < 1 || words > 2)
        gw_misuse(argv[0], "give the server's HOST:PORT, or any member's and the server's name");
    if (words == 1 && gw_is_etcd_uri(argv[first_word]))
        gw_misuse(argv[0], "after a store's address, give the server's name");
    const char *host;
    gw_node *node = gw_visit(argv[first_word], encrypt, &host);
    if (!node)
        return EXIT_FAILURE;
    const char *name = words == 2 ? argv[first_word + 1] : host;
    gw_scope *scope = gw_scope_begin(node, NULL);
    if (scope) {
        drain(scope, name);
        gw_error_locate(&scope->error, "cannot drain %s", name);
    }
    int status = gw_conclude(scope);
    gw_node_close(node);
    return status;
}
