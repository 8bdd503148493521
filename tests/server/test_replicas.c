/* Replicas with the embedded store, which the test's own node keeps. */
#include "proto/rpc/node.h"
#include "tests/support/counting.h"
#include "tests/support/fleet.h"
#include "tests/support/parameters.h"

#include <signal.h>
#include <unistd.h>

static server servers[4];

static server add(gw_scope *scope)
{
    return start_server(HOME, "--join %s", gw_node_address(scope->node));
}

static gw_scope *start_job(int replicas, size_t count)
{
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.replicas = replicas));
    for (size_t i = 0; i < count; i++)
        servers[i] = add(scope);
    return scope;
}

static void drain(gw_scope *scope, server *leaver)
{
    assert_int_equal(run("gradwire drain %s", gw_peer_named(scope, leaver->name)->address), 0);
    assert_int_equal(finish_command(leaver->running), 0);
}

enum { STAGES = 5, STEPS_A_STAGE = 12 };

/* All that a copy has to follow: state, a schedule's steps, new settings, admission and eviction.
 */
static gw_value *train(gw_scope *scope, void (*between_stages)(gw_scope *, int))
{
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM(.learning_rate = 0.01));
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = 0.1));
    gw_shape shape = GW_SHAPE(600, 500);
    gw_value *dense = gw_parameter(
        scope, "dense",
        &GW_PARAMETER_OPTIONS(.init = noise(scope, 1, GW_F32, shape), .optimizer = adam));
    gw_value *late = gw_parameter(
        scope, "late",
        &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1, 2), .consistency = GW_SYNCHRONOUS));
    gw_value *table =
        gw_table(scope, "table",
                 &GW_TABLE_OPTIONS(.width = 64, .optimizer = adagrad, .admit_after = 2,
                                   .max_age = 25, .max_bytes = 1 << 20));
    gw_value *plain = gw_table(scope, "plain", &GW_TABLE_OPTIONS(.width = 4, .string_keys = true));
    gw_optimizer_add(
        scope, gw_optimizer_create(scope, &GW_SGD(.learning_rate = 0.1, .momentum = 0.9)), late);
    for (int step = 0; step < STAGES * STEPS_A_STAGE; step++) {
        gw_scope *one = gw_scope_nest(scope, NULL);
        if (step && step % STEPS_A_STAGE == 0)
            between_stages(scope, step / STEPS_A_STAGE);
        gw_optimizer_set(one, adagrad, "learning_rate", 0.1 / (1 + (int)(step / 7)));
        gw_value *ids =
            gw_randint(one, gw_generator_create(one, (uint64_t)step), GW_SHAPE(800), 0, 5000);
        gw_push(one, table, gw_keyed(one, ids, gw_exp(one, gw_lookup(one, table, ids, NULL))));
        gw_lookup(one, plain, WORDS(one, gw_scope_print(one, "word%d", step)), NULL);
        if (step % 4 == 0)
            gw_push(one, dense, noise(one, (uint64_t)step, GW_F32, shape));
        gw_push(one, late, VECTOR(one, step, 1));
        assert_ok(gw_scope_end(one));
    }
    assert_int_equal(rows_in(scope, plain), STAGES * STEPS_A_STAGE);
    assert_in_range(rows_in(scope, table), 500, 2000);
    return gw_keep(gw_list(scope, GW_ARGS(gw_fetch(scope, dense), gw_fetch(scope, late),
                                          peek(scope, table, ids_from(scope, 0, 5000)))));
}

static void leave_alone(gw_scope *scope, int stage)
{
    (void)scope, (void)stage;
}

/* So that each original goes, and the last copies are copies of copies. */
static void replace_a_server(gw_scope *scope, int stage)
{
    assert_eventually(is_settled(scope, servers, 3));
    server *victim = &servers[stage % 3];
    if (stage == 2)
        drain(scope, victim);
    else
        kill_server(victim);
    *victim = add(scope);
}

static void training_ends_with_the_same_bits_whatever_becomes_of_the_servers(void **state)
{
    (void)state;
    gw_value *expected = train(start_job(1, 1), leave_alone);
    leave_job();
    gw_scope *scope = start_job(2, 3);
    gw_value *actual = train(scope, replace_a_server);
    for (size_t i = 0; i < 3; i++)
        assert_same(scope, gw_items(scope, actual).items[i], gw_items(scope, expected).items[i]);
    gw_release(actual);
    gw_release(expected);
    leave_job();
}

