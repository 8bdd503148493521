#include "cli/status/status.h"

#include "cli/table.h"
#include "train/atlas.h"

#include <gradwire/parameter.h>
#include <math.h>

/* What one node said, now and a moment ago. The earlier ones are NULL if it was not there. */
typedef struct change {
    gw_scope *scope;
    const gw_node_report *before, *now;
    double seconds;
} change;

static gw_value *rate_of(const change *node, double before, double now)
{
    return gw_float(node->scope, node->seconds > 0 ? fmax(now - before, 0) / node->seconds : 0);
}

/* 0 if the map is NULL. */
static double number_if_any(gw_scope *scope, const gw_value *map, const char *key)
{
    return map ? gw_number_in(scope, map, key) : 0;
}

static void copy_fields(gw_row *to, const gw_value *from, const char *const *keys)
{
    for (; *keys; keys++)
        gw_row_put(to, *keys, gw_get(to->scope, from, *keys));
}

#define COPY_FIELDS(to, from, ...) copy_fields(to, from, (const char *[]){__VA_ARGS__, NULL})

typedef struct times {
    double before, now; /* how many */
    gw_value *percentiles;
} times;

/* The percentiles are of those since `before`, or if there were none then of all. */
static times read_times(gw_scope *scope, gw_value *before, gw_value *now)
{
    static const struct {
        const char *name;
        double share;
    } ranks[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}};
    gw_histogram all = {0};
    gw_histogram_merge(scope, &all, now, 1);
    gw_histogram lately = all;
    if (before)
        gw_histogram_merge(scope, &lately, before, -1);
    int64_t recent = gw_histogram_count(&lately);
    gw_row row = {.scope = scope};
    for (size_t i = 0; i < GW_COUNT_OF(ranks); i++) {
        gw_time time = gw_histogram_percentile(recent > 0 ? &lately : &all, ranks[i].share);
        gw_row_put(&row, ranks[i].name, gw_float(scope, (double)time / GW_MILLISECOND));
    }
    int64_t count = gw_histogram_count(&all);
    return (times){(double)(count - recent), (double)count, gw_map(scope, gw_row_args(&row))};
}

static gw_value *earlier(const change *node, const char *key)
{
    return node->before ? gw_get(node->scope, node->before->status, key) : NULL;
}

static void add_functions(gw_row *row, const change *node)
{
    gw_scope *scope = node->scope;
    gw_args all = gw_items(scope, gw_get(scope, node->now->status, "functions"));
    gw_row functions = {.scope = scope};
    times total = {0};
    for (size_t i = 0; i + 1 < all.count; i += 2) {
        const char *name = gw_string_arg(scope, all, i);
        if (strcmp(name, "gw.parameter.survey") == 0)
            continue;
        gw_value *was = gw_get_if_there(earlier(node, "functions"), name);
        times parts[2];
        for (size_t k = 0; k < GW_COUNT_OF(parts); k++)
            parts[k] = read_times(scope, was ? gw_arg(scope, gw_items(scope, was), k) : NULL,
                                  gw_arg(scope, gw_list_arg(scope, all, i + 1), k));
        gw_row function = {.scope = scope};
        gw_row_put(&function, "name", all.items[i]);
        gw_row_put(&function, "calls", gw_int(scope, (int64_t)parts[1].now));
        gw_row_put(&function, "calls_per_second", rate_of(node, parts[1].before, parts[1].now));
        gw_row_put(&function, "queue_ms", parts[0].percentiles);
        gw_row_put(&function, "run_ms", parts[1].percentiles);
        gw_row_add(&functions, gw_map(scope, gw_row_args(&function)));
        total.before += parts[1].before;
        total.now += parts[1].now;
    }
    gw_row_put(row, "calls_per_second", rate_of(node, total.before, total.now));
    gw_row_put(row, "functions", gw_list(scope, gw_row_args(&functions)));
}

