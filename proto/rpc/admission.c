#include "proto/rpc/admission.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"

enum {
    FIRST_WINDOW = 512 << 10, /* outside the budget */
    WIDEST_WINDOW = 8 << 20,
    REQUEST_WEIGHT = 2048, /* besides its arguments */
    RESERVE_IN_BUDGETS = 4,
    STUCK_TICKS = 1000 / GW_TICK_MS,
};

struct gw_grant {
    gw_id id;
    size_t weight;       /* 0 if it is oversize */
    const gw_task *user; /* NULL until the request has come */
};

/* NULL when out of memory. */
static gw_account *account_with(gw_node *node, uint32_t peer)
{
    gw_account *account = gw_dict_get(&node->admission.accounts, GW_KEY_OF(peer));
    if (account)
        return account;
    account = malloc(sizeof *account);
    if (!account || !gw_dict_put(&node->admission.accounts, GW_KEY_OF(peer), account)) {
        free(account);
        return NULL;
    }
    *account = (gw_account){.limit = FIRST_WINDOW, .window = FIRST_WINDOW};
    return account;
}

static void ask_for_room(gw_scope *scope, uint32_t to, size_t weight, gw_envelope *envelope)
{
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    bool is_nested = gw_pool_current_task(scope->node) != NULL;
    gw_future *ask = gw_call_start(
        &asking, to, GW_ADMIT,
        GW_ARGS(gw_int(&asking, (int64_t)weight), gw_bool(&asking, is_nested)), GW_AS_CONTROL);
    if (ask) {
        ask->is_unnamed = true; /* the error is to name the call that this is for */
        envelope->ticket = ask->number;
        gw_wait(&asking, ask);
    }
    gw_error_locate(&asking.error, "it was not sent, for want of room there");
    asking.error.outcome = GW_DID_NOT_RUN;
    gw_scope_leave_child(&asking, scope, NULL);
    if (!gw_ok(scope))
        gw_admission_give_back(scope->node, to, envelope);
}

bool gw_admission_obtain(gw_scope *scope, uint32_t to, gw_args args, gw_envelope *envelope)
{
    gw_node *node = scope->node;
    /* A node shares the tensors that it sends to itself. */
    size_t weight = REQUEST_WEIGHT + (to == node->id ? 0 : gw_weigh(args));
    pthread_mutex_lock(&node->lock);
    gw_account *account = account_with(node, to);
    if (account && account->spent + weight <= account->limit) {
        account->spent += weight;
        envelope->charge = weight;
    } else {
        gw_node_can_reach_locked(node, to, &scope->error);
    }
    pthread_mutex_unlock(&node->lock);
    if (!envelope->charge && gw_ok(scope))
        ask_for_room(scope, to, weight, envelope);
    return gw_ok(scope);
}

void gw_admission_give_back(gw_node *node, uint32_t to, const gw_envelope *envelope)
{
    if (envelope->ticket)
        gw_notify_numbers(node, to, GW_CANCEL, &envelope->ticket, 1);
    if (!envelope->charge)
        return;
    pthread_mutex_lock(&node->lock);
    account_with(node, to)->spent -= envelope->charge;
    pthread_mutex_unlock(&node->lock);
}

void gw_admission_hear_limit(gw_node *node, uint32_t from, uint64_t limit)
{
    gw_account *account = gw_dict_get(&node->admission.accounts, GW_KEY_OF(from));
    if (account && limit > account->limit)
        account->limit = limit;
}

static size_t weight_of(const gw_request *ask)
{
    return (size_t)((const gw_scalar *)ask->args.items[0])->integer;
}

static bool is_nested(const gw_request *ask)
{
    return ((const gw_scalar *)ask->args.items[1])->flag;
}

/* So that a caller whose requests are of middling size need not ask each time. */
static void widen_window(gw_node *node, gw_account *account, size_t weight)
{
    gw_admission *state = &node->admission;
    size_t budget = node->settings.budget_bytes;
    size_t wanted = account->window + (account->window > 2 * weight ? account->window : 2 * weight);
    size_t extra = (wanted < WIDEST_WINDOW ? wanted : WIDEST_WINDOW) - account->window;
    if (weight > WIDEST_WINDOW / 2 || state->widened + extra > budget / 2 ||
        state->used + extra > budget)
        return;
    account->window += extra;
    state->widened += extra;
    state->used += extra;
}

