#include "proto/rpc/node.h"
#include "tests/support/cluster.h"

#include <pthread.h>

static gw_future *number_from(gw_scope *scope, const char *node, int64_t number)
{
    return gw_call_async(scope, node, "echo", GW_ARGS(gw_int(scope, number)));
}

static gw_future *refusal_from(gw_scope *scope, const char *node, const char *why)
{
    return gw_call_async(scope, node, "refuse", GW_ARGS(gw_string(scope, why)));
}

/* It gives the number once the node's gate is opened. */
static gw_future *held_at(gw_scope *scope, const char *node, int64_t number)
{
    return gw_call_async(
        scope, node, "gate",
        GW_ARGS(gw_int(scope, ask(scope, node, "next_gate")), gw_int(scope, number)));
}

static int64_t number_of(gw_scope *scope, gw_future *future)
{
    return gw_as_int(scope, gw_wait(scope, future));
}

static gw_value *add_one(gw_scope *scope, gw_future *done, void *runs)
{
    ++*(atomic_int *)runs;
    return gw_int(scope, number_of(scope, done) + 1);
}

DRAINING_TEST(a_future_says_when_it_is_done_and_gives_the_same_each_time)
{
    gw_future *held = held_at(scope, "server0", 7);
    assert_false(gw_future_done(held));
    ask(scope, "server0", "open_gate");
    assert_eventually(gw_future_done(held));
    assert_ptr_equal(gw_wait(scope, held), gw_wait(scope, held));
    gw_future *failed = refusal_from(scope, "server0", "not today");
    for (int i = 0; i < 2; i++)
        assert_fails(GW_ERR_FAILED, "'refuse' on server0: not today", gw_wait(trial, failed));
    assert_error(gw_complete(held, gw_nil(scope)), GW_ERR_INVALID, "only a future from gw_promise");
}

static void *complete_with_five(void *promise)
{
    gw_scope *scope = gw_scope_begin(NULL, NULL);
    sleep_ms(20);
    gw_complete(promise, gw_int(scope, 5));
    gw_scope_end(scope);
    return NULL;
}

DRAINING_TEST(a_promise_is_completed_once_from_any_thread)
{
    gw_future *promise = gw_promise(scope);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, complete_with_five, promise), 0);
    assert_int_equal(number_of(scope, promise), 5);
    pthread_join(thread, NULL);
    assert_error(gw_complete(promise, gw_int(scope, 6)), GW_ERR_EXISTS, "finished already");
    assert_error(gw_complete_with_error(promise, GW_ERR_IO, "late"), GW_ERR_EXISTS, "already");
    assert_int_equal(number_of(scope, promise), 5);

    gw_future *broken = gw_promise(scope);
    assert_ok(gw_complete_with_error(broken, GW_ERR_IO, "disk %d is full", 2));
    assert_fails(GW_ERR_IO, "disk 2 is full", gw_wait(trial, broken));
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 30));
    gw_wait(hurried, gw_promise(hurried));
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "the deadline passed");
}

DRAINING_TEST(many_continuations_and_a_long_chain_each_run_once)
{
    static atomic_int runs;
    gw_future *source = held_at(scope, "server0", 10);
    gw_future *branches[100];
    gw_future *chain = source;
    for (size_t i = 0; i < GW_COUNT_OF(branches); i++)
        branches[i] = gw_then(scope, source, add_one, &runs);
    for (int i = 0; i < 20000; i++)
        chain = gw_then(scope, chain, add_one, &runs);
    assert_int_equal(runs, 0);
    ask(scope, "server0", "open_gate");
    assert_int_equal(number_of(scope, chain), 20010);
    for (size_t i = 0; i < GW_COUNT_OF(branches); i++)
        assert_int_equal(number_of(scope, branches[i]), 11);
    assert_int_equal(number_of(scope, gw_then(scope, source, add_one, &runs)), 11);
    assert_int_equal(runs, 20101);
}

static gw_value *complain(gw_scope *scope, gw_future *done, void *unused)
{
    (void)unused;
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    gw_wait(attempt, done);
    bool saw_it = gw_scope_end(attempt) == GW_ERR_FAILED && strstr(gw_last_error(), "the first");
    return gw_fail(scope, GW_ERR_IO, saw_it ? "the second error" : "it saw no error");
}

DRAINING_TEST(a_continuation_passes_an_error_on_or_replaces_it)
{
    static atomic_int runs;
    gw_future *failed = refusal_from(scope, "server0", "the first error");
    assert_fails(GW_ERR_IO, "the second error",
                 gw_wait(trial, gw_then(trial, failed, complain, NULL)));
    assert_fails(GW_ERR_FAILED, "the first error",
                 gw_wait(trial, gw_then(trial, failed, add_one, &runs)));
}