static gw_value *describe_node(const change *node)
{
    gw_scope *scope = node->scope;
    const gw_member *member = node->now->member;
    const gw_value *status = node->now->status;
    gw_row row = {.scope = scope};
    gw_row_put(&row, "name", gw_string(scope, member->name));
    gw_row_put(&row, "role", gw_string(scope, gw_role_name(member->role)));
    gw_row_put(&row, "rank", gw_int(scope, member->rank));
    gw_row_put(&row, "address", gw_string(scope, member->address.text));
    gw_row_put(&row, "answers", gw_bool(scope, status));
    gw_row_put(&row, "trouble",
               node->now->trouble ? gw_string(scope, node->now->trouble) : gw_nil(scope));
    if (!status)
        return gw_map(scope, gw_row_args(&row));
    COPY_FIELDS(&row, status, "host", "pid", "version", "seconds", "resident_bytes",
                "parameter_limit_bytes", "counters", "claims", "contexts");
    times steps =
        read_times(scope, earlier(node, "step_times"), gw_get(scope, status, "step_times"));
    gw_row_put(&row, "steps", gw_int(scope, (int64_t)steps.now));
    gw_row_put(&row, "steps_per_second", rate_of(node, steps.before, steps.now));
    gw_row_put(&row, "step_ms", steps.percentiles);
    gw_row_put(&row, "sent_bytes_per_second",
               rate_of(node, number_if_any(scope, earlier(node, "counters"), "bytes_sent"),
                       gw_number_in(scope, gw_get(scope, status, "counters"), "bytes_sent")));
    add_functions(&row, node);
    return gw_map(scope, gw_row_args(&row));
}

static const char *name_of(gw_scope *scope, const gw_value *map)
{
    return gw_as_string(scope, gw_get(scope, map, "name"));
}

/* Things seldom change places, so it looks at `likely` first. */
static const gw_value *namesake(gw_scope *scope, gw_args maps, const gw_value *map, size_t likely)
{
    for (size_t i = 0; i < maps.count; i++) {
        const gw_value *each = maps.items[(likely + i) % maps.count];
        if (strcmp(name_of(scope, each), name_of(scope, map)) == 0)
            return each;
    }
    return NULL;
}

/* Pushes that followed a pull, and the updates between the two: in all, and lately. */
typedef struct staleness {
    double pushes, updates, recent_pushes, recent_updates;
} staleness;

static gw_value *mean_of(gw_scope *scope, staleness of)
{
    return of.recent_pushes > 0 ? gw_float(scope, of.recent_updates / of.recent_pushes)
           : of.pushes > 0      ? gw_float(scope, of.updates / of.pushes)
                                : gw_nil(scope);
}

static double progress_of(gw_scope *scope, const gw_value *member)
{
    bool has_rounds = gw_kind_of(gw_get(scope, member, "round")) != GW_NIL;
    return gw_number_in(scope, member, has_rounds ? "round" : "pushes");
}

