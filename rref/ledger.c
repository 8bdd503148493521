#include "rref/ledger.h"

#include "base/object.h"

typedef struct claims {
    uint32_t holder;
    size_t count;
} claims;

typedef struct owned {
    gw_id id;
    void *object;
    GW_ARRAY(claims) holders;
    size_t nameless_claims; /* there was no memory to record whose they are */
} owned;

typedef struct pin_key {
    gw_id id;
    uint64_t receiver;
} pin_key;

/* One copy is enough to keep the value alive for all that went to the same receiver. */
typedef struct pin {
    pin_key key;
    uint32_t owner;
    size_t count;
    void *object;
} pin;

static bool is_gone(const gw_ledger *ledger, uint32_t node)
{
    return gw_dict_get(&ledger->gone, GW_KEY_OF(node)) != NULL;
}

/* Room for the actions is made before anything changes. */
static void tell(gw_ledger_actions *actions, uint32_t to, gw_ledger_event_kind kind, gw_id id,
                 uint32_t other)
{
    actions->items[actions->count++] =
        (gw_ledger_action){.to = to, .kind = kind, .id = id, .other = other};
}

static void release(gw_ledger_actions *actions, void *object)
{
    if (actions->count < actions->capacity) /* always, but for a last clearing without memory */
        actions->items[actions->count++] = (gw_ledger_action){.release = object};
}

static void disown(gw_ledger *ledger, owned *value, gw_ledger_actions *actions)
{
    release(actions, value->object);
    gw_dict_remove(&ledger->owned, GW_KEY_OF(value->id));
    GW_CLEAR(value->holders);
    free(value);
}

static claims *claims_of(const owned *value, uint32_t holder)
{
    for (size_t i = 0; i < value->holders.count; i++) {
        if (value->holders.items[i].holder == holder)
            return &value->holders.items[i];
    }
    return NULL;
}

/* A claim on a value that was lost counts for nothing, and its holder finds out when it fetches. */
static void add_claim(const gw_ledger *ledger, owned *value, uint32_t holder)
{
    if (!value || is_gone(ledger, holder))
        return;
    claims *held = claims_of(value, holder);
    if (held)
        held->count++;
    else if (!GW_PUSH(value->holders, (claims){holder, 1}))
        value->nameless_claims++;
}

static void drop_claims(gw_ledger *ledger, owned *value, uint32_t holder, bool all,
                        gw_ledger_actions *actions)
{
    if (!value)
        return;
    claims *held = claims_of(value, holder);
    if (held && (all || !--held->count))
        GW_REMOVE_AT(value->holders, held - value->holders.items);
    else if (!held && !all && value->nameless_claims)
        value->nameless_claims--;
    if (!value->holders.count && !value->nameless_claims)
        disown(ledger, value, actions);
}

static bool create(gw_ledger *ledger, const gw_ledger_event *event)
{
    if (is_gone(ledger, event->peer))
        return true;
    owned *value = calloc(1, sizeof *value);
    if (!value || !gw_dict_put(&ledger->owned, GW_KEY_OF(event->id), value)) {
        free(value);
        return false;
    }
    value->id = event->id;
    value->object = gw_object_retain(event->object);
    add_claim(ledger, value, event->peer);
    return true;
}

static bool add_pin(gw_ledger *ledger, const gw_ledger_event *event)
{
    if (is_gone(ledger, event->peer) || is_gone(ledger, event->owner))
        return true;
    pin_key key = {event->id, event->peer};
    pin *held = gw_dict_get(&ledger->pins, GW_KEY_OF(key));
    if (!held) {
        held = malloc(sizeof *held);
        if (!held || !gw_dict_put(&ledger->pins, GW_KEY_OF(key), held)) {
            free(held);
            return false;
        }
        *held = (pin){key, event->owner, 0, gw_object_retain(event->object)};
    }
    held->count++;
    return true;
}

static void remove_pin(gw_ledger *ledger, pin *held, gw_ledger_actions *actions)
{
    release(actions, held->object);
    free(gw_dict_remove(&ledger->pins, GW_KEY_OF(held->key)));
}

static void confirm(gw_ledger *ledger, const gw_ledger_event *event, gw_ledger_actions *actions)
{
    pin_key key = {event->id, event->other};
    pin *held = gw_dict_get(&ledger->pins, GW_KEY_OF(key));
    if (held && !--held->count)
        remove_pin(ledger, held, actions);
}

