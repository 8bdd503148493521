/* A job's overview, for people. */
#include "cli/status/status.h"

#include "cli/table.h"

#include <stdio.h>

enum { SHOWN_PARAMETERS = 40, SHOWN_FUNCTIONS = 12, SHOWN_NAMES = 8 };

#define TEXT(map, key) gw_text_in(scope, map, key)
#define NUMBER(map, key) gw_number_in(scope, map, key)
#define COUNT(map, key) gw_show_count(scope, NUMBER(map, key))
#define BYTES(map, key) gw_show_bytes(scope, NUMBER(map, key))
#define PERCENTILE(map, key, rank)                                                                 \
    gw_show_milliseconds(scope, NUMBER(gw_get(scope, map, key), rank))

static bool has(const gw_value *map, const char *key)
{
    return gw_kind_of(gw_get_if_there(map, key)) != GW_NIL;
}

static void print_nodes(gw_scope *scope, gw_args nodes)
{
    gw_text_table table = {scope, .alignment = "lllrrrrrrrr"};
    GW_TABLE_ROW(&table, "node", "role", "address", "memory", "steps/s", "step p50", "p99",
                 "calls/s", "sent/s", "queued", "running");
    for (size_t i = 0; i < nodes.count; i++) {
        const gw_value *node = nodes.items[i];
        const gw_value *counters = gw_get_if_there(node, "counters");
        if (!counters) {
            GW_TABLE_ROW(&table, TEXT(node, "name"), TEXT(node, "role"), TEXT(node, "address"), "?",
                         "", "", "", "", "", "", "");
            continue;
        }
        bool steps = NUMBER(node, "steps") > 0;
        GW_TABLE_ROW(&table, TEXT(node, "name"), TEXT(node, "role"), TEXT(node, "address"),
                     BYTES(node, "resident_bytes"), steps ? COUNT(node, "steps_per_second") : "",
                     steps ? PERCENTILE(node, "step_ms", "p50") : "",
                     steps ? PERCENTILE(node, "step_ms", "p99") : "",
                     COUNT(node, "calls_per_second"), BYTES(node, "sent_bytes_per_second"),
                     gw_show_count(scope, NUMBER(counters, "queued_tasks") +
                                              NUMBER(counters, "waiting_callers")),
                     COUNT(counters, "running_tasks"));
    }
    gw_text_table_print(&table, "");
}

static void print_troubles(gw_scope *scope, gw_args nodes)
{
    for (size_t i = 0; i < nodes.count; i++) {
        const gw_value *node = nodes.items[i];
        if (has(node, "trouble"))
            printf("%s %s: %s\n", TEXT(node, "name"),
                   has(node, "counters") ? "is too busy to list its parameters" : "does not answer",
                   TEXT(node, "trouble"));
    }
}

static const char *join(gw_scope *scope, gw_args values, const char *between, size_t most)
{
    const char *text = "";
    for (size_t i = 0; i < gw_smaller(values.count, most); i++)
        text = gw_scope_print(
            scope, "%s%s%s", text, i ? between : "",
            gw_kind_of(values.items[i]) == GW_STRING
                ? gw_printable(scope, gw_string_arg(scope, values, i))
                : gw_scope_print(scope, "%.0f", gw_as_float(scope, values.items[i])));
    return values.count > most ? gw_scope_print(scope, "%s and %zu more", text, values.count - most)
                               : text;
}

