/* A trace's summary, for people. */
#include "cli/trace/summary.h"

#include "cli/table.h"

#include <math.h>
#include <stdio.h>

enum { SHOWN_NODES = 8, SHOWN_EDGES = 8, SHOWN_TRAINERS = 16 };
#define SHOWN_SHARE 0.03 /* of a step; shorter legs of its path are shown together */

#define TEXT(map, key) gw_text_in(scope, map, key)
#define NUMBER(map, key) gw_number_in(scope, map, key)
#define TIME(map, key) gw_show_milliseconds(scope, NUMBER(map, key))
#define COUNT(map, key) gw_show_count(scope, NUMBER(map, key))

static const char *place_of(gw_scope *scope, const gw_value *leg)
{
    return gw_get_if_there(leg, "from")
               ? gw_scope_print(scope, "%s -> %s", TEXT(leg, "from"), TEXT(leg, "node"))
               : TEXT(leg, "node");
}

static const char *work_of(gw_scope *scope, const gw_value *leg)
{
    static const struct {
        const char *kind, *before;
    } phrases[] = {{"step", "the program, in"},
                   {"label", "the program, in"},
                   {"call", "the call of"},
                   {"wait", "the wait for"},
                   {"serve", "the function"},
                   {"reply", "the reply of"},
                   {"op", "the op"},
                   {"backward", "the backward of"},
                   {"gradient", "the gradient"},
                   {"optimizer", "the update"},
                   {"collective", "the collective"}};
    const char *kind = TEXT(leg, "kind");
    const char *work = strcmp(kind, "program") == 0 ? "the program, between steps"
                       : strcmp(kind, "pass") == 0  ? "the backward pass, between ops"
                                                    : TEXT(leg, "name");
    for (size_t i = 0; i < GW_COUNT_OF(phrases); i++) {
        if (strcmp(kind, phrases[i].kind) == 0)
            work = gw_scope_print(scope, "%s '%s'", phrases[i].before, work);
    }
    if (gw_get_if_there(leg, "shapes"))
        work = gw_scope_print(scope, "%s (%s)", work, TEXT(leg, "shapes"));
    if (gw_get_if_there(leg, "forward_call"))
        work = gw_scope_print(scope, "%s, from %s's call of '%s'", work,
                              TEXT(leg, "forward_caller"), TEXT(leg, "forward_call"));
    return work;
}

static const char *share_of(gw_scope *scope, double part, double whole)
{
    return gw_scope_print(scope, "%.0f%%", whole > 0 ? 100 * part / whole : 0);
}

/* Each node once for each time that the path comes to it, as far as fits. */
static const char *route_of(gw_scope *scope, gw_args legs)
{
    enum { MOST_NODES = 4 };
    const char *route = "";
    const char *last = "";
    for (size_t i = 0, nodes = 0; i < legs.count && nodes <= MOST_NODES; i++) {
        const char *node = TEXT(legs.items[i], "node");
        if (strcmp(node, last) != 0)
            route = gw_scope_print(scope, "%s%s%s", route, nodes ? ", " : "",
                                   nodes < MOST_NODES ? node : "...");
        nodes += strcmp(node, last) != 0;
        last = node;
    }
    return route;
}

static void add_line(gw_text_table *table, gw_args legs, double step_ms)
{
    gw_scope *scope = table->scope;
    double total = 0;
    for (size_t i = 0; i < legs.count; i++)
        total += NUMBER(legs.items[i], "ms");
    if (!legs.count)
        return;
    const gw_value *first = legs.items[0];
    bool is_one = legs.count == 1;
    GW_TABLE_ROW(
        table, TIME(first, "at_ms"), gw_show_milliseconds(scope, total),
        share_of(scope, total, step_ms), is_one ? TEXT(first, "cause") : "",
        is_one ? place_of(scope, first) : "",
        is_one ? work_of(scope, first)
               : gw_scope_print(scope, "%zu short legs on %s", legs.count, route_of(scope, legs)));
}

static void print_path(gw_scope *scope, gw_args legs, double step_ms)
{
    gw_text_table table = {scope, .alignment = "rrrlll"};
    GW_TABLE_ROW(&table, "at", "time", "", "cause", "where", "what");
    size_t first_unshown = 0;
    for (size_t i = 0; i < legs.count; i++) {
        if (NUMBER(legs.items[i], "ms") < SHOWN_SHARE * step_ms)
            continue;
        add_line(&table, (gw_args){i - first_unshown, legs.items + first_unshown}, step_ms);
        add_line(&table, (gw_args){1, legs.items + i}, step_ms);
        first_unshown = i + 1;
    }
    add_line(&table, (gw_args){legs.count - first_unshown, legs.items + first_unshown}, step_ms);
    gw_text_table_print(&table, "    ");
}

static void print_shares(gw_scope *scope, gw_args by_node, double step_ms)
{
    for (size_t i = 0; by_node.count > 2 && i < gw_smaller(by_node.count, 2 * SHOWN_NODES); i += 2)
        printf("%s %s %s",
               i ? "," : "\n  Off the wire:", gw_printable(scope, gw_string_arg(scope, by_node, i)),
               share_of(scope, gw_as_float(scope, by_node.items[i + 1]), step_ms));
}

