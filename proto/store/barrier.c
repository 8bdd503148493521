#include "proto/store/barrier.h"

#include "proto/rpc/request.h"
#include "proto/rpc/status.h"

#include <stdio.h>

/* The store gives up this long before a waiter would, because only it knows who is missing. */
static const gw_time HEAD_START = 2 * GW_MILLISECOND * GW_TICK_MS;
/* A deadline is rounded up as it travels, so the waiter gives up a little before it. */
static const gw_time STALE_MARGIN = 5 * GW_MILLISECOND;

typedef struct seat {
    uint32_t member;
    gw_request *waiter; /* NULL until the member arrives */
} seat;

typedef struct barrier {
    gw_time deadline; /* the earliest of the waiters' */
    size_t count, arrived;
    seat seats[];
} barrier;

typedef struct barriers {
    pthread_mutex_t lock;
    gw_dict open; /* by the members' ids, in ascending order, and then the tag */
} barriers;

static bool has_flag(gw_args args, size_t index)
{
    return args.count > index && gw_kind_of(args.items[index]) == GW_BOOL &&
           ((const gw_scalar *)args.items[index])->flag;
}

static bool contributes(gw_args args)
{
    return args.count > GW_BARRIER_CONTRIBUTION && !has_flag(args, GW_BARRIER_IS_PLAIN);
}

/* A head that died may have let some through, who are then at the next barrier by now. */
static void check_in_step(gw_scope *scope, const barrier *full)
{
    bool has_repeat = false;
    bool is_in_step = true;
    int64_t first = 0;
    for (size_t i = 0; i < full->count; i++) {
        gw_args args = full->seats[i].waiter->args;
        int64_t entered = args.count > GW_BARRIER_ENTERED
                              ? gw_int_arg(scope, args, GW_BARRIER_ENTERED, 0, INT64_MAX)
                              : 0;
        first = first ? first : entered;
        is_in_step = is_in_step && (!entered || entered == first);
        has_repeat |= has_flag(args, GW_BARRIER_IS_REPEAT);
    }
    if (has_repeat && !is_in_step)
        gw_fail(scope, GW_ERR_FAILED, "the head died when only some members may have passed");
}

/* For an exchange: the members' names and what they brought. */
static gw_value *contributions(gw_scope *scope, const barrier *full)
{
    gw_row items = {.scope = scope};
    check_in_step(scope, full);
    for (size_t i = 0; i < full->count; i++) {
        gw_args args = full->seats[i].waiter->args;
        const char *name = gw_node_name_of(scope->node, full->seats[i].member);
        if (contributes(args) != contributes(full->seats[0].waiter->args))
            gw_fail(scope, GW_ERR_INVALID, "some members called gw_barrier and some gw_exchange");
        if (contributes(args))
            gw_row_extend(&items, GW_ARGS(gw_string(scope, name),
                                          gw_arg(scope, args, GW_BARRIER_CONTRIBUTION)));
    }
    return items.count ? gw_map(scope, gw_row_args(&items)) : NULL;
}

static void release_all(gw_node *node, barrier *done, const gw_error *error)
{
    gw_scope scope;
    gw_scope_init_on(&scope, node);
    gw_value *result = error ? gw_scope_fail_with(&scope, error) : contributions(&scope, done);
    for (size_t i = 0; i < done->count; i++) {
        gw_request *waiter = done->seats[i].waiter;
        if (waiter) {
            gw_scope_fail_with(&waiter->task.scope, &scope.error);
            gw_request_finish(waiter, result);
        }
    }
    gw_scope_clear(&scope);
    free(done);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static barrier *find_or_open(barriers *state, const uint32_t *members, size_t count)
{
    gw_key key = {members, (count + 1) * sizeof *members};
    barrier *found = gw_dict_get(&state->open, key);
    if (found)
        return found;
    found = calloc(1, sizeof *found + count * sizeof(seat));
    if (!found || !gw_dict_put(&state->open, key, found)) {
        free(found);
        return NULL;
    }
    found->deadline = GW_NEVER;
    for (; found->count < count; found->count++)
        found->seats[found->count].member = members[found->count];
    return found;
}

static bool is_doomed(gw_node *node, const barrier *open, gw_time head_start, gw_error *error)
{
    char missing[300] = "";
    size_t length = 0;
    bool is_late = open->deadline - head_start <= gw_now();
    pthread_mutex_lock(&node->lock);
    for (size_t i = 0; i < open->count; i++) {
        const gw_member *member = gw_member_by_id(&node->members, open->seats[i].member);
        gw_node_can_reach_locked(node, open->seats[i].member, error);
        if (member && open->seats[i].waiter && open->seats[i].waiter->task.interruption)
            gw_error_set(error, GW_ERR_CANCELLED, "%s gave up waiting", member->name);
        if (is_late && member && !open->seats[i].waiter && length < sizeof missing)
            length += (size_t)snprintf(missing + length, sizeof missing - length, "%s%s",
                                       length ? ", " : "", member->name);
    }
    pthread_mutex_unlock(&node->lock);
    if (is_late)
        gw_error_set(error, GW_ERR_TIMEOUT, "the deadline came before %s did", missing);
    return error->status != GW_OK;
}

static void fail_the_doomed(gw_node *node, barriers *state, gw_time head_start)
{
    pthread_mutex_lock(&state->lock);
    gw_dict_walk walk = {.dict = &state->open};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_error error = {0};
        if (is_doomed(node, entry->value, head_start, &error))
            release_all(node, gw_dict_remove(&state->open, (gw_key){entry->key, entry->key_length}),
                        &error);
    }
    pthread_mutex_unlock(&state->lock);
}

