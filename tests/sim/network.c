#include "tests/sim/network.h"

#include "proto/link/channel.h"
#include "tests/sim/message.h"

#include <inttypes.h>

typedef struct awaited {
    uint64_t transfer;
    gw_parts message;
} awaited;

/* What one node has for another. */
typedef struct end {
    gw_channel channel;
    bool is_gone;
    unsigned cuts;
    uint64_t sent, delivered;
    GW_ARRAY(awaited) without_tensors;
} end;

typedef struct flight {
    size_t length;
    char bytes[];
} flight;

static struct network {
    sim_weather weather;
    uint32_t last_node;
    bool is_running[SIM_ID_LIMIT], is_declared_dead[SIM_ID_LIMIT];
    end ends[SIM_ID_LIMIT][SIM_ID_LIMIT];
} network;

static void land(const sim_timer *timer);

static void launch(uint32_t from, uint32_t to, const gw_packet *packet)
{
    const sim_weather *weather = &network.weather;
    if (network.ends[from][to].cuts || sim_chance(weather->lost)) {
        sim_tally("packets lost");
        return;
    }
    flight *copy = malloc(sizeof *copy + GW_LONGEST_HEADER + packet->length);
    sim_require_memory(copy);
    size_t header_length = gw_packet_write_header(packet, copy->bytes);
    if (packet->length)
        memcpy(copy->bytes + header_length, packet->bytes, packet->length);
    copy->length = header_length + packet->length;
    uint32_t delay = sim_chance(weather->delayed) ? sim_between(1, weather->longest_delay_ms) : 0;
    if (delay)
        sim_tally("packets delayed");
    sim_after(weather->latency_ms + delay, (sim_timer){land, to, from, copy});
}

static void flush(uint32_t from, uint32_t to)
{
    for (gw_packet packet; gw_channel_next(&network.ends[from][to].channel, &packet);) {
        launch(from, to, &packet);
        if (sim_chance(network.weather.repeated)) {
            sim_tally("packets repeated");
            launch(from, to, &packet);
        }
    }
}

static void hand_over(sim_receiver *receiver, uint32_t node, uint32_t from, const void *content)
{
    if (receiver)
        receiver(node, from, content);
}

void sim_send(const sim_protocol *protocol, uint32_t from, uint32_t to, const void *content,
              size_t size)
{
    end *sender = &network.ends[from][to];
    if (!network.is_running[from] || sender->is_gone)
        return;
    if (from == to) {
        hand_over(protocol->on_body, to, from, content);
        hand_over(protocol->on_whole, to, from, content);
        return;
    }
    sim_label label = {
        .protocol = protocol, .serial = sender->sent++, .sent_at = sim_now(), .content_size = size};
    gw_parts message = sim_message_make(label, content);
    sim_require_memory(gw_channel_send(&sender->channel, &message));
    gw_parts_clear(&message);
    flush(from, to);
}

static void finish_message(uint32_t node, uint32_t from, gw_parts message)
{
    const sim_label *label = sim_message_check_body(&message);
    sim_message_check_tensors(&message);
    hand_over(label->protocol->on_whole, node, from, sim_content(label));
    gw_parts_clear(&message);
}

static void deliver_body(uint32_t node, uint32_t from, const gw_delivery *delivery)
{
    end *receiver = &network.ends[node][from];
    const sim_label *label = sim_message_check_body(&delivery->message);
    uint64_t serial = label->serial;
    sim_require(delivery->age_ms <= sim_now() - label->sent_at,
                "a message is said to be older than it is, which would cut its deadline short");
    hand_over(label->protocol->on_body, node, from, sim_content(label));
    if (delivery->transfer)
        sim_require_memory(
            GW_PUSH(receiver->without_tensors, (awaited){delivery->transfer, delivery->message}));
    else
        finish_message(node, from, delivery->message);
    /* Last, so that a protocol can first say what harm it did. */
    sim_require(serial == receiver->delivered++,
                "message %" PRIu64 " from node %u to node %u came twice or out of order", serial,
                from, node);
}

static void deliver_tensors(uint32_t node, uint32_t from, uint64_t transfer)
{
    end *receiver = &network.ends[node][from];
    for (size_t i = 0; i < receiver->without_tensors.count; i++) {
        awaited found = receiver->without_tensors.items[i];
        if (found.transfer == transfer) {
            GW_REMOVE_AT(receiver->without_tensors, i);
            sim_tally("transfers of tensors");
            finish_message(node, from, found.message);
            return;
        }
    }
    sim_fail("node %u got tensors from node %u that no message awaits", node, from);
}

