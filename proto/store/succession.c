#include "proto/store/succession.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/store/archive.h"
#include "proto/store/membership.h"
#include "proto/store/records.h"
#include "proto/store/store.h"

enum { CANVASS_MS = 300 };

/* Under the node's lock. */
typedef struct succession {
    int64_t term;
    bool watches_heirs;
} succession;

static const gw_service service;

/* False if it knows of a later one. */
static bool follow(gw_node *node, uint32_t head, int64_t term)
{
    succession *state = gw_node_service(node, &service);
    pthread_mutex_lock(&node->lock);
    bool is_latest = term >= state->term && node->stage != GW_NODE_OVER;
    if (is_latest) {
        *state = (succession){.term = term};
        node->head = head;
        gw_transport_follow(node->transport, head);
        pthread_cond_broadcast(&node->changed);
    }
    pthread_mutex_unlock(&node->lock);
    return is_latest;
}

static gw_value *hear_of_head(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_node *node = scope->node;
    int64_t term = gw_int_arg(scope, args, 0, 1, INT64_MAX);
    gw_member head = gw_member_from_value(scope, gw_arg(scope, args, 1));
    if (head.id != gw_request_of(scope)->from || !gw_job_has_archive(node))
        gw_fail(scope, GW_ERR_INVALID, "only an heir can take the head's place");
    if (gw_ok(scope) && gw_node_add_member(node, &head, &scope->error))
        follow(node, head.id, term);
    return NULL;
}

/* It dials them, so that the next head has a way to it even if it does not listen. */
bool gw_succession_gives_hope(gw_node *node, const gw_error *reason)
{
    if (!gw_job_has_archive(node) || reason->status == GW_ERR_CLOSED || !node->self)
        return false;
    succession *state = gw_node_service(node, &service);
    bool has_hope = node->settings.is_heir;
    pthread_mutex_lock(&node->lock);
    gw_dict_walk walk = {.dict = &node->members.by_rank};
    for (gw_dict_entry *entry; !node->settings.is_heir && (entry = gw_dict_next(&walk));) {
        const gw_member *member = entry->value;
        if (!member->is_heir || member->is_gone || node->stage == GW_NODE_OVER)
            continue;
        gw_transport_watch(node->transport, member->id);
        has_hope |= gw_transport_doubt(node->transport, member->id) == GW_NO_DOUBT;
        state->watches_heirs = true;
    }
    pthread_mutex_unlock(&node->lock);
    return has_hope;
}

static void on_tick(gw_node *node, void *data)
{
    succession *state = data;
    pthread_mutex_lock(&node->lock);
    if (state->watches_heirs && node->stage != GW_NODE_OVER &&
        gw_transport_doubt(node->transport, node->head) == GW_NO_DOUBT) {
        gw_transport_follow(node->transport, node->head);
        state->watches_heirs = false;
    }
    pthread_mutex_unlock(&node->lock);
}

static gw_doubt doubt_about(gw_node *node, uint32_t peer)
{
    pthread_mutex_lock(&node->lock);
    gw_doubt doubt =
        node->stage == GW_NODE_OVER ? GW_NO_DOUBT : gw_transport_doubt(node->transport, peer);
    pthread_mutex_unlock(&node->lock);
    return doubt;
}

/* Half will do for the head, so that of two equal sides one goes first. */
static bool reaches_most(gw_scope *parent)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    scope.deadline = gw_deadline_after(CANVASS_MS);
    scope.has_deadline = true;
    gw_member_list living = gw_node_list_living(&scope);
    gw_future **pings = gw_scope_allocate(&scope, living.count + 1, sizeof(gw_future *));
    size_t asked = 0;
    for (size_t i = 0; pings && i < living.count; i++) {
        if (living.items[i]->role != GW_ROLE_TOOL)
            pings[asked++] =
                gw_call_start(&scope, living.items[i]->id, "gw.ping", GW_NO_ARGS, GW_AS_CONTROL);
    }
    size_t needed = (asked + (gw_node_is_head(scope.node) ? 1 : 2)) / 2;
    size_t answered = 0;
    while (answered < needed && gw_now() < scope.deadline && gw_pool_pause(&scope, 2)) {
        answered = 0;
        for (size_t i = 0; i < asked; i++)
            answered += pings[i]->done.is_open && pings[i]->result;
    }
    gw_fail(&scope, GW_ERR_CANCELLED, "the rest need not be waited for");
    gw_scope_clear(&scope);
    return asked && answered >= needed;
}