static void add_members(gw_row *row, const change *server, const gw_value *before,
                        const gw_value *now)
{
    gw_scope *scope = server->scope;
    gw_args members = gw_list_in(scope, now, "members");
    gw_args earlier_members = before ? gw_list_in(scope, before, "members") : GW_NO_ARGS;
    double most = 0;
    for (size_t i = 0; i < members.count; i++)
        most = fmax(most, progress_of(scope, members.items[i]));
    gw_row described = {.scope = scope};
    staleness total = {0};
    gw_value *laggard = gw_nil(scope);
    double lag = 0;
    for (size_t i = 0; i < members.count; i++) {
        const gw_value *member = members.items[i];
        const gw_value *was = namesake(scope, earlier_members, member, i);
        staleness own = {gw_number_in(scope, member, "informed_pushes"),
                         .updates = gw_number_in(scope, member, "missed_updates")};
        own.recent_pushes = own.pushes - number_if_any(scope, was, "informed_pushes");
        own.recent_updates = own.updates - number_if_any(scope, was, "missed_updates");
        total = (staleness){total.pushes + own.pushes, total.updates + own.updates,
                            total.recent_pushes + own.recent_pushes,
                            total.recent_updates + own.recent_updates};
        double behind = most - progress_of(scope, member);
        laggard = behind > lag ? gw_get(scope, member, "name") : laggard;
        lag = fmax(lag, behind);
        gw_row each = {.scope = scope};
        COPY_FIELDS(&each, member, "name", "pushes", "round");
        gw_row_put(&each, "pushes_per_second",
                   rate_of(server, number_if_any(scope, was, "pushes"),
                           gw_number_in(scope, member, "pushes")));
        gw_row_put(&each, "behind", gw_int(scope, (int64_t)behind));
        gw_row_put(&each, "staleness", mean_of(scope, own));
        gw_row_add(&described, gw_map(scope, gw_row_args(&each)));
    }
    gw_row_put(row, "staleness", mean_of(scope, total));
    gw_row_put(row, "laggard", laggard);
    gw_row_put(row, "lag", gw_int(scope, (int64_t)lag));
    gw_row_put(row, "members", gw_list(scope, gw_row_args(&described)));
}

/* What one server has of one parameter. */
typedef struct share {
    const change *server;
    const char *name;
    size_t index;
} share;

static int by_name(const void *a, const void *b)
{
    const share *first = a;
    const share *second = b;
    int order = strcmp(first->name, second->name);
    return order ? order : (first->server > second->server) - (first->server < second->server);
}

static gw_value *describe_parameter(gw_scope *scope, const share *shares, size_t count)
{
    static const char *const modes[] = {[GW_ASYNCHRONOUS] = "asynchronous",
                                        [GW_SYNCHRONOUS] = "synchronous",
                                        [GW_BOUNDED_STALENESS] = "bounded"};
    const gw_value *any = shares->server->now->parameters.items[shares->index];
    gw_row row = {.scope = scope};
    COPY_FIELDS(&row, any, "name", "is_table", "dtype");
    gw_row_put(
        &row, "consistency",
        gw_string(scope, modes[gw_int_in(scope, any, "consistency", 0, GW_BOUNDED_STALENESS)]));
    gw_row servers = {.scope = scope};
    double rows = 0;
    double bytes = 0;
    for (const share *each = shares; each < shares + count; each++) {
        const change *server = each->server;
        const gw_value *now = server->now->parameters.items[each->index];
        rows += gw_number_in(scope, now, "rows");
        bytes += gw_number_in(scope, now, "bytes");
        gw_row_put(&servers, server->now->member->name, gw_get(scope, now, "bytes"));
        if (!gw_get_if_there(now, "steps"))
            continue;
        const gw_value *before =
            server->before ? namesake(scope, server->before->parameters, now, each->index) : NULL;
        before = gw_get_if_there(before, "steps") ? before : now;
        COPY_FIELDS(&row, now, "steps", "optimizer", "learning_rate");
        gw_row_put(&row, "steps_per_second",
                   rate_of(server, gw_number_in(scope, before, "steps"),
                           gw_number_in(scope, now, "steps")));
        add_members(&row, server, before, now);
    }
    gw_value *shape = gw_get(scope, any, "shape");
    if (gw_as_bool(scope, gw_get(scope, any, "is_table")))
        shape = gw_list(
            scope, GW_ARGS(gw_int(scope, (int64_t)rows), gw_arg(scope, gw_items(scope, shape), 1)));
    gw_row_put(&row, "shape", shape);
    gw_row_put(&row, "bytes", gw_int(scope, (int64_t)bytes));
    gw_row_put(&row, "servers", gw_map(scope, gw_row_args(&servers)));
    return gw_map(scope, gw_row_args(&row));
}

