#include "autograd/context.h"

#include "autograd/apply.h"
#include "autograd/pass.h"
#include "proto/rpc/request.h"
#include "proto/rpc/status.h"

typedef struct contexts {
    pthread_mutex_t lock; /* before any context's */
    gw_dict open;         /* held, by id */
    bool is_closed;
    atomic_size_t alive;
} contexts;

static const gw_service context_service;

static contexts *state_of(const gw_node *node)
{
    return gw_node_service(node, &context_service);
}

uint64_t gw_context_next_number(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

bool gw_node_set_has(const gw_node_set *set, uint32_t node)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i] == node)
            return true;
    }
    return false;
}

bool gw_node_set_add(gw_node_set *set, uint32_t node)
{
    return gw_node_set_has(set, node) || GW_PUSH(*set, node);
}

void gw_node_set_destroy(void *set)
{
    if (set)
        GW_CLEAR(*(gw_node_set *)set);
    free(set);
}

static void send_word(gw_node *node, uint32_t to, const char *function, gw_id id)
{
    uint64_t numbers[] = {id.node, id.number};
    gw_notify_numbers(node, to, function, numbers, GW_COUNT_OF(numbers));
}

static void destroy_context(void *self)
{
    gw_context *context = self;
    for (size_t i = 0; i < context->callees.count; i++) {
        uint32_t callee = context->callees.items[i];
        if (callee != context->node->id && callee != context->id.node)
            send_word(context->node, callee, "gw.context.close", context->id);
    }
    GW_CLEAR(context->callees);
    GW_CLEAR(context->callers);
    gw_dict_clear(&context->passes, gw_pass_destroy);
    gw_dict_clear(&context->holders, gw_node_set_destroy);
    gw_tape_clear(&context->tape);
    for (size_t i = 0; i < context->at_end.count; i++)
        context->at_end.items[i].release(context->at_end.items[i].data);
    GW_CLEAR(context->at_end);
    if (context->node)
        state_of(context->node)->alive--;
    gw_object_release(context->node);
}

static gw_context *create_context(gw_node *node, gw_id id)
{
    gw_context *context = gw_object_create(sizeof *context, destroy_context);
    if (!context)
        return NULL;
    context->node = gw_object_retain(node);
    context->id = id;
    gw_tape_init(&context->tape);
    if (node)
        state_of(node)->alive++;
    return context;
}

/* With the service's lock held. */
static bool enter(contexts *state, gw_context *context)
{
    return state->is_closed || (gw_dict_put(&state->open, GW_KEY_OF(context->id), context) &&
                                gw_object_retain(context));
}

static void close_context(gw_node *node, gw_id id)
{
    contexts *state = state_of(node);
    pthread_mutex_lock(&state->lock);
    gw_context *context = gw_dict_remove(&state->open, GW_KEY_OF(id));
    pthread_mutex_unlock(&state->lock);
    gw_object_release(context);
}

static void close_with_scope(gw_scope *scope, void *context)
{
    close_context(scope->node, ((gw_context *)context)->id);
}

void gw_context_open(gw_scope *scope)
{
    gw_node *node = scope->node;
    if (node && !node->self) {
        gw_fail(scope, GW_ERR_CLOSED, "the node has not joined a job: call gw_node_join");
        return;
    }
    scope->context = create_context(node, (gw_id){node ? node->id : 0, gw_context_next_number()});
    if (!scope->context)
        gw_scope_no_memory(scope);
    if (!node || !gw_scope_at_end(scope, close_with_scope, scope->context))
        return;
    contexts *state = state_of(node);
    pthread_mutex_lock(&state->lock);
    if (!enter(state, scope->context))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
}

gw_context *gw_context_find(gw_scope *scope, gw_id id)
{
    contexts *state = state_of(scope->node);
    pthread_mutex_lock(&state->lock);
    gw_context *context = gw_object_retain(gw_dict_get(&state->open, GW_KEY_OF(id)));
    pthread_mutex_unlock(&state->lock);
    return context ? gw_scope_own(scope, context) : NULL;
}

gw_context *gw_context_of(gw_scope *scope)
{
    if (gw_ok(scope) && !scope->context)
        gw_fail(scope, GW_ERR_INVALID, "the scope has no autograd context: set .record_gradients");
    return gw_ok(scope) ? scope->context : NULL;
}

gw_context_id gw_current_context(const gw_scope *scope)
{
    const gw_context *context = scope ? scope->context : NULL;
    return context ? (gw_context_id){(uint32_t)context->id.node, context->id.number}
                   : (gw_context_id){0};
}

void gw_at_context_end(gw_scope *scope, void (*release)(void *data), void *data)
{
    if (!release) {
        gw_fail(scope, GW_ERR_INVALID, "the function to call at the context's end is NULL");
        return;
    }
    gw_context *context = gw_context_of(scope);
    if (context) {
        pthread_mutex_lock(&context->lock);
        if (!GW_PUSH(context->at_end, (gw_context_cleanup){release, data}))
            gw_scope_no_memory(scope);
        pthread_mutex_unlock(&context->lock);
    }
    if (!gw_ok(scope))
        release(data);
}

bool gw_context_lock_backward(gw_scope *scope, gw_context *context)
{
    static _Thread_local char this_thread;
    if (context->backward_thread == &this_thread)
        gw_fail(scope, GW_ERR_INVALID,
                "a hook or a custom op cannot use the context of its own pass");
    if (!gw_ok(scope))
        return false;
    pthread_mutex_lock(&context->backward_lock);
    context->backward_thread = &this_thread;
    return true;
}

