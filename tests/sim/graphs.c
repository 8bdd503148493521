#include "tests/sim/graphs.h"

#include "autograd/leaves.h"

#include <gradwire/gradwire.h>
#include <math.h>

#define NAME "shared"

static gw_scope *begin_recording(void)
{
    return gw_scope_begin(NULL, &GW_SCOPE_OPTIONS(.record_gradients = true));
}

static gw_value *lanes_of(gw_scope *scope, double number)
{
    return gw_full(scope, GW_F64, GW_SHAPE(SIM_MOST_PASSES), number);
}

sim_graph *sim_graph_open(uint32_t opener)
{
    sim_graph *graph = calloc(1, sizeof *graph);
    sim_require_memory(graph);
    graph->opener = opener;
    graph->alone = begin_recording();
    graph->shares[opener] = begin_recording();
    graph->named_twin = gw_require_grad(graph->alone, lanes_of(graph->alone, 0.75));
    return graph;
}

void sim_graph_close(sim_graph *graph)
{
    for (size_t i = 0; i < graph->tensor_count; i++) {
        if (graph->tensors[i].is_received && !graph->tensors[i].is_used && graph->pass_count)
            sim_tally("unused results");
    }
    for (size_t node = 0; node < SIM_ID_LIMIT; node++)
        sim_require(!graph->shares[node] || gw_scope_end(graph->shares[node]) == GW_OK,
                    "a forward pass failed: %s", gw_last_error());
    sim_require(gw_scope_end(graph->alone) == GW_OK, "a twin failed: %s", gw_last_error());
    free(graph);
}

gw_scope *sim_graph_share(const sim_graph *graph, uint32_t node)
{
    return sim_knows_is_gone(node, graph->opener) ? NULL : graph->shares[node];
}

sim_tensor *sim_graph_pick(sim_graph *graph, uint32_t node)
{
    sim_tensor *picked = NULL;
    for (size_t i = 0; i < graph->tensor_count; i++) {
        if (graph->tensors[i].node == node && (!picked || sim_chance(65)))
            picked = &graph->tensors[i];
    }
    return picked;
}

static sim_tensor *add(sim_graph *graph, sim_tensor tensor)
{
    if (graph->tensor_count == SIM_MOST_TENSORS)
        return NULL;
    graph->tensors[graph->tensor_count] = tensor;
    return &graph->tensors[graph->tensor_count++];
}

void sim_graph_add_leaf(sim_graph *graph, uint32_t node)
{
    gw_scope *share = graph->shares[node];
    gw_scope *alone = graph->alone;
    if (sim_chance(30)) {
        add(graph, (sim_tensor){node, gw_as_named_leaf(share, graph->named_twin, NAME),
                                graph->named_twin, .kind = SIM_NAMED_LEAF});
        return;
    }
    gw_value *twin = gw_require_grad(alone, lanes_of(alone, sim_between(1, 8) / 8.0));
    add(graph, (sim_tensor){node, gw_require_grad(share, twin), twin, .kind = SIM_LEAF});
}

typedef struct watch {
    sim_graph *graph;
    sim_tensor *result;
} watch;

static gw_value *count_run(gw_scope *scope, gw_value *gradient, gw_args onward, void *data)
{
    (void)scope, (void)gradient, (void)onward;
    const watch *watched = data;
    size_t pass = watched->graph->running_pass;
    sim_require(!watched->result->has_run[pass], "an op ran twice in pass %zu", pass);
    watched->result->has_run[pass] = true;
    return NULL;
}

void sim_graph_add_op(sim_graph *graph, uint32_t node, sim_tensor *a, sim_tensor *b)
{
    gw_scope *share = graph->shares[node];
    bool adds = sim_chance(50);
    gw_value *(*op)(gw_scope *, gw_value *, gw_value *) = adds ? gw_add : gw_mul;
    gw_value *value = op(share, a->value, b->value);
    gw_value *twin = op(graph->alone, a->twin, b->twin);
    a->is_used = b->is_used = true;
    watch *watched = gw_scope_allocate(share, 1, sizeof *watched);
    sim_require_memory(watched);
    /* The sigmoid keeps long chains from overflowing. */
    *watched = (watch){
        graph, add(graph, (sim_tensor){node, gw_sigmoid(share, value),
                                       gw_sigmoid(graph->alone, twin), .kind = SIM_RESULT})};
    if (watched->result)
        gw_hook_op(share, value, count_run, watched);
}

uint64_t sim_graph_send(sim_graph *graph, sim_tensor *sent, uint32_t to)
{
    gw_scope *share = graph->shares[sent->node];
    gw_context *context = share->context;
    sent->is_used = true;
    graph->in_flight++;
    return gw_tape_record_sent(share, &context->tape, (gw_tensor *)sent->value, to);
}

void sim_graph_receive(sim_graph *graph, uint32_t node, const sim_tensor *sent, uint64_t edge)
{
    graph->in_flight--;
    if (sim_knows_is_gone(node, graph->opener))
        return;
    gw_scope *share = graph->shares[node] ? graph->shares[node] : begin_recording();
    gw_context *context = share->context;
    gw_tensor *copy = gw_snapshot(share, (const gw_tensor *)sent->value);
    sim_require_memory(copy);
    graph->shares[node] = share;
    gw_tape_record_received(share, &context->tape, copy, sent->node, edge);
    add(graph, (sim_tensor){node, &copy->value, sent->twin, .is_received = true});
}

gw_value *sim_seed_for(gw_scope *scope, size_t pass)
{
    double lanes[SIM_MOST_PASSES] = {0};
    lanes[pass] = 1;
    return gw_tensor_from(scope, GW_F64, GW_SHAPE(SIM_MOST_PASSES), lanes);
}

static double lane_of(gw_scope *scope, gw_value *leaf, size_t pass)
{
    gw_value *gradient = gw_leaf_gradient(scope, leaf, false);
    return gw_kind_of(gradient) == GW_NIL ? 0 : gw_element_as_float((gw_tensor *)gradient, pass);
}

static void compare(double actual, double expected, size_t pass)
{
    sim_require(fabs(actual - expected) <= 1e-12 * expected,
                "pass %zu left a gradient of %g, where one process has %g", pass, actual, expected);
}

void sim_graph_check(sim_graph *graph, size_t pass, gw_args holders)
{
    for (size_t i = 0; i < graph->tensor_count; i++) {
        const sim_tensor *each = &graph->tensors[i];
        if (each->kind == SIM_LEAF)
            compare(lane_of(graph->shares[each->node], each->value, pass),
                    lane_of(graph->alone, each->twin, pass), pass);
    }
    double total = 0;
    gw_value *name = gw_string(graph->alone, NAME);
    for (size_t i = 1; i < holders.count; i += 2)
        total += lane_of(graph->shares[gw_as_int(graph->alone, holders.items[i])], name, pass);
    compare(total, lane_of(graph->alone, graph->named_twin, pass), pass);
}