static void three_copies_outlive_two_deaths_at_once(void **state)
{
    (void)state;
    gw_scope *scope = start_job(3, 4);
    start_counting(gw_node_address(scope->node));
    assert_eventually(is_settled(scope, servers, 4));
    kill(servers[2].running->process, SIGKILL);
    kill_server(&servers[3]);
    kill_server(&servers[2]);
    assert_counting_goes_on();
    assert_eventually(is_settled(scope, servers, 2));
    kill_server(&servers[1]);
    assert_counting_goes_on();
    stop_counting();
    leave_job();
}

static void with_one_copy_servers_still_join_and_drain(void **state)
{
    (void)state;
    gw_scope *scope = start_job(1, 2);
    start_counting(gw_node_address(scope->node));
    const gw_shard_map *before = gw_atlas_map(scope);
    servers[2] = add(scope);
    assert_eventually(is_settled(scope, servers, 3));
    const gw_shard_map *after = gw_atlas_map(scope);
    size_t moved = 0;
    for (size_t i = 0; i < after->chains.count; i++)
        moved += after->chains.items[i].servers[0] != before->chains.items[i].servers[0];
    assert_int_equal(moved, after->chains.count / 3);
    drain(scope, &servers[0]);
    drain(scope, &servers[1]);
    assert_int_equal(run("gradwire drain %s %s", gw_node_address(scope->node), servers[2].name), 1);
    assert_contains(last_output(), "no other server is there");
    assert_int_equal(run("gradwire drain %s", gw_node_address(scope->node)), 1);
    assert_contains(last_output(), "cannot drain tester: it is not one of the job's servers");
    assert_counting_goes_on();
    stop_counting();
    leave_job();
}

static void a_job_without_replicas_says_that_it_cannot_drain(void **state)
{
    (void)state;
    gw_scope *scope = start_job(0, 2);
    assert_int_equal(run("gradwire drain %s %s", gw_node_address(scope->node), servers[0].name), 1);
    assert_contains(last_output(), "started with --replicas or --store");
    assert_int_equal(run("gradwire serve --join %s --replicas 2", gw_node_address(scope->node)), 1);
    assert_contains(last_output(), "the job was started without --replicas");
    leave_job();
}

static gw_value *make_table(gw_scope *scope)
{
    return gw_table(scope, "t",
                    &GW_TABLE_OPTIONS(.width = 2, .spread = 0, .optimizer = sgd(scope, 1)));
}

static void when_every_copy_is_gone_the_error_says_so_and_a_checkpoint_restores(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 3);
    gw_value *ids = ids_from(scope, 0, 200);
    gw_value *table = make_table(scope);
    push_rows(scope, table, ids, 2, -5);
    gw_save_checkpoint(scope, "saved", NULL);
    kill(servers[0].running->process, SIGSTOP); /* so that it cannot pass its copies on */
    kill_server(&servers[1]);
    gw_future *waiting = gw_lookup_async(scope, table, ids, NULL);
    kill_server(&servers[0]);
    assert_fails(GW_ERR_PEER_LOST, "every copy of tablet", gw_wait(trial, waiting));
    assert_fails(GW_ERR_PEER_LOST, "restore the job from a checkpoint", peek(trial, table, ids));
    assert_fails(GW_ERR_PEER_LOST, "or delete it to start again", make_table(trial));
    assert_fails(GW_ERR_PEER_LOST, "'t' cannot be saved, because every copy of tablet",
                 gw_save_checkpoint(trial, "saved", NULL));
    assert_int_equal(run("gradwire status %s", gw_node_address(scope->node)), 0);
    assert_contains(last_output(), "once lost every copy");
    gw_restore_checkpoint(scope, "saved");
    assert_same(scope, peek(scope, gw_table(scope, "t", NULL), ids),
                gw_full(scope, GW_F32, GW_SHAPE(200, 2), 5));
    leave_job();
}

static void a_save_that_a_failover_interrupts_starts_again(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 3);
    gw_value *ids = ids_from(scope, 0, 200);
    push_rows(scope, make_table(scope), ids, 2, -5);
    command saving =
        start_command("exec gradwire checkpoint save %s saved", gw_node_address(scope->node));
    kill(servers[0].running->process, SIGSTOP);
    assert_eventually(access("saved", F_OK) == 0);
    kill_server(&servers[0]);
    assert_int_equal(finish_command(&saving), 0);
    gw_delete_parameter(scope, "t");
    for (size_t i = 1; i < 3; i++)
        assert_eventually(counter(scope, servers[i].name, "parameter_bytes") == 0);
    gw_restore_checkpoint(scope, "saved");
    assert_eventually(is_settled(scope, servers + 1, 2));
    kill_server(&servers[1]);
    assert_same(scope, peek(scope, gw_table(scope, "t", NULL), ids),
                gw_full(scope, GW_F32, GW_SHAPE(200, 2), 5));
    leave_job();
}