static bool forget_node(gw_ledger *ledger, uint32_t node, gw_ledger_actions *actions)
{
    if (!gw_dict_put(&ledger->gone, GW_KEY_OF(node), ledger))
        return false;
    gw_dict_walk values = {.dict = &ledger->owned};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&values));)
        drop_claims(ledger, entry->value, node, true, actions);
    gw_dict_walk pins = {.dict = &ledger->pins};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&pins));) {
        pin *held = entry->value;
        if (held->key.receiver == node || held->owner == node)
            remove_pin(ledger, held, actions);
    }
    return true;
}

/* False when out of memory. */
static bool apply(gw_ledger *ledger, const gw_ledger_event *event, gw_ledger_actions *actions)
{
    bool is_owner = event->owner == ledger->self;
    bool peer_is_owner = event->owner == event->peer;
    owned *value = gw_dict_get(&ledger->owned, GW_KEY_OF(event->id));
    switch (event->kind) {
    case GW_LEDGER_CREATED:
        return create(ledger, event);
    case GW_LEDGER_SENDING:
        if (is_owner)
            add_claim(ledger, value, event->peer);
        return is_owner || peer_is_owner || add_pin(ledger, event);
    case GW_LEDGER_RECEIVED:
        if (peer_is_owner)
            break;
        if (is_owner)
            add_claim(ledger, value, ledger->self);
        else
            tell(actions, event->owner, GW_LEDGER_CLAIM, event->id, event->peer);
        break;
    case GW_LEDGER_LET_GO:
        if (is_owner)
            drop_claims(ledger, value, ledger->self, false, actions);
        else
            tell(actions, event->owner, GW_LEDGER_DROP, event->id, 0);
        break;
    case GW_LEDGER_CLAIM:
        add_claim(ledger, value, event->peer);
        tell(actions, event->other, GW_LEDGER_CONFIRM, event->id, event->peer);
        break;
    case GW_LEDGER_CONFIRM:
        confirm(ledger, event, actions);
        break;
    case GW_LEDGER_DROP:
        drop_claims(ledger, value, event->peer, false, actions);
        break;
    case GW_LEDGER_GONE:
        return forget_node(ledger, event->peer, actions);
    }
    return true;
}

static size_t most_actions(const gw_ledger *ledger, gw_ledger_event_kind kind)
{
    if (kind == GW_LEDGER_GONE)
        return ledger->owned.count + ledger->pins.count;
    return kind != GW_LEDGER_CREATED && kind != GW_LEDGER_SENDING;
}

gw_status gw_ledger_step(gw_ledger *ledger, const gw_ledger_event *event,
                         gw_ledger_actions *actions)
{
    if (event->kind == GW_LEDGER_CREATED && gw_ledger_find(ledger, event->id))
        return GW_ERR_EXISTS;
    size_t room = most_actions(ledger, event->kind);
    return GW_RESERVE(*actions, room) && apply(ledger, event, actions) ? GW_OK : GW_ERR_NO_MEMORY;
}

void *gw_ledger_find(const gw_ledger *ledger, gw_id id)
{
    const owned *value = gw_dict_get(&ledger->owned, GW_KEY_OF(id));
    return value ? value->object : NULL;
}

void gw_ledger_count_claims(const gw_ledger *ledger,
                            void (*count)(void *data, uint32_t holder, size_t claims), void *data)
{
    gw_dict_walk walk = {.dict = &ledger->owned};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        GW_EACH_OF (const claims, each, ((const owned *)entry->value)->holders)
            count(data, each->holder, each->count);
    }
}

void gw_ledger_clear(gw_ledger *ledger, gw_ledger_actions *actions)
{
    (void)GW_RESERVE(*actions, most_actions(ledger, GW_LEDGER_GONE));
    gw_dict_walk values = {.dict = &ledger->owned};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&values));)
        disown(ledger, entry->value, actions);
    gw_dict_walk pins = {.dict = &ledger->pins};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&pins));)
        remove_pin(ledger, entry->value, actions);
    gw_dict_clear(&ledger->owned, NULL);
    gw_dict_clear(&ledger->pins, NULL);
    gw_dict_clear(&ledger->gone, NULL);
}
