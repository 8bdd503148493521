#include "client/monitor/metrics.h"

/* One node's samples of one family, as they are being added to the rest. */
typedef struct sampler {
    gw_scope *scope;
    gw_row *samples;
    const struct family *family;
    const gw_node_report *report;
    gw_args common; /* keys and values */
} sampler;

typedef struct family {
    const char *name, *type, *help;
    void (*sample)(const sampler *);
    const char *key;
} family;

static void add(const sampler *self, const char *suffix, gw_args labels, double value)
{
    gw_scope *scope = self->scope;
    gw_row all_labels = {.scope = scope};
    gw_row_put(&all_labels, "node", gw_string(scope, self->report->member->name));
    gw_row_extend(&all_labels, labels);
    gw_row sample = {.scope = scope};
    gw_row_put(
        &sample, "name",
        gw_string(scope, gw_scope_print(scope, "gradwire_%s%s", self->family->name, suffix)));
    gw_row_put(&sample, "labels", gw_map(scope, gw_row_args(&all_labels)));
    gw_row_put(&sample, "value", gw_float(scope, value));
    gw_row_extend(&sample, self->common);
    gw_row_add(self->samples, gw_map(scope, gw_row_args(&sample)));
}

/* A node of another version may lack it. */
static void add_if_there(const sampler *self, gw_args labels, const gw_value *map)
{
    const gw_value *number = gw_get_if_there(map, self->family->key);
    if (gw_kind_of(number) != GW_NIL)
        add(self, "", labels, gw_as_float(self->scope, number));
}

static void sample_up(const sampler *self)
{
    add(self, "", GW_NO_ARGS, self->report->status != NULL);
}

static void sample_info(const sampler *self)
{
    gw_scope *scope = self->scope;
    gw_row labels = {.scope = scope};
    gw_row_put(&labels, "role", gw_string(scope, gw_role_name(self->report->member->role)));
    gw_row_put(&labels, "host", gw_get(scope, self->report->status, "host"));
    gw_row_put(&labels, "version", gw_get(scope, self->report->status, "version"));
    add(self, "", gw_row_args(&labels), 1);
}

static void sample_field(const sampler *self)
{
    add_if_there(self, GW_NO_ARGS, self->report->status);
}

static void sample_counter(const sampler *self)
{
    add_if_there(self, GW_NO_ARGS, gw_get_if_there(self->report->status, "counters"));
}

static void sample_census(const sampler *self)
{
    gw_scope *scope = self->scope;
    gw_args counts = gw_items(scope, gw_get(scope, self->report->status, self->family->key));
    for (size_t i = 0; i + 1 < counts.count; i += 2)
        add(self, "", GW_ARGS(gw_string(scope, "holder"), counts.items[i]),
            gw_as_float(scope, counts.items[i + 1]));
}

/* With a bound at each fourfold, which keeps a scrape small. */
static void add_histogram(const sampler *self, gw_args labels, gw_value *list)
{
    gw_scope *scope = self->scope;
    gw_histogram times = {0};
    gw_histogram_merge(scope, &times, list, 1);
    int64_t count = 0;
    for (size_t bucket = 0; gw_histogram_count(&times) && bucket < GW_BUCKET_COUNT; bucket++) {
        bool is_last = bucket == GW_BUCKET_COUNT - 1;
        count += times.counts[bucket];
        if (!is_last && bucket % (2 * GW_BUCKETS_PER_DOUBLING))
            continue;
        gw_time end = gw_bucket_end(bucket);
        gw_row bounded = {.scope = scope};
        gw_row_extend(&bounded, labels);
        gw_row_put(&bounded, "le",
                   gw_string(scope, is_last
                                        ? "+Inf"
                                        : gw_scope_print(scope, "%lld.%09lld", end / 1000000000LL,
                                                         end % 1000000000LL)));
        add(self, "_bucket", gw_row_args(&bounded), (double)count);
    }
    if (count) {
        add(self, "_sum", labels, (double)times.total / 1e9);
        add(self, "_count", labels, (double)count);
    }
}

static void sample_steps(const sampler *self)
{
    add_histogram(self, GW_NO_ARGS, gw_get(self->scope, self->report->status, "step_times"));
}

static void sample_functions(const sampler *self)
{
    gw_scope *scope = self->scope;
    gw_args functions = gw_items(scope, gw_get(scope, self->report->status, "functions"));
    size_t which = strcmp(self->family->key, "ran") == 0;
    for (size_t i = 0; i + 1 < functions.count; i += 2)
        add_histogram(self, GW_ARGS(gw_string(scope, "function"), functions.items[i]),
                      gw_arg(scope, gw_list_arg(scope, functions, i + 1), which));
}

static void sample_parameters(const sampler *self)
{
    gw_scope *scope = self->scope;
    gw_args parameters = self->report->parameters;
    for (size_t i = 0; i < parameters.count; i++) {
        const gw_value *each = parameters.items[i];
        if (strcmp(self->family->key, "rows") != 0 ||
            gw_as_bool(scope, gw_get(scope, each, "is_table")))
            add_if_there(self, GW_ARGS(gw_string(scope, "parameter"), gw_get(scope, each, "name")),
                         each);
    }
}