DRAINING_TEST(waiting_for_all_reports_a_failure_of_one_or_of_all)
{
    gw_future *one = number_from(scope, "server0", 1);
    gw_future *two = number_from(scope, "server1", 2);
    gw_future *bad = refusal_from(scope, "server0", "bad");
    gw_future *worse = refusal_from(scope, "server1", "worse");
    gw_args both = gw_items(scope, gw_wait_all(scope, GW_FUTURES(two, one)));
    assert_int_equal(gw_as_int(scope, gw_arg(scope, both, 0)), 2);
    assert_int_equal(gw_as_int(scope, gw_arg(scope, both, 1)), 1);
    assert_fails(GW_ERR_FAILED, "bad", gw_wait_all(trial, GW_FUTURES(one, bad, two)));
    assert_fails(GW_ERR_FAILED, "worse", gw_wait_all(trial, GW_FUTURES(worse, bad)));
    assert_fails(GW_ERR_FAILED, "bad", gw_wait(trial, gw_when_all(trial, GW_FUTURES(one, bad))));
    assert_int_equal(gw_items(scope, gw_wait_all(scope, (gw_futures){0})).count, 0);
}

DRAINING_TEST(waiting_for_any_gives_the_one_that_finished)
{
    gw_future *first = held_at(scope, "server0", 1);
    gw_future *second = held_at(scope, "server1", 2);
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 30));
    gw_wait_any(hurried, GW_FUTURES(first, second));
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "any of 2 futures");
    assert_int_equal(gw_wait_any(scope, GW_FUTURES(first, refusal_from(scope, "worker1", "no"))),
                     1);
    gw_send(scope, "server1", "open_gate", GW_NO_ARGS);
    assert_int_equal(gw_wait_any(scope, GW_FUTURES(first, second)), 1);
    gw_send(scope, "server0", "open_gate", GW_NO_ARGS);
    assert_fails(GW_ERR_INVALID, "no futures", gw_wait_any(trial, (gw_futures){0}));
}

static gw_value *sum_up(gw_scope *scope, gw_future *done, void *unused)
{
    (void)unused;
    gw_args numbers = gw_items(scope, gw_wait(scope, done));
    int64_t sum = 0;
    for (size_t i = 0; i < numbers.count; i++)
        sum += gw_as_int(scope, numbers.items[i]);
    return gw_defer(scope, number_from(scope, "worker1", sum));
}

static gw_value *fan_out(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_future *both = gw_when_all(scope, GW_FUTURES(gw_call_async(scope, "server0", "echo", args),
                                                    gw_call_async(scope, "server1", "echo", args)));
    return gw_defer(scope, gw_then(scope, both, sum_up, NULL));
}

DRAINING_TEST(a_function_defers_its_reply_to_chained_and_fanned_out_calls)
{
    assert_ok(gw_register(scope->node, "fan_out", fan_out, NULL));
    gw_value *doubled =
        CALL(scope, "server0", "forward", VIA(scope, "worker0", "fan_out"), gw_int(scope, 21));
    assert_int_equal(gw_as_int(scope, doubled), 42);
    gw_value *kept = gw_remote(scope, "worker0", "fan_out", GW_ARGS(doubled));
    assert_int_equal(gw_as_int(scope, gw_fetch(scope, kept)), 84);
    assert_fails(
        GW_ERR_FAILED, "'forward' on server0: 'refuse' on server1: no",
        CALL(trial, "server0", "forward", VIA(trial, "server1", "refuse"), gw_string(trial, "no")));
    assert_fails(GW_ERR_INVALID, "gw_defer is for",
                 gw_defer(trial, number_from(trial, "server0", 1)));
}

static gw_value *await_promise(gw_scope *scope, gw_args args, void *promise)
{
    (void)args;
    return gw_defer(scope, promise);
}

DRAINING_TEST(deferred_replies_hold_no_threads)
{
    gw_future *promise = gw_promise(scope);
    assert_ok(gw_register(scope->node, "await_promise", await_promise, promise));
    gw_future *calls[GW_MOST_THREADS + 100];
    for (size_t i = 0; i < GW_COUNT_OF(calls); i++)
        calls[i] = gw_call_async(scope, "server0", "forward",
                                 GW_ARGS(VIA(scope, "worker0", "await_promise")));
    assert_eventually(counter(scope, "worker0", "tasks") == GW_COUNT_OF(calls));
    assert_ok(gw_complete(promise, gw_int(scope, 3)));
    for (size_t i = 0; i < GW_COUNT_OF(calls); i++)
        assert_int_equal(number_of(scope, calls[i]), 3);
}

DRAINING_TEST(a_cancelled_function_sees_it_even_through_other_calls)
{
    gw_future *calls[] = {
        gw_call_async(scope, "server1", "compute", GW_NO_ARGS),
        gw_call_async(scope, "server0", "relay", GW_ARGS(VIA(scope, "server1", "compute"))),
        gw_call_async(scope, "server0", "forward", GW_ARGS(VIA(scope, "server1", "compute"))),
    };
    for (int left = GW_COUNT_OF(calls); left; left--) {
        assert_eventually(ask(scope, "server1", "computing") == left);
        gw_cancel(calls[left - 1]);
        assert_fails(GW_ERR_CANCELLED, "cancelled", gw_wait(trial, calls[left - 1]));
        assert_int_equal(gw_last_outcome(), GW_OUTCOME_UNKNOWN);
    }
    assert_eventually(ask(scope, "server1", "computing") == 0);
}

