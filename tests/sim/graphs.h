/* Random graphs over the simulated nodes, made with the real ops and tapes. Each has a twin in one
 * process. Every tensor has a lane for each pass, and no op mixes lanes, so passes that overlap or
 * fail can be told apart in the gradients. */
#pragma once

#include "autograd/context.h"
#include "tests/sim/network.h"

enum { SIM_MOST_PASSES = 6, SIM_MOST_TENSORS = 96 };

typedef struct sim_tensor {
    uint32_t node;
    gw_value *value, *twin;
    enum { SIM_RESULT, SIM_LEAF, SIM_NAMED_LEAF } kind;
    bool is_received, is_used;
    bool has_run[SIM_MOST_PASSES];
} sim_tensor;

typedef struct sim_graph {
    uint32_t opener;
    gw_scope *alone;                /* the twin's */
    gw_scope *shares[SIM_ID_LIMIT]; /* NULL until the context reaches that node */
    gw_value *named_twin;
    sim_tensor tensors[SIM_MOST_TENSORS];
    size_t tensor_count, in_flight;
    size_t pass_count, passes_running;
    bool has_freed_values;
    size_t running_pass; /* the one for which a node is computing now */
} sim_graph;

sim_graph *sim_graph_open(uint32_t opener);
void sim_graph_close(sim_graph *graph);

/* NULL if the node has none, or has closed it because the opener is gone. */
gw_scope *sim_graph_share(const sim_graph *graph, uint32_t node);

/* One of the node's, most often a recent one. NULL if it has none. */
sim_tensor *sim_graph_pick(sim_graph *graph, uint32_t node);

void sim_graph_add_leaf(sim_graph *graph, uint32_t node);
void sim_graph_add_op(sim_graph *graph, uint32_t node, sim_tensor *a, sim_tensor *b);
/* Returns the edge. */
uint64_t sim_graph_send(sim_graph *graph, sim_tensor *sent, uint32_t to);
void sim_graph_receive(sim_graph *graph, uint32_t node, const sim_tensor *sent, uint64_t edge);

/* 1 in that lane, and 0 in the others. */
gw_value *sim_seed_for(gw_scope *scope, size_t pass);

/* After a pass has succeeded: each leaf that can still be read must have its twin's gradient.
 * `holders` is what the pass reported. */
void sim_graph_check(sim_graph *graph, size_t pass, gw_args holders);
