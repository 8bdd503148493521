#include "proto/rpc/status.h"

#include "base/text.h"
#include "proto/rpc/future.h"
#include "proto/rpc/request.h"

#include <limits.h>
#include <unistd.h>

void gw_add_counter(gw_row *counters, const char *name, size_t number)
{
    gw_row_put(counters, name, gw_int(counters->scope, (int64_t)number));
}

static gw_value *serve_counters(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    gw_node *node = scope->node;
    gw_row counters = {.scope = scope};
    pthread_mutex_lock(&node->lock);
    gw_link_totals sent = gw_link_sent(node->link);
    gw_add_counter(&counters, "pending_calls", node->pending.count);
    gw_add_counter(&counters, "round_trips", node->round_trips);
    gw_add_counter(&counters, "packets_sent", sent.packets);
    gw_add_counter(&counters, "bytes_sent", sent.bytes);
    gw_add_counter(&counters, "connections", gw_transport_connections(node->transport));
    gw_add_counter(&counters, "queued_tasks", node->pool.queued);
    gw_add_counter(&counters, "running_tasks", node->pool.running);
    gw_add_counter(&counters, "threads", node->pool.threads.count);
    gw_add_counter(&counters, "request_bytes", node->admission.used - node->admission.widened);
    pthread_mutex_unlock(&node->lock);
    uint64_t ended = node->tasks_ended;
    gw_add_counter(&counters, "tasks", node->tasks_begun - ended);
    gw_add_counter(&counters, "failed_requests", node->failed_requests);
    GW_EACH_OF (const gw_attached_service, each, node->services) {
        if (each->service->count)
            each->service->count(node, each->state, &counters);
    }
    return gw_map(scope, gw_row_args(&counters));
}

static gw_value *names_of(gw_scope *scope, gw_row ids)
{
    gw_row names = {.scope = scope};
    for (size_t i = 0; i < ids.count && gw_ok(scope); i++) {
        uint32_t id = (uint32_t)gw_as_int(scope, ids.items[i]);
        gw_row_add(&names, gw_string(scope, gw_node_name_of(scope->node, id)));
    }
    return gw_list(scope, gw_row_args(&names));
}

static gw_value *seconds_since(gw_scope *scope, gw_time time)
{
    return gw_float(scope, (double)(gw_rough_now() - time) / 1e9);
}

void gw_report_wait(gw_report *report, gw_row waiters, gw_row others, const char *what,
                    gw_time since)
{
    gw_scope *scope = report->scope;
    if (!waiters.count || !others.count)
        return;
    gw_row wait = {.scope = scope};
    gw_row_put(&wait, "waiters", names_of(scope, waiters));
    gw_row_put(&wait, "on", names_of(scope, others));
    gw_row_put(&wait, "for", gw_string(scope, what));
    gw_row_put(&wait, "seconds", since ? seconds_since(scope, since) : gw_nil(scope));
    gw_row_add(&report->waits, gw_map(scope, gw_row_args(&wait)));
}

void gw_census_add(void *census, uint32_t node, size_t count)
{
    gw_census *self = census;
    count += (uintptr_t)gw_dict_get(&self->counts, GW_KEY_OF(node));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    self->lacked_memory |= !gw_dict_put(&self->counts, GW_KEY_OF(node), (void *)count);
}

void gw_report_census(gw_report *report, const char *key, gw_census *census)
{
    gw_scope *scope = report->scope;
    gw_row counts = {.scope = scope};
    gw_dict_walk walk = {.dict = &census->counts};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        uint32_t id;
        memcpy(&id, entry->key, sizeof id);
        const gw_member *member = gw_node_member(scope->node, id);
        if (member && !gw_node_is_gone(scope->node, id))
            gw_add_counter(&counts, member->name, (uintptr_t)entry->value);
    }
    gw_dict_clear(&census->counts, NULL);
    if (census->lacked_memory)
        gw_scope_no_memory(scope);
    gw_row_put(&report->fields, key, gw_map(scope, gw_row_args(&counts)));
}

/* The unanswered calls of one function on one node. */
typedef struct backlog {
    uint32_t to;
    char function[GW_MAX_FUNCTION_NAME + 1];
    size_t calls;
    gw_time since;
} backlog;