/* Whether the ask can be answered now, with room or with the error in its scope. */
static bool decide(gw_node *node, gw_request *ask)
{
    gw_admission *state = &node->admission;
    gw_scope *scope = &ask->task.scope;
    if (!gw_node_can_reach_locked(node, ask->from, &scope->error) ||
        gw_task_explain(&ask->task, &scope->error))
        return true;
    size_t room = node->settings.budget_bytes * (is_nested(ask) ? 1 + RESERVE_IN_BUDGETS : 1);
    bool fits = state->used + weight_of(ask) <= room;
    gw_grant **oversize = &state->oversize[state->oversize[0] && is_nested(ask)];
    if (!fits && *oversize) {
        if (is_nested(ask) && state->stuck_ticks >= STUCK_TICKS)
            gw_fail(scope, GW_ERR_LIMIT,
                    "its budget and its reserve are taken by functions that are all waiting, "
                    "perhaps for this very call; see budget_bytes");
        else if (gw_now() >= scope->deadline)
            gw_fail(scope, GW_ERR_TIMEOUT, "none came free in time");
        return !gw_ok(scope);
    }
    gw_grant *grant = malloc(sizeof *grant);
    if (!grant || !gw_dict_put(&state->grants, GW_KEY_OF(scope->task), grant)) {
        free(grant);
        gw_scope_no_memory(scope);
        return true;
    }
    *grant = (gw_grant){.id = scope->task, .weight = fits ? weight_of(ask) : 0};
    state->used += grant->weight;
    if (!fits)
        *oversize = grant;
    return true;
}

/* Called with the lock held, and lets go of it meanwhile. */
static void answer_asks(gw_node *node)
{
    gw_admission *state = &node->admission;
    for (size_t i = 0; i < state->asks.count; i++) {
        gw_request *ask = state->asks.items[i];
        if (!decide(node, ask))
            continue;
        memmove(state->asks.items + i, state->asks.items + i + 1,
                (--state->asks.count - i) * sizeof(gw_request *));
        pthread_mutex_unlock(&node->lock);
        gw_request_finish(ask, NULL);
        pthread_mutex_lock(&node->lock);
        i = SIZE_MAX; /* from the start, since anything may have changed */
    }
}

static gw_value *serve_admit(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_node *node = scope->node;
    size_t weight = (size_t)gw_int_arg(scope, args, 0, 0, INT64_C(1) << 50);
    gw_as_bool(scope, gw_arg(scope, args, 1));
    if (!gw_ok(scope))
        return NULL;
    pthread_mutex_lock(&node->lock);
    gw_account *account = account_with(node, gw_request_of(scope)->from);
    if (!scope->task.number || gw_dict_get(&node->admission.grants, GW_KEY_OF(scope->task)))
        gw_fail(scope, GW_ERR_PROTOCOL, "each ask for room needs a number of its own");
    else if (!account || !GW_RESERVE(node->admission.asks, 1))
        gw_scope_no_memory(scope);
    if (gw_ok(scope) && account) {
        widen_window(node, account, weight);
        node->admission.asks.items[node->admission.asks.count++] = gw_request_defer_locked(scope);
        answer_asks(node);
    }
    pthread_mutex_unlock(&node->lock);
    return NULL;
}

static void take_back(gw_admission *state, gw_grant *grant)
{
    if (!grant)
        return;
    gw_dict_remove(&state->grants, GW_KEY_OF(grant->id));
    for (size_t i = 0; i < GW_COUNT_OF(state->oversize); i++)
        state->oversize[i] = state->oversize[i] == grant ? NULL : state->oversize[i];
    state->used -= grant->weight;
    state->stuck_ticks = 0;
    free(grant);
}

static gw_grant *unused_grant(const gw_admission *state, gw_id id)
{
    gw_grant *grant = id.number ? gw_dict_get(&state->grants, GW_KEY_OF(id)) : NULL;
    return grant && !grant->user ? grant : NULL;
}

