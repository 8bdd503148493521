/* References over real ledgers, which get the events that rref/remote.c gives them. The run also
 * keeps what no node could, the history of every copy, and judges the ledgers by that. */
#include "rref/ledger.h"
#include "tests/sim/network.h"

/* The run keeps a hold of its own on values and copies, so that one release too many shows. */
enum { RUNS_HOLD = 1 };

typedef struct value {
    gw_object object;
    size_t number;
    gw_id id;
    uint32_t owner;
    bool exists;
} value;

typedef struct copy {
    gw_object object;
    value *value;
    uint32_t holder;
    const struct copy *source; /* NULL for the first */
    bool is_unsure;            /* whether the owner has yet heard that it is to create the value */
    bool is_counted;           /* the owner heard of it while the value existed */
    bool has_ended;
} copy;

typedef enum message_kind { CREATE, PING, PONG, PASS, FETCH, FETCHED, LEDGER } message_kind;

typedef struct message {
    message_kind kind;
    copy *copy;
    const value *found;      /* when fetched; NULL if it was lost */
    gw_ledger_action action; /* from ledger to ledger */
} message;

typedef struct node_state {
    gw_ledger ledger;
    uint64_t last_number;
    GW_ARRAY(copy *) held; /* by the program */
    size_t fetches_from[SIM_ID_LIMIT];
    bool is_winding_down;
} node_state;

static node_state nodes[SIM_ID_LIMIT];
static GW_ARRAY(value *) values;
static GW_ARRAY(copy *) copies;

static void send_message(uint32_t from, uint32_t to, message content)
{
    sim_send(&sim_references, from, to, &content, sizeof content);
}

static void release(void *counted)
{
    gw_object *object = counted;
    sim_require(object->holders > RUNS_HOLD, "a value or a reference was freed twice");
    if (--object->holders == RUNS_HOLD)
        object->destroy(object);
}

static void perform(uint32_t node, gw_ledger_actions *actions, copy *cause)
{
    for (size_t i = 0; i < actions->count; i++) {
        const gw_ledger_action *action = &actions->items[i];
        if (action->release)
            release(action->release);
        else
            send_message(node, action->to, (message){LEDGER, cause, .action = *action});
    }
    GW_CLEAR(*actions);
}

static void step(uint32_t node, gw_ledger_event event, copy *cause)
{
    if (!sim_is_running(node))
        return;
    gw_ledger_actions actions = {0};
    nodes[node].ledger.self = node;
    sim_require(gw_ledger_step(&nodes[node].ledger, &event, &actions) == GW_OK,
                "the ledger of node %u refused an event of kind %d", node, event.kind);
    perform(node, &actions, cause);
}

static void step_for(copy *subject, gw_ledger_event_kind kind, uint32_t peer)
{
    const value *target = subject->value;
    gw_ledger_event event = {
        .kind = kind, .id = target->id, .owner = target->owner, .peer = peer, .object = subject};
    step(subject->holder, event, subject);
}

/* The one excuse for a lost reference: a node on its way here died before the handoff was done. */
static bool may_be_lost(const copy *reference)
{
    const copy *source = reference->source;
    return !reference->is_counted && source &&
           (sim_is_declared_dead(source->holder) || may_be_lost(source));
}

static void end_value(void *self)
{
    value *freed = self;
    freed->exists = false;
    if (!sim_is_running(freed->owner))
        return;
    sim_note("value %zu is freed", freed->number);
    sim_tally("values freed");
    for (size_t i = 0; i < copies.count; i++) {
        const copy *each = copies.items[i];
        sim_require(each->value != freed || each->has_ended || may_be_lost(each) ||
                        sim_is_declared_dead(each->holder) || sim_is_declared_dead(freed->owner),
                    "value %zu was freed early: node %u has a reference to it, or one on its way",
                    freed->number, each->holder);
    }
}

static void end_copy(void *self)
{
    copy *ended = self;
    ended->has_ended = true;
    step_for(ended, GW_LEDGER_LET_GO, 0);
}

