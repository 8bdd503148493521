#include "tests/support/check.h"
#include "tests/support/shell.h"

#include <signal.h>
#include <unistd.h>

/* A worker with a child, a child that has left its session, and no ear for polite signals. */
#define STUBBORN                                                                                   \
    "sh -c 'trap \"\" INT TERM; setsid sleep 600 & sleep 600 & echo $PPID >launcher; echo up; "    \
    "wait'"

static command start_stubborn_job(void)
{
    command job = start_command("exec gradwire run --servers 2 --workers 2 -- " STUBBORN);
    assert_eventually(strstr(output_of(&job), "[worker0] up") &&
                      strstr(output_of(&job), "[worker1] up"));
    assert_eventually(count_descendants() >= 10); /* one that is in mid-exec is not seen */
    return job;
}

static void output_is_prefixed_line_by_line_on_its_own_stream(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --servers 2 --workers 3 -- sh -c 'echo oops >&2; printf "
                         "\"$GRADWIRE_ROLE \";"
                         "sleep 0.1; printf \"$GRADWIRE_RANK/$GRADWIRE_WORKERS\"' >out 2>err; sort "
                         "out; sort err"),
                     0);
    assert_string_equal(last_output(),
                        "[worker0] worker 0/3\n[worker1] worker 1/3\n[worker2] worker 2/3\n"
                        "[worker0] oops\n[worker1] oops\n[worker2] oops\n");
    assert_int_equal(run("gradwire run --workers 2 seq 20000 | grep -cE '^.worker[01]. [0-9]+$'"),
                     0);
    assert_string_equal(last_output(), "40000\n");
    assert_int_equal(run("gradwire run --servers 0 -- echo '$HOME; a  b' --trace"), 0);
    assert_string_equal(last_output(), "[worker0] $HOME; a  b --trace\n");
}

static void the_first_failure_is_the_status_and_ends_the_rest(void **state)
{
    (void)state;
    assert_int_equal(
        run("gradwire run --workers 3 -- sh -c '[ $GRADWIRE_RANK = 1 ] && exit 7; sleep 600'"), 7);
    assert_contains(last_output(), "worker1 failed with status 7");
    assert_int_equal(run("gradwire run -- sh -c 'kill -KILL $$'"), 128 + SIGKILL);
    assert_contains(last_output(), "worker0 was killed by signal 9");
    assert_int_equal(run("gradwire run -- ./absent"), 127);
    assert_contains(last_output(), "cannot run './absent': No such file");
    assert_int_equal(count_descendants(), 0);
}

static void what_fails_is_restarted_so_many_times_in_all(void **state)
{
    (void)state;
    /* The second time, its fellow is long gone, and is not waited for. */
    const char *twice = "sh -c 'fit_line && [ $GRADWIRE_RANK = 0 -o $GRADWIRE_RESTARTS = 2 ]'";
    assert_int_equal(run("gradwire run --workers 2 --max-restarts 2 -- %s", twice), 0);
    assert_contains(last_output(), "worker1 failed with status 1; restart 2 of 2");
    assert_int_equal(run("gradwire run --workers 2 --max-restarts 1 -- %s", twice), 1);
    assert_contains(last_output(), "worker1 failed with status 1; stopping the job");
    assert_int_equal(count_descendants(), 0);
}

#define SIGNAL_SERVER0                                                                             \
    "kill -${SIGNAL:-KILL} $(gradwire call $GRADWIRE_JOIN gw.status --to server0 | grep -o "       \
    "\"pid[^,]*\" | "                                                                              \
    "tr -dc 0-9)"

static void with_replicas_a_dead_server_is_restarted_or_done_without(void **state)
{
    (void)state;
    const char *script =
        "sh -c 'fit_line && gradwire export $GRADWIRE_JOIN slope - >before && " SIGNAL_SERVER0
        " && gradwire export $GRADWIRE_JOIN slope - | cmp - before && fit_line'";
    assert_int_equal(run("gradwire run --servers 2 --replicas 2 -- %s", script), 0);
    assert_contains(last_output(),
                    "server0 was killed by signal 9 (Killed); the other servers carry on");
    assert_int_equal(run("gradwire run --servers 2 --replicas 2 --max-restarts 1 -- %s", script),
                     0);
    assert_contains(last_output(), "server0 was killed by signal 9 (Killed); restart 1 of 1");
    assert_int_equal(run("gradwire run --servers 2 -- sh -c '" SIGNAL_SERVER0 "; sleep 600'"),
                     128 + SIGKILL);
    assert_int_equal(run("SIGNAL=STOP GRADWIRE_SILENCE_MS=2000 gradwire run --servers 2 --replicas "
                         "2 --max-restarts 1 -- %s",
                         script),
                     0);
    assert_int_equal(count_descendants(), 0);
}