/* With the lock held. Calls that look on, such as the one that this answers, do not count. */
static void gather_backlogs(gw_scope *scope, gw_dict *backlogs)
{
    gw_dict_walk walk = {.dict = &scope->node->pending};
    for (gw_dict_entry *entry; gw_ok(scope) && (entry = gw_dict_next(&walk));) {
        const gw_future *call = entry->value;
        if (call->kind != GW_FUTURE_CALL || call->is_unseen)
            continue;
        backlog first = {call->to, .since = call->started_at};
        gw_text_copy(first.function, sizeof first.function, call->function);
        gw_key key = {&first, offsetof(backlog, function) + strlen(first.function)};
        backlog *like = gw_dict_get(backlogs, key);
        if (!like && (like = gw_scope_allocate(scope, 1, sizeof *like)))
            *like = first;
        if (!like || !gw_dict_put(backlogs, key, like)) {
            gw_scope_no_memory(scope);
            return;
        }
        like->calls++;
        like->since = gw_earlier(like->since, call->started_at);
    }
}

static gw_value *list_pending(gw_scope *scope)
{
    gw_dict backlogs = {0};
    pthread_mutex_lock(&scope->node->lock);
    gather_backlogs(scope, &backlogs);
    pthread_mutex_unlock(&scope->node->lock);
    gw_row all = {.scope = scope};
    gw_dict_walk walk = {.dict = &backlogs};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        const backlog *each = entry->value;
        gw_row row = {.scope = scope};
        gw_row_put(&row, "to", gw_string(scope, gw_node_name_of(scope->node, each->to)));
        gw_row_put(&row, "function", gw_string(scope, each->function));
        gw_add_counter(&row, "calls", each->calls);
        gw_row_put(&row, "seconds", seconds_since(scope, each->since));
        gw_row_add(&all, gw_map(scope, gw_row_args(&row)));
    }
    gw_dict_clear(&backlogs, NULL);
    return gw_list(scope, gw_row_args(&all));
}

static void report_timings(gw_report *report)
{
    gw_scope *scope = report->scope;
    gw_node *node = scope->node;
    gw_row functions = {.scope = scope};
    pthread_mutex_lock(&node->lock);
    gw_row_put(&report->fields, "step_times", gw_histogram_to_list(scope, &node->step_times));
    gw_dict_walk walk = {.dict = &node->functions};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        const gw_timings *timings = ((const gw_offering *)entry->value)->pace.timings;
        if (timings)
            gw_row_put(&functions, entry->key,
                       gw_list(scope, GW_ARGS(gw_histogram_to_list(scope, &timings->queued),
                                              gw_histogram_to_list(scope, &timings->ran))));
    }
    pthread_mutex_unlock(&node->lock);
    gw_row_put(&report->fields, "functions", gw_map(scope, gw_row_args(&functions)));
}

static gw_value *serve_status(gw_scope *scope, gw_args args, void *unused)
{
    gw_node *node = scope->node;
    gw_report report = {scope, {.scope = scope}, {.scope = scope}};
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    gw_text_make_printable(host);
    gw_row_put(&report.fields, "version", gw_string(scope, GW_VERSION));
    gw_row_put(&report.fields, "host", gw_string(scope, host));
    gw_add_counter(&report.fields, "pid", (size_t)getpid());
    gw_row_put(&report.fields, "seconds",
               gw_float(scope, (double)(gw_now() - node->opened_at) / 1e9));
    gw_add_counter(&report.fields, "silence_ms", (size_t)node->settings.silence_ms);
    gw_add_counter(&report.fields, "resident_bytes", gw_resident_size(false));
    gw_add_counter(&report.fields, "parameter_limit_bytes", node->settings.memory_bytes);
    gw_row_put(&report.fields, "counters", serve_counters(scope, args, unused));
    gw_row_put(&report.fields, "pending", list_pending(scope));
    report_timings(&report);
    GW_EACH_OF (const gw_attached_service, each, node->services) {
        if (each->service->report)
            each->service->report(node, each->state, &report);
    }
    gw_row_put(&report.fields, "waits", gw_list(scope, gw_row_args(&report.waits)));
    return gw_map(scope, gw_row_args(&report.fields));
}

bool gw_status_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, "gw.counters", serve_counters, NULL, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_STATUS, serve_status, NULL, GW_RUN_IN_ORDER, error);
}