DRAINING_TEST(a_deadline_a_failed_scope_and_a_dead_caller_cancel_too)
{
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 100));
    gw_call(hurried, "server1", "compute", GW_NO_ARGS);
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "server1");
    assert_eventually(ask(scope, "server1", "computing") == 0);

    gw_scope *doomed = gw_scope_nest(scope, NULL);
    gw_call_async(doomed, "server1", "compute", GW_NO_ARGS);
    assert_eventually(ask(scope, "server1", "computing") == 1);
    gw_fail(doomed, GW_ERR_FAILED, "something else");
    assert_error(gw_scope_end(doomed), GW_ERR_FAILED, "something else");
    assert_eventually(ask(scope, "server1", "computing") == 0);

    command victim = add_peer(scope, "tool", "victim");
    gw_call_async(scope, "victim", "relay", GW_ARGS(VIA(scope, "server1", "compute")));
    assert_eventually(ask(scope, "server1", "computing") == 1);
    kill_peer(&victim);
    assert_eventually(ask(scope, "server1", "computing") == 0);
}

DRAINING_TEST(a_call_that_is_cancelled_in_the_queue_never_runs)
{
    int64_t runs = ask(scope, "server0", "count");
    size_t capacity = scope->node->pool.capacity;
    gw_future **busy = gw_scope_allocate(scope, capacity, sizeof(gw_future *));
    for (size_t i = 0; i < capacity; i++)
        busy[i] = gw_call_async(scope, "server0", "compute", GW_NO_ARGS);
    gw_cancel(gw_call_async(scope, "server0", "count", GW_NO_ARGS));
    for (size_t i = 0; i < capacity; i++)
        gw_cancel(busy[i]);
    assert_eventually(counter(scope, "server0", "tasks") == 0);
    assert_int_equal(ask(scope, "server0", "count"), runs + 1);
}

DRAINING_TEST(a_kept_future_outlives_its_scope)
{
    gw_scope *brief = gw_scope_nest(scope, NULL);
    gw_future *wanted = gw_future_keep(held_at(brief, "server0", 9));
    gw_future *unwanted = gw_future_keep(gw_call_async(brief, "server1", "compute", GW_NO_ARGS));
    assert_ok(gw_scope_end(brief));
    ask(scope, "server0", "open_gate");
    assert_int_equal(number_of(scope, wanted), 9);
    assert_eventually(ask(scope, "server1", "computing") == 1);
    gw_future_release(wanted);
    gw_future_release(unwanted);
}

DRAINING_TEST(one_way_calls_all_run_once)
{
    int64_t runs = ask(scope, "worker1", "count");
    for (int i = 0; i < 3000; i++) /* far more than a window, which no reply moves on */
        gw_send(scope, "worker1", "count", GW_NO_ARGS);
    assert_eventually(counter(scope, "worker1", "tasks") == 0);
    assert_int_equal(ask(scope, "worker1", "count"), runs + 3001);
    assert_fails(GW_ERR_NOT_FOUND, "no node named 'nobody'",
                 gw_send(trial, "nobody", "count", GW_NO_ARGS));
}

static bool is_second_time(void *times)
{
    return ++*(int *)times == 2;
}

DRAINING_TEST(an_interrupted_wait_leaves_its_future_running)
{
    gw_future *held = held_at(scope, "server0", 7);
    int times = 0;
    gw_interrupt_waits(is_second_time, &times);
    assert_fails(GW_ERR_CANCELLED, "interrupted", gw_wait(trial, held);
                 gw_interrupt_waits(NULL, NULL));
    assert_int_equal(times, 2);
    ask(scope, "server0", "open_gate");
    assert_int_equal(number_of(scope, held), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_future_says_when_it_is_done_and_gives_the_same_each_time),
        cmocka_unit_test(a_promise_is_completed_once_from_any_thread),
        cmocka_unit_test(many_continuations_and_a_long_chain_each_run_once),
        cmocka_unit_test(a_continuation_passes_an_error_on_or_replaces_it),
        cmocka_unit_test(waiting_for_all_reports_a_failure_of_one_or_of_all),
        cmocka_unit_test(waiting_for_any_gives_the_one_that_finished),
        cmocka_unit_test(a_function_defers_its_reply_to_chained_and_fanned_out_calls),
        cmocka_unit_test(deferred_replies_hold_no_threads),
        cmocka_unit_test(a_cancelled_function_sees_it_even_through_other_calls),
        cmocka_unit_test(a_deadline_a_failed_scope_and_a_dead_caller_cancel_too),
        cmocka_unit_test(a_call_that_is_cancelled_in_the_queue_never_runs),
        cmocka_unit_test(a_kept_future_outlives_its_scope),
        cmocka_unit_test(an_interrupted_wait_leaves_its_future_running),
        cmocka_unit_test(one_way_calls_all_run_once),
    };
    return run_on_cluster(tests);
}
