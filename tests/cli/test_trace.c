/* `gradwire trace`, on jobs with a delay planted three hops deep. */
#include "tests/support/planted.h"
#include "tests/support/traces.h"

#include <signal.h>
#include <stdlib.h>

#define FIXTURE SOURCE_DIR "/tests/fixtures/trace-format-1"
#define JOB "gradwire run --servers 3 --custom-servers "

/* Long enough to outweigh all else on a busy machine. The load tests plant 50 ms. */
enum { DELAY_MS = 300, STEPS = 3 };

static void the_report_names_the_node_and_the_cause_of_each_delay(void **state)
{
    (void)state;
    for (size_t i = 0; i < GW_COUNT_OF(plantings); i++) {
        print_message("%s\n", plantings[i].where);
        check_planting(&plantings[i], DELAY_MS, STEPS, NULL);
    }
}

static void it_still_does_with_a_clock_that_is_five_seconds_off(void **state)
{
    (void)state;
    if (!can_skew_clocks())
        skip();
    check_planting(&plantings[0], DELAY_MS, STEPS, "server2");
    check_planting(&plantings[1], DELAY_MS, STEPS, "server1");
    check_planting(&plantings[2], DELAY_MS, STEPS, "server2");
    check_planting(&plantings[4], DELAY_MS, STEPS, "worker1");
    assert_int_equal(run("gradwire trace planted.json"), 0);
    assert_contains(last_output(), "worker1 has a clock of its own");
}

static void a_slow_worker_that_holds_nobody_up_is_a_straggler_too(void **state)
{
    (void)state;
    assert_int_equal(run(JOB "--workers 2 --trace alone.json planted alone %d 5", DELAY_MS), 0);
    assert_int_equal(run("gradwire trace alone.json"), 0);
    assert_contains(last_output(), "Straggler: worker1 takes");
    assert_null(strstr(last_output(), "Straggler: worker0"));
    assert_contains(last_output(),
                    "the program, in '<img src=x onerror=alert(1)> \"loading\"?[2J %s'\n");
}

static void anothers_slow_first_step_does_not_hide_a_straggler(void **state)
{
    (void)state;
    assert_int_equal(run(JOB "--workers 2 --trace cold.json planted cold %d %d", DELAY_MS, STEPS),
                     0);
    const json_t *report = json_from("gradwire trace cold.json --json");
    assert_int_equal(json_array_size(json_at(report, "stragglers")), 1);
    assert_string_equal(text_at(report, "stragglers.0.node"), "worker1");
}

static void both_forms_of_a_stored_trace_give_the_same_report(void **state)
{
    (void)state;
    const json_t *report = json_from("gradwire trace " FIXTURE ".json.gz --json");
    assert_true(number_at(report, "steps") == 3 && number_at(report, "dropped_spans") == 0);
    assert_string_equal(text_at(report, "typical.causes.0.name"), ODD_OP);
    assert_string_equal(text_at(report, "typical.causes.0.forward_caller"), "server1");
    assert_string_equal(text_at(report, "edges.0.function"), "gw.backward");
    assert_string_equal(text_at(report, "edges.0.to"), "server2");
    assert_int_equal(run("cp " FIXTURE ".journal old.json.journal"), 0);
    assert_true(json_equal(json_from("gradwire trace old.json --json"), report));
    assert_contains(last_output(),
                    "old.json was left unfinished, and has been made from its journal");
    assert_true(json_equal(
        json_from("test ! -e old.json.journal && gradwire trace old.json --json"), report));

    json_dump_file(load_json("old.json"), "reformatted.json",
                   JSON_INDENT(2) | JSON_SORT_KEYS | JSON_ENSURE_ASCII);
    assert_true(json_equal(json_from("gradwire trace - --json <reformatted.json"), report));
    assert_int_equal(run("gradwire trace old.json"), 0);
    assert_contains(last_output(), "of compute on server2, in the backward of '" ODD_OP "'");
    assert_contains(last_output(), "from server1's call of 'stage'");
}

static void a_cut_or_foreign_file_gets_a_clear_error(void **state)
{
    (void)state;
    const struct {
        const char *making, *words;
    } files[] = {
        {"head -c 20000 whole", "bad: it is cut short, after"},
        {"head -c -3 whole", "cut short"},
        {"head -c 2000 " FIXTURE ".json.gz", "gzip"},
        {"true", "bad: it is empty"},
        {"echo hello", "bad: it is not a trace that gradwire wrote"},
        {"echo '[{\"ph\":\"X\"}]'", "not a trace that gradwire wrote"},
        {"echo '{\"traceEvents\":[{\"ph\":\"X\",\"cat\":\"cpu_op\",\"ts\":1,\"dur\":1}]}'",
         "it is JSON, but not a trace that gradwire wrote"},
        {"cat whole whole", "more after its end"},
        {"sed '20s/\"dur\":/\"dur\":-1/' whole", "damaged, in event 19"},
        {"sed '20s/\"ts\":/\"ts\"/' whole", "damaged, in event 19"},
        {"sed 's/\"format\":1/\"format\":2/' whole", "format is later"},
    };
    assert_int_equal(run("zcat " FIXTURE ".json.gz >whole"), 0);
    for (size_t i = 0; i < GW_COUNT_OF(files); i++) {
        assert_int_equal(run("%s >bad; gradwire trace bad --html bad.html", files[i].making), 1);
        assert_contains(last_output(), files[i].words);
    }
    assert_int_equal(run("ls bad.html*"), 2);
    assert_int_equal(run("gradwire trace missing"), 1);
    assert_contains(last_output(), "missing: No such file");
    assert_int_equal(run("gradwire trace whole --html ./whole"), 2);
    assert_int_equal(run("gradwire trace whole --html no/such"), 1);
    assert_contains(last_output(), "cannot write no/such");
}

