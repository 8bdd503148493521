/* Calls and references while the nodes drop, delay and repeat their own packets. */
#include "base/scope.h"
#include "tests/support/cluster.h"

enum { USER, OWNER, THIRD, NODE_COUNT };
static const char *const names[NODE_COUNT] = {"user", "owner", "third"};

typedef struct job {
    gw_node *first, *nodes[NODE_COUNT];
    gw_scope *scope; /* the user's */
} job;

/* The first node is none of the three, so that heartbeats are no part of what is tested. */
static job start_job(const char *users_faults, const char *others_faults)
{
    job started = {.first = joined(NULL)};
    for (size_t i = 0; i < NODE_COUNT; i++)
        started.nodes[i] =
            joined(&GW_NODE_OPTIONS(.join = gw_node_address(started.first), .name = names[i],
                                    .faults = i == USER ? users_faults : others_faults,
                                    .check_leaks = true));
    started.scope = gw_scope_begin(started.nodes[USER], NULL);
    return started;
}

static void drain_and_close(job *self)
{
    assert_ok(gw_scope_end(self->scope));
    for (size_t i = 0; i < NODE_COUNT; i++) {
        gw_scope *scope = gw_scope_begin(self->nodes[i], NULL);
        assert_eventually(
            counter(scope, names[i], "owned_values") + counter(scope, names[i], "references") == 0);
        assert_ok(gw_scope_end(scope));
    }
    for (size_t i = 0; i < NODE_COUNT; i++)
        assert_ok(gw_node_close(self->nodes[i]));
    assert_ok(gw_node_close(self->first));
}

static gw_scope *within(gw_scope *scope, int64_t milliseconds)
{
    return gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = milliseconds));
}

/* Each value is a run of "count", so one that ran twice or was swapped for another shows. */
static void pass_references_around(const char *faults)
{
    job faulty = start_job(faults, faults);
    gw_scope *scope = faulty.scope;
    int64_t start = ask(scope, "user", "count");
    for (int64_t i = 1; i <= 4; i++) {
        gw_scope *brief = gw_scope_nest(scope, NULL);
        gw_value *made = gw_remote(brief, "owner", "count", GW_NO_ARGS);
        gw_future *read = gw_future_keep(gw_call_async(brief, "third", "fetch", GW_ARGS(made)));
        assert_ok(gw_scope_end(brief));
        assert_int_equal(gw_as_int(scope, gw_wait(scope, read)), start + i);
        gw_future_release(read);
    }
    gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(700000));
    assert_same(scope, CALL(scope, "third", "fetch", gw_share(scope, tensor)), tensor);
    assert_int_equal(ask(scope, "user", "count"), start + 5);
    drain_and_close(&faulty);
}

static void the_first_few_of_each_control_message_are_lost(void **state)
{
    (void)state;
    pass_references_around("drop gw.ref.claim first=3, drop gw.ref.confirm first=3, "
                           "drop gw.ref.drop first=3, drop reply first=2, drop tensor first=2");
}

static void messages_are_repeated_delayed_and_reordered(void **state)
{
    (void)state;
    pass_references_around("delay gw.ref.* ms=100 percent=40, delay * ms=50 percent=10, repeat *");
}

static void a_request_that_is_held_up_past_its_deadline_times_out_and_does_not_run(void **state)
{
    (void)state;
    job faulty = start_job("delay slow ms=600, delay count ms=600", NULL);
    gw_scope *hurried = within(faulty.scope, 200);
    gw_scope *owners = gw_scope_begin(faulty.nodes[OWNER], NULL);
    int64_t runs = ask(owners, "owner", "count");
    gw_call(hurried, "owner", "count", GW_NO_ARGS);
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "'count' on owner");
    CALL(faulty.scope, "owner", "slow", gw_int(faulty.scope, 0));
    assert_int_equal(ask(owners, "owner", "count"), runs + 1);
    assert_ok(gw_scope_end(owners));
    drain_and_close(&faulty);
}