void gw_admission_cancel(gw_node *node, gw_id ask)
{
    pthread_mutex_lock(&node->lock);
    take_back(&node->admission, unused_grant(&node->admission, ask));
    answer_asks(node);
    pthread_mutex_unlock(&node->lock);
}

void gw_admission_enter(gw_request *request)
{
    gw_node *node = request->task.scope.node;
    gw_grant *grant =
        unused_grant(&node->admission, (gw_id){request->from, request->envelope.ticket});
    if (grant)
        grant->user = &request->task;
    atomic_init(&request->grant, grant);
    atomic_init(&request->charge, request->envelope.charge);
    request->account = account_with(node, request->from);
}

uint64_t gw_admission_leave(gw_request *request)
{
    gw_node *node = request->task.scope.node;
    gw_grant *grant = request->grant ? atomic_exchange(&request->grant, NULL) : NULL;
    if (grant) {
        pthread_mutex_lock(&node->lock);
        take_back(&node->admission, grant);
        answer_asks(node);
        pthread_mutex_unlock(&node->lock);
    }
    gw_account *account = request->account;
    if (account && request->charge)
        account->freed += atomic_exchange(&request->charge, 0);
    return account ? account->freed + account->window : 0;
}

uint64_t gw_admission_write_off(gw_node *node, uint32_t from, const gw_envelope *envelope)
{
    gw_admission_cancel(node, (gw_id){from, envelope->ticket});
    pthread_mutex_lock(&node->lock);
    gw_account *account = account_with(node, from);
    uint64_t limit = account ? (account->freed += envelope->charge) + account->window : 0;
    pthread_mutex_unlock(&node->lock);
    return limit;
}

static void on_tick(gw_node *node, void *unused)
{
    (void)unused;
    gw_admission *state = &node->admission;
    pthread_mutex_lock(&node->lock);
    bool is_stuck = state->asks.count > 0;
    gw_dict_walk walk = {.dict = &state->grants};
    for (gw_dict_entry *entry; is_stuck && (entry = gw_dict_next(&walk));) {
        const gw_grant *grant = entry->value;
        is_stuck = grant->user && grant->user->awaited;
    }
    state->stuck_ticks = is_stuck ? state->stuck_ticks + 1 : 0;
    bool is_flooded = state->used - state->widened > node->settings.budget_bytes / 4;
    answer_asks(node);
    pthread_mutex_unlock(&node->lock);
    if (is_flooded) /* each thread that reads would come to keep a burst of requests in its arena */
        gw_heap_trim(GW_TRIM_OFTEN);
}

static void on_gone(gw_node *node, void *unused, uint32_t peer)
{
    (void)unused;
    gw_admission *state = &node->admission;
    pthread_mutex_lock(&node->lock);
    gw_account *account = gw_dict_get(&state->accounts, GW_KEY_OF(peer));
    if (account) {
        size_t extra = atomic_exchange(&account->window, FIRST_WINDOW) - FIRST_WINDOW;
        state->widened -= extra;
        state->used -= extra;
    }
    gw_dict_walk walk = {.dict = &state->grants};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_grant *grant = entry->value;
        if (grant->id.node == peer && !grant->user)
            take_back(state, grant);
    }
    answer_asks(node);
    pthread_mutex_unlock(&node->lock);
}

static void on_close(gw_node *node, void *unused, gw_error *error)
{
    (void)unused, (void)error;
    pthread_mutex_lock(&node->lock);
    answer_asks(node); /* all with the node's fate */
    GW_CLEAR(node->admission.asks);
    pthread_mutex_unlock(&node->lock);
}

static void count(gw_node *node, void *unused, gw_row *counters)
{
    (void)unused;
    pthread_mutex_lock(&node->lock);
    gw_add_counter(counters, "admitted_requests", node->admission.grants.count);
    gw_add_counter(counters, "waiting_callers", node->admission.asks.count);
    pthread_mutex_unlock(&node->lock);
}

bool gw_admission_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {
        .size = 1, .on_tick = on_tick, .on_gone = on_gone, .on_close = on_close, .count = count};
    return gw_node_attach(node, &service, error) &&
           gw_offer(node, GW_ADMIT, serve_admit, NULL, GW_RUN_IN_ORDER, error);
}
