#include "proto/rpc/node.h"

#include "base/text.h"
#include "base/thread.h"
#include "proto/rpc/arrivals.h"
#include "proto/rpc/call.h"
#include "proto/rpc/devices.h"
#include "proto/rpc/request.h"
#include "proto/rpc/status.h"

#include <sodium.h>

static void free_node(void *self)
{
    gw_node *node = self;
    gw_history_close(node);
    GW_EACH_OF (const gw_attached_service, each, node->services) {
        if (each->service->on_free)
            each->service->on_free(each->state);
        free(each->state);
    }
    GW_CLEAR(node->services);
    gw_span_batch_clear(&node->spans.recorded);
    gw_dict_clear(&node->functions, gw_offering_destroy);
    gw_dict_clear(&node->admission.accounts, free);
    gw_dict_clear(&node->admission.grants, free);
    gw_dict *empty[] = {&node->pending, &node->tasks, &node->turns, &node->arrivals};
    for (size_t i = 0; i < GW_COUNT_OF(empty); i++)
        gw_dict_clear(empty[i], NULL);
    gw_members_clear(&node->members);
}

static gw_value *serve_ping(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    return gw_nil(scope);
}

static bool open_transport(gw_node *node, gw_error *error)
{
    gw_settings *settings = &node->settings;
    gw_transport_options options = {.key = &settings->key,
                                    .founder = settings->is_founder ? NULL : &settings->join,
                                    .silence_ms = settings->silence_ms,
                                    .faults = settings->faults,
                                    .log = &node->log};
    node->link = gw_link_open(settings->listens ? &settings->listen : NULL,
                              settings->encrypts ? &settings->key : NULL, settings->link, error);
    node->transport = node->link ? gw_transport_create(node->link, &options, error) : NULL;
    sodium_memzero(&settings->key, sizeof settings->key);
    if (!node->transport)
        return false;
    if (settings->listens)
        node->address = gw_address_format(&settings->listen);
    node->id = gw_transport_id(node->transport);
    return true;
}

gw_node *gw_node_open(const gw_settings *settings, gw_error *error)
{
    gw_node *node = gw_object_create(sizeof *node, free_node);
    if (!node) {
        gw_error_no_memory(error);
        return NULL;
    }
    gw_pool_init(&node->pool);
    node->opened_at = gw_now();
    node->head = GW_FOUNDER;
    node->settings = *settings;
    if (!gw_logger_configure(&node->log, error) || !gw_history_open(node, error) ||
        !open_transport(node, error) ||
        !gw_offer(node, "gw.ping", serve_ping, NULL, GW_RUN_IN_ORDER, error) ||
        !gw_status_attach(node, error) || !gw_requests_attach(node, error) ||
        !gw_admission_attach(node, error) || !gw_devices_attach(node, error)) {
        gw_node_destroy(node, error);
        return NULL;
    }
    return node;
}

void *gw_node_attach(gw_node *node, const gw_service *service, gw_error *error)
{
    void *state = calloc(1, service->size);
    if (state && GW_PUSH(node->services, (gw_attached_service){service, state}))
        return state;
    free(state);
    gw_error_no_memory(error);
    return NULL;
}

void *gw_node_service(const gw_node *node, const gw_service *service)
{
    for (size_t i = 0; i < node->services.count; i++) {
        if (node->services.items[i].service == service)
            return node->services.items[i].state;
    }
    return NULL;
}

gw_node *gw_node_of(gw_scope *scope)
{
    if (gw_ok(scope) && !scope->node)
        gw_fail(scope, GW_ERR_CLOSED, "the scope was begun without a node");
    return gw_ok(scope) ? scope->node : NULL;
}

bool gw_node_begin(gw_node *node, gw_error *error)
{
    pthread_mutex_lock(&node->lock);
    bool is_new = node->stage == GW_NODE_NEW;
    if (is_new)
        node->stage = GW_NODE_RUNNING;
    pthread_mutex_unlock(&node->lock);
    return is_new || gw_error_set(error, GW_ERR_INVALID, "a node can join only once");
}

bool gw_node_start(gw_node *node, gw_error *error)
{
    pthread_mutex_lock(&node->lock);
    bool started = gw_pool_start(node, error);
    pthread_mutex_unlock(&node->lock);
    return started;
}

