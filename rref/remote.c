#include "rref/remote.h"

#include "proto/rpc/status.h"
#include "rref/instance.h"
#include "rref/ledger.h"

typedef struct references {
    pthread_mutex_t lock;
    gw_ledger ledger;
    bool is_closed;
    _Atomic uint64_t last_number;
    atomic_size_t copies;
} references;

/* One copy of a reference, and so one claim. */
typedef struct handle {
    gw_reference reference;
    gw_id id;
    gw_slot *slot;         /* held; only on the owner, and NULL there if the value was lost */
    bool is_claimed;       /* or else its end is no news to the owner */
    atomic_bool is_unsure; /* whether the owner has yet heard that the value is to be created */
} handle;

static const gw_service reference_service;
static const gw_reference_type handle_type;

static const char *const message_names[] = {
    [GW_LEDGER_CLAIM] = "gw.ref.claim",
    [GW_LEDGER_CONFIRM] = "gw.ref.confirm",
    [GW_LEDGER_DROP] = "gw.ref.drop",
};

static references *state_of(const gw_node *node)
{
    return gw_node_service(node, &reference_service);
}

/* False if there was no memory for a message. */
static bool perform(gw_node *node, gw_ledger_actions *actions)
{
    bool done = true;
    for (size_t i = 0; i < actions->count; i++) {
        const gw_ledger_action *action = &actions->items[i];
        uint64_t numbers[] = {action->id.node, action->id.number, action->other};
        if (action->release)
            gw_object_release(action->release);
        else
            done &= gw_notify_numbers(node, action->to, message_names[action->kind], numbers,
                                      GW_COUNT_OF(numbers));
    }
    GW_CLEAR(*actions);
    return done;
}

/* With `found`, also gives a hold on the slot if this node owns the value. */
static bool step(gw_node *node, const gw_ledger_event *event, gw_slot **found)
{
    references *state = state_of(node);
    gw_ledger_actions actions = {0};
    gw_patience patience = {0}; /* a step that is left out would keep a value for ever */
    gw_status status;
    do {
        pthread_mutex_lock(&state->lock);
        state->ledger.self = node->id;
        status = state->is_closed ? GW_OK : gw_ledger_step(&state->ledger, event, &actions);
        if (found && status == GW_OK)
            *found = gw_object_retain(gw_ledger_find(&state->ledger, event->id));
        pthread_mutex_unlock(&state->lock);
    } while (status == GW_ERR_NO_MEMORY && gw_wait_for_memory(&patience));
    return perform(node, &actions) && status == GW_OK;
}

static gw_ledger_event event_for(handle *copy, gw_ledger_event_kind kind, uint32_t peer)
{
    return (gw_ledger_event){
        .kind = kind, .id = copy->id, .owner = copy->reference.owner, .peer = peer, .object = copy};
}

static void destroy_handle(void *self)
{
    handle *copy = self;
    gw_node *node = copy->reference.extension.node;
    gw_ledger_event let_go = event_for(copy, GW_LEDGER_LET_GO, 0);
    if (copy->is_claimed)
        step(node, &let_go, NULL);
    state_of(node)->copies--;
    gw_object_release(copy->slot);
    gw_object_release(node);
}

static handle *create_handle(gw_scope *scope, uint32_t owner, gw_id id)
{
    handle *copy = gw_reference_create(scope, &handle_type, owner, sizeof *copy, destroy_handle);
    if (copy) {
        copy->id = id;
        state_of(scope->node)->copies++;
    }
    return copy;
}

static handle *create_first_handle(gw_scope *scope, uint32_t owner)
{
    gw_node *node = gw_node_of(scope);
    handle *copy =
        node ? create_handle(scope, owner, (gw_id){node->id, ++state_of(node)->last_number}) : NULL;
    if (copy)
        copy->is_claimed = true;
    return copy;
}

static void write_handle(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to)
{
    handle *copy = (handle *)value;
    uint32_t owner = copy->reference.owner;
    if (copy->is_unsure && to != owner) {
        /* The answer follows the request to create it, so the receiver's claim cannot overtake
         * that. An owner that is gone can be overtaken all it likes. */
        gw_scope ping;
        gw_scope_init_child(&ping, scope);
        gw_call_and_wait(&ping, owner, "gw.ping", GW_NO_ARGS, GW_AS_CONTROL);
        if (ping.error.status == GW_ERR_PEER_LOST)
            ping.error.status = GW_OK;
        gw_scope_leave_child(&ping, scope, NULL);
        if (gw_ok(scope))
            copy->is_unsure = false;
    }
    gw_write_array(writer, 3);
    gw_write_uint(writer, owner);
    gw_write_uint(writer, copy->id.node);
    gw_write_uint(writer, copy->id.number);
}

