/* `gradwire status`, `set` and `doctor`, on a job that the test holds still. */
#include "base/scope.h"
#include "base/thread.h"
#include "tests/support/cluster.h"
#include "tests/support/planted.h"
#include "tests/support/traces.h"

#include <signal.h>

#define JOB gw_node_address(scope->node)
#define STATUS json_from("gradwire status %s --json", JOB)
#define NAMED(json, list, name) item_with(json_at(json, list), "name", name)

static gw_value *create(gw_scope *scope, const char *name, gw_optimizer_options settings,
                        gw_consistency consistency)
{
    return gw_parameter(scope, name,
                        &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0, 0), .server = "server0",
                                              .optimizer = gw_optimizer_create(scope, &settings),
                                              .consistency = consistency));
}

static void descend_on(gw_scope *scope, const char *node, const char *name, int64_t steps)
{
    CALL(scope, node, "descend", gw_string(scope, name), gw_float(scope, 0.5),
         gw_int(scope, steps));
}

TEST(it_shows_members_parameters_staleness_and_who_lags)
{
    gw_value *weights = create(scope, ODD_PARAMETER, GW_SGD(.learning_rate = 0.5), GW_ASYNCHRONOUS);
    gw_value *table = gw_table(
        scope, "rows",
        &GW_TABLE_OPTIONS(.width = 4, .optimizer = gw_optimizer_create(scope, &GW_ADAGRAD())));
    gw_push(scope, table,
            gw_keyed(scope, gw_arange(scope, GW_I64, 0, 100, 1),
                     gw_ones(scope, GW_F32, GW_SHAPE(100, 4))));
    gw_value *pulled = gw_fetch(scope, weights);
    descend_on(scope, "worker1", ODD_PARAMETER, 7);
    gw_push(scope, weights, pulled);
    assert_ok(gw_scope_status(scope));

    const json_t *status = STATUS;
    assert_int_equal(json_array_size(json_at(status, "nodes")), 4);
    const json_t *worker = NAMED(status, "nodes", "worker1");
    assert_true(number_at(worker, "steps") == 7 && number_at(worker, "resident_bytes") > 1e6);
    assert_true(number_at(worker, "step_ms.p50") > 0 && number_at(worker, "steps_per_second") == 0);
    const json_t *dense = NAMED(status, "parameters", ODD_PARAMETER);
    assert_true(number_at(dense, "steps") == 8 && number_at(dense, "learning_rate") == 0.5);
    assert_true(number_at(NAMED(dense, "members", "worker0"), "staleness") == 7);
    assert_true(number_at(NAMED(dense, "members", "worker1"), "staleness") == 0);
    assert_string_equal(text_at(dense, "laggard"), "worker0");
    assert_true(number_at(dense, "lag") == 6);
    const json_t *rows = NAMED(status, "parameters", "rows");
    assert_true(number_at(rows, "shape.0") == 100 && number_at(rows, "shape.1") == 4);
    assert_true(number_at(rows, "bytes") ==
                number_at(rows, "servers.server0") + number_at(rows, "servers.server1"));

    assert_int_equal(run("gradwire status %s", JOB), 0);
    assert_contains(last_output(), ODD_PARAMETER "  f64[2]");
    assert_contains(last_output(), "worker0 by 6");
    assert_contains(last_output(), "f32[100, 4] table");
    gw_delete_parameter(scope, ODD_PARAMETER);
    gw_delete_parameter(scope, "rows");
}

TEST(it_shows_rates_and_percentiles_again_and_again)
{
    command watch = start_command("exec gradwire status %s --watch --json --seconds 1", JOB);
    const char *output;
    while (!(output = strchr(output_of(&watch), '\n')) || !strchr(output + 1, '\n'))
        CALL(scope, "server1", "slow", gw_int(scope, 20));
    kill(watch.process, SIGINT);
    assert_int_equal(finish_command(&watch), 0);
    const json_t *slow =
        NAMED(NAMED(json_from("sed -n 2p %s", watch.log), "nodes", "server1"), "functions", "slow");
    assert_true(number_at(slow, "calls_per_second") > 0 &&
                number_at(slow, "calls_per_second") < 52);
    assert_true(number_at(slow, "run_ms.p50") > 16 &&
                number_at(slow, "run_ms.p99") >= number_at(slow, "run_ms.p50"));
}

TEST(it_shows_references_and_contexts_by_holder)
{
    gw_scope *step = begin_recording(scope);
    gw_value *value = gw_remote(step, "server0", "leaf", GW_ARGS(VECTOR(step, 1)));
    gw_fetch(step, gw_remote(step, "server0", "name", GW_NO_ARGS));
    CALL(step, "worker1", "keep", value);
    assert_eventually(counter(scope, "worker0", "unconfirmed_references") == 0 &&
                      number_at(NAMED(STATUS, "nodes", "server0"), "claims.worker0") == 2);
    const json_t *server = NAMED(STATUS, "nodes", "server0");
    assert_true(number_at(server, "claims.worker1") == 1 &&
                number_at(server, "contexts.worker0") == 1);
    CALL(step, "worker1", "keep", gw_nil(step));
    assert_ok(gw_scope_end(step));
    assert_eventually(is_drained(scope));
    server = NAMED(STATUS, "nodes", "server0");
    assert_int_equal(json_object_size(json_at(server, "claims")) +
                         json_object_size(json_at(server, "contexts")),
                     0);
}