static copy *add_copy(value *target, uint32_t holder, const copy *source)
{
    copy *added = gw_object_create(sizeof *added, end_copy);
    sim_require_memory(added && GW_PUSH(copies, added));
    added->value = target;
    added->holder = holder;
    added->source = source;
    return gw_object_retain(added);
}

static void hold(copy *reference)
{
    node_state *holder = &nodes[reference->holder];
    if (holder->is_winding_down || sim_chance(30))
        release(reference);
    else
        sim_require_memory(GW_PUSH(holder->held, reference));
}

/* As gw_remote does, or with the node as the owner gw_share. */
static void create(uint32_t node, uint32_t owner)
{
    if (sim_knows_is_gone(node, owner))
        return;
    value *created = gw_object_create(sizeof *created, end_value);
    sim_require_memory(created && GW_PUSH(values, created));
    created->number = values.count;
    created->id = (gw_id){node, ++nodes[node].last_number};
    created->owner = owner;
    sim_note("node %u has node %u create value %zu", node, owner, created->number);
    copy *first = add_copy(created, node, NULL);
    first->is_unsure = owner != node;
    send_message(node, owner, (message){.kind = CREATE, .copy = first});
    hold(first);
}

static void send_copy(copy *source, uint32_t to, message_kind kind)
{
    uint32_t node = source->holder;
    uint32_t owner = source->value->owner;
    if (source->is_unsure && to != owner && !sim_knows_is_gone(node, owner)) {
        send_message(node, owner, (message){.kind = PING, .copy = source});
        return;
    }
    sim_note("node %u sends node %u a reference to value %zu%s", node, to, source->value->number,
             kind == FETCH ? ", to fetch it" : "");
    if (node != owner && to != owner)
        sim_tally("handoffs between third parties");
    copy *sent = add_copy(source->value, to, source);
    sent->is_counted = node == owner && source->value->exists;
    step_for(source, GW_LEDGER_SENDING, to);
    send_message(node, to, (message){.kind = kind, .copy = sent});
}

static void fetch(copy *reference)
{
    uint32_t owner = reference->value->owner;
    if (sim_knows_is_gone(reference->holder, owner))
        return;
    nodes[reference->holder].fetches_from[owner]++;
    send_copy(reference, owner, FETCH);
}

static void let_go(node_state *holder, size_t index)
{
    copy *reference = holder->held.items[index];
    GW_REMOVE_AT(holder->held, index);
    sim_note("node %u lets go of value %zu", reference->holder, reference->value->number);
    release(reference);
}

static void act(uint32_t node)
{
    node_state *state = &nodes[node];
    if (!state->held.count || sim_chance(8)) {
        create(node, sim_any_node());
        return;
    }
    size_t index = sim_below(state->held.count);
    copy *chosen = state->held.items[index];
    if (sim_chance(25))
        fetch(chosen);
    for (uint32_t to = sim_any_node(); sim_chance(55); to = sim_chance(50) ? to : sim_any_node())
        send_copy(chosen, to, PASS);
    if (sim_chance(45)) /* at once, which is when a handoff is most at risk */
        let_go(state, index);
}

static void on_create(uint32_t node, uint32_t from, copy *first)
{
    value *created = first->value;
    gw_ledger_event event = {
        .kind = GW_LEDGER_CREATED, .id = created->id, .peer = from, .object = created};
    created->exists = first->is_counted = true;
    step(node, event, NULL);
}

static void on_copy(uint32_t node, uint32_t from, copy *received)
{
    received->is_counted |= node == received->value->owner && received->value->exists;
    step_for(received, GW_LEDGER_RECEIVED, from);
}

static void on_fetch(uint32_t node, uint32_t from, copy *argument)
{
    on_copy(node, from, argument);
    const value *found = gw_ledger_find(&nodes[node].ledger, argument->value->id);
    send_message(node, from, (message){.kind = FETCHED, .copy = argument, .found = found});
    release(argument);
}

