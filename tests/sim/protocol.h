/* What runs on the simulated nodes. To add a protocol, fill in one of these around its real step
 * function, send with sim_send, and list it in simulate.c. */
#pragma once

#include <stdint.h>

typedef void sim_receiver(uint32_t node, uint32_t from, const void *content);

/* Any hook may be NULL. */
typedef struct sim_protocol {
    /* The node's program does something at random. */
    void (*act)(uint32_t node);
    /* A message has come, in the order of its channel. Its tensors may not have. */
    sim_receiver *on_body;
    /* Its tensors have too, perhaps after later messages. */
    sim_receiver *on_whole;
    /* The node has learned that the peer was declared dead. */
    void (*on_gone)(uint32_t node, uint32_t peer);
    /* The node's program ends, and lets go of what it holds. Messages still come. */
    void (*wind_down)(uint32_t node);
    /* The node has crashed, or learned that it was declared dead. It can send nothing. */
    void (*on_stop)(uint32_t node);
    /* Every channel has drained: checks that nothing is left over, and resets for the next run. */
    void (*end)(void);
} sim_protocol;

extern const sim_protocol sim_calls, sim_references, sim_backward, sim_rounds;

/* Ends with NULL. */
extern const sim_protocol *const sim_protocols[];

#define SIM_TELL_PROTOCOLS(hook, ...)                                                              \
    for (const sim_protocol *const *each = sim_protocols; *each; each++)                           \
        if ((*each)->hook)                                                                         \
    (*each)->hook(__VA_ARGS__)