/* Returns once it is training. Its address is then in the file "job". */
static command start_endless_job(const char *options)
{
    command job =
        start_command("rm -f job; exec " JOB "%s -- sh -c 'echo $PPID >launcher; "
                      "echo $GRADWIRE_JOIN >job.$$; mv job.$$ job; exec planted op 5 10000'",
                      options);
    assert_eventually(run("gradwire status $(cat job) | grep -q gw.backward") == 0);
    return job;
}

static void a_window_of_a_live_job_is_traced_from_outside(void **state)
{
    (void)state;
    command job = start_endless_job("");
    command window = start_command(
        "exec gradwire trace --from $(cat job) --seconds 600 --every 2 --details live.json");
    assert_eventually(run("gradwire trace live.json --json | grep -q 'steps\": [1-9][0-9]'") == 0);
    assert_contains(last_output(), "still being traced");
    kill(window.process, SIGINT);
    assert_int_equal(finish_command(&window), 0);
    assert_contains(output_of(&window), "Critical path");
    assert_null(strstr(output_of(&window), "did not hand in"));
    const json_t *trace = load_json("live.json");
    const json_t *steps = events_in(trace, "worker0", "step", NULL);
    assert_true(number_at(steps, "1.args.step") - number_at(steps, "0.args.step") == 2);
    assert_string_equal(text_at(events_in(trace, "server2", "op", "matmul"), "0.args.shapes"),
                        "f32[2, 8], f32[8, 8] -> f32[2, 8]");

    /* One that is stopped holds up no other. */
    window = start_command("exec gradwire trace --from $(cat job) --seconds 600 stopped.json");
    assert_eventually(run("gradwire trace stopped.json | grep -q 'Slowest step'") == 0);
    kill(window.process, SIGSTOP);
    assert_int_equal(run("gradwire trace --from $(cat job) --seconds 1 last.json"), 0);
    assert_contains(last_output(), "Slowest step");
    assert_null(strstr(last_output(), "did not hand in"));
    kill(window.process, SIGKILL);
    finish_command(&window);
    kill(job.process, SIGTERM);
    assert_int_equal(finish_command(&job), 128 + SIGTERM);
}

static void a_job_whose_launcher_is_killed_still_leaves_its_trace(void **state)
{
    (void)state;
    command job = start_endless_job("--trace crashed.json");
    assert_eventually(run("gradwire trace crashed.json | grep -q 'Slowest step'") == 0);
    assert_int_equal(run("kill -KILL $(cat launcher)"), 0);
    assert_int_equal(finish_command(&job), 128 + SIGKILL);
    assert_int_equal(run("truncate -s -7 crashed.json.journal && gradwire trace crashed.json"), 0);
    assert_contains(last_output(), "made from its journal");
    assert_contains(last_output(), "worker0 did not hand in its last spans");
    assert_true(check_drawable(load_json("crashed.json")) > 0);
}

static void a_full_disk_costs_the_job_its_trace_and_not_its_work(void **state)
{
    (void)state;
    assert_int_equal(run("trap '' XFSZ; ulimit -f 64; GRADWIRE_LINK=tcp " JOB
                         "--trace full.json planted none 0 100"),
                     1);
    assert_contains(last_output(), "median step");
    assert_contains(last_output(), "cannot write the trace to full.json: File too large");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_report_names_the_node_and_the_cause_of_each_delay),
        cmocka_unit_test(it_still_does_with_a_clock_that_is_five_seconds_off),
        cmocka_unit_test(a_slow_worker_that_holds_nobody_up_is_a_straggler_too),
        cmocka_unit_test(anothers_slow_first_step_does_not_hide_a_straggler),
        cmocka_unit_test(both_forms_of_a_stored_trace_give_the_same_report),
        cmocka_unit_test(a_cut_or_foreign_file_gets_a_clear_error),
        cmocka_unit_test(a_window_of_a_live_job_is_traced_from_outside),
        cmocka_unit_test(a_full_disk_costs_the_job_its_trace_and_not_its_work),
        cmocka_unit_test(a_job_whose_launcher_is_killed_still_leaves_its_trace),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