static void a_primary_is_of_no_use_while_its_copy_may_have_taken_over(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 2);
    gw_value *w = gw_parameter(
        scope, "w", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0), .optimizer = sgd(scope, 1)));
    size_t backup = strcmp(gw_owner(scope, w), servers[0].name) == 0;
    kill(servers[backup].running->process, SIGSTOP);
    sleep_ms(200);
    gw_scope *hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 200));
    gw_fetch(hurried, w);
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "");
    hurried = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.timeout_ms = 200));
    gw_push(hurried, w, VECTOR(hurried, -1));
    assert_error(gw_scope_end(hurried), GW_ERR_TIMEOUT, "an unknown part");
    kill(servers[backup].running->process, SIGCONT);
    assert_same(scope, gw_fetch(scope, w), VECTOR(scope, 1));
    assert_fails(GW_ERR_INVALID, "none was applied", gw_push(trial, w, VECTOR(trial, NAN)));
    kill_server(&servers[!backup]);
    assert_same(scope, gw_fetch(scope, w), VECTOR(scope, 1));
    assert_string_equal(gw_owner(scope, w), servers[backup].name);
    leave_job();
}

/* Of each mode. The one that dies has pushed a round that the other has not. */
static void workers_come_and_go_around_a_failover(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 2);
    const char *address = gw_node_address(scope->node);
    gw_value *all[3];
    for (gw_consistency mode = 0; mode <= GW_BOUNDED_STALENESS; mode++) {
        all[mode] =
            gw_parameter(scope, gw_scope_print(scope, "w%d", mode),
                         &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0), .optimizer = sgd(scope, 1),
                                               .consistency = mode));
        gw_join_rounds(scope, all[mode]);
    }
    for (size_t turn = 0; turn < 2; turn++) {
        gw_node *guest = joined(&GW_NODE_OPTIONS(.join = address));
        gw_scope *visit = gw_scope_begin(guest, NULL);
        for (gw_consistency mode = 0; mode <= GW_BOUNDED_STALENESS; mode++)
            gw_push(visit, gw_parameter(visit, gw_scope_print(visit, "w%d", mode), NULL),
                    VECTOR(visit, -2));
        assert_ok(gw_scope_end(visit));
        assert_eventually(is_settled(scope, servers, 2));
        kill_server(&servers[turn]);
        servers[turn] = add(scope);
        assert_ok(gw_node_close(guest));
        for (gw_consistency mode = 0; mode <= GW_BOUNDED_STALENESS; mode++) {
            gw_push(scope, all[mode], VECTOR(scope, -4));
            gw_push(scope, all[mode], VECTOR(scope, -1));
            double each_turn = mode == GW_SYNCHRONOUS ? (2 + 4) / 2.0 + 1 : 2 + 4 + 1;
            assert_same(scope, gw_fetch(scope, all[mode]),
                        VECTOR(scope, each_turn * (double)(turn + 1)));
        }
    }
    leave_job();
}

static void a_copy_takes_a_push_that_waited_while_the_settings_changed(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 2);
    gw_node *slow = joined(&GW_NODE_OPTIONS(.join = gw_node_address(scope->node), .name = "slow"));
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD());
    gw_value *w =
        gw_parameter(scope, "w",
                     &GW_PARAMETER_OPTIONS(.init = gw_zeros(scope, GW_F64, GW_SHAPE(2, 1)),
                                           .optimizer = adagrad, .consistency = GW_SYNCHRONOUS,
                                           .members = WORDS(scope, "tester", "slow")));
    gw_value *sparse = gw_sparse(scope, 2, IDS(scope, 1), DOUBLES(scope, GW_SHAPE(1, 1), 1));
    gw_push(scope, w, sparse);
    gw_future *waiting = gw_push_async(scope, w, sparse);
    gw_optimizer_set(scope, adagrad, "weight_decay", 0.1); /* which takes no sparse gradient */
    assert_ok(gw_node_close(slow));
    gw_wait(scope, waiting);
    gw_fetch(scope, w);
    assert_true(is_settled(scope, servers, 2));
    leave_job();
}

