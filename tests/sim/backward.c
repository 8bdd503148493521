/* The real errands of backward passes, while the graphs still grow. A pass gives one process's
 * gradients or an error that has a cause, and every errand ends. */
#include "autograd/errand.h"
#include "tests/sim/graphs.h"

#include <gradwire/autograd.h>

enum { ACTS_A_GRAPH = 80 };

typedef struct errand {
    gw_scope scope;
    gw_errand real;
    sim_graph *graph;
    size_t pass;
    struct errand *asker;            /* NULL where the pass starts */
    size_t unanswered[SIM_ID_LIMIT]; /* its calls to each node */
    bool is_advancing, is_over;
} errand;

typedef struct message {
    enum { TENSOR, LETTER, REPLY } kind;
    sim_graph *graph;
    const sim_tensor *tensor;
    uint64_t edge;
    errand *asker, *answerer;
    gw_value *content; /* the scope of the errand that sent it has it until the end */
} message;

static GW_ARRAY(sim_graph *) graphs;
static GW_ARRAY(errand *) errands;
static size_t acts;

static bool is_gone(const gw_errand *asking, uint32_t peer)
{
    return sim_knows_is_gone(asking->self, peer);
}

static errand *begin_errand(sim_graph *graph, size_t pass, uint32_t node, errand *asker)
{
    errand *work = calloc(1, sizeof *work);
    sim_require_memory(work && GW_PUSH(errands, work));
    gw_scope_init(&work->scope, NULL, NULL);
    const gw_scope *share = sim_graph_share(graph, node);
    work->real = gw_errand_for(&work->scope, node, is_gone);
    work->real.context = share ? share->context : NULL;
    work->graph = graph;
    work->pass = graph->running_pass = pass;
    work->asker = asker;
    return work;
}

static bool has_anyone_died(void)
{
    for (uint32_t node = 1; node <= sim_last_node(); node++) {
        if (sim_is_declared_dead(node))
            return true;
    }
    return false;
}

static void tally_success(const gw_errand *root)
{
    uint32_t nodes = 0;
    for (size_t i = 0; i < root->reached.count; i++)
        nodes |= 1U << gw_as_int(root->scope, root->reached.items[i]);
    sim_tally("passes right");
    if (__builtin_popcount(nodes) >= 3)
        sim_tally("passes right over three nodes or more");
    if (root->written_off.count)
        sim_tally("passes right despite a death");
}

static void conclude(errand *root)
{
    const gw_error *error = &root->scope.error;
    if (gw_errand_conclude(&root->real))
        gw_fail(&root->scope, GW_ERR_PEER_LOST, "a node died during the pass");
    root->graph->passes_running--;
    sim_note("pass %zu ends: %s", root->pass, gw_ok(&root->scope) ? "well" : error->text);
    if (gw_ok(&root->scope)) {
        sim_graph_check(root->graph, root->pass, gw_row_args(&root->real.holders));
        tally_success(&root->real);
    } else if (error->status == GW_ERR_PEER_LOST && has_anyone_died()) {
        sim_tally("passes failed by a death");
    } else {
        sim_require(root->graph->has_freed_values &&
                        strstr(error->text, "an earlier pass has freed"),
                    "pass %zu failed for no reason: %s", root->pass, error->text);
        sim_tally("passes failed for freed values");
    }
}

static void post(uint32_t from, uint32_t to, message sent)
{
    sim_send(&sim_backward, from, to, &sent, sizeof sent);
}

static void fail_for(errand *work, uint32_t peer)
{
    gw_fail(&work->scope, GW_ERR_PEER_LOST, "node %u is gone", peer);
}

static bool awaits_reply(const errand *work)
{
    for (size_t node = 0; node < SIM_ID_LIMIT; node++) {
        if (work->unanswered[node])
            return gw_ok(&work->scope);
    }
    return false;
}

/* A node's letter to itself has its reply before `post` returns. */
static void advance(errand *work)
{
    uint32_t node = work->real.self;
    if (work->is_advancing)
        return;
    work->is_advancing = true;
    for (;;) {
        uint32_t to;
        work->graph->running_pass = work->pass;
        gw_value *letter = gw_errand_next_call(&work->real, &to);
        if (!letter)
            break;
        sim_note("node %u writes to node %u in pass %zu", node, to, work->pass);
        work->unanswered[to]++;
        if (sim_knows_is_gone(node, to))
            fail_for(work, to);
        post(node, to, (message){LETTER, .asker = work, .content = letter});
    }
    work->is_advancing = false;
    if (awaits_reply(work))
        return;
    work->is_over = true;
    if (work->asker)
        post(node, work->real.caller,
             (message){REPLY, .asker = work->asker, .answerer = work,
                       .content = gw_errand_reply(&work->real)});
    else
        conclude(work);
}

