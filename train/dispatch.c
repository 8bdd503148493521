#include "train/dispatch.h"

#include "train/atlas.h"
#include "train/messages.h"

typedef struct errand {
    gw_future *future; /* held */
    gw_value *args;    /* held */
    int64_t sequence;
} errand;

/* The calls to one generation of a tablet. */
typedef struct lane {
    uint32_t tablet;
    struct lane *next;

    pthread_mutex_t sending; /* so that calls go in the order of their numbers */
    gw_chain chain;          /* by which all the unanswered ones were last sent */
    int64_t last_sequence;

    pthread_mutex_t lock;
    GW_ARRAY(errand) unanswered; /* in order */
} lane;

typedef struct dispatcher {
    gw_chore resending;
    pthread_mutex_t lock;
    gw_dict by_tablet;
    lane *lanes; /* all of them, which last as long as the node's memory */
} dispatcher;

static void let_go(errand *done)
{
    gw_object_release(done->future);
    gw_release(done->args);
}

/* Returns the lowest number that may yet be sent again, or 0 for none. */
static int64_t forget_answered(lane *self)
{
    size_t kept = 0;
    pthread_mutex_lock(&self->lock);
    GW_EACH_OF (errand, each, self->unanswered) {
        if (each->future->done.is_open)
            let_go(each);
        else
            self->unanswered.items[kept++] = *each;
    }
    self->unanswered.count = kept;
    int64_t floor = kept ? self->unanswered.items[0].sequence : 0;
    pthread_mutex_unlock(&self->lock);
    return floor;
}

static void send_to(gw_scope *parent, const lane *self, const gw_chain *chain, const errand *call,
                    int64_t floor, gw_call_flags flags)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    gw_row args = {.scope = &scope};
    gw_row_extend(&args, GW_ARGS(gw_int(&scope, gw_tablet_number(self->tablet)),
                                 gw_chain_to_value(&scope, chain), gw_int(&scope, call->sequence),
                                 gw_int(&scope, floor)));
    gw_row_extend(&args, gw_items(&scope, call->args));
    gw_call_aim(&scope, call->future, chain->servers[0], gw_row_args(&args), flags);
    gw_scope_clear(&scope);
}

/* The first after that number, with holds. Its future is NULL if there is none. */
static errand errand_after(lane *self, int64_t sequence)
{
    errand found = {0};
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->unanswered.count && !found.future; i++) {
        if (self->unanswered.items[i].sequence > sequence)
            found = self->unanswered.items[i];
    }
    gw_object_retain(found.future);
    gw_keep(found.args);
    pthread_mutex_unlock(&self->lock);
    return found;
}

/* With the lock for sending. What is sent again had room once, and does not wait for it twice. */
static void follow_map(gw_node *node, lane *self)
{
    gw_chain chain = gw_atlas_peek(node, self->tablet);
    bool has_moved = chain.term != self->chain.term;
    self->chain = chain;
    gw_scope scope;
    gw_scope_init_unseen(&scope, node);
    if (chain.generation != gw_tablet_generation(self->tablet) || !chain.count) {
        gw_explain_lost_tablet(&scope.error, self->tablet);
        has_moved = true;
    }
    int64_t floor = has_moved ? forget_answered(self) : 0;
    for (errand each = {0}; floor && (each = errand_after(self, each.sequence)).future;) {
        send_to(&scope, self, &chain, &each, floor, GW_AS_CONTROL);
        let_go(&each);
    }
    gw_scope_clear(&scope);
}

static gw_time resend(gw_scope *scope, void *data)
{
    dispatcher *state = data;
    pthread_mutex_lock(&state->lock);
    lane *first = state->lanes;
    pthread_mutex_unlock(&state->lock);
    gw_time due = GW_NEVER;
    for (lane *each = first; each; each = each->next) {
        if (pthread_mutex_trylock(&each->sending) == 0) {
            follow_map(scope->node, each);
            pthread_mutex_unlock(&each->sending);
        } else { /* its sender may be waiting for room, which is not to hold up the rest */
            due = gw_deadline_after(1);
        }
    }
    return due;
}

