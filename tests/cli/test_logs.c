/* Logs, and the last events that a node leaves. */
#include "base/scope.h"
#include "tests/support/job.h"
#include "tests/support/planted.h"
#include "tests/support/traces.h"

#include <signal.h>

static gw_scope *start(command **peer, const char *environment)
{
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    *peer = adopt_member(
        start_command("ulimit -c 0; rm -f *.events; %s GRADWIRE_JOIN=%s exec peer logger",
                      environment, gw_node_address(scope->node)));
    assert_eventually(answers(scope, "logger"));
    return scope;
}

static void fail_twice(gw_scope *scope)
{
    gw_send(scope, "logger", "refuse", GW_ARGS(gw_string(scope, ODD_LABEL)));
    assert_fails(GW_ERR_FAILED, "heard",
                 CALL(trial, "logger", "refuse", gw_string(trial, "heard")));
    assert_eventually(counter(scope, "logger", "tasks") == 0);
}

static void each_level_adds_to_the_one_before(void **state)
{
    (void)state;
    const char *const settings[] = {"GRADWIRE_LOG=error", "", "GRADWIRE_LOG=info",
                                    "GRADWIRE_LOG=debug"};
    const char *const lines[] = {("gradwire: logger: warning: 'refuse' from tester failed: <img "
                                  "src=x onerror=alert(1)> \"loading\"?[2J %s\n"),
                                 "gradwire: logger: info: logger is in the job, at 127.0.0.1:",
                                 "gradwire: logger: debug: 'refuse' from tester failed: heard\n"};
    for (size_t level = 0; level < GW_COUNT_OF(settings); level++) {
        command *peer;
        fail_twice(start(&peer, settings[level]));
        for (size_t i = 0; i < GW_COUNT_OF(lines); i++)
            assert_int_equal(strstr(output_of(peer), lines[i]) != NULL, i < level);
        leave_job();
        abandon_job(NULL);
    }
    assert_int_equal(run("GRADWIRE_LOG=loud gradwire serve --listen 127.0.0.1:0"), 1);
    assert_contains(last_output(),
                    "GRADWIRE_LOG must be error, warning, info or debug, not 'loud'");
    assert_int_equal(run("gradwire run --log loud true"), 2);
}

static void with_json_every_line_of_a_job_is_an_object(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --servers 3 --custom-servers --log info --log-json -- "
                         "sh -c 'planted none 0 1 && [ $GRADWIRE_ROLE = server ]' 2>log"),
                     1);
    const json_t *lines = json_from("(echo [; sed '$!s/$/,/' log; echo ])");
    const json_t *created = item_with(lines, "message", "'" ODD_PARAMETER "' is created");
    assert_string_equal(text_at(created, "node"), "server2");
    assert_string_equal(text_at(created, "level"), "info");
    assert_int_equal(strlen(text_at(created, "time")), strlen("2026-01-02T03:04:05.678Z"));
    assert_contains(text_at(item_with(lines, "level", "error"), "message"),
                    "worker0 failed with status 1");
}

static void on_a_signal_a_node_writes_its_last_events_and_goes_on(void **state)
{
    (void)state;
    command *peer;
    gw_scope *scope = start(&peer, "");
    gw_call(scope, "logger", "caller", GW_NO_ARGS);
    for (int i = 0; i < 5000; i++)
        gw_call_async(scope, "logger", i % 2 ? "name" : "echo", GW_NO_ARGS);
    for (int i = 0; i < 3; i++)
        gw_call(scope, "logger", "count", GW_NO_ARGS);
    CALL(scope, "logger", "relay", VIA(scope, "tester", "all"));
    fail_twice(scope);
    kill(peer->process, SIGUSR2);
    assert_eventually(strstr(output_of(peer), "logger: its last events are in"));
    assert_true(answers(scope, "logger"));
    assert_int_equal(
        run("test $(wc -l <gradwire-logger-%d-1.events) -gt 4000 && ! grep caller *.events && "
            "head -n 1 *.events && grep -v -e name -e echo *.events",
            peer->process),
        0);
    assert_contains(last_output(), "logger's last events, before SIGUSR2\n");
    assert_contains(last_output(), " s  got 'count' from tester, 3 times\n");
    assert_contains(last_output(), " s  sent 'all' to tester\n");
    assert_contains(last_output(), " s  debug: 'refuse' from tester failed: heard\n");
    leave_job();
}

static void a_crash_leaves_them_and_is_still_a_crash(void **state)
{
    (void)state;
    command *peer;
    gw_scope *scope = start(&peer, "");
    assert_true(answers(scope, "logger")); /* the first ping may have come before the news */
    kill(peer->process, SIGABRT);
    assert_int_equal(finish_command(peer), 128 + SIGABRT);
    assert_int_equal(run("cat *.events"), 0);
    assert_contains(last_output(), "before SIGABRT\n");
    assert_contains(last_output(), "got 'gw.ping' from tester");
    leave_job();
    abandon_job(NULL);

    start(&peer, "GRADWIRE_EVENTS=none");
    kill(peer->process, SIGABRT);
    assert_int_equal(finish_command(peer), 128 + SIGABRT);
    assert_int_not_equal(run("ls *.events"), 0);
    leave_job();
}

static void so_does_the_loss_of_the_job_but_not_its_end(void **state)
{
    (void)state;
    for (int is_lost = 0; is_lost < 2; is_lost++) {
        command first = start_command("rm -f *.events; exec gradwire serve --listen 127.0.0.1:0");
        assert_eventually(strstr(output_of(&first), "is serving on"));
        command second =
            start_command("exec gradwire serve --join $(sed 's/.* on //' %s)", first.log);
        assert_eventually(strstr(output_of(&second), "is serving on"));
        kill(first.process, is_lost ? SIGKILL : SIGTERM);
        finish_command(&first);
        assert_int_equal(finish_command(&second), is_lost);
        assert_int_equal(run("grep 'before server0 is gone, and the job with it' *.events") == 0,
                         is_lost);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(each_level_adds_to_the_one_before),
        cmocka_unit_test(with_json_every_line_of_a_job_is_an_object),
        job_test(on_a_signal_a_node_writes_its_last_events_and_goes_on),
        job_test(a_crash_leaves_them_and_is_still_a_crash),
        cmocka_unit_test(so_does_the_loss_of_the_job_but_not_its_end),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