static void print_step(gw_scope *scope, const char *title, const gw_value *step)
{
    double whole = NUMBER(step, "ms");
    printf("\n%s: %s on %s, '%s'", title, TIME(step, "ms"), TEXT(step, "node"), TEXT(step, "name"));
    if (NUMBER(step, "step") > 0)
        printf(" number %s", COUNT(step, "step"));
    printf("%s\n  ", gw_as_bool(scope, gw_get(scope, step, "failed")) ? ", which failed" : "");
    printf("%s compute, %s wire, %s queue", share_of(scope, NUMBER(step, "compute_ms"), whole),
           share_of(scope, NUMBER(step, "wire_ms"), whole),
           share_of(scope, NUMBER(step, "queue_ms"), whole));
    if (NUMBER(step, "waiting_ms") > 0)
        printf(", %s waiting for what the trace lacks",
               share_of(scope, NUMBER(step, "waiting_ms"), whole));
    gw_args causes = gw_list_in(scope, step, "causes");
    if (causes.count)
        printf("\n  Largest cause: %s (%s) of %s on %s, in %s", TIME(causes.items[0], "ms"),
               share_of(scope, NUMBER(causes.items[0], "ms"), whole),
               TEXT(causes.items[0], "cause"), place_of(scope, causes.items[0]),
               work_of(scope, causes.items[0]));
    print_shares(scope, gw_items(scope, gw_get(scope, step, "node_ms")), whole);
    puts("\n  Critical path:");
    print_path(scope, gw_list_in(scope, step, "path"), whole);
}

static void print_edges(gw_scope *scope, gw_args edges)
{
    if (!edges.count)
        return;
    puts("\nSlowest edges, by all their time in queues, on the wire and computing:");
    gw_text_table table = {scope, .alignment = "llrrrrrrr"};
    GW_TABLE_ROW(&table, "function", "edge", "calls", "mean", "queue", "wire", "compute", "waiting",
                 "slowest");
    for (size_t i = 0; i < gw_smaller(edges.count, SHOWN_EDGES); i++) {
        const gw_value *edge = edges.items[i];
        GW_TABLE_ROW(&table, TEXT(edge, "function"),
                     gw_scope_print(scope, "%s -> %s", TEXT(edge, "from"), TEXT(edge, "to")),
                     COUNT(edge, "calls"), TIME(edge, "mean_ms"), TIME(edge, "queue_ms"),
                     TIME(edge, "wire_ms"), TIME(edge, "compute_ms"), TIME(edge, "waiting_ms"),
                     TIME(edge, "slowest_ms"));
    }
    gw_text_table_print(&table, "    ");
}

static void print_trainers(gw_scope *scope, gw_args nodes, gw_args stragglers)
{
    gw_text_table table = {scope, .alignment = "lrrrr"};
    GW_TABLE_ROW(&table, "node", "steps", "median", "slowest", "delays others");
    size_t trainers = 0;
    for (size_t i = 0; i < nodes.count; i++) {
        const gw_value *node = nodes.items[i];
        if (NUMBER(node, "steps") > 0 && trainers++ < SHOWN_TRAINERS)
            GW_TABLE_ROW(&table, TEXT(node, "name"), COUNT(node, "steps"),
                         TIME(node, "median_step_ms"), TIME(node, "slowest_step_ms"),
                         TIME(node, "delays_others_ms"));
    }
    if (trainers < 2)
        return;
    puts(stragglers.count ? "" : "\nNo node straggles.");
    for (size_t i = 0; i < stragglers.count; i++) {
        const gw_value *each = stragglers.items[i];
        bool is_slow = strcmp(TEXT(each, "reason"), "is_slow") == 0;
        printf("Straggler: %s %s %s%s\n", TEXT(each, "node"),
               is_slow ? "takes" : "holds up each step of the others by", TIME(each, "ms"),
               is_slow ? " a step, far longer than the others" : "");
    }
    gw_text_table_print(&table, "    ");
    if (trainers > SHOWN_TRAINERS)
        printf("    and %zu more\n", trainers - SHOWN_TRAINERS);
}

static void print_gaps(gw_scope *scope, gw_args nodes)
{
    for (size_t i = 0; i < nodes.count; i++) {
        const gw_value *node = nodes.items[i];
        if (NUMBER(node, "dropped_spans") > 0)
            printf("%s dropped %s spans, for want of room\n", TEXT(node, "name"),
                   COUNT(node, "dropped_spans"));
        if (!gw_as_bool(scope, gw_get(scope, node, "complete")))
            printf("%s did not hand in its last spans\n", TEXT(node, "name"));
        if (NUMBER(node, "clock_offset_ms") != 0)
            printf("%s has a clock of its own, which is aligned to within %s\n", TEXT(node, "name"),
                   TIME(node, "clock_error_ms"));
    }
}

void gw_print_trace_summary(gw_scope *scope, gw_value *summary)
{
    if (!summary)
        return;
    gw_args nodes = gw_list_in(scope, summary, "nodes");
    size_t active = 0;
    for (size_t i = 0; i < nodes.count; i++)
        active += NUMBER(nodes.items[i], "spans") > 0;
    double steps = NUMBER(summary, "steps");
    printf("%s step%s and %s spans on %zu node%s, over %s\n", COUNT(summary, "steps"),
           steps == 1 ? "" : "s", COUNT(summary, "spans"), active, active == 1 ? "" : "s",
           TIME(summary, "ms"));
    print_gaps(scope, nodes);
    if (steps > 0)
        print_step(scope, steps > 1 ? "Typical step" : "The step",
                   gw_get(scope, summary, "typical"));
    else
        puts("\nA step is a scope with .record_gradients or .step, and this trace has none.");
    if (steps > 1)
        print_step(scope, "Slowest step", gw_get(scope, summary, "slowest"));
    print_edges(scope, gw_list_in(scope, summary, "edges"));
    print_trainers(scope, nodes, gw_list_in(scope, summary, "stragglers"));
}