static bool waits_show(gw_scope *scope, const char *pattern)
{
    return run("gradwire status %s --waits >waits; cat waits; grep -qE \"%s\" waits", JOB,
               pattern) == 0;
}

TEST(it_answers_and_shows_the_queue_while_all_of_a_servers_threads_are_stuck)
{
    int threads = 2 * gw_core_count() > 16 ? 2 * gw_core_count() : 16;
    gw_scope *stuck = gw_scope_nest(scope, NULL);
    for (int i = 0; i < threads + 3; i++)
        gw_call_async(stuck, "server1", "compute", GW_NO_ARGS);
    assert_eventually(counter(scope, "server1", "queued_tasks") == 3);
    assert_true(waits_show(scope, "^worker0 +server1 +[0-9]+ calls of 'compute'"));
    assert_contains(last_output(), "Waited for, and not waiting: server1\n");
    assert_contains(last_output(), "server1 is too busy to list its parameters");
    gw_fail(stuck, GW_ERR_CANCELLED, "enough");
    gw_scope_end(stuck);
    assert_eventually(waits_show(scope, "Nobody is waiting"));
}

TEST(waits_name_whom_a_barrier_or_a_round_is_really_for)
{
    gw_future *waiting = gw_call_async(scope, "worker1", "barrier", GW_ARGS(gw_nil(scope)));
    assert_eventually(waits_show(scope, "^worker1 +worker0 +a barrier"));
    assert_null(strstr(last_output(), "gw.barrier"));
    assert_contains(last_output(), "deadlock if it lasts: worker0 -> worker1 -> worker0\n");
    gw_barrier(scope, gw_nil(scope));
    gw_wait(scope, waiting);

    gw_value *weights = create(scope, "w", GW_SGD(.learning_rate = 0.5), GW_SYNCHRONOUS);
    gw_send(scope, "worker1", "descend",
            GW_ARGS(gw_string(scope, "w"), gw_float(scope, 0.5), gw_int(scope, 2)));
    assert_eventually(waits_show(scope, "^worker1 +worker0 +round 1 of 'w'"));
    assert_contains(last_output(), "Waited for, and not waiting: worker0\n");
    const json_t *parameter = NAMED(STATUS, "parameters", "w");
    assert_string_equal(text_at(parameter, "laggard"), "worker0");
    assert_true(number_at(NAMED(parameter, "members", "worker1"), "round") == 1);
    gw_leave_rounds(scope, weights);
    assert_eventually(is_drained(scope));
    gw_delete_parameter(scope, "w");
}

static gw_value *form_group(gw_scope *scope, gw_future *done, void *members)
{
    (void)done;
    gw_group_barrier(scope, gw_group_create(scope, members));
    return NULL;
}

TEST(waits_name_the_rank_that_a_collective_lacks)
{
    gw_node *other = joined(&GW_NODE_OPTIONS(.join = JOB, .name = "other"));
    gw_scope *there = gw_scope_begin(other, NULL);
    gw_value *members =
        gw_list(scope, GW_ARGS(gw_string(scope, "worker0"), gw_string(scope, "other")));
    gw_then(there, gw_call_async(there, "other", "name", GW_NO_ARGS), form_group, members);
    gw_scope *here = gw_scope_nest(scope, NULL);
    gw_group *group = gw_group_create(here, members);
    assert_eventually(waits_show(scope, "^other +worker0 +collective 1 of"));
    gw_group_barrier(here, group);
    assert_ok(gw_scope_end(there));
    assert_ok(gw_scope_end(here));
    assert_ok(gw_node_close(other));
}

TEST(a_stopped_node_is_named_by_status_by_the_doctor_and_by_metrics)
{
    command stopped = add_peer(scope, "worker", "sleeper");
    const char *metrics = gw_serve_metrics(scope, "127.0.0.1:0");
    kill(stopped.process, SIGSTOP);
    command status = start_command("gradwire status %s", JOB);
    command doctor = start_command("gradwire doctor %s", JOB);
    assert_int_equal(
        run("socat -t 30 - TCP:%s,shut-none <<END\nGET /metrics HTTP/1.0\n\nEND", metrics), 0);
    assert_contains(last_output(), "gradwire_up{node=\"sleeper\"} 0\n");
    assert_contains(last_output(), "gradwire_up{node=\"server1\"} 1\n");
    assert_int_equal(finish_command(&status), 0);
    assert_contains(output_of(&status), "sleeper does not answer");
    assert_int_equal(finish_command(&doctor), 1);
    assert_contains(output_of(&doctor), "PROBLEM  sleeper      it does not answer");
    kill_peer(&stopped);
}