bool gw_node_can_reach_locked(gw_node *node, uint32_t to, gw_error *error)
{
    if (node->stage == GW_NODE_OVER)
        return gw_error_copy(error, &node->fate);
    if (node->stage == GW_NODE_NEW)
        return gw_error_set(error, GW_ERR_CLOSED,
                            "the node has not joined a job: call gw_node_join");
    if (!gw_transport_has_forgotten(node->transport, to))
        return true;
    const gw_member *member = gw_member_by_id(&node->members, to);
    return gw_error_set(error, GW_ERR_PEER_LOST, "%s is gone: %s",
                        member ? member->name : "the node",
                        member && member->why_gone ? member->why_gone : "it left or died earlier");
}

static void tell_services_gone(gw_node *node, uint32_t peer)
{
    for (size_t i = 0; i < node->services.count; i++) {
        if (node->services.items[i].service->on_gone)
            node->services.items[i].service->on_gone(node, node->services.items[i].state, peer);
    }
}

void gw_node_lose_peer(gw_node *node, uint32_t peer, const char *why)
{
    pthread_mutex_lock(&node->lock);
    bool is_news =
        node->stage != GW_NODE_OVER && !gw_transport_has_forgotten(node->transport, peer);
    if (is_news) {
        gw_transport_forget(node->transport, peer);
        gw_members_mark_gone(node, peer, why);
        gw_fail_doomed_futures(node);
        pthread_cond_broadcast(&node->changed);
    }
    pthread_mutex_unlock(&node->lock);
    if (is_news) {
        gw_log_at(&node->log, GW_LOG_INFO, "%s is gone: %s", gw_node_name_of(node, peer), why);
        gw_arrivals_abandon(node, peer);
        tell_services_gone(node, peer);
    }
}

void gw_node_end(gw_node *node, const gw_error *fate)
{
    pthread_mutex_lock(&node->lock);
    node->stage = GW_NODE_OVER;
    gw_error_copy(&node->fate, fate);
    gw_fail_doomed_futures(node);
    gw_interrupt_parked(node, GW_NEVER, GW_ERR_CLOSED);
    pthread_cond_broadcast(&node->changed);
    pthread_mutex_unlock(&node->lock);
    gw_arrivals_abandon(node, 0);
}

static gw_time closing_deadline(const gw_node *node)
{
    /* Long enough for the store to declare dead a peer that will never answer. */
    gw_time deadline = gw_deadline_after(node->settings.silence_ms);
    return deadline == GW_NEVER ? deadline : deadline + 1000 * GW_MILLISECOND;
}

void gw_node_stop_serving(gw_node *node)
{
    gw_time deadline = closing_deadline(node);
    pthread_mutex_lock(&node->lock);
    if (node->stage == GW_NODE_RUNNING)
        node->stage = GW_NODE_CLOSING;
    while (node->stage == GW_NODE_CLOSING && !gw_node_is_idle(node) &&
           gw_condition_wait(&node->changed, &node->lock, deadline))
        continue;
    pthread_mutex_unlock(&node->lock);
}

void gw_node_drain(gw_node *node)
{
    gw_time deadline = closing_deadline(node);
    pthread_mutex_lock(&node->lock);
    for (bool probe = true; node->stage == GW_NODE_CLOSING &&
                            !gw_transport_is_drained(node->transport, probe) &&
                            gw_condition_wait(&node->changed, &node->lock, deadline);)
        probe = false;
    pthread_mutex_unlock(&node->lock);
}

void gw_node_destroy(gw_node *node, gw_error *error)
{
    static const gw_error closed = {.status = GW_ERR_CLOSED, .text = "the node is closed"};
    gw_node_end(node, &closed);
    gw_chores_end(node);
    gw_pool_stop(node);
    for (size_t i = node->services.count; i-- > 0;) {
        if (node->services.items[i].service->on_close)
            node->services.items[i].service->on_close(node, node->services.items[i].state, error);
    }
    /* Nothing touches these once the node is over and nobody drives. */
    if (node->transport)
        gw_transport_destroy(node->transport);
    if (node->link)
        gw_link_destroy(node->link);
    gw_object_release(node);
}

gw_role gw_node_role(const gw_node *node)
{
    return node ? node->settings.role : GW_ROLE_WORKER;
}

const char *gw_node_address(const gw_node *node)
{
    return node ? node->address.text : "";
}