bool gw_is_beyond_doubt(gw_scope *scope, uint32_t peer)
{
    gw_doubt doubt = doubt_about(scope->node, peer);
    if (doubt != GW_SILENT)
        return doubt != GW_NO_DOUBT;
    return reaches_most(scope) && doubt_about(scope->node, peer) != GW_NO_DOUBT;
}

static bool is_own_job(gw_node *node, const gw_archived_job *job)
{
    pthread_mutex_lock(&node->lock);
    bool is_own = job->reign.job == gw_transport_job(node->transport);
    pthread_mutex_unlock(&node->lock);
    return is_own && gw_archived_member(job, node->id);
}

void gw_check_same_store(gw_scope *scope)
{
    /* The clerk has the archive's client to itself. */
    gw_etcd *etcd = gw_etcd_open(scope, scope->node->settings.store);
    gw_archived_job job = etcd ? gw_archive_read(scope, etcd) : (gw_archived_job){0};
    if (gw_ok(scope) && !is_own_job(scope->node, &job))
        gw_fail(scope, GW_ERR_INVALID, "the job's store is not %s", scope->node->settings.store);
}

static void add_members(gw_scope *scope, const gw_archived_job *job)
{
    for (size_t i = 0; i < job->member_count && gw_ok(scope); i++) {
        if (!gw_node_is_gone(scope->node, job->members[i].id))
            gw_node_add_member(scope->node, &job->members[i], &scope->error);
    }
}

/* All that it needs is in place before it acts as the head. */
static void take_over(gw_scope *scope, const gw_archived_job *job)
{
    gw_node *node = scope->node;
    uint32_t last_head = job->reign.head;
    gw_error why = {0};
    pthread_mutex_lock(&node->lock);
    gw_error_set(&why, GW_ERR_PEER_LOST, "it died or was stopped: %s",
                 gw_transport_trouble(node->transport, last_head));
    pthread_mutex_unlock(&node->lock);
    gw_records_inherit(scope, job->all);
    gw_store_inherit(scope, job);
    if (!gw_ok(scope) || !gw_archive_usurp(scope, &job->reign))
        return;
    follow(node, node->id, job->reign.term + 1);
    gw_log_at(&node->log, GW_LOG_WARNING, "%s is gone, and this node is the head now: %s",
              gw_node_name_of(node, last_head), why.text);
    gw_store_proclaim(node, job->reign.term + 1, last_head, why.text);
    GW_EACH_OF (const gw_attached_service, each, node->services) {
        if (each->service->on_promoted)
            each->service->on_promoted(node, each->state);
    }
}

void gw_succession_consider(gw_scope *scope)
{
    gw_node *node = scope->node;
    uint32_t head = node->head;
    if (!node->self || doubt_about(node, head) == GW_NO_DOUBT || gw_job_is_ending(node))
        return;
    gw_archived_job job = gw_archive_read(scope, gw_archive_of(node)->etcd);
    gw_archive_note_outcome(scope);
    if (gw_ok(scope) && !is_own_job(node, &job))
        gw_archive_disowns(scope);
    add_members(scope, &job);
    if (gw_ok(scope) && job.reign.head != head) /* which may die before it has told anyone */
        follow(node, job.reign.head, job.reign.term);
    else if (gw_ok(scope) && gw_is_beyond_doubt(scope, head))
        take_over(scope, &job);
}

static const gw_service service = {.size = sizeof(succession), .on_tick = on_tick};

bool gw_succession_attach(gw_node *node, gw_error *error)
{
    return gw_node_attach(node, &service, error) &&
           gw_offer(node, GW_NEWS_HEAD, hear_of_head, NULL, GW_RUN_IN_ORDER, error);
}
