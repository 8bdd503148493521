#include "proto/rpc/events.h"

#include "base/log.h"
#include "proto/rpc/arrivals.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"

/* So that a flood of packets cannot keep the driver from the requests that it has queued. */
enum { MOST_EVENTS_AT_ONCE = 128 };

void gw_node_deliver(gw_node *node, uint32_t from, const gw_delivery *delivery)
{
    if (!delivery->message.count) {
        gw_arrivals_complete(node, from, delivery->transfer);
        return;
    }
    gw_scope scope;
    gw_decoder decoder;
    gw_envelope envelope;
    gw_scope_init_on(&scope, node);
    gw_fields fields = gw_decoder_begin(&decoder, &scope, &node->codec, from, &delivery->message);
    decoder.device = node->settings.device;
    decoder.parts_are_coming = delivery->transfer != 0;
    gw_read_envelope(&fields, &envelope);
    if (fields.bad)
        gw_fail(&scope, GW_ERR_PROTOCOL, "its envelope has missing or wrong fields");
    gw_error_locate(&scope.error, "a message is malformed");
    if (!gw_ok(&scope) && !envelope.call && !envelope.charge && !envelope.ticket)
        gw_log_at(&node->log, GW_LOG_WARNING, "from %s: %s", gw_node_name_of(node, from),
                  scope.error.text);
    else if (envelope.kind == GW_MESSAGE_REQUEST)
        gw_request_arrived(&decoder, delivery, &envelope, &fields);
    else
        gw_reply_arrived(&decoder, delivery, &envelope, &fields);
    gw_decoder_end(&decoder);
    gw_scope_clear(&scope);
}

void gw_node_visit(gw_node *node, const gw_delivery *delivery)
{
    node->visitors++;
    pthread_mutex_unlock(&node->lock);
    gw_node_deliver(node, node->id, delivery);
    pthread_mutex_lock(&node->lock);
    if (!--node->visitors && node->stage == GW_NODE_OVER)
        pthread_cond_broadcast(&node->changed);
}

static void act_on(gw_node *node, gw_transport_event *event)
{
    if (event->kind == GW_TRANSPORT_DELIVERY) {
        gw_node_deliver(node, event->peer, &event->delivery);
        return;
    }
    if (event->kind == GW_TRANSPORT_TICK) {
        gw_buffers_trim(gw_now());
        if (node->settings.role == GW_ROLE_SERVER) /* a worker's heap is mostly its program's */
            gw_heap_trim(GW_TRIM_NOW_AND_THEN);
    }
    for (size_t i = 0; i < node->services.count; i++) {
        const gw_service *service = node->services.items[i].service;
        void *state = node->services.items[i].state;
        if (event->kind == GW_TRANSPORT_TICK && service->on_tick)
            service->on_tick(node, state);
        else if (event->kind == GW_TRANSPORT_UNREACHABLE && service->on_unreachable)
            service->on_unreachable(node, state, event->peer, event->reason);
    }
}

/* What a newcomer has sent so far was for the head, which need not be the founder. */
static void take_id(gw_node *node)
{
    node->head = gw_transport_head(node->transport);
    node->id = gw_transport_id(node->transport);
    gw_dict_walk walk = {.dict = &node->pending};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_future *future = entry->value;
        if (future->to == GW_FOUNDER)
            future->to = node->head;
    }
}

static void handle(gw_node *node, gw_transport_event *event)
{
    if (!node->id)
        take_id(node);
    if (event->kind == GW_TRANSPORT_TICK) {
        gw_fail_doomed_futures(node); /* first, so that continuations see why */
        gw_interrupt_parked(node, gw_now(), GW_ERR_TIMEOUT);
    }
    bool needs_action = event->kind > GW_TRANSPORT_PROGRESS && node->stage != GW_NODE_OVER;
    if (needs_action || event->delivery.filling.tensor) {
        gw_error reason;
        if (event->reason) {
            reason = *event->reason;
            event->reason = &reason;
        }
        pthread_mutex_unlock(&node->lock);
        if (event->delivery.filling.tensor)
            gw_filling_apply(&event->delivery.filling);
        if (needs_action)
            act_on(node, event);
        pthread_mutex_lock(&node->lock);
        event->reason = NULL;
    }
    gw_parts_clear(&event->delivery.message);
}

unsigned gw_handle_events(gw_node *node)
{
    unsigned seen = 0;
    bool starves_others = false;
    gw_transport_event event;
    gw_time now = gw_now(); /* near enough for all of them */
    gw_link_hold(node->link, 1);
    for (int handled = 0;
         handled < MOST_EVENTS_AT_ONCE && gw_transport_next(node->transport, &event); handled++) {
        event.delivery.read_at = now;
        handle(node, &event);
        seen |= event.kind == GW_TRANSPORT_DELIVERY ? GW_SAW_MESSAGE : 0;
        if (event.kind != GW_TRANSPORT_PROGRESS)
            continue;
        seen |= GW_SAW_PROGRESS;
        starves_others = gw_driver_starves_others(node);
        if (starves_others || gw_pool_has_work(node) ||
            (node->driver.awaits && node->driver.awaits->is_open))
            break; /* the rest of a transfer could take long */
    }
    gw_link_flush(node->link);
    if (starves_others)
        gw_driver_give_way(node);
    if (node->stage == GW_NODE_CLOSING)
        pthread_cond_broadcast(&node->changed);
    return seen;
}
