/* Who is waiting for whom. A node knows its unanswered calls. Where one waits at a barrier or for a
 * round, the callee knows whom that is really for, and its word takes the call's place. */
#include "cli/status/status.h"

#include "cli/table.h"
#include "proto/rpc/admission.h"

#include <math.h>

typedef struct graph {
    gw_scope *scope;
    gw_survey survey;
    gw_row waits;
    gw_row *awaited; /* for each node, the indexes of those that it waits for */
    enum { UNSEEN, ON_THE_WAY, DONE_WITH } * marks;
    gw_dict indexes; /* to the nodes' reports, by name */
} graph;

static const gw_node_report *report_of(const graph *self, const gw_value *name)
{
    return gw_dict_get(&self->indexes, gw_text_key(gw_as_string(self->scope, name)));
}

static gw_args list_from(gw_scope *scope, const gw_node_report *node, const char *key)
{
    return node && node->status ? gw_list_in(scope, node->status, key) : GW_NO_ARGS;
}

static void add_wait(graph *self, gw_value *waiters, gw_value *others, gw_value *what,
                     double seconds)
{
    gw_scope *scope = self->scope;
    gw_row wait = {.scope = scope};
    gw_row_put(&wait, "waiters", waiters);
    gw_row_put(&wait, "on", others);
    gw_row_put(&wait, "for", what);
    gw_row_put(&wait, "seconds", gw_float(scope, seconds));
    gw_row_add(&self->waits, gw_map(scope, gw_row_args(&wait)));
    gw_args from = gw_items(scope, waiters);
    gw_args to = gw_items(scope, others);
    for (size_t i = 0; i < from.count; i++) {
        const gw_node_report *waiter = report_of(self, from.items[i]);
        if (waiter)
            gw_row_extend(&self->awaited[waiter - self->survey.items], to);
    }
}

static bool has_name(gw_scope *scope, gw_args names, const char *name)
{
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(gw_string_arg(scope, names, i), name) == 0)
            return true;
    }
    return false;
}