static void receive(uint32_t node, uint32_t from, const flight *arrived)
{
    gw_error error;
    gw_packet packet;
    gw_delivery delivery = {0};
    error.status = GW_OK;
    size_t header_length = gw_packet_read_header(arrived->bytes, arrived->length, &packet, &error);
    packet.bytes = arrived->bytes + header_length;
    sim_require(header_length && header_length + packet.length == arrived->length,
                "a header was not read as it was written");
    sim_require(gw_channel_receive(&network.ends[node][from].channel, &packet, &delivery, &error),
                "node %u refused a packet from node %u: %s", node, from, error.text);
    sim_tally("packets received");
    flush(node, from);
    if (delivery.message.count)
        deliver_body(node, from, &delivery);
    else if (delivery.transfer)
        deliver_tensors(node, from, delivery.transfer);
}

static void land(const sim_timer *timer)
{
    if (network.is_running[timer->node] && !network.ends[timer->node][timer->peer].is_gone)
        receive(timer->node, timer->peer, timer->data);
    free(timer->data);
}

static void tick(const sim_timer *timer)
{
    if (!network.is_running[timer->node])
        return;
    for (uint32_t peer = 1; peer <= network.last_node; peer++) {
        gw_channel_tick(&network.ends[timer->node][peer].channel);
        flush(timer->node, peer);
    }
    sim_after(GW_TICK_MS, *timer);
}

void sim_network_begin(sim_weather weather)
{
    network = (struct network){.weather = weather};
}

uint32_t sim_start_node(void)
{
    uint32_t node = ++network.last_node;
    sim_require(node < SIM_ID_LIMIT, "the simulation has run out of node ids");
    sim_note("node %u starts", node);
    network.is_running[node] = true;
    sim_after(sim_below(GW_TICK_MS), (sim_timer){.ring = tick, .node = node});
    return node;
}

static void close_end(end *closed)
{
    gw_channel_clear(&closed->channel);
    for (size_t i = 0; i < closed->without_tensors.count; i++)
        gw_parts_clear(&closed->without_tensors.items[i].message);
    GW_CLEAR(closed->without_tensors);
}

void sim_stop_node(uint32_t node)
{
    if (!network.is_running[node])
        return;
    sim_note("node %u stops", node);
    network.is_running[node] = false;
    for (uint32_t peer = 1; peer <= network.last_node; peer++)
        close_end(&network.ends[node][peer]);
    SIM_TELL_PROTOCOLS(on_stop, node);
}

void sim_declare_dead(uint32_t node)
{
    sim_note("node %u is declared dead", node);
    network.is_declared_dead[node] = true;
}

void sim_tell_gone(uint32_t node, uint32_t peer)
{
    if (node == peer)
        sim_stop_node(node);
    if (!network.is_running[node] || network.ends[node][peer].is_gone)
        return;
    sim_note("node %u learns that node %u is gone", node, peer);
    network.ends[node][peer].is_gone = true;
    close_end(&network.ends[node][peer]);
    SIM_TELL_PROTOCOLS(on_gone, node, peer);
}

void sim_cut(uint32_t from, uint32_t to)
{
    network.ends[from][to].cuts++;
}

void sim_mend(uint32_t from, uint32_t to)
{
    network.ends[from][to].cuts--;
}

void sim_reconnect(uint32_t node, uint32_t peer)
{
    gw_channel_resend(&network.ends[node][peer].channel);
    flush(node, peer);
}

bool sim_network_is_drained(void)
{
    for (uint32_t node = 1; node <= network.last_node; node++) {
        for (uint32_t peer = 1; network.is_running[node] && peer <= network.last_node; peer++) {
            const end *each = &network.ends[node][peer];
            const gw_assembly *assembly = &each->channel.assembly;
            if (!gw_channel_is_drained(&each->channel) || each->channel.bytes_in_flight ||
                assembly->message.count || assembly->intakes.count || each->without_tensors.count)
                return false;
        }
    }
    return true;
}

uint32_t sim_any_node(void)
{
    return sim_between(1, network.last_node);
}

uint32_t sim_last_node(void)
{
    return network.last_node;
}

bool sim_is_running(uint32_t node)
{
    return network.is_running[node];
}

bool sim_knows_is_gone(uint32_t node, uint32_t peer)
{
    return network.ends[node][peer].is_gone;
}

bool sim_is_declared_dead(uint32_t node)
{
    return network.is_declared_dead[node];
}
