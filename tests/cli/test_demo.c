
#include "tests/support/check.h"
#include "tests/support/traces.h"

#include <signal.h>

static double last_line_accuracy(void)
{
    const char *line = strstr(last_output(), "test accuracy ");
    assert_non_null(line);
    assert_int_equal(strlen(line), strlen("test accuracy 0.1234\n"));
    return strtod(line + strlen("test accuracy "), NULL);
}

static void one_epoch_of_the_real_data_learns(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire demo --epochs 1"), 0);
    assert_contains(last_output(), "samples/s");
    assert_true(last_line_accuracy() > 0.82);
}

#define LOSSES                                                                                     \
    "gradwire demo fashion-mnist --workers 1 --epochs 2 %s >log && grep -o 'loss [0-9.]*' log"

static void one_worker_repeats_exactly_however_the_files_and_servers_are_arranged(void **state)
{
    (void)state;
    char first[64];
    write_small_data_set("plain");
    assert_int_equal(run("cp -r plain packed && cd packed && gzip t10k* && mv "
                         "train-labels-idx1-ubyte train-labels.idx1-ubyte"),
                     0);
    assert_int_equal(run(LOSSES, "--data plain"), 0);
    snprintf(first, sizeof first, "%s", last_output());
    assert_int_equal(run(LOSSES, "--data file://$PWD/packed/ --servers 3"), 0);
    assert_string_equal(last_output(), first);
    assert_int_equal(run(LOSSES, "--data plain --seed 2"), 0);
    assert_string_not_equal(last_output(), first);
}

static double last_loss(const char *flags)
{
    assert_int_equal(run("gradwire demo data-parallel --data small --epochs 2 %s", flags), 0);
    assert_true(last_line_accuracy() > 0.9);
    return strtod(strstr(last_output(), "2/2  loss ") + strlen("2/2  loss "), NULL);
}

static void data_parallel_learns_alike_on_any_number_of_workers(void **state)
{
    (void)state;
    write_small_data_set("small");
    double alone = last_loss("--workers 1");
    assert_contains(last_output(), "[worker0] step 7  loss ");
    assert_contains(last_output(), "  lr 0.001  momentum 0.9  ms: forward ");
    assert_near(last_loss("--workers 3 --servers 1"), alone, 2e-4);
    assert_near(last_loss("--workers 8"), alone, 2e-4); /* the last batch has 7 images */
    assert_near(last_loss("--compress bf16"), alone, 0.01);
    assert_int_equal(run("gradwire demo data-parallel --compress zip"), 2);
    assert_contains(last_output(), "takes f16 or bf16");
    assert_int_equal(run("gradwire demo --servers 0"), 2);
}

#define LONG_RUN "gradwire demo data-parallel --data small --epochs 12 "

static void data_parallel_stops_and_resumes_without_a_trace(void **state)
{
    (void)state;
    write_small_data_set("small");
    command job = start_command("exec " LONG_RUN "--state kept");
    assert_eventually(strstr(output_of(&job), "epoch 1/"));
    kill(job.process, SIGTERM);
    finish_command(&job);
    assert_int_equal(run(LONG_RUN "--state kept"), 0);
    assert_contains(last_output(), "resuming after ");
    assert_int_equal(run(LONG_RUN "--state straight && cmp kept straight"), 0);
    assert_int_equal(run("truncate -s 100 kept; " LONG_RUN "--state kept"), 1);
    assert_contains(last_output(), "kept: ");
    assert_int_equal(run(LONG_RUN "--checkpoint folder"), 2);
}

static void the_hybrid_example_learns(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --servers 2 --workers 2 -- hybrid"), 0);
    assert_contains(last_output(), "[worker1] 128 of the next 128 are right");
}

static void bad_data_is_named(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"rm train-labels*", "there is no bad/train-labels-idx1-ubyte"},
        {"truncate -s 5000 t10k-images*", "bad/t10k-images-idx3-ubyte: the file is cut short"},
        {"cp train-labels* train-images*", "images should be bytes in 3 dimensions"},
        {"printf '\\0\\0\\10\\1\\0\\0\\0\\1\\1' >train-labels-idx1-ubyte",
         "775 train images but 1 labels"},
        {"truncate -s -1 t10k-labels*; printf Z >>t10k-labels-idx1-ubyte", "label 774 is 90"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        write_small_data_set("bad");
        assert_int_equal(run("(cd bad; %s); gradwire demo --data bad", cases[i][0]), 1);
        assert_contains(last_output(), cases[i][1]);
    }
    assert_int_equal(count_descendants(), 0);
}

static void the_trace_has_a_track_a_process_and_an_arrow_for_each_call_and_gradient(void **state)
{
    (void)state;
    write_small_data_set("small");
    assert_int_equal(run("gradwire demo --data small --epochs 1 --trace trace.json"), 0);
    assert_true(last_line_accuracy() > 0);
    const json_t *trace = load_json("trace.json");
    const size_t steps = 7;
    assert_int_equal(json_array_size(json_at(trace, "otherData.nodes")),
                     5); /* the launcher's too */
    assert_int_equal(json_array_size(events_in(trace, NULL, "step", NULL)), steps);
    const json_t *served = events_in(trace, NULL, "serve", "dense");
    const json_t *received = events_in(trace, NULL, "gradient", "gradient received");
    assert_int_equal(json_array_size(served), 2 * (steps + 1));
    assert_int_equal(json_array_size(received), 3 * steps); /* to server1, back, and to server0 */
    for (size_t i = 0; i < json_array_size(received); i++)
        assert_true(number_at(json_array_get(received, i), "args.cause") > 0);
    assert_true(check_drawable(trace) > 2 * json_array_size(served) + json_array_size(received));
}

static void a_server_killed_in_mid_run_is_named_and_the_trace_survives(void **state)
{
    (void)state;
    write_small_data_set("small");
    command job = start_command(
        "exec gradwire run --servers 2 --workers 2 --custom-servers --trace cut.json -- sh -c "
        "'echo $$ >$GRADWIRE_ROLE$GRADWIRE_RANK.pid; exec fashion-mnist 1 100000 small'");
    assert_eventually(strstr(output_of(&job), "epoch 20/"));
    assert_int_equal(run("kill -KILL $(cat server1.pid)"), 0);
    assert_int_equal(finish_command(&job), 137);
    assert_contains(output_of(&job), "server1 was killed by signal 9");
    assert_int_equal(count_descendants(), 0);
    assert_true(check_drawable(load_json("cut.json")) > 0);
    assert_int_equal(run("gradwire trace cut.json"), 0);
    assert_contains(last_output(), "server1 did not hand in its last spans");
    assert_contains(last_output(), "Typical step");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_epoch_of_the_real_data_learns),
        cmocka_unit_test(one_worker_repeats_exactly_however_the_files_and_servers_are_arranged),
        cmocka_unit_test(data_parallel_learns_alike_on_any_number_of_workers),
        cmocka_unit_test(data_parallel_stops_and_resumes_without_a_trace),
        cmocka_unit_test(the_hybrid_example_learns),
        cmocka_unit_test(bad_data_is_named),
        cmocka_unit_test(the_trace_has_a_track_a_process_and_an_arrow_for_each_call_and_gradient),
        cmocka_unit_test(a_server_killed_in_mid_run_is_named_and_the_trace_survives),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