static void a_restarted_worker_does_not_start_lost_parameters_afresh(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --max-restarts 2 -- sh -c 'fit_line && " SIGNAL_SERVER0
                         " && sleep 0.5 && false'"),
                     1);
    assert_contains(last_output(), "or delete it to start again");
}

static void nothing_is_left_after_the_last_worker(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --servers 2 -- sh -c 'setsid sleep 600 & sleep 600 &'"), 0);
    assert_string_equal(last_output(), "");
    assert_int_equal(count_descendants(), 0);
}

static void nothing_is_left_after_a_signal(void **state)
{
    (void)state;
    const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < GW_COUNT_OF(signals); i++) {
        command job = start_stubborn_job();
        kill(job.process, signals[i]);
        assert_int_equal(finish_command(&job), 128 + signals[i]);
        assert_int_equal(count_descendants(), 0);
    }
}

static void nothing_is_left_when_either_half_of_the_launcher_is_killed(void **state)
{
    (void)state;
    command job = start_stubborn_job();
    kill(job.process, SIGKILL);
    finish_command(&job);
    assert_eventually(count_descendants() == 0);

    job = start_stubborn_job();
    assert_int_equal(run("kill -KILL $(cat launcher)"), 0);
    assert_int_equal(finish_command(&job), 128 + SIGKILL);
    assert_int_equal(count_descendants(), 0);
}

static void a_reader_that_leaves_or_stalls_does_not_keep_the_job(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run -- yes | head -n 1"), 0);
    assert_string_equal(last_output(), "[worker0] y\n");
    command job =
        start_command("mkfifo pipe; exec gradwire run -- sh -c 'touch began; yes' 1<>pipe");
    assert_eventually(access("began", F_OK) == 0);
    sleep_ms(200);
    kill(job.process, SIGTERM);
    assert_int_equal(finish_command(&job), 128 + SIGTERM);
    assert_int_equal(count_descendants(), 0);
}

static void a_job_runs_where_no_key_file_can_be_made(void **state)
{
    (void)state;
    assert_int_equal(run("env -u GRADWIRE_KEY HOME=/dev/null gradwire run -- sleep 0.5"), 0);
    assert_string_equal(last_output(), "");
}

static void mistakes_on_the_command_line_are_named(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"", "usage: gradwire"},
        {"frobnicate", "no command 'frobnicate'"},
        {"run", "no program"},
        {"run --workers 0 true", "--workers takes a whole number from 1"},
        {"run --servers 2x true", "not '2x'"},
        {"run --trace", "--trace needs a value"},
        {"run --fast true", "--fast is not an option"},
        {"serve", "--listen"},
        {"demo cifar", "no demo 'cifar'"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        assert_int_equal(run("gradwire %s", cases[i][0]), 2);
        assert_contains(last_output(), cases[i][1]);
    }
    assert_int_equal(run("gradwire demo --help"), 0);
    assert_contains(last_output(), "--seed S");
    assert_int_equal(run("gradwire run --trace /dev/full true"), 1);
    assert_contains(last_output(), "cannot write the trace to /dev/full: No space left");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_is_prefixed_line_by_line_on_its_own_stream),
        cmocka_unit_test(the_first_failure_is_the_status_and_ends_the_rest),
        cmocka_unit_test(what_fails_is_restarted_so_many_times_in_all),
        cmocka_unit_test(with_replicas_a_dead_server_is_restarted_or_done_without),
        cmocka_unit_test(a_restarted_worker_does_not_start_lost_parameters_afresh),
        cmocka_unit_test(nothing_is_left_after_the_last_worker),
        cmocka_unit_test(nothing_is_left_after_a_signal),
        cmocka_unit_test(nothing_is_left_when_either_half_of_the_launcher_is_killed),
        cmocka_unit_test(a_reader_that_leaves_or_stalls_does_not_keep_the_job),
        cmocka_unit_test(a_job_runs_where_no_key_file_can_be_made),
        cmocka_unit_test(mistakes_on_the_command_line_are_named),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