static void sending_handle(gw_scope *scope, gw_extension *value, uint32_t to)
{
    gw_ledger_event sending = event_for((handle *)value, GW_LEDGER_SENDING, to);
    if (!step(scope->node, &sending, NULL))
        gw_scope_no_memory(scope);
}

static gw_value *read_handle(gw_scope *scope, gw_fields *fields, uint32_t from)
{
    uint32_t owner = gw_read_node_id(fields);
    gw_id id = {.node = gw_read_node_id(fields)};
    id.number = gw_read_uint(fields, INT64_MAX);
    fields->bad |= !owner;
    handle *copy = fields->bad ? NULL : create_handle(scope, owner, id);
    if (!copy)
        return NULL;
    gw_ledger_event received = event_for(copy, GW_LEDGER_RECEIVED, from);
    copy->is_claimed = step(scope->node, &received, &copy->slot);
    /* So that the sender's death cannot take the value from under the function. */
    if (owner != from && owner != scope->node->id && from != scope->node->id)
        gw_request_await_node(scope, owner);
    return copy->is_claimed ? (gw_value *)copy : gw_scope_no_memory(scope);
}

static gw_future *fetch_handle(gw_scope *scope, gw_reference *reference)
{
    handle *copy = (handle *)reference;
    gw_value *at_hand = copy->slot ? gw_slot_peek(scope, copy->slot) : NULL;
    if (at_hand && !gw_is_instance(at_hand))
        return gw_future_finished(scope, at_hand, NULL);
    return gw_call_start(scope, reference->owner, "gw.fetch", GW_ARGS((gw_value *)copy),
                         GW_WITH_CONTEXT);
}

/* It starts with a node's id, whose last bytes are zeros, and so is no parameter's name. */
static gw_key identify_handle(const gw_reference *reference)
{
    return GW_KEY_OF(((const handle *)reference)->id);
}

static const gw_reference_type handle_type = {
    .wire = {GW_EXTENSION_REFERENCE, write_handle, sending_handle, read_handle},
    .fetch = fetch_handle,
    .identify = identify_handle,
};

static gw_value *serve_fetch(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_reference *reference = gw_as_reference(scope, gw_arg(scope, args, 0));
    if (!reference || reference->extension.type != &handle_type.wire ||
        reference->owner != scope->node->id)
        return gw_fail(scope, GW_ERR_INVALID, "that is not a value that this node owns");
    gw_slot *slot = ((handle *)reference)->slot;
    if (!slot)
        return gw_fail(scope, GW_ERR_REFERENCE_LOST,
                       "the reference was lost: the node that was passing it on died");
    return gw_slot_serve(scope, slot);
}

static void *expect_value(gw_scope *scope, gw_id id)
{
    gw_patience patience = {0}; /* without a slot, an error has nowhere to wait for the fetch */
    gw_slot *slot;
    while (!(slot = gw_slot_create()) && gw_wait_for_memory(&patience))
        continue;
    gw_ledger_event created = {
        .kind = GW_LEDGER_CREATED, .id = id, .peer = (uint32_t)id.node, .object = slot};
    if (slot && step(scope->node, &created, NULL))
        return slot;
    gw_object_release(slot);
    return gw_scope_no_memory(scope);
}

gw_value *gw_remote_on(gw_scope *scope, uint32_t owner, const char *function, gw_args args)
{
    handle *copy = create_first_handle(scope, owner);
    if (!copy)
        return NULL;
    copy->is_unsure = owner != scope->node->id;
    gw_call_one_way(scope, owner, function, args, copy->id.number);
    if (owner == scope->node->id) { /* then its place has been made by now */
        references *state = state_of(scope->node);
        pthread_mutex_lock(&state->lock);
        copy->slot = gw_object_retain(gw_ledger_find(&state->ledger, copy->id));
        pthread_mutex_unlock(&state->lock);
    }
    return gw_ok(scope) ? (gw_value *)copy : NULL;
}

gw_value *gw_remote(gw_scope *scope, const char *to, const char *function, gw_args args)
{
    return gw_remote_on(scope, gw_node_find(scope, to), function, args);
}

static gw_slot *slot_of(const gw_reference *reference)
{
    return reference->extension.type == &handle_type.wire ? ((const handle *)reference)->slot
                                                          : NULL;
}

gw_value *gw_peek(gw_scope *scope, gw_reference *reference)
{
    gw_slot *slot = slot_of(reference);
    return slot ? gw_slot_peek(scope, slot) : NULL;
}