static void on_tick(gw_node *node, void *state)
{
    fail_the_doomed(node, state, HEAD_START);
}

static gw_value *serve_barrier(gw_scope *scope, gw_args given, void *data)
{
    gw_args args = gw_list_arg(scope, given, GW_BARRIER_MEMBERS);
    barriers *state = data;
    uint32_t caller = gw_request_of(scope)->from;
    uint32_t *members = gw_scope_allocate(scope, args.count + 1, sizeof *members);
    if (members && given.count > GW_BARRIER_TAG)
        members[args.count] = (uint32_t)gw_int_arg(scope, given, GW_BARRIER_TAG, 0, UINT32_MAX);
    for (size_t i = 0; members && i < args.count; i++)
        members[i] = (uint32_t)gw_int_arg(scope, args, i, 1, UINT32_MAX);
    if (!gw_ok(scope) || !members)
        return NULL;
    qsort(members, args.count, sizeof *members, ascending);
    const uint32_t *own = bsearch(&caller, members, args.count, sizeof *members, ascending);
    if (!own)
        return gw_fail(scope, GW_ERR_INVALID, "the caller is not one of the barrier's members");
    for (size_t i = 1; i < args.count; i++) {
        if (members[i] == members[i - 1])
            return gw_fail(scope, GW_ERR_INVALID, "%s is listed twice",
                           gw_node_name_of(scope->node, members[i]));
    }

    /* A seat whose waiter has given up since the last tick must not count as an arrival. */
    fail_the_doomed(scope->node, state, STALE_MARGIN);
    pthread_mutex_lock(&state->lock);
    barrier *open = find_or_open(state, members, args.count);
    if (!open) {
        gw_scope_no_memory(scope);
    } else if (open->seats[own - members].waiter) {
        gw_fail(scope, GW_ERR_INVALID, "this node is already waiting at that barrier");
    } else {
        open->deadline = gw_earlier(open->deadline, scope->deadline);
        open->seats[own - members].waiter = gw_request_defer(scope);
        if (++open->arrived == open->count)
            release_all(
                scope->node,
                gw_dict_remove(&state->open, (gw_key){members, (args.count + 1) * sizeof *members}),
                NULL);
    }
    pthread_mutex_unlock(&state->lock);
    return NULL;
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)error;
    fail_the_doomed(node, state, 0); /* which all are, now that the node is over */
    gw_dict_clear(&((barriers *)state)->open, NULL);
}

static void report_open(gw_node *node, void *data, gw_report *report)
{
    (void)node;
    barriers *state = data;
    pthread_mutex_lock(&state->lock);
    gw_dict_walk walk = {.dict = &state->open};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        const barrier *open = entry->value;
        gw_row arrived = {.scope = report->scope};
        gw_row missing = {.scope = report->scope};
        for (const seat *each = open->seats; each < open->seats + open->count; each++)
            gw_row_add(each->waiter ? &arrived : &missing, gw_int(report->scope, each->member));
        gw_report_wait(report, arrived, missing, "a barrier", 0);
    }
    pthread_mutex_unlock(&state->lock);
}

bool gw_barriers_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {
        .size = sizeof(barriers), .on_tick = on_tick, .on_close = on_close, .report = report_open};
    barriers *state = gw_node_attach(node, &service, error);
    return state && gw_offer(node, GW_BARRIER, serve_barrier, state, GW_RUN_IN_ORDER, error);
}
