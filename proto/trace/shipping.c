#include "proto/trace/shipping.h"

#include "io/trace/timeline.h"
#include "proto/rpc/call.h"
#include "proto/trace/messages.h"

enum {
    PINGS = 3, /* the first wakes both ends, and the rest are quick */
    PINGING_MS = 1000,
    SAMPLE_EVERY_MS = 1000,
    MOST_BYTES_UNDER_WAY = 32 << 20,
    LEAST_SHIPMENT_BYTES = 64 << 10,
};

static void init_with_timeout(gw_scope *scope, gw_node *node, int64_t timeout_ms)
{
    gw_scope_init_unseen(scope, node);
    scope->has_deadline = true;
    scope->deadline = gw_deadline_after(timeout_ms);
}

static gw_clock_sample sample_clock(gw_node *node, uint32_t collector)
{
    gw_scope scope;
    init_with_timeout(&scope, node, PINGING_MS);
    gw_clock_sample best = {0};
    for (int i = 0; i < PINGS && collector != node->id; i++) {
        gw_time before = gw_now();
        gw_value *clocks = gw_call_and_wait(&scope, collector, GW_CLOCK, GW_NO_ARGS, GW_AS_CONTROL);
        gw_time after = gw_now();
        gw_time theirs = gw_int_arg(&scope, gw_items(&scope, clocks), 0, 0, GW_LATEST_TRACE_TIME);
        if (gw_ok(&scope) && (!i || after - before < best.most - best.least))
            best = (gw_clock_sample){before, theirs - after, theirs - before};
    }
    gw_scope_clear(&scope);
    return best;
}

/* Returns the bytes that are still under way. */
static size_t take_receipts(gw_node *node, gw_shipping *shipping, bool waits)
{
    size_t bytes = 0;
    gw_scope scope;
    init_with_timeout(&scope, node, node->settings.silence_ms);
    for (size_t i = shipping->under_way.count; i-- > 0;) {
        gw_shipment shipment = shipping->under_way.items[i];
        if (!waits && !shipment.call->done.is_open) {
            bytes += shipment.bytes;
            continue;
        }
        scope.error.status = GW_OK;
        gw_value *has_room = gw_wait(&scope, shipment.call);
        shipping->is_full |= has_room && !gw_as_bool(&scope, has_room);
        shipping->lost += has_room ? 0 : shipment.spans;
        gw_future_release(shipment.call);
        GW_REMOVE_AT(shipping->under_way, i);
    }
    gw_scope_clear(&scope);
    return bytes;
}

static gw_value *pick_spans(gw_scope *scope, const gw_span_batch *batch, size_t trace, size_t count)
{
    gw_layout layout = {GW_U8, GW_DEVICE_CPU, 2, {(int64_t)count, sizeof(gw_span)}};
    gw_tensor *picked = gw_tensor_create(scope, &layout);
    gw_span *next = picked && count ? gw_elements(picked) : NULL;
    GW_EACH_OF (const gw_span, span, batch->spans) {
        if (next && span->traces >> trace & 1)
            *next++ = *span;
    }
    return (gw_value *)picked;
}

/* `records` counts edges of the graph too, and `spans` does not. */
static void send_batch(gw_node *node, gw_shipping *shipping, const gw_span_batch *batch,
                       size_t records, int64_t spans, bool is_last)
{
    /* Seldom, since a thread that waits for a ping takes a core from the job. Behind spans that are
     * stuck, one would tell nothing. */
    bool is_due = is_last
                      ? shipping->sampled_at || records
                      : records && gw_now() > gw_later_by(shipping->sampled_at, SAMPLE_EVERY_MS);
    gw_clock_sample clock = is_due && !shipping->under_way.count
                                ? sample_clock(node, shipping->collector)
                                : (gw_clock_sample){0};
    shipping->sampled_at = clock.at ? clock.at : shipping->sampled_at;
    size_t text_size = records ? batch->text.count : 0;
    gw_scope scope;
    init_with_timeout(&scope, node, GW_TIMEOUT_NONE);
    gw_future *call = gw_call_start(
        &scope, shipping->collector, GW_TRACE_SPANS,
        GW_ARGS(gw_int(&scope, (int64_t)shipping->trace),
                pick_spans(&scope, batch, shipping->trace, records),
                gw_bytes(&scope, batch->text.items, text_size), gw_int(&scope, shipping->lost),
                gw_list(&scope, GW_ARGS(gw_int(&scope, clock.at), gw_int(&scope, clock.least),
                                        gw_int(&scope, clock.most))),
                gw_bool(&scope, is_last)),
        GW_AS_CONTROL);
    shipping->lost += spans;
    size_t bytes = LEAST_SHIPMENT_BYTES + records * sizeof(gw_span) + text_size;
    if (call &&
        GW_PUSH(shipping->under_way, (gw_shipment){gw_future_keep(call), shipping->lost, bytes}))
        shipping->lost = 0;
    else
        gw_scope_no_memory(&scope);
    gw_scope_clear(&scope);
}

void gw_ship_spans(gw_node *node, gw_shipping *shipping, const gw_span_batch *batch, bool is_last)
{
    size_t records = 0;
    int64_t spans = 0;
    GW_EACH_OF (const gw_span, span, batch->spans) {
        bool is_wanted = span->traces >> shipping->trace & 1;
        records += is_wanted;
        spans += is_wanted && span->kind != GW_SPAN_FEED;
    }
    bool is_backed_up = take_receipts(node, shipping, is_last) > MOST_BYTES_UNDER_WAY;
    shipping->lost += batch->dropped[shipping->trace];
    if (is_backed_up || shipping->is_full) {
        shipping->lost += spans;
        records = 0;
        spans = 0;
    }
    if (is_last || (!is_backed_up && (records || shipping->lost)))
        send_batch(node, shipping, batch, records, spans, is_last);
    if (is_last)
        take_receipts(node, shipping, true);
}

void gw_shipping_clear(gw_shipping *shipping)
{
    GW_EACH_OF (const gw_shipment, shipment, shipping->under_way)
        gw_future_release(shipment->call);
    GW_CLEAR(shipping->under_way);
}