static void a_creation_that_is_lost_or_late_says_so_and_leaves_nothing(void **state)
{
    (void)state;
    const char *faults[] = {"drop echo first=8", "delay echo ms=600"};
    for (size_t i = 0; i < GW_COUNT_OF(faults); i++) {
        job faulty = start_job(faults[i], NULL);
        gw_scope *scope = faulty.scope;
        assert_true(answers(scope, "owner"));
        gw_scope *hurried = within(scope, 200);
        gw_value *late = gw_keep_in(scope, gw_remote(hurried, "owner", "echo", GW_NO_ARGS));
        assert_ok(gw_scope_end(hurried));
        assert_fails(GW_ERR_TIMEOUT, "'echo' was to create it: its deadline passed",
                     gw_fetch(trial, late));
        drain_and_close(&faulty);
    }
}

static void a_value_that_is_made_after_its_reference_has_gone_is_freed(void **state)
{
    (void)state;
    job faulty = start_job(NULL, NULL);
    gw_scope *scope = faulty.scope;
    gw_value *gate = gw_int(scope, ask(scope, "owner", "next_gate"));
    gw_scope *brief = gw_scope_nest(scope, NULL);
    gw_remote(brief, "owner", "gate", GW_ARGS(gate, gw_share(brief, gate)));
    assert_ok(gw_scope_end(brief));
    assert_eventually(counter(scope, "owner", "owned_values") == 0);
    assert_int_equal(counter(scope, "user", "owned_values"), 1);
    ask(scope, "owner", "open_gate");
    drain_and_close(&faulty);
}

static void a_fetch_that_timed_out_can_be_tried_again(void **state)
{
    (void)state;
    job faulty = start_job("delay gw.fetch ms=600", NULL);
    gw_scope *scope = faulty.scope;
    gw_value *reference = gw_remote(scope, "owner", "echo", GW_ARGS(gw_int(scope, 8)));
    gw_scope *hurried = within(scope, 100);
    gw_fetch(hurried, reference);
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "owner");
    assert_int_equal(gw_as_int(scope, gw_fetch(scope, reference)), 8);
    drain_and_close(&faulty);
}

/* The claim is held up, and the sender dies as soon as the function has begun. */
static void a_function_starts_only_once_the_owner_knows_of_its_references(void **state)
{
    (void)state;
    job faulty = start_job(NULL, "delay gw.ref.claim ms=400");
    gw_scope *scope = gw_scope_begin(faulty.first, NULL);
    command sender = add_peer(scope, "tool", "sender");
    gw_value *made =
        CALL(scope, "sender", "hand_over", gw_string(scope, "owner"), gw_string(scope, "third"));
    kill_peer(&sender);
    assert_eventually(!answers_via(scope, "owner", "sender"));
    assert_int_equal(ask(scope, "third", "fetch_kept"), gw_as_int(scope, made));
    CALL(scope, "third", "keep", gw_nil(scope));
    assert_ok(gw_scope_end(scope));
    drain_and_close(&faulty);
}

static void wrong_rules_are_named(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"lose echo", "expected drop, delay or repeat, got 'lose'"},
        {"drop", "say what to drop"},
        {"delay echo", "delay needs ms=N"},
        {"drop echo ms=5", "nothing else takes it"},
        {"drop echo, repeat * percent=101", "got 'percent=101'"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++)
        assert_error(try_joining(&GW_NODE_OPTIONS(.faults = cases[i][0])), GW_ERR_INVALID,
                     cases[i][1]);
    assert_int_equal(run("GRADWIRE_FAULTS='drop * percent=10' gradwire run -- true"), 0);
    assert_int_equal(run("GRADWIRE_FAULTS=oops gradwire run -- true"), 1);
    assert_contains(last_output(), "the faults 'oops'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_few_of_each_control_message_are_lost),
        cmocka_unit_test(messages_are_repeated_delayed_and_reordered),
        cmocka_unit_test(a_request_that_is_held_up_past_its_deadline_times_out_and_does_not_run),
        cmocka_unit_test(a_creation_that_is_lost_or_late_says_so_and_leaves_nothing),
        cmocka_unit_test(a_value_that_is_made_after_its_reference_has_gone_is_freed),
        cmocka_unit_test(a_fetch_that_timed_out_can_be_tried_again),
        cmocka_unit_test(a_function_starts_only_once_the_owner_knows_of_its_references),
        cmocka_unit_test(wrong_rules_are_named),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