static void print_parameters(gw_scope *scope, gw_args parameters)
{
    if (!parameters.count)
        return;
    gw_text_table table = {scope, .alignment = "lllrrrlrl"};
    GW_TABLE_ROW(&table, "parameter", "shape", "mode", "memory", "steps", "steps/s", "optimizer",
                 "staleness", "lagging");
    for (size_t i = 0; i < gw_smaller(parameters.count, SHOWN_PARAMETERS); i++) {
        const gw_value *each = parameters.items[i];
        bool is_table = gw_as_bool(scope, gw_get(scope, each, "is_table"));
        GW_TABLE_ROW(
            &table, TEXT(each, "name"),
            gw_scope_print(scope, "%s[%s]%s", TEXT(each, "dtype"),
                           join(scope, gw_list_in(scope, each, "shape"), ", ", SIZE_MAX),
                           is_table ? " table" : ""),
            TEXT(each, "consistency"), BYTES(each, "bytes"),
            has(each, "steps") ? COUNT(each, "steps") : "?",
            has(each, "steps") ? COUNT(each, "steps_per_second") : "",
            has(each, "optimizer") ? gw_scope_print(scope, "%s at %.3g", TEXT(each, "optimizer"),
                                                    NUMBER(each, "learning_rate"))
            : has(each, "steps")   ? "frozen"
                                   : "",
            has(each, "staleness") ? gw_scope_print(scope, "%.1f", NUMBER(each, "staleness")) : "",
            has(each, "laggard")
                ? gw_scope_print(scope, "%s by %s", TEXT(each, "laggard"), COUNT(each, "lag"))
                : "");
    }
    putchar('\n');
    gw_text_table_print(&table, "");
    if (parameters.count > SHOWN_PARAMETERS)
        printf("and %zu more, which --json lists\n", parameters.count - SHOWN_PARAMETERS);
}

static void print_tablets(gw_scope *scope, gw_value *overview)
{
    gw_args tablets = gw_list_in(scope, overview, "tablets");
    if (!tablets.count)
        return;
    size_t replicas = (size_t)NUMBER(overview, "replicas");
    size_t short_of_copies = 0;
    size_t changing = 0;
    gw_row lost = {.scope = scope};
    for (size_t i = 0; i < tablets.count; i++) {
        short_of_copies += gw_list_in(scope, tablets.items[i], "copies").count < replicas;
        changing += gw_as_bool(scope, gw_get(scope, tablets.items[i], "is_changing"));
        if (NUMBER(tablets.items[i], "losses") > 0)
            gw_row_add(&lost, gw_int(scope, (int64_t)i));
    }
    printf("\n%zu tablets with --replicas %zu: %zu short of copies, %zu on the move. The head is "
           "%s.\n",
           tablets.count, replicas, short_of_copies, changing, TEXT(overview, "head"));
    gw_args draining = gw_list_in(scope, overview, "draining");
    if (draining.count)
        printf("Drained, or being drained: %s\n", join(scope, draining, ", ", SHOWN_NAMES));
    if (lost.count)
        printf("Tablets that once lost every copy, and all that was in them then: %s\n",
               join(scope, gw_row_args(&lost), ", ", SHOWN_NAMES));
}

typedef struct service {
    const gw_value *node, *function;
    double rate, calls;
} service;

static int busiest_first(const void *a, const void *b)
{
    const service *first = a;
    const service *second = b;
    double more =
        first->rate != second->rate ? first->rate - second->rate : first->calls - second->calls;
    return (more < 0) - (more > 0);
}

static void print_functions(gw_scope *scope, gw_args nodes)
{
    GW_ARRAY(service) all = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const gw_value *node = nodes.items[i];
        gw_args functions =
            has(node, "functions") ? gw_list_in(scope, node, "functions") : GW_NO_ARGS;
        for (size_t k = 0; k < functions.count; k++) {
            const gw_value *each = functions.items[k];
            if (!GW_PUSH(all, (service){node, each, NUMBER(each, "calls_per_second"),
                                        NUMBER(each, "calls")}))
                gw_scope_no_memory(scope);
        }
    }
    if (!all.count)
        return;
    qsort(all.items, all.count, sizeof *all.items, busiest_first);
    gw_text_table table = {scope, .alignment = "llrrrrrr"};
    GW_TABLE_ROW(&table, "function", "on", "calls", "calls/s", "queue p50", "p99", "run p50",
                 "p99");
    for (size_t i = 0; i < gw_smaller(all.count, SHOWN_FUNCTIONS); i++) {
        const gw_value *each = all.items[i].function;
        GW_TABLE_ROW(&table, TEXT(each, "name"), TEXT(all.items[i].node, "name"),
                     COUNT(each, "calls"), COUNT(each, "calls_per_second"),
                     PERCENTILE(each, "queue_ms", "p50"), PERCENTILE(each, "queue_ms", "p99"),
                     PERCENTILE(each, "run_ms", "p50"), PERCENTILE(each, "run_ms", "p99"));
    }
    putchar('\n');
    gw_text_table_print(&table, "");
    GW_CLEAR(all);
}