static void on_fetched(uint32_t node, uint32_t from, const copy *argument, const value *found)
{
    size_t number = argument->value->number;
    sim_note("node %u %s value %zu", node, found ? "has fetched" : "has lost", number);
    sim_require(nodes[node].fetches_from[from]--, "a fetch of value %zu finished twice", number);
    sim_require(!found || found == argument->value, "a fetch of value %zu gave another", number);
    sim_require(found || may_be_lost(argument) || sim_is_declared_dead(from),
                "node %u could not fetch value %zu, though nobody it depends on died", node,
                number);
    sim_tally(found ? "fetches" : "references lost with their senders");
}

static void on_ledger_message(uint32_t node, uint32_t from, const message *arrived)
{
    const gw_ledger_action *action = &arrived->action;
    sim_note("node %u gets a %s from node %u", node,
             action->kind == GW_LEDGER_CLAIM  ? "claim"
             : action->kind == GW_LEDGER_DROP ? "drop"
                                              : "confirmation",
             from);
    if (action->kind == GW_LEDGER_CLAIM)
        arrived->copy->is_counted = arrived->copy->value->exists;
    gw_ledger_event event = {
        .kind = action->kind, .id = action->id, .peer = from, .other = action->other};
    step(node, event, NULL);
}

static void on_body(uint32_t node, uint32_t from, const void *content)
{
    const message *arrived = content;
    switch (arrived->kind) {
    case CREATE:
        on_create(node, from, arrived->copy);
        break;
    case PING:
        send_message(node, from, (message){.kind = PONG, .copy = arrived->copy});
        break;
    case PONG:
        arrived->copy->is_unsure = false;
        break;
    case PASS:
        on_copy(node, from, arrived->copy);
        hold(arrived->copy);
        break;
    case FETCH:
        on_fetch(node, from, arrived->copy);
        break;
    case FETCHED:
        on_fetched(node, from, arrived->copy, arrived->found);
        break;
    case LEDGER:
        on_ledger_message(node, from, arrived);
        break;
    }
}

static void on_gone(uint32_t node, uint32_t peer)
{
    nodes[node].fetches_from[peer] = 0;
    step(node, (gw_ledger_event){.kind = GW_LEDGER_GONE, .peer = peer}, NULL);
}

static void wind_down(uint32_t node)
{
    node_state *state = &nodes[node];
    state->is_winding_down = true;
    while (state->held.count) {
        fetch(state->held.items[0]);
        let_go(state, 0);
    }
}

static void clear_node(uint32_t node)
{
    gw_ledger_actions actions = {0};
    gw_ledger_clear(&nodes[node].ledger, &actions);
    perform(node, &actions, NULL);
    GW_CLEAR(nodes[node].held);
    nodes[node] = (node_state){0};
}

static void end(void)
{
    for (uint32_t node = 1; node <= sim_last_node(); node++) {
        const node_state *state = &nodes[node];
        sim_require(!state->ledger.pins.count, "node %u still awaits a confirmation", node);
        for (uint32_t owner = 1; owner <= sim_last_node(); owner++)
            sim_require(!state->fetches_from[owner], "a fetch by node %u never finished", node);
    }
    for (size_t i = 0; i < values.count; i++)
        sim_require(!values.items[i]->exists, "value %zu was never freed", values.items[i]->number);
    for (uint32_t node = 1; node <= sim_last_node(); node++)
        clear_node(node);
    for (size_t i = 0; i < values.count; i++)
        free(values.items[i]);
    for (size_t i = 0; i < copies.count; i++)
        free(copies.items[i]);
    GW_CLEAR(values);
    GW_CLEAR(copies);
}

const sim_protocol sim_references = {.act = act,
                                     .on_body = on_body,
                                     .on_gone = on_gone,
                                     .wind_down = wind_down,
                                     .on_stop = clear_node,
                                     .end = end};
