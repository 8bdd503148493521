/* Calls over the channels: each runs at most once, and exactly once if both ends live, and its
 * future finishes once. Like a node's, these calls keep no record against repeats and never retry,
 * so all of that rests on the channel. */
#include "base/array.h"
#include "tests/sim/network.h"

typedef struct call {
    uint32_t caller, callee;
    bool has_run, is_finished, is_answered;
} call;

typedef struct message {
    bool is_reply;
    size_t call;
} message;

static GW_ARRAY(call) calls;

static void finish(size_t number, bool is_answered)
{
    call *finished = &calls.items[number];
    sim_note("call %zu %s", number, is_answered ? "returns" : "fails");
    sim_require(!finished->is_finished, "the future of call %zu finished twice", number);
    sim_require(finished->has_run || !is_answered, "call %zu returned without running", number);
    sim_tally(is_answered ? "calls answered" : "calls to the dead");
    finished->is_finished = true;
    finished->is_answered = is_answered;
}

static void start_call(uint32_t node)
{
    uint32_t callee = sim_any_node();
    message request = {.call = calls.count};
    sim_require_memory(GW_PUSH(calls, (call){.caller = node, .callee = callee}));
    sim_note("node %u makes call %zu to node %u", node, request.call, callee);
    if (sim_knows_is_gone(node, callee))
        finish(request.call, false);
    else
        sim_send(&sim_calls, node, callee, &request, sizeof request);
}

static void on_whole(uint32_t node, uint32_t from, const void *content)
{
    const message *arrived = content;
    call *asked = &calls.items[arrived->call];
    if (arrived->is_reply) {
        finish(arrived->call, true);
        return;
    }
    sim_note("call %zu runs", arrived->call);
    sim_require(!asked->has_run, "call %zu ran twice", arrived->call);
    asked->has_run = true;
    if (sim_chance(20)) /* a nested call */
        start_call(node);
    message reply = {.is_reply = true, .call = arrived->call};
    sim_send(&sim_calls, node, from, &reply, sizeof reply);
}

static void on_gone(uint32_t node, uint32_t peer)
{
    for (size_t i = 0; i < calls.count; i++) {
        const call *each = &calls.items[i];
        if (each->caller == node && each->callee == peer && !each->is_finished)
            finish(i, false);
    }
}

static void end(void)
{
    for (size_t i = 0; i < calls.count; i++) {
        const call *each = &calls.items[i];
        if (!sim_is_running(each->caller))
            continue;
        sim_require(each->is_finished, "the future of call %zu never finished", i);
        sim_require(each->is_answered || sim_is_declared_dead(each->callee),
                    "call %zu failed though both ends live", i);
    }
    GW_CLEAR(calls);
}

const sim_protocol sim_calls = {
    .act = start_call, .on_whole = on_whole, .on_gone = on_gone, .end = end};