static const char *show_holders(gw_scope *scope, const gw_value *node, const char *key)
{
    gw_args counts = gw_items(scope, gw_get(scope, node, key));
    gw_row shown = {.scope = scope};
    for (size_t i = 0; i + 1 < counts.count; i += 2)
        gw_row_add(
            &shown,
            gw_string(scope, gw_scope_print(
                                 scope, "%s: %s", gw_string_arg(scope, counts, i),
                                 gw_show_count(scope, gw_as_float(scope, counts.items[i + 1])))));
    return join(scope, gw_row_args(&shown), ", ", SHOWN_NAMES / 2);
}

static void print_holdings(gw_scope *scope, gw_args nodes)
{
    gw_text_table table = {scope, .alignment = "lrll"};
    GW_TABLE_ROW(&table, "owner", "values", "references, by holder", "contexts, by opener");
    size_t headings = table.cells.count;
    for (size_t i = 0; i < nodes.count; i++) {
        const gw_value *node = nodes.items[i];
        const gw_value *counters = gw_get_if_there(node, "counters");
        if (counters && NUMBER(counters, "owned_values") + NUMBER(counters, "contexts") > 0)
            GW_TABLE_ROW(&table, TEXT(node, "name"), COUNT(counters, "owned_values"),
                         show_holders(scope, node, "claims"),
                         show_holders(scope, node, "contexts"));
    }
    if (table.cells.count > headings) {
        putchar('\n');
        gw_text_table_print(&table, "");
    }
}

void gw_print_overview(gw_scope *scope, gw_value *overview)
{
    gw_args nodes = gw_list_in(scope, overview, "nodes");
    print_nodes(scope, nodes);
    print_troubles(scope, nodes);
    print_parameters(scope, gw_list_in(scope, overview, "parameters"));
    print_tablets(scope, overview);
    print_functions(scope, nodes);
    print_holdings(scope, nodes);
}

void gw_print_waits(gw_scope *scope, gw_value *overview)
{
    gw_args waits = gw_list_in(scope, overview, "waits");
    gw_text_table table = {scope, .alignment = "lllr"};
    GW_TABLE_ROW(&table, "who", "waits on", "for", "since");
    for (size_t i = 0; i < waits.count; i++) {
        const gw_value *wait = waits.items[i];
        GW_TABLE_ROW(&table, join(scope, gw_list_in(scope, wait, "waiters"), ", ", SHOWN_NAMES),
                     join(scope, gw_list_in(scope, wait, "on"), ", ", SHOWN_NAMES),
                     TEXT(wait, "for"), gw_scope_print(scope, "%.2f s", NUMBER(wait, "seconds")));
    }
    if (waits.count)
        gw_text_table_print(&table, "");
    else if (gw_ok(scope))
        puts("Nobody is waiting for anybody.");
    gw_args blockers = gw_list_in(scope, overview, "blockers");
    gw_args circle = gw_list_in(scope, overview, "circle");
    if (blockers.count)
        printf("Waited for, and not waiting: %s\n", join(scope, blockers, ", ", SHOWN_NAMES));
    if (circle.count)
        printf("Waiting in a circle, which is a deadlock if it lasts: %s -> %s\n",
               join(scope, circle, " -> ", SIZE_MAX), gw_string_arg(scope, circle, 0));
    print_troubles(scope, gw_list_in(scope, overview, "nodes"));
}
