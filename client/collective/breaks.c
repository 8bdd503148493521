#include "client/collective/breaks.h"

#include "client/collective/post.h"
#include "client/collective/ranks.h"
#include "proto/rpc/call.h"

#define BROKEN "gw.group.broken"
#define REACHED "gw.group.reached"

enum { TIME_TO_ANSWER_MS = 500 };

/* A break spreads along the roll call's paths, which are connected already and have many ways round
 * a dead member. It is made under the lock, and sent without. */
typedef struct rumour {
    int64_t sequence;
    gw_error why;
    size_t count;
    struct {
        uint32_t id;
        int64_t number;
    } hearers[5 * (GW_RADIX - 1)];
} rumour;

_Static_assert(GW_MAX_GROUP_SIZE <= 1 << 2 * 5, "the roll call has five rounds at most");

static void break_locked(gw_group *group, int64_t sequence, const gw_error *why, rumour *news)
{
    if (!group->broken_from || sequence < group->broken_from) {
        group->broken_from = sequence;
        group->breakage = *why;
        group->has_told = false;
        gw_latch_open(group->node, &group->news);
    }
    if (group->has_told || !group->seats[group->size - 1].number)
        return;
    group->has_told = true;
    news->sequence = group->broken_from;
    news->why = group->breakage;
    for (size_t span = 1; span < group->size; span *= GW_RADIX) {
        for (size_t far = span; far < GW_RADIX * span && far < group->size; far += span) {
            const gw_seat *seat = &group->seats[gw_rank_before(group, far)];
            news->hearers[news->count].id = seat->member->id;
            news->hearers[news->count++].number = seat->number;
        }
    }
}

static void spread(gw_node *node, const rumour *news)
{
    for (size_t i = 0; i < news->count; i++) {
        gw_scope scope;
        gw_scope_init_on(&scope, node);
        gw_patience patience = {0};
        do
            gw_notify(&scope, news->hearers[i].id, BROKEN,
                      GW_ARGS(gw_int(&scope, news->hearers[i].number),
                              gw_int(&scope, news->sequence), gw_int(&scope, news->why.status),
                              gw_string(&scope, news->why.text)));
        while (gw_outwait_shortage(&patience, &scope.error));
        gw_scope_clear(&scope);
    }
}

static void break_group(gw_group *group, bool from_next, const gw_error *why)
{
    rumour news = {0};
    pthread_mutex_lock(&group->node->lock);
    break_locked(group, group->sequence + from_next, why, &news);
    pthread_mutex_unlock(&group->node->lock);
    spread(group->node, &news);
    gw_post_flush(group);
}

static gw_error as_giving_up(const gw_group *group, const gw_error *why)
{
    gw_error told = {0};
    gw_error_set(&told, GW_ERR_CANCELLED, "%s gave up: %s", GW_SHOW_RANK(group, group->rank),
                 why->text);
    return told;
}

void gw_group_give_up(gw_group *group, const gw_error *why)
{
    gw_error told = as_giving_up(group, why);
    break_group(group, true, &told);
}

/* (number, sequence, status, text) */
static gw_value *serve_broken(gw_scope *scope, gw_args args, void *groups)
{
    int64_t number = gw_int_arg(scope, args, 0, 1, INT64_MAX);
    int64_t sequence = gw_int_arg(scope, args, 1, 1, INT64_MAX);
    gw_error why = {0};
    gw_status status = (gw_status)gw_int_arg(scope, args, 2, 1, INT32_MAX);
    gw_error_set(&why, status, "%s", gw_string_arg(scope, args, 3));
    rumour news = {0};
    pthread_mutex_lock(&scope->node->lock);
    gw_group *group = gw_ok(scope) ? gw_dict_get(groups, GW_KEY_OF(number)) : NULL;
    if (group)
        break_locked(group, sequence, &why, &news);
    pthread_mutex_unlock(&scope->node->lock);
    spread(scope->node, &news);
    return NULL;
}