static void on_close(gw_node *node, void *data, gw_error *error)
{
    (void)node, (void)error;
    dispatcher *state = data;
    for (lane *each = state->lanes; each; each = each->next)
        forget_answered(each);
}

static void free_lane(void *data)
{
    GW_CLEAR(((lane *)data)->unanswered);
    free(data);
}

static void on_free(void *state)
{
    gw_dict_clear(&((dispatcher *)state)->by_tablet, free_lane);
}

static const gw_service service = {
    .size = sizeof(dispatcher), .on_close = on_close, .on_free = on_free};

static lane *lane_to(gw_scope *scope, uint32_t tablet)
{
    dispatcher *state = gw_node_service(scope->node, &service);
    pthread_mutex_lock(&state->lock);
    lane *found = gw_dict_get(&state->by_tablet, GW_KEY_OF(tablet));
    lane *added = found ? NULL : calloc(1, sizeof *added);
    if (added && gw_dict_put(&state->by_tablet, GW_KEY_OF(tablet), added)) {
        added->tablet = tablet;
        added->next = state->lanes;
        found = state->lanes = added;
    } else {
        free(added);
    }
    pthread_mutex_unlock(&state->lock);
    return found ? found : gw_scope_no_memory(scope);
}

static void forget_at_end(gw_scope *scope, void *self)
{
    (void)scope;
    forget_answered(self);
}

static void send_first(gw_scope *scope, lane *self, errand call)
{
    pthread_mutex_lock(&self->sending);
    follow_map(scope->node, self);
    call.sequence = ++self->last_sequence;
    pthread_mutex_lock(&self->lock);
    if (GW_PUSH(self->unanswered, call)) {
        gw_object_retain(call.future);
        gw_keep(call.args);
    } else {
        gw_scope_no_memory(scope);
    }
    int64_t floor = self->unanswered.count ? self->unanswered.items[0].sequence : 0;
    pthread_mutex_unlock(&self->lock);
    if (self->chain.generation != gw_tablet_generation(self->tablet) || !self->chain.count)
        gw_explain_lost_tablet(&scope->error, self->tablet);
    send_to(scope, self, &self->chain, &call, floor, GW_WITHOUT_CONTEXT);
    pthread_mutex_unlock(&self->sending);
}

gw_future *gw_dispatch(gw_scope *scope, uint32_t keeper, const char *function, gw_args args,
                       gw_call_flags flags, gw_buffer *landing)
{
    if (!gw_is_tablet(keeper))
        return gw_call_into(scope, keeper, function, args, flags, landing);
    lane *way = gw_node_of(scope) ? lane_to(scope, keeper) : NULL;
    if (!way || !gw_scope_at_end(scope, forget_at_end, way))
        return NULL;
    char name[GW_MAX_FUNCTION_NAME + 1];
    stpcpy(stpcpy(name, GW_TABLET_PREFIX), function + strlen(GW_PARAMETER_PREFIX));
    gw_future *future = gw_call_prepare(scope, name);
    if (!future)
        return NULL;
    gw_scope sending;
    gw_scope_init_child(&sending, scope);
    gw_atlas_chain(&sending, keeper);
    errand call = {.future = future, .args = gw_list(&sending, args)};
    if (call.args)
        send_first(&sending, way, call);
    else
        gw_call_aim(&sending, future, 0, GW_NO_ARGS, flags);
    gw_scope_clear(&sending);
    return future;
}

bool gw_dispatch_attach(gw_node *node, gw_error *error)
{
    dispatcher *state = gw_node_attach(node, &service, error);
    if (state)
        gw_chore_attach(node, &state->resending, resend, state);
    return state && gw_atlas_watch(node, &state->resending, error);
}