static gw_value *list_parameters(gw_scope *scope, const change *nodes, size_t node_count)
{
    size_t count = 0;
    for (size_t i = 0; i < node_count; i++)
        count += nodes[i].now->parameters.count;
    share *shares = gw_scope_allocate(scope, count, sizeof *shares);
    if (!shares)
        return NULL;
    for (size_t i = 0, filled = 0; i < node_count; i++) {
        gw_args parameters = nodes[i].now->parameters;
        for (size_t k = 0; k < parameters.count; k++)
            shares[filled++] = (share){&nodes[i], name_of(scope, parameters.items[k]), k};
    }
    qsort(shares, count, sizeof *shares, by_name);
    gw_row all = {.scope = scope};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(shares[end].name, shares[first].name) == 0)
            end++;
        gw_row_add(&all, describe_parameter(scope, shares + first, end - first));
    }
    return gw_list(scope, gw_row_args(&all));
}

static gw_value *describe_tablet(gw_scope *scope, const gw_chain *chain)
{
    gw_row copies = {.scope = scope};
    gw_value *learner = gw_nil(scope);
    for (uint32_t i = 0; i < chain->count; i++) {
        gw_value *name = gw_string(scope, gw_node_name_of(scope->node, chain->servers[i]));
        if (i < gw_chain_whole_copies(chain))
            gw_row_add(&copies, name);
        else
            learner = name;
    }
    gw_row row = {.scope = scope};
    gw_row_put(&row, "copies", gw_list(scope, gw_row_args(&copies)));
    gw_row_put(&row, "learner", learner);
    gw_row_put(&row, "is_changing", gw_bool(scope, gw_chain_is_changing(chain)));
    gw_row_put(&row, "losses", gw_int(scope, chain->generation - 1));
    return gw_map(scope, gw_row_args(&row));
}

static void add_shard_map(gw_row *row)
{
    gw_scope *scope = row->scope;
    const gw_shard_map *map = gw_atlas_map(scope);
    gw_row tablets = {.scope = scope};
    for (size_t i = 0; map && i < map->chains.count; i++)
        gw_row_add(&tablets, describe_tablet(scope, &map->chains.items[i]));
    gw_row draining = {.scope = scope};
    for (size_t i = 0; map && i < map->draining.count; i++)
        gw_row_add(&draining,
                   gw_string(scope, gw_node_name_of(scope->node, map->draining.items[i])));
    gw_row_put(row, "draining", gw_list(scope, gw_row_args(&draining)));
    gw_row_put(row, "head", gw_string(scope, gw_node_name_of(scope->node, scope->node->head)));
    gw_row_put(row, "replicas", map ? gw_int(scope, map->replicas) : gw_nil(scope));
    gw_row_put(row, "tablets", gw_list(scope, gw_row_args(&tablets)));
}

gw_value *gw_job_overview(gw_scope *scope, gw_survey before, gw_survey now)
{
    change *changes = gw_scope_allocate(scope, now.count, sizeof *changes);
    if (!changes)
        return NULL;
    gw_row nodes = {.scope = scope};
    for (size_t i = 0; i < now.count; i++) {
        change *node = &changes[i];
        *node = (change){scope, .now = &now.items[i]};
        for (size_t k = 0; k < before.count; k++) {
            if (before.items[k].member == node->now->member && before.items[k].status)
                node->before = &before.items[k];
        }
        node->seconds = number_if_any(scope, node->now->status, "seconds") -
                        (node->before ? gw_number_in(scope, node->before->status, "seconds") : 0);
        gw_row_add(&nodes, describe_node(node));
    }
    gw_row row = {.scope = scope};
    gw_row_put(&row, "nodes", gw_list(scope, gw_row_args(&nodes)));
    gw_row_put(&row, "parameters", list_parameters(scope, changes, now.count));
    add_shard_map(&row);
    gw_add_waits(&row, now);
    return gw_map(scope, gw_row_args(&row));
}