void gw_change_value(gw_scope *scope, gw_value *reference, gw_value_change *change, void *data)
{
    gw_slot *slot = slot_of((const gw_reference *)reference);
    if (!slot || !gw_slot_change(scope, slot, change, data))
        gw_fail(scope, GW_ERR_CLOSED, "this node no longer has the value");
}

gw_value *gw_share(gw_scope *scope, gw_value *value)
{
    gw_node *node = gw_node_of(scope);
    if (!node || !gw_values_present(scope, GW_ARGS(value)))
        return NULL;
    if (!node->self)
        return gw_fail(scope, GW_ERR_CLOSED, "the node has not joined a job: call gw_node_join");
    handle *copy = create_first_handle(scope, node->id);
    if (!copy || !(copy->slot = expect_value(scope, copy->id)))
        return NULL;
    gw_slot_fill(copy->slot, value, &scope->error);
    return (gw_value *)copy;
}

static gw_value *serve_ledger_message(gw_scope *scope, gw_args args, void *name)
{
    gw_ledger_event event = {
        .kind = (gw_ledger_event_kind)((const char *const *)name - message_names),
        .id = {(uint64_t)gw_int_arg(scope, args, 0, 1, UINT32_MAX),
               (uint64_t)gw_int_arg(scope, args, 1, 1, INT64_MAX)},
        .peer = gw_request_of(scope)->from,
        .other = (uint32_t)gw_int_arg(scope, args, 2, 0, UINT32_MAX),
    };
    return gw_ok(scope) && step(scope->node, &event, NULL) ? NULL : gw_scope_no_memory(scope);
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    (void)state;
    step(node, &(gw_ledger_event){.kind = GW_LEDGER_GONE, .peer = peer}, NULL);
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    references *state = data;
    gw_ledger_actions actions = {0};
    pthread_mutex_lock(&state->lock);
    state->is_closed = true;
    pthread_mutex_unlock(&state->lock);
    /* No step changes the ledger from here on. */
    gw_dict_walk walk = {.dict = &state->ledger.owned};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_id id;
        memcpy(&id, entry->key, sizeof id);
        gw_slot_empty(gw_ledger_find(&state->ledger, id));
    }
    pthread_mutex_lock(&state->lock);
    gw_ledger_clear(&state->ledger, &actions);
    pthread_mutex_unlock(&state->lock);
    perform(node, &actions);
    size_t leaked = state->copies;
    if (leaked && node->settings.checks_leaks)
        gw_error_set(error, GW_ERR_FAILED,
                     "%zu reference%s leaked: still held when the node closed", leaked,
                     leaked == 1 ? "" : "s");
}

static void count(gw_node *node, void *data, gw_row *counters)
{
    (void)node;
    references *state = data;
    pthread_mutex_lock(&state->lock);
    size_t owned = state->ledger.owned.count;
    size_t pins = state->ledger.pins.count;
    pthread_mutex_unlock(&state->lock);
    gw_add_counter(counters, "owned_values", owned);
    gw_add_counter(counters, "unconfirmed_references", pins);
    gw_add_counter(counters, "references", state->copies);
}

static void report_claims(gw_node *node, void *data, gw_report *report)
{
    (void)node;
    references *state = data;
    gw_census claims = {0};
    pthread_mutex_lock(&state->lock);
    if (!state->is_closed)
        gw_ledger_count_claims(&state->ledger, gw_census_add, &claims);
    pthread_mutex_unlock(&state->lock);
    gw_report_census(report, "claims", &claims);
}

static const gw_service reference_service = {.size = sizeof(references),
                                             .on_gone = on_gone,
                                             .on_close = on_close,
                                             .count = count,
                                             .report = report_claims};

bool gw_references_attach(gw_node *node, gw_error *error)
{
    node->codec.types[GW_EXTENSION_REFERENCE] = &handle_type.wire;
    node->keeper_hooks = (gw_keeper_hooks){expect_value, gw_slot_fill};
    bool attached = gw_node_attach(node, &reference_service, error) &&
                    gw_instances_attach(node, error) &&
                    gw_offer(node, "gw.fetch", serve_fetch, NULL, GW_RUN_ON_POOL, error);
    for (size_t kind = GW_LEDGER_CLAIM; attached && kind <= GW_LEDGER_DROP; kind++)
        attached = gw_offer(node, message_names[kind], serve_ledger_message,
                            (void *)&message_names[kind], GW_RUN_IN_ORDER, error);
    return attached;
}