static bool may_be_held_back(gw_scope *scope, const gw_value *call)
{
    const char *function = gw_as_string(scope, gw_get(scope, call, "function"));
    const char *const starts[] = {"gw.barrier", "gw.store.shutdown", "gw.parameter.pu",
                                  "gw.tablet.pu"};
    for (size_t i = 0; i < GW_COUNT_OF(starts); i++) {
        if (strncmp(function, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

/* As long as the oldest call that it holds back. */
static double age_of(const graph *self, const gw_node_report *witness, const gw_value *wait)
{
    gw_scope *scope = self->scope;
    const gw_value *known = gw_get(scope, wait, "seconds");
    double seconds = gw_kind_of(known) == GW_NIL ? 0 : gw_as_float(scope, known);
    gw_args waiters = gw_kind_of(known) == GW_NIL ? gw_list_in(scope, wait, "waiters") : GW_NO_ARGS;
    for (size_t i = 0; i < waiters.count; i++) {
        gw_args calls = list_from(scope, report_of(self, waiters.items[i]), "pending");
        for (size_t k = 0; k < calls.count; k++) {
            if (report_of(self, gw_get(scope, calls.items[k], "to")) == witness &&
                may_be_held_back(scope, calls.items[k]))
                seconds = fmax(seconds, gw_number_in(scope, calls.items[k], "seconds"));
        }
    }
    return seconds;
}

static bool is_explained(const graph *self, const gw_node_report *caller, const gw_value *call)
{
    gw_scope *scope = self->scope;
    gw_args waits = list_from(scope, report_of(self, gw_get(scope, call, "to")), "waits");
    for (size_t i = 0; i < waits.count && may_be_held_back(scope, call); i++) {
        if (has_name(scope, gw_list_in(scope, waits.items[i], "waiters"), caller->member->name))
            return true;
    }
    return false;
}

static void add_waits_of(graph *self, const gw_node_report *node)
{
    gw_scope *scope = self->scope;
    gw_args waits = list_from(scope, node, "waits");
    for (size_t i = 0; i < waits.count; i++) {
        const gw_value *wait = waits.items[i];
        add_wait(self, gw_get(scope, wait, "waiters"), gw_get(scope, wait, "on"),
                 gw_get(scope, wait, "for"), age_of(self, node, wait));
    }
    gw_args calls = list_from(scope, node, "pending");
    for (size_t i = 0; i < calls.count; i++) {
        const gw_value *call = calls.items[i];
        if (is_explained(self, node, call))
            continue;
        const char *function = gw_as_string(scope, gw_get(scope, call, "function"));
        double count = gw_number_in(scope, call, "calls");
        const char *what = strcmp(function, GW_ADMIT) == 0 ? "room for a request"
                           : count > 1
                               ? gw_scope_print(scope, "%.0f calls of '%s'", count, function)
                               : gw_scope_print(scope, "a call of '%s'", function);
        add_wait(self, gw_list(scope, GW_ARGS(gw_string(scope, node->member->name))),
                 gw_list(scope, GW_ARGS(gw_get(scope, call, "to"))), gw_string(scope, what),
                 gw_number_in(scope, call, "seconds"));
    }
}

/* Extends `way` until it comes back to a node that is on it. */
static bool find_circle(graph *self, size_t node, gw_row *way)
{
    if (self->marks[node] == DONE_WITH || !gw_ok(self->scope))
        return false;
    gw_row_add(way, gw_string(self->scope, self->survey.items[node].member->name));
    if (self->marks[node] == ON_THE_WAY)
        return true;
    self->marks[node] = ON_THE_WAY;
    for (size_t i = 0; i < self->awaited[node].count; i++) {
        const gw_node_report *next = report_of(self, self->awaited[node].items[i]);
        size_t index = next ? (size_t)(next - self->survey.items) : node;
        if (index != node && find_circle(self, index, way))
            return true;
    }
    self->marks[node] = DONE_WITH;
    way->count -= gw_ok(self->scope);
    return false;
}

static gw_value *any_circle(graph *self)
{
    gw_scope *scope = self->scope;
    gw_row way = {.scope = scope};
    for (size_t i = 0; i < self->survey.count && !find_circle(self, i, &way); i++)
        continue;
    size_t first = 0;
    while (first < way.count &&
           report_of(self, way.items[first]) != report_of(self, way.items[way.count - 1]))
        first++;
    return gw_list(scope,
                   way.count ? (gw_args){way.count - 1 - first, way.items + first} : GW_NO_ARGS);
}

/* Those that others wait for, and that wait for no other. */
static gw_value *list_blockers(const graph *self)
{
    gw_scope *scope = self->scope;
    size_t count = self->survey.count;
    bool *is_awaited = gw_scope_allocate(scope, 2 * count, sizeof(bool));
    gw_row blockers = {.scope = scope};
    for (size_t i = 0; is_awaited && i < count; i++) {
        for (size_t k = 0; k < self->awaited[i].count; k++) {
            const gw_node_report *other = report_of(self, self->awaited[i].items[k]);
            if (other && other != &self->survey.items[i])
                is_awaited[other - self->survey.items] = is_awaited[count + i] = true;
        }
    }
    for (size_t i = 0; is_awaited && i < count; i++) {
        if (is_awaited[i] && !is_awaited[count + i])
            gw_row_add(&blockers, gw_string(scope, self->survey.items[i].member->name));
    }
    return gw_list(scope, gw_row_args(&blockers));
}

static int longest_first(const void *a, const void *b, void *scope)
{
    double first = gw_number_in(scope, *(gw_value *const *)a, "seconds");
    double second = gw_number_in(scope, *(gw_value *const *)b, "seconds");
    return (first < second) - (first > second);
}

void gw_add_waits(gw_row *overview, gw_survey survey)
{
    gw_scope *scope = overview->scope;
    graph self = {scope, survey, .waits = {.scope = scope}};
    self.awaited = gw_scope_allocate(scope, survey.count, sizeof *self.awaited);
    self.marks = gw_scope_allocate(scope, survey.count, sizeof *self.marks);
    if (!self.awaited || !self.marks)
        return;
    for (size_t i = 0; i < survey.count; i++) {
        self.awaited[i].scope = scope;
        if (!gw_dict_put(&self.indexes, gw_text_key(survey.items[i].member->name),
                         &survey.items[i]))
            gw_scope_no_memory(scope);
    }
    for (size_t i = 0; i < survey.count; i++)
        add_waits_of(&self, &survey.items[i]);
    if (self.waits.count)
        qsort_r(self.waits.items, self.waits.count, sizeof(gw_value *), longest_first, scope);
    gw_row_put(overview, "waits", gw_list(scope, gw_row_args(&self.waits)));
    gw_row_put(overview, "blockers", list_blockers(&self));
    gw_row_put(overview, "circle", any_circle(&self));
    gw_dict_clear(&self.indexes, NULL);
}