void gw_context_unlock_backward(gw_context *context)
{
    context->backward_thread = NULL;
    pthread_mutex_unlock(&context->backward_lock);
}

static void add_neighbour(gw_scope *scope, gw_context *context, gw_node_set *neighbours,
                          uint32_t node)
{
    pthread_mutex_lock(&context->lock);
    if (!gw_node_set_add(neighbours, node))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&context->lock);
}

static gw_id context_leaving(gw_scope *scope, uint32_t to)
{
    gw_context *context = scope->context;
    add_neighbour(scope, context, &context->callees, to);
    return context->id;
}

static void context_arriving(gw_scope *scope, uint32_t from, gw_id id)
{
    gw_node *node = scope->node;
    contexts *state = state_of(node);
    pthread_mutex_lock(&state->lock);
    gw_context *context = gw_object_retain(gw_dict_get(&state->open, GW_KEY_OF(id)));
    /* No word to close it would follow a request from this node itself, or about an opener that has
     * closed it or died. Such a request is late, and runs with no context. */
    bool is_late = id.node == node->id || from == node->id ||
                   (!context && gw_node_is_gone(node, (uint32_t)id.node));
    if (!context && !is_late && !((context = create_context(node, id)) && enter(state, context)))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&state->lock);
    scope->context = context;
    if (context && from != node->id)
        add_neighbour(scope, context, &context->callers, from);
}

static uint64_t tensor_leaving(gw_scope *scope, gw_tensor *tensor, uint32_t to)
{
    gw_context *context = scope->context;
    if (!(tensor = (gw_tensor *)gw_up_to_date(scope, &tensor->value)))
        return 0;
    pthread_mutex_lock(&context->lock);
    uint64_t edge = gw_tape_record_sent(scope, &context->tape, tensor, to);
    pthread_mutex_unlock(&context->lock);
    return edge;
}

static void tensor_arriving(gw_scope *scope, gw_tensor *tensor, uint32_t from, uint64_t edge)
{
    gw_context *context = scope->context;
    pthread_mutex_lock(&context->lock);
    gw_tape_record_received(scope, &context->tape, tensor, from, edge);
    pthread_mutex_unlock(&context->lock);
}

gw_id gw_id_from(gw_scope *scope, gw_args pair)
{
    return (gw_id){(uint64_t)gw_int_arg(scope, pair, 0, 1, UINT32_MAX),
                   (uint64_t)gw_int_arg(scope, pair, 1, 1, INT64_MAX)};
}

static gw_value *serve_close(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_id id = gw_id_from(scope, args);
    if (gw_ok(scope) && id.node != scope->node->id)
        close_context(scope->node, id);
    return NULL;
}

static gw_value *serve_adopt(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_id id = gw_id_from(scope, args);
    uint32_t orphan = gw_request_of(scope)->from;
    gw_context *context = gw_context_find(scope, id);
    if (context)
        add_neighbour(scope, context, &context->callees, orphan);
    else if (gw_ok(scope))
        send_word(scope->node, orphan, "gw.context.close", id);
    return NULL;
}

static bool was_brought_by(gw_context *context, uint32_t node)
{
    pthread_mutex_lock(&context->lock);
    bool was_caller = gw_node_set_has(&context->callers, node);
    pthread_mutex_unlock(&context->lock);
    return was_caller;
}

static void on_gone(gw_node *node, void *data, uint32_t peer)
{
    contexts *state = data;
    gw_scope closed; /* releases them once the lock is free */
    gw_scope_init_on(&closed, node);
    pthread_mutex_lock(&state->lock);
    gw_dict_walk walk = {.dict = &state->open};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_context *context = entry->value;
        if (context->id.node == peer && GW_PUSH(closed.owned, context))
            gw_dict_remove(&state->open, GW_KEY_OF(context->id));
        else if (context->id.node != node->id && was_brought_by(context, peer))
            send_word(node, (uint32_t)context->id.node, "gw.context.adopt", context->id);
    }
    pthread_mutex_unlock(&state->lock);
    gw_scope_clear(&closed);
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    (void)node, (void)error;
    contexts *state = data;
    pthread_mutex_lock(&state->lock);
    gw_dict open = state->open;
    state->open = (gw_dict){0};
    state->is_closed = true;
    pthread_mutex_unlock(&state->lock);
    gw_dict_clear(&open, gw_object_release);
}

static void count(gw_node *node, void *state, gw_row *counters)
{
    (void)node;
    gw_add_counter(counters, "contexts", ((contexts *)state)->alive);
}

static void report_openers(gw_node *node, void *data, gw_report *report)
{
    (void)node;
    contexts *state = data;
    gw_census openers = {0};
    pthread_mutex_lock(&state->lock);
    gw_dict_walk walk = {.dict = &state->open};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        gw_census_add(&openers, (uint32_t)((const gw_context *)entry->value)->id.node, 1);
    pthread_mutex_unlock(&state->lock);
    gw_report_census(report, "contexts", &openers);
}

static const gw_service context_service = {.size = sizeof(contexts),
                                           .on_gone = on_gone,
                                           .on_close = on_close,
                                           .count = count,
                                           .report = report_openers};

bool gw_contexts_attach(gw_node *node, gw_error *error)
{
    node->context_hooks = (gw_context_hooks){context_leaving, context_arriving};
    node->codec.tensor_leaving = tensor_leaving;
    node->codec.tensor_arriving = tensor_arriving;
    return gw_node_attach(node, &context_service, error) &&
           gw_offer(node, "gw.context.adopt", serve_adopt, NULL, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, "gw.context.close", serve_close, NULL, GW_RUN_IN_ORDER, error);
}
