/* What each node sends and keeps open as a job with two replicas grows. The workers are nodes of
 * this process, and take turns at a lookup and a push of 4,096 rows of 64 floats. */
#include "proto/rpc/call.h"
#include "tests/support/fleet.h"
#include "tests/support/parameters.h"

#include <sys/resource.h>

enum { MOST_SERVERS = 16, MOST_WORKERS = 64, STEPS = 256, IDS = 4096, WIDTH = 64, IDLE_MS = 3000 };

/* Means for each node of a kind. */
typedef struct traffic {
    double packets, bytes, connections;
} traffic;

typedef struct census {
    traffic by_role[GW_ROLE_COUNT];
} census;

static census take_census(gw_scope *scope)
{
    census all = {0};
    gw_member_list living = gw_node_list_living(scope);
    for (size_t i = 0; i < living.count; i++) {
        const gw_member *member = living.items[i];
        gw_value *counters = gw_call(scope, member->name, "gw.counters", GW_NO_ARGS);
        double share = 1.0 / gw_node_count(scope->node, member->role);
        traffic *sum = &all.by_role[member->role];
        sum->packets += share * gw_as_float(scope, gw_get(scope, counters, "packets_sent"));
        sum->bytes += share * gw_as_float(scope, gw_get(scope, counters, "bytes_sent"));
        sum->connections += share * gw_as_float(scope, gw_get(scope, counters, "connections"));
    }
    return all;
}

static traffic between(census before, census after, gw_role role, double divisor)
{
    return (traffic){(after.by_role[role].packets - before.by_role[role].packets) / divisor,
                     (after.by_role[role].bytes - before.by_role[role].bytes) / divisor,
                     after.by_role[role].connections};
}

static void take_step(gw_scope *worker, gw_value *table, int step)
{
    gw_scope *scope = gw_scope_nest(worker, NULL);
    gw_value *ids = ids_from(scope, (int64_t)(step % 4) * IDS, IDS);
    gw_push(scope, table, gw_keyed(scope, ids, gw_lookup(scope, table, ids, NULL)));
    assert_ok(gw_scope_end(scope));
}

static void measure(int server_count, int worker_count)
{
    gw_scope *head = enter_job(GW_NODE_OPTIONS(.role = GW_ROLE_TOOL, .replicas = 2));
    const char *address = gw_node_address(head->node);
    gw_scope *workers[MOST_WORKERS];
    gw_value *tables[MOST_WORKERS];
    for (int i = 0; i < server_count; i++)
        start_server(HOME, "--join %s", address);
    for (int i = 0; i < worker_count; i++) {
        workers[i] = gw_scope_begin(joined(&GW_NODE_OPTIONS(.join = address)), NULL);
        tables[i] = gw_table(workers[i], "t",
                             &GW_TABLE_OPTIONS(.width = WIDTH, .optimizer = sgd(workers[i], 0.1)));
        for (int step = 0; step < 4; step++)
            take_step(workers[i], tables[i], step);
    }
    census start = take_census(head);
    for (int step = 0; step < STEPS; step++)
        take_step(workers[step % worker_count], tables[step % worker_count], step);
    census busy = take_census(head);
    sleep_ms(IDLE_MS);
    census idle = take_census(head);

    traffic worker = between(start, busy, GW_ROLE_WORKER, (double)STEPS / worker_count);
    traffic serving = between(start, busy, GW_ROLE_SERVER, STEPS);
    traffic idle_worker = between(busy, idle, GW_ROLE_WORKER, IDLE_MS / 1000.0);
    traffic idle_head = between(busy, idle, GW_ROLE_TOOL, IDLE_MS / 1000.0);
    print_message("| %d | %d | %.0f | %.0f | %.1f | %.0f | %.0f | %.0f | %.0f | %.0f | %.0f |\n",
                  server_count, worker_count, worker.packets, worker.bytes / 1024, serving.packets,
                  serving.bytes / 1024, worker.connections, serving.connections,
                  idle_head.connections, idle_worker.packets, idle_head.packets);
    assert_true(worker.connections < server_count + 1.5);
    assert_true(serving.connections < worker_count + server_count + 0.5);
    assert_true(idle_worker.packets < 14 + server_count);
    assert_true(idle_head.packets < 14 * (worker_count + server_count));

    for (int i = 0; i < worker_count; i++) {
        gw_node *node = workers[i]->node;
        assert_ok(gw_scope_end(workers[i]));
        assert_ok(gw_node_close(node));
    }
    leave_job();
    abandon_job(NULL);
}

static void neither_heartbeats_nor_connections_grow_with_the_square_of_the_workers(void **state)
{
    (void)state;
    print_message(
        "Servers, workers; for each step, packets and KiB from its worker and from each server;\n"
        "connections of a worker, a server and the head; idle packets a second from a worker and "
        "the head\n");
    for (int servers = 2; servers <= MOST_SERVERS; servers *= 2) {
        measure(servers, 2);
        if (servers == 2 || servers == MOST_SERVERS) {
            measure(servers, 16);
            measure(servers, MOST_WORKERS);
        }
    }
}

int main(void)
{
    enter_sandbox();
    setenv("GRADWIRE_LINK", "tcp", true);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    const struct CMUnitTest tests[] = {
        job_test(neither_heartbeats_nor_connections_grow_with_the_square_of_the_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