static void sample_members(const sampler *self)
{
    gw_scope *scope = self->scope;
    gw_args parameters = self->report->parameters;
    for (size_t i = 0; i < parameters.count; i++) {
        const gw_value *each = parameters.items[i];
        gw_args members =
            gw_get_if_there(each, "members") ? gw_list_in(scope, each, "members") : GW_NO_ARGS;
        for (size_t k = 0; k < members.count; k++)
            add_if_there(self,
                         GW_ARGS(gw_string(scope, "parameter"), gw_get(scope, each, "name"),
                                 gw_string(scope, "worker"),
                                 gw_get(scope, members.items[k], "name")),
                         members.items[k]);
    }
}

#define GAUGE(name, key, help)                                                                     \
    {                                                                                              \
        name, "gauge", help, sample_counter, key                                                   \
    }
#define COUNTER(key, help)                                                                         \
    {                                                                                              \
        key "_total", "counter", help, sample_counter, key                                         \
    }

static const family families[] = {
    {"up", "gauge", "Whether the node answered.", sample_up, NULL},
    {"node_info", "gauge", "The node's role, host and version.", sample_info, NULL},
    {"uptime_seconds", "gauge", "Since the node was created.", sample_field, "seconds"},
    {"resident_bytes", "gauge", "Memory of the node's process.", sample_field, "resident_bytes"},
    GAUGE("gpu_bytes", "gpu_bytes", "Memory of that process's tensors on the node's GPU."),
    {"step_seconds", "histogram", "The node's steps of training.", sample_steps, NULL},
    {"function_queue_seconds", "histogram", "From a request's arrival until its function starts.",
     sample_functions, "queued"},
    {"function_run_seconds", "histogram", "From a function's start until it returns.",
     sample_functions, "ran"},
    COUNTER("failed_requests", "Requests that the node answered with an error."),
    COUNTER("round_trips", "Replies from other nodes."),
    COUNTER("packets_sent", "Packets to other nodes."),
    {"sent_bytes_total", "counter", "Their payload.", sample_counter, "bytes_sent"},
    GAUGE("pending_calls", "pending_calls", "Futures that have not finished."),
    GAUGE("queued_tasks", "queued_tasks", "Requests and continuations that wait for a thread."),
    GAUGE("running_tasks", "running_tasks", "Those that run and are not waiting."),
    GAUGE("tasks", "tasks", "All that have come and are not done."),
    GAUGE("threads", "threads", "Threads that serve."),
    GAUGE("waiting_callers", "waiting_callers", "Calls that wait for room on the node."),
    GAUGE("request_bytes", "request_bytes", "Room that large requests have on the node."),
    GAUGE("owned_values", "owned_values", "Values that the node keeps for references."),
    GAUGE("references", "references", "References that the node holds."),
    GAUGE("unconfirmed_references", "unconfirmed_references", "Those that it is passing on."),
    {"claims", "gauge", "References to the node's values, by holder.", sample_census, "claims"},
    GAUGE("contexts", "contexts", "Autograd contexts that the node has a share of."),
    {"open_contexts", "gauge", "Those that are open, by opener.", sample_census, "contexts"},
    GAUGE("backward_passes", "backward_passes", "Shares of passes that run on the node."),
    {"parameter_limit_bytes", "gauge", "The most that parameters may take on the node.",
     sample_field, "parameter_limit_bytes"},
    {"parameter_bytes", "gauge", "A parameter's memory on the node.", sample_parameters, "bytes"},
    {"table_rows", "gauge", "A table's rows on the node.", sample_parameters, "rows"},
    {"parameter_steps_total", "counter", "A parameter's updates.", sample_parameters, "steps"},
    {"learning_rate", "gauge", "For its next update.", sample_parameters, "learning_rate"},
    {"parameter_round", "gauge", "The last round that a worker has pushed.", sample_members,
     "round"},
    {"pushes_total", "counter", "A worker's pushes to a parameter.", sample_members, "pushes"},
    {"informed_pushes_total", "counter", "Those that followed a pull.", sample_members,
     "informed_pushes"},
    {"missed_updates_total", "counter", "Updates between those pulls and their pushes.",
     sample_members, "missed_updates"},
};

gw_value *gw_metrics_of(gw_scope *scope, gw_survey survey)
{
    gw_row samples = {.scope = scope};
    for (const family *each = families; each < families + GW_COUNT_OF(families); each++) {
        gw_row common = {.scope = scope};
        gw_row_put(&common, "type", gw_string(scope, each->type));
        gw_row_put(&common, "family",
                   gw_string(scope, gw_scope_print(scope, "gradwire_%s", each->name)));
        gw_row_put(&common, "help", gw_string(scope, each->help));
        for (size_t i = 0; i < survey.count && gw_ok(scope); i++) {
            if (survey.items[i].status || each->sample == sample_up)
                each->sample(
                    &(sampler){scope, &samples, each, &survey.items[i], gw_row_args(&common)});
        }
    }
    return gw_list(scope, gw_row_args(&samples));
}