static void start_pass(sim_graph *graph, uint32_t node)
{
    errand *root = begin_errand(graph, graph->pass_count++, node, NULL);
    gw_row roots = {.scope = &root->scope};
    gw_row twins = {.scope = &root->scope};
    gw_row seeds = {.scope = &root->scope};
    do {
        const sim_tensor *picked = sim_graph_pick(graph, node);
        gw_row_add(&roots, picked->value);
        gw_row_add(&twins, picked->twin);
        gw_row_add(&seeds, sim_seed_for(&root->scope, root->pass));
    } while (sim_chance(30));
    gw_backward_from(graph->alone, gw_row_args(&twins),
                     &GW_BACKWARD_OPTIONS(.gradients = gw_row_args(&seeds), .retain_graph = true));
    sim_note("node %u starts pass %zu", node, root->pass);
    if (graph->in_flight)
        sim_tally("passes begun with tensors in flight");
    if (graph->passes_running++)
        sim_tally("passes begun during another");
    root->real.context_id = (gw_id){graph->opener, 1};
    root->real.pass_id = (gw_id){node, root->pass + 1};
    root->real.retains_graph = sim_chance(85);
    graph->has_freed_values |= !root->real.retains_graph;
    gw_errand_start(&root->real, gw_row_args(&roots), gw_row_args(&seeds));
    advance(root);
}

static void act_in(sim_graph *graph, uint32_t node, bool may_start_pass)
{
    sim_tensor *picked = sim_graph_pick(graph, node);
    uint32_t roll = sim_below(100);
    if (!picked || roll < 10) {
        sim_graph_add_leaf(graph, node);
    } else if (roll < 45) {
        sim_graph_add_op(graph, node, picked, sim_graph_pick(graph, node));
    } else if (roll < 85 || !may_start_pass) {
        uint32_t to = sim_any_node();
        uint64_t edge = sim_graph_send(graph, picked, to);
        sim_note("node %u sends a tensor to node %u", node, to);
        post(node, to, (message){TENSOR, graph, picked, .edge = edge});
    } else {
        start_pass(graph, node);
    }
}

static void act(uint32_t node)
{
    size_t age = acts++ % ACTS_A_GRAPH;
    if (!age)
        sim_require_memory(GW_PUSH(graphs, sim_graph_open(node)));
    sim_graph *graph = graphs.items[graphs.count - 1];
    node = sim_graph_share(graph, node) ? node : graph->opener;
    if (sim_is_running(node))
        act_in(graph, node, age > ACTS_A_GRAPH / 2 && graph->pass_count < SIM_MOST_PASSES);
}

static void take_letter(uint32_t node, uint32_t from, const message *letter)
{
    errand *work = begin_errand(letter->asker->graph, letter->asker->pass, node, letter->asker);
    gw_args args = gw_items(&work->scope, letter->content);
    gw_errand_read_heading(&work->real, from, args);
    gw_errand_take(&work->real, args);
    advance(work);
}

static void take_reply(uint32_t from, const message *reply)
{
    errand *work = reply->asker;
    if (work->is_over)
        return;
    work->unanswered[from]--;
    work->graph->running_pass = work->pass;
    gw_scope_fail_with(&work->scope, &reply->answerer->scope.error);
    gw_errand_hear_reply(&work->real, from, reply->content);
    advance(work);
}

static void on_whole(uint32_t node, uint32_t from, const void *content)
{
    const message *arrived = content;
    if (arrived->kind == TENSOR)
        sim_graph_receive(arrived->graph, node, arrived->tensor, arrived->edge);
    else if (arrived->kind == LETTER)
        take_letter(node, from, arrived);
    else
        take_reply(from, arrived);
}

static void on_gone(uint32_t node, uint32_t peer)
{
    for (size_t i = 0; i < errands.count; i++) {
        errand *work = errands.items[i];
        if (work->real.self == node && !work->is_over && work->unanswered[peer]) {
            fail_for(work, peer);
            advance(work);
        }
    }
}

static void end(void)
{
    for (size_t i = 0; i < errands.count; i++) {
        errand *work = errands.items[i];
        sim_require(work->is_over || !sim_is_running(work->real.self),
                    "an errand of pass %zu never ended on node %u", work->pass, work->real.self);
        GW_CLEAR(work->real.out.letters);
        gw_scope_clear(&work->scope);
        free(work);
    }
    for (size_t i = 0; i < graphs.count; i++)
        sim_graph_close(graphs.items[i]);
    GW_CLEAR(errands);
    GW_CLEAR(graphs);
    acts = 0;
}

const sim_protocol sim_backward = {
    .act = act, .on_whole = on_whole, .on_gone = on_gone, .end = end};