TEST(set_changes_the_parameters_that_it_is_given_or_none)
{
    gw_value *a = create(scope, "layer.a", GW_SGD(.learning_rate = 1), GW_ASYNCHRONOUS);
    create(scope, "layer.b", GW_ADAM(), GW_ASYNCHRONOUS);
    gw_parameter(scope, "layer.frozen", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0)));
    gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD());
    gw_value *ones = gw_ones(scope, GW_F32, GW_SHAPE(1 << 20));
    gw_value *spread =
        gw_parameter(scope, "spread", &GW_PARAMETER_OPTIONS(.init = ones, .optimizer = sgd));
    assert_int_equal(run("gradwire set %s lr 0.25 'layer.*'", JOB), 0);
    assert_string_equal(last_output(), "layer.a  learning_rate      1  ->  0.25\n"
                                       "layer.b  learning_rate  0.001  ->  0.25\n");
    const struct {
        const char *words, *error;
    } mistakes[] = {{"momentum 0.9", "nothing was changed: 'layer.b'"},
                    {"lr -1", "nothing was changed"},
                    {"lr nan", "nothing was changed"},
                    {"speed 1", "speed"},
                    {"lr 9 layer.a nothing", "no parameter 'nothing'"},
                    {"lr 9 layer.frozen", "none of those parameters has an optimizer"}};
    for (size_t i = 0; i < GW_COUNT_OF(mistakes); i++) {
        assert_int_equal(run("gradwire set %s %s", JOB, mistakes[i].words), 1);
        assert_contains(last_output(), mistakes[i].error);
    }
    assert_int_equal(run("gradwire set %s lr 1e", JOB), 2);
    gw_push(scope, a, VECTOR(scope, 4, 8));
    assert_same(scope, gw_push_pull(scope, a, VECTOR(scope, 4, 8)), VECTOR(scope, -2, -4));
    assert_true(gw_optimizer_get(scope, sgd, "learning_rate") == 1e-3);
    assert_int_equal(run("gradwire set %s learning_rate 1", JOB), 0);
    assert_same(scope, gw_push_pull(scope, spread, ones),
                gw_zeros(scope, GW_F32, GW_SHAPE(1 << 20)));
}

TEST(the_doctor_finds_each_fault_and_says_what_to_do)
{
    assert_int_equal(run("gradwire doctor %s", JOB), 0);
    assert_contains(last_output(), "through shared memory");
    assert_contains(last_output(), "ok       gpu");
    run("env $(grep -oh 'GRADWIRE_[A-Z0-9_]*' %s | sed 's/$/=/') gradwire doctor",
        source_file("docs/running.md"));
    assert_contains(last_output(), "ok       gpu");
    assert_null(strstr(last_output(), "means nothing"));
    gw_node *hidden = joined(
        &GW_NODE_OPTIONS(.join = JOB, .name = "hidden", .listen = "none", .silence_ms = 20000));
    const struct {
        const char *before, *address;
        int status;
        const char *finding, *advice;
    } faults[] = {
        {"GRADWIRE_LINK=tcp", JOB, 0, "over TCP", "hidden       it only dials out"},
        {"", JOB, 0, "its silence limit is 20000 ms", "the same GRADWIRE_SILENCE_MS"},
        {"GRADWIRE_KEY=another", JOB, 1, "PROBLEM  job", "copy the job's key"},
        {"GRADWIRE_LINK=tcp GRADWIRE_ENCRYPT=1", JOB, 1, "PROBLEM  job", "give --encrypt"},
        {"", "nonsense", 1, "PROBLEM  job", "give HOST:PORT"},
        {"GRADWIRE_LINK=udp", "", 1, "GRADWIRE_LINK must be", "correct that variable"},
        {"GRADWIRE_SILENSE_MS=1", "", 0, "GRADWIRE_SILENSE_MS means nothing", "spelling"},
        {"GRADWIRE_KEY=", "", 1, "is empty", "gradwire keygen"},
        {"ulimit -n 256;", "", 0, "WARNING  open files", "raise the hard limit"},
        {"unset GRADWIRE_KEY; gradwire keygen open; chmod 644 open; GRADWIRE_KEY_FILE=open", "", 0,
         "other users have access", "chmod 600"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(faults); i++) {
        assert_int_equal(run("%s gradwire doctor %s", faults[i].before, faults[i].address),
                         faults[i].status);
        assert_contains(last_output(), faults[i].finding);
        assert_contains(last_output(), faults[i].advice);
    }
    assert_ok(gw_node_close(hidden));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_shows_members_parameters_staleness_and_who_lags),
        cmocka_unit_test(it_shows_rates_and_percentiles_again_and_again),
        cmocka_unit_test(it_shows_references_and_contexts_by_holder),
        cmocka_unit_test(it_answers_and_shows_the_queue_while_all_of_a_servers_threads_are_stuck),
        cmocka_unit_test(waits_name_whom_a_barrier_or_a_round_is_really_for),
        cmocka_unit_test(waits_name_the_rank_that_a_collective_lacks),
        cmocka_unit_test(set_changes_the_parameters_that_it_is_given_or_none),
        cmocka_unit_test(the_doctor_finds_each_fault_and_says_what_to_do),
        cmocka_unit_test(a_stopped_node_is_named_by_status_by_the_doctor_and_by_metrics),
    };
    return run_on_cluster(tests);
}
