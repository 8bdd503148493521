/* Simulated nodes, joined by real channels over wires that lose, repeat, delay and reorder packets.
 * It stands where the transport does, and checks that messages come whole, once and in order. */
#pragma once

#include "tests/sim/protocol.h"
#include "tests/sim/world.h"

/* Ids start at 1 and are never used again, so a restart takes a new one. */
enum { SIM_ID_LIMIT = 16 };

/* For the protocols. */

/* Nothing goes from a node that has stopped, or to one that it knows is gone. A node's message to
 * itself is delivered before this returns. */
void sim_send(const sim_protocol *protocol, uint32_t from, uint32_t to, const void *content,
              size_t size);
/* Any node that has ever started, alive or not. */
uint32_t sim_any_node(void);
uint32_t sim_last_node(void);
bool sim_is_running(uint32_t node);
bool sim_knows_is_gone(uint32_t node, uint32_t peer);
/* The store's verdict, which nodes hear of later, each in its own time. It may still be running. */
bool sim_is_declared_dead(uint32_t node);

/* For the run, and its mishaps. */

typedef struct sim_weather {
    uint32_t lost, repeated, delayed; /* percent of packets */
    uint32_t latency_ms, longest_delay_ms;
} sim_weather;

void sim_network_begin(sim_weather weather);
uint32_t sim_start_node(void);
void sim_stop_node(uint32_t node);
void sim_declare_dead(uint32_t node);
/* A node that is told this of itself stops. */
void sim_tell_gone(uint32_t node, uint32_t peer);
/* One way. Cuts add up, and each needs its own mending. */
void sim_cut(uint32_t from, uint32_t to);
void sim_mend(uint32_t from, uint32_t to);
/* The node gets a new connection to the peer. Packets from the old one may still arrive. */
void sim_reconnect(uint32_t node, uint32_t peer);
/* Whether no running node has anything that is unsent, unacknowledged or half received. */
bool sim_network_is_drained(void);