/* (the sender's number, sequence): its group ended before it had read a letter. */
static gw_value *serve_ended(gw_scope *scope, gw_args args, void *groups)
{
    uint32_t from = gw_request_of(scope)->from;
    int64_t number = gw_int_arg(scope, args, 0, 1, INT64_MAX);
    int64_t sequence = gw_int_arg(scope, args, 1, 1, INT64_MAX);
    rumour news = {0};
    gw_dict_walk walk = {.dict = groups};
    pthread_mutex_lock(&scope->node->lock);
    for (gw_dict_entry *entry; gw_ok(scope) && !news.count && (entry = gw_dict_next(&walk));) {
        gw_group *group = entry->value;
        for (size_t rank = 0; rank < group->size && !news.count; rank++) {
            if (gw_group_id_at(group, rank) != from || group->seats[rank].number != number)
                continue;
            gw_error why = {0};
            gw_error_set(&why, GW_ERR_PEER_LOST, "%s has ended its group",
                         GW_SHOW_RANK(group, rank));
            break_locked(group, sequence, &why, &news);
        }
    }
    pthread_mutex_unlock(&scope->node->lock);
    spread(scope->node, &news);
    return NULL;
}

/* (number): the sequence of its last collective, or -1 if it has no such group. */
static gw_value *serve_reached(gw_scope *scope, gw_args args, void *groups)
{
    int64_t number = gw_int_arg(scope, args, 0, 1, INT64_MAX);
    pthread_mutex_lock(&scope->node->lock);
    const gw_group *group = gw_dict_get(groups, GW_KEY_OF(number));
    int64_t sequence = group ? group->sequence : -1;
    pthread_mutex_unlock(&scope->node->lock);
    return gw_int(scope, sequence);
}

/* The rank that this one waits for may itself be waiting, so all are asked how far they are. */
static void name_the_absent(gw_group *group, gw_error *error)
{
    gw_scope scope;
    gw_scope_init_on(&scope, group->node);
    scope.has_deadline = true;
    scope.deadline = gw_deadline_after(TIME_TO_ANSWER_MS);
    gw_future *answers[GW_MAX_GROUP_SIZE];
    gw_rank_set absent = {0};
    gw_rank_set silent = {0};
    for (size_t rank = 0; rank < group->size; rank++)
        answers[rank] =
            gw_call_start(&scope, gw_group_id_at(group, rank), REACHED,
                          GW_ARGS(gw_int(&scope, group->seats[rank].number)), GW_AS_CONTROL);
    for (size_t rank = 0; rank < group->size && gw_ok(&scope); rank++) {
        gw_scope hearing;
        gw_scope_init_child(&hearing, &scope);
        if (gw_as_int(&hearing, gw_wait(&hearing, answers[rank])) < group->sequence)
            gw_rank_set_add(gw_ok(&hearing) ? &absent : &silent, rank);
        gw_scope_clear(&hearing);
    }
    gw_scope_clear(&scope);
    if (!absent.count && !silent.count)
        return;
    error->status = GW_OK;
    gw_error_set(error, GW_ERR_TIMEOUT, "the deadline passed: %s%s%s%s%s",
                 gw_ranks_format(group, &absent).text, absent.count ? " never arrived" : "",
                 absent.count && silent.count ? ", and " : "", gw_ranks_format(group, &silent).text,
                 silent.count ? " did not answer" : "");
}

void gw_group_fail(gw_group *group, gw_error *error)
{
    pthread_mutex_lock(&group->node->lock);
    bool is_news = !gw_group_has_failed_locked(group);
    pthread_mutex_unlock(&group->node->lock);
    if (is_news && error->status == GW_ERR_TIMEOUT)
        name_the_absent(group, error);
    bool names_cause = error->status == GW_ERR_TIMEOUT || error->status == GW_ERR_PEER_LOST;
    gw_error told = names_cause ? *error : as_giving_up(group, error);
    break_group(group, false, &told);
}

bool gw_breaks_attach(gw_node *node, gw_dict *groups, gw_error *error)
{
    return gw_offer(node, BROKEN, serve_broken, groups, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, GW_GROUP_ENDED, serve_ended, groups, GW_RUN_IN_ORDER, error) &&
           gw_offer(node, REACHED, serve_reached, groups, GW_RUN_IN_ORDER, error);
}
