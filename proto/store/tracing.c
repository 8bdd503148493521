#include "proto/store/tracing.h"

#include "base/text.h"
#include "io/trace_file.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/store/store.h"

/* Spans travel as a table of integers, with a list of names beside it. */
enum { KIND, CATEGORY, THREAD, START, DURATION, ARROW, COLUMN_COUNT };

typedef struct tracing {
    pthread_mutex_t sending; /* so that a tick's spans are on their way before the node leaves */
    pthread_mutex_t writing;
    gw_trace_file *file;
} tracing;

static const gw_service tracing_service;

static void send_spans(gw_node *node, void *data)
{
    tracing *state = data;
    int64_t dropped;
    pthread_mutex_lock(&state->sending);
    gw_span_list spans = gw_spans_take(&node->spans, &dropped);
    if (spans.count || dropped) {
        gw_scope scope;
        gw_scope_init_on(&scope, node);
        gw_layout layout = {GW_I64, GW_DEVICE_CPU, 2, {(int64_t)spans.count, COLUMN_COUNT}};
        gw_tensor *table = gw_tensor_create(&scope, &layout);
        gw_row names = {.scope = &scope};
        for (size_t i = 0; table && i < spans.count; i++) {
            const gw_span *span = &spans.items[i];
            int64_t row[COLUMN_COUNT] = {span->kind,  span->category, span->thread,
                                         span->start, span->duration, (int64_t)span->arrow};
            memcpy((int64_t *)gw_elements(table) + i * COLUMN_COUNT, row, sizeof row);
            gw_row_add(&names, gw_string(&scope, span->name));
        }
        gw_notify(&scope, GW_FOUNDER, "gw.store.spans",
                  GW_ARGS((gw_value *)table, gw_list(&scope, gw_row_args(&names)),
                          gw_int(&scope, dropped)));
        gw_scope_clear(&scope);
    }
    pthread_mutex_unlock(&state->sending);
    GW_CLEAR(spans);
}

static void write_span(gw_trace_file *file, uint32_t node, const int64_t *row, const char *name)
{
    if ((uint64_t)row[KIND] >= GW_SPAN_KIND_COUNT ||
        (uint64_t)row[CATEGORY] >= GW_SPAN_CATEGORY_COUNT || row[START] < 0) {
        gw_trace_file_count_dropped(file, 1);
        return;
    }
    gw_span span = {.kind = (gw_span_kind)row[KIND],
                    .category = (gw_span_category)row[CATEGORY],
                    .thread = row[THREAD],
                    .start = row[START],
                    .duration = row[DURATION],
                    .arrow = (uint64_t)row[ARROW]};
    gw_text_copy(span.name, sizeof span.name, name);
    gw_trace_file_add_span(file, node, &span);
}

static gw_value *serve_spans(gw_scope *scope, gw_args args, void *data)
{
    tracing *state = data;
    gw_value *table = gw_arg(scope, args, 0);
    const int64_t *rows = gw_tensor_data(scope, table, GW_I64);
    gw_args names = gw_list_arg(scope, args, 1);
    int64_t dropped = gw_int_arg(scope, args, 2, 0, INT32_MAX);
    if (!gw_ok(scope) || ((gw_tensor *)table)->count != names.count * COLUMN_COUNT)
        return gw_fail(scope, GW_ERR_INVALID, "the spans and their names differ in number");
    pthread_mutex_lock(&state->writing);
    for (size_t i = 0; i < names.count; i++)
        write_span(state->file, gw_request_of(scope)->from, rows + i * COLUMN_COUNT,
                   gw_string_arg(scope, names, i));
    gw_trace_file_count_dropped(state->file, dropped);
    pthread_mutex_unlock(&state->writing);
    return NULL;
}

static gw_value *hear_tracing(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    gw_spans_enable(scope->spans, scope->node->id);
    return NULL;
}

void gw_tracing_enrol(gw_scope *scope, const gw_member *newcomer)
{
    tracing *state = gw_node_service(scope->node, &tracing_service);
    if (!state->file)
        return;
    pthread_mutex_lock(&state->writing);
    gw_trace_file_add_track(state->file, newcomer->id, newcomer->name,
                            (int64_t)newcomer->role * GW_MOST_NODES + newcomer->rank);
    pthread_mutex_unlock(&state->writing);
    gw_notify(scope, newcomer->id, GW_NEWS_TRACING, GW_NO_ARGS);
}

void gw_tracing_finish(gw_node *node)
{
    node->spans.enabled = false;
    send_spans(node, gw_node_service(node, &tracing_service));
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node;
    gw_trace_file_close(((tracing *)state)->file, error);
}

static const gw_service tracing_service = {
    .size = sizeof(tracing), .on_tick = send_spans, .on_close = on_close};

bool gw_tracing_attach(gw_node *node, gw_error *error)
{
    tracing *state = gw_node_attach(node, &tracing_service, error);
    if (!state || !gw_offer(node, GW_NEWS_TRACING, hear_tracing, NULL, GW_RUN_IN_ORDER, error))
        return false;
    if (!node->settings.trace_file)
        return true;
    state->file = gw_trace_file_open(node->settings.trace_file, error);
    return state->file &&
           gw_offer(node, "gw.store.spans", serve_spans, state, GW_RUN_IN_ORDER, error);
}