static void a_full_primary_refuses_rows_whole_and_so_stays_like_its_copy(void **state)
{
    (void)state;
    enum { WIDTH = 256, BATCH = 300 };
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.replicas = 2));
    servers[0] = start_server(HOME, "--join %s --memory-mib 2", gw_node_address(scope->node));
    servers[1] = add(scope);
    gw_value *table = gw_table(
        scope, "t",
        &GW_TABLE_OPTIONS(.width = WIDTH, .server = servers[0].name, .optimizer = sgd(scope, 1)));
    int64_t taken = 0;
    for (gw_status status = GW_OK; status == GW_OK; taken += status == GW_OK ? BATCH : 0) {
        assert_true(taken < 10000);
        gw_scope *batch = gw_scope_nest(scope, NULL);
        push_rows(batch, table, ids_from(batch, taken, BATCH), WIDTH, 1);
        status = gw_scope_end(batch);
    }
    assert_contains(gw_last_error(), "the server is full");
    assert_fails(GW_ERR_LIMIT, "the server is full",
                 gw_lookup(trial, table, ids_from(trial, taken - 1, BATCH), NULL));
    push_rows(scope, table, ids_from(scope, 0, taken), WIDTH, 1);
    assert_int_equal(rows_in(scope, table), taken);
    kill_server(&servers[0]);
    assert_int_equal(rows_in(scope, table), taken);
    leave_job();
}

static void a_server_that_is_told_to_stop_is_failed_over_from(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 3);
    start_counting(gw_node_address(scope->node));
    for (size_t i = 0; i < 3; i++) {
        assert_eventually(is_settled(scope, servers, 3));
        kill(servers[i].running->process, SIGTERM);
        assert_int_equal(finish_command(servers[i].running), 0);
        servers[i] = add(scope);
        assert_counting_goes_on();
    }
    stop_counting();
    leave_job();
}

static gw_value *scale(gw_scope *scope, gw_value *weights, gw_args inputs, void *unused)
{
    (void)unused;
    return gw_mul(scope, gw_arg(scope, inputs, 0), gw_get(scope, weights, "w"));
}

static gw_value *describe_scaling(gw_scope *scope)
{
    return gw_describe(scope, scale,
                       gw_map(scope, GW_ARGS(gw_string(scope, "w"), VECTOR(scope, 3))), 1, NULL);
}

static void a_module_dies_with_its_server_but_its_weights_do_not(void **state)
{
    (void)state;
    gw_scope *scope = start_job(2, 2);
    gw_value *weight =
        gw_parameter(scope, "m.w",
                     &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 3), .server = servers[0].name,
                                           .optimizer = sgd(scope, 1)));
    assert_string_equal(gw_owner(scope, weight), servers[0].name);
    gw_push(scope, weight, VECTOR(scope, 1));
    gw_module_options options =
        GW_MODULE_OPTIONS(.description = describe_scaling(scope), .server = servers[0].name);
    gw_value *module = gw_module(scope, "m", &options);
    assert_same(scope, gw_forward(scope, module, GW_ARGS(VECTOR(scope, 5))), VECTOR(scope, 10));
    kill_server(&servers[0]);
    assert_fails(GW_ERR_PEER_LOST, "is gone", gw_forward(trial, module, GW_ARGS(VECTOR(trial, 5))));
    options.server = NULL;
    module = gw_module(scope, "m", &options);
    assert_same(scope, gw_forward(scope, module, GW_ARGS(VECTOR(scope, 5))), VECTOR(scope, 10));
    leave_job();
}

int main(void)
{
    enter_sandbox();
    setenv("GRADWIRE_TABLETS", "6", true);
    const struct CMUnitTest tests[] = {
        job_test(training_ends_with_the_same_bits_whatever_becomes_of_the_servers),
        counting_test(three_copies_outlive_two_deaths_at_once),
        counting_test(with_one_copy_servers_still_join_and_drain),
        job_test(a_job_without_replicas_says_that_it_cannot_drain),
        job_test(when_every_copy_is_gone_the_error_says_so_and_a_checkpoint_restores),
        job_test(a_save_that_a_failover_interrupts_starts_again),
        job_test(a_primary_is_of_no_use_while_its_copy_may_have_taken_over),
        job_test(workers_come_and_go_around_a_failover),
        job_test(a_copy_takes_a_push_that_waited_while_the_settings_changed),
        job_test(a_full_primary_refuses_rows_whole_and_so_stays_like_its_copy),
        counting_test(a_server_that_is_told_to_stop_is_failed_over_from),
        job_test(a_module_dies_with_its_server_but_its_weights_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
