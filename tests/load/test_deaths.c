/* How soon a death is noticed, and that a node that is only busy is left alone. */
#include "base/scope.h"
#include "tests/support/footprint.h"
#include "tests/support/job.h"
#include "tests/support/pattern.h"

#include <signal.h>
#include <unistd.h>

enum { PENDING_CALLS = 100, PROMPT_MS = 1000, SILENCE_MS = 2000 };

/* (time): keeps a core busy, and never sleeps or calls the library. */
static gw_value *spin_until(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_time until = gw_as_int(scope, gw_arg(scope, args, 0));
    while (gw_now() < until)
        continue;
    return NULL;
}

static void offer(gw_node *node)
{
    assert_ok(gw_register(node, "spin_until", spin_until, NULL));
    register_pattern_functions(node);
}

static gw_future *start_endless_call(gw_scope *scope)
{
    return gw_call_async(scope, "victim", "slow", GW_ARGS(gw_int(scope, 60000)));
}

static void kill_during_calls(gw_scope *scope, const char *first_node)
{
    command *victim = add_twin(scope, first_node, "victim");
    gw_future *calls[PENDING_CALLS];
    for (size_t i = 0; i < PENDING_CALLS; i++)
        calls[i] = start_endless_call(scope);
    assert_true(answers(scope, "victim")); /* so the calls have arrived */
    gw_time killed = gw_now();
    kill_peer(victim);
    for (size_t i = 0; i < PENDING_CALLS; i++) {
        assert_fails(GW_ERR_PEER_LOST, "victim", gw_wait(trial, calls[i]));
        assert_int_equal(gw_last_outcome(), GW_OUTCOME_UNKNOWN);
    }
    double elapsed = milliseconds_since(killed);
    print_message("%d calls failed within %.0f ms of the kill\n", PENDING_CALLS, elapsed);
    assert_true(elapsed < PROMPT_MS);
}

static void a_kill_fails_the_first_nodes_calls_within_a_second(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    kill_during_calls(scope, gw_node_address(scope->node));
    leave_job();
}

static void a_kill_fails_another_members_calls_within_a_second(void **state)
{
    (void)state;
    char address[64];
    command *first = adopt_first_node(start_command("exec gradwire serve --listen 127.0.0.1:0"));
    assert_int_equal(sscanf(output_of(first), "%*s is serving on %63s", address), 1);
    kill_during_calls(enter_job(GW_NODE_OPTIONS(.join = address)), address);
    leave_job();
}

static void a_stopped_process_is_declared_dead_at_the_silence_limit(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.silence_ms = SILENCE_MS));
    command *victim = add_twin(scope, gw_node_address(scope->node), "victim");
    gw_future *call = start_endless_call(scope);
    gw_time last_asked = gw_now(); /* its silence starts with this answer, or later */
    assert_true(answers(scope, "victim"));
    kill(victim->process, SIGSTOP);
    assert_fails(GW_ERR_PEER_LOST, "victim", gw_wait(trial, call));
    double elapsed = milliseconds_since(last_asked);
    assert_contains(gw_last_error(), "nothing was heard");
    print_message("noticed after %.0f ms, with a limit of %d ms\n", elapsed, SILENCE_MS);
    assert_true(elapsed >= SILENCE_MS && elapsed < SILENCE_MS + PROMPT_MS);
    kill_peer(victim);
    leave_job();
}

static void nodes_whose_functions_compute_past_the_silence_limit_stay_in_the_job(void **state)
{
    (void)state;
    enum { CALLS = 400 }; /* more than the two run at once */
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.silence_ms = SILENCE_MS));
    offer(scope->node);
    add_twin(scope, gw_node_address(scope->node), "busy");
    gw_time start = gw_now();
    gw_value *until = gw_int(scope, gw_deadline_after(2 * SILENCE_MS + PROMPT_MS));
    gw_future *calls[CALLS];
    for (size_t i = 0; i < CALLS; i++)
        calls[i] = gw_call_async(scope, i % 2 ? "busy" : "tester", "spin_until", GW_ARGS(until));
    gw_wait_all(scope, (gw_futures){CALLS, calls});
    assert_ok(gw_scope_status(scope));
    assert_true(answers_via(scope, "busy", "tester"));
    print_message("both nodes computed on every thread for %.0f ms, with a limit of %d ms\n",
                  milliseconds_since(start), SILENCE_MS);
    leave_job();
}

static void a_killed_holders_values_are_freed_within_a_second(void **state)
{
    (void)state;
    enum { VALUES = 1000 };
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    add_twin(scope, gw_node_address(scope->node), "owner");
    command *holder = add_twin(scope, gw_node_address(scope->node), "holder");
    gw_scope *handoff = gw_scope_nest(scope, NULL);
    gw_value *references[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        references[i] =
            CALL(handoff, "owner", "share", gw_zeros(handoff, GW_U8, GW_SHAPE(1 << 16)));
    CALL(handoff, "holder", "keep", gw_list(handoff, (gw_args){VALUES, references}));
    assert_ok(gw_scope_end(handoff));
    assert_eventually(counter(scope, "tester", "references") == 0 &&
                      counter(scope, "holder", "unconfirmed_references") == 0);
    assert_int_equal(counter(scope, "owner", "owned_values"), VALUES);

    gw_time killed = gw_now();
    kill_peer(holder);
    assert_eventually(counter(scope, "owner", "owned_values") == 0);
    double elapsed = milliseconds_since(killed);
    print_message("%d values were freed within %.0f ms of the kill\n", VALUES, elapsed);
    assert_true(elapsed < PROMPT_MS);
    leave_job();
}

static void a_sender_killed_in_mid_transfer_leaves_no_memory_behind(void **state)
{
    (void)state;
    enum { TENSOR_MIB = 1024, ARRIVED_MIB = 128 };
    require_memory_mib(2 * TENSOR_MIB);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    command *victim = add_twin(scope, gw_node_address(scope->node), "victim");
    gw_value *reference = CALL(scope, "victim", "share_pattern", gw_int(scope, TENSOR_MIB << 20));
    double before = resident_mib(getpid());
    gw_future *download = gw_fetch_async(scope, reference);
    assert_eventually(resident_mib(getpid()) > before + ARRIVED_MIB);

    gw_time killed = gw_now();
    kill_peer(victim);
    assert_fails(GW_ERR_PEER_LOST, "victim", gw_wait(trial, download));
    assert_eventually(resident_mib(getpid()) < before + ARRIVED_MIB / 4.0);
    double elapsed = milliseconds_since(killed);
    print_message("the fetch failed and was freed within %.0f ms of the kill\n", elapsed);
    assert_true(elapsed < PROMPT_MS);
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    const struct CMUnitTest tests[] = {
        job_test(a_kill_fails_the_first_nodes_calls_within_a_second),
        job_test(a_kill_fails_another_members_calls_within_a_second),
        job_test(a_stopped_process_is_declared_dead_at_the_silence_limit),
        job_test(nodes_whose_functions_compute_past_the_silence_limit_stay_in_the_job),
        job_test(a_killed_holders_values_are_freed_within_a_second),
        job_test(a_sender_killed_in_mid_transfer_leaves_no_memory_behind),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
