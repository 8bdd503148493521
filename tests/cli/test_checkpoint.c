#include "tests/support/parameters.h"

#include <signal.h>

static command serve(const char *options, char address[64])
{
    command server = start_command("exec gradwire serve --listen 127.0.0.1:0 %s", options);
    const char *line;
    assert_eventually((line = strstr(output_of(&server), " is serving on ")));
    assert_int_equal(sscanf(line, " is serving on %63s", address), 1);
    return server;
}

static command serve_second(const char *first, const char *options)
{
    char flags[160];
    snprintf(flags, sizeof flags, "--join %s %s", first, options);
    return serve(flags, (char[64]){0});
}

static void stop(command *server, int status)
{
    kill(server->process, SIGTERM);
    if (finish_command(server) != status)
        fail_msg("%s", output_of(server));
}

#define VECTORS "a 1 2\nb 3 4\nc 5 6\nd 7 8\n"

static void import_vectors(const char *address)
{
    assert_int_equal(run("printf '" VECTORS "' | gradwire import %s words -", address), 0);
    assert_string_equal(last_output(), "imported 4 rows into 'words'\n");
}

static void assert_has_vectors(const char *address)
{
    assert_int_equal(run("gradwire export %s words -", address), 0);
    assert_string_equal(last_output(), VECTORS);
}

static void the_commands_save_inspect_export_and_restore(void **state)
{
    (void)state;
    char address[64];
    command first = serve("", address);
    import_vectors(address);
    assert_int_equal(run("mkdir here && cd here && gradwire checkpoint save %s saved --metadata "
                         "'{\"epoch\": 3}'",
                         address),
                     0);
    assert_contains(last_output(), "/here/saved/checkpoint-000001\n");
    stop(&first, 0);
    assert_int_equal(run("gradwire checkpoint inspect here/saved"), 0);
    assert_contains(last_output(), "words  table  f32[4, 2], frozen\n\nmetadata: {\"epoch\": 3}\n");
    assert_int_equal(run("gradwire checkpoint inspect file://$PWD/here/saved --json"), 0);
    assert_contains(last_output(), "\"words\": {\"dtype\": \"f32\", \"shape\": [4, 2]");

    first = serve("--restore here/saved --servers 2", address);
    command early = start_command("gradwire export %s words -", address);
    assert_eventually(strstr(output_of(&first), "waits for 2 servers"));
    command second = serve_second(address, "--restore here/saved");
    assert_int_equal(finish_command(&early), 0);
    assert_string_equal(output_of(&early), VECTORS);
    assert_int_equal(run("gradwire call %s gw.counters --to server1", address), 0);
    assert_contains(last_output(), "\"parameters\": 1");
    assert_int_equal(run("gradwire checkpoint export here/saved all.safetensors && echo b "
                         ">vocabulary && echo z >>vocabulary && "
                         "gradwire import %s some all.safetensors --vocabulary vocabulary && "
                         "gradwire export %s some -",
                         address, address),
                     0);
    assert_string_equal(last_output(),
                        "imported 1 row into 'some'\nfound 1 of the vocabulary's 2 words\nb 3 4\n");
    stop(&first, 0);
    assert_int_equal(finish_command(&second), 0);
}

static void servers_save_once_however_they_are_stopped(void **state)
{
    (void)state;
    char address[64];
    for (int way = 0; way < 3; way++) {
        assert_int_equal(run("rm -rf last"), 0);
        command servers[2] = {serve("--checkpoint last --restore last", address)};
        servers[1] = serve_second(address, "");
        import_vectors(address);
        if (way == 2)
            kill(servers[0].process, SIGTERM);
        if (way)
            stop(&servers[1], 0);
        stop(&servers[0], 0);
        if (!way)
            assert_int_equal(finish_command(&servers[1]), 0);
        servers[0] = serve("--restore last", address);
        assert_has_vectors(address);
        stop(&servers[0], 0);
    }
}

static void periodic_saves_keep_the_last_few(void **state)
{
    (void)state;
    char address[64];
    command server = serve("--checkpoint often --checkpoint-every 1 --keep 2", address);
    import_vectors(address);
    assert_eventually(strstr(output_of(&server), "checkpoint-000003"));
    stop(&server, 0);
    assert_int_equal(run("test ! -e often/checkpoint-000002 && ls often | grep -c checkpoint"), 0);
    assert_string_equal(last_output(), "2\n");
}

static void a_job_does_not_start_from_a_bad_checkpoint(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --restore absent -- touch started"), 1);
    assert_contains(last_output(), "absent/manifest.json: it is missing");
    assert_int_equal(run("touch file && gradwire run --checkpoint file/below -- touch started"), 1);
    assert_contains(last_output(), "cannot save to file/below: Not a directory");
    assert_int_equal(run("test -e started"), 1);
    assert_int_equal(
        run("cp -r " SOURCE_DIR
            "/tests/fixtures/checkpoint-format-1 cut && truncate -s 9 cut/*/*.safetensors"),
        0);
    const char *commands[] = {"run --restore cut -- true", "run --restore cut -- sleep 100",
                              "serve --listen 127.0.0.1:0 --restore cut", "checkpoint inspect cut"};
    for (size_t i = 0; i < GW_COUNT_OF(commands); i++) {
        assert_int_equal(run("gradwire %s", commands[i]), 1);
        assert_contains(last_output(), ".safetensors: it is cut short");
    }
    assert_int_equal(count_descendants(), 0);
}

#define IN_NAMESPACE "unshare --map-root-user --mount sh -ec "

static void a_real_disk_that_is_full_keeps_the_last_checkpoint_and_the_job(void **state)
{
    (void)state;
    if (run("mkdir small && " IN_NAMESPACE "'mount -t tmpfs none small'") != 0) {
        print_message("skipped: no file system can be mounted in a namespace\n");
        skip();
    }
    const char script[] =
        "printf '" VECTORS "' | gradwire import $GRADWIRE_JOIN words -\n"
        "gradwire checkpoint save $GRADWIRE_JOIN small\n"
        "seq -f '%.0f 1 2 3 4' 30000 | gradwire import $GRADWIRE_JOIN more -\n"
        "gradwire checkpoint save $GRADWIRE_JOIN small || gradwire checkpoint inspect small\n"
        "gradwire export $GRADWIRE_JOIN words -\n"
        "ls small\n";
    write_file("script", script, strlen(script));
    assert_int_equal(
        run(IN_NAMESPACE
            "'mount -t tmpfs -o size=256k none small; gradwire run --servers 2 -- sh -e script'"),
        0);
    assert_contains(last_output(), "No space left on device");
    assert_contains(last_output(), "checkpoint-000001 is whole");
    assert_contains(last_output(), "d 7 8\n[worker0] checkpoint-000001\n[worker0] latest\n");
}

static void the_demo_stops_on_a_signal_and_resumes_on_other_servers(void **state)
{
    (void)state;
    write_small_data_set("data");
    const char *demo = "gradwire demo --data data --epochs 60 --checkpoint demo --restore demo";
    command stopped = start_command("exec %s", demo);
    assert_eventually(strstr(output_of(&stopped), "epoch 2/"));
    stop(&stopped, 128 + SIGTERM);
    assert_contains(output_of(&stopped), "saved ");
    assert_int_equal(run("%s --servers 3", demo), 0);
    assert_contains(last_output(), "resuming after");
    assert_null(strstr(last_output(), "epoch 1/"));
    assert_contains(last_output(), "test accuracy 1.0000");
    assert_int_equal(count_descendants(), 0);
}

static void a_signal_to_every_process_at_once_still_saves(void **state)
{
    (void)state;
    const char script[] = "printf '" VECTORS "' | gradwire import $GRADWIRE_JOIN words -\n"
                          "echo $$ $(cat /proc/$PPID/task/*/children) $PPID >everyone\n"
                          "echo ready; exec sleep 100\n";
    write_file("script", script, strlen(script));
    command job =
        start_command("exec gradwire run --servers 2 --checkpoint scheduled -- sh script");
    assert_eventually(strstr(output_of(&job), "ready"));
    run("kill $(cat everyone) %d", job.process);
    assert_int_equal(finish_command(&job), 128 + SIGTERM);
    assert_int_equal(run("gradwire checkpoint inspect scheduled"), 0);
    assert_contains(last_output(), "f32[4, 2]");
}

static void a_script_under_the_launcher_waits_for_the_servers(void **state)
{
    (void)state;
    const char script[] = "test $GRADWIRE_ROLE = worker || { sleep 0.5; exec gradwire serve; }\n"
                          "printf '" VECTORS "' | gradwire import $GRADWIRE_JOIN words -\n";
    write_file("script", script, strlen(script));
    assert_int_equal(run("gradwire run --custom-servers -- sh script"), 0);
    assert_contains(last_output(), "imported 4 rows");
}

static void a_terminal_gets_a_progress_bar(void **state)
{
    (void)state;
    char address[64];
    command server = serve("", address);
    assert_int_equal(
        run("printf '" VECTORS
            "' >text && script -qec 'gradwire import %s words text' /dev/null </dev/null",
            address),
        0);
    assert_contains(last_output(), "reading  [########################################] 100%");
    stop(&server, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_commands_save_inspect_export_and_restore),
        cmocka_unit_test(servers_save_once_however_they_are_stopped),
        cmocka_unit_test(periodic_saves_keep_the_last_few),
        cmocka_unit_test(a_job_does_not_start_from_a_bad_checkpoint),
        cmocka_unit_test(a_real_disk_that_is_full_keeps_the_last_checkpoint_and_the_job),
        cmocka_unit_test(the_demo_stops_on_a_signal_and_resumes_on_other_servers),
        cmocka_unit_test(a_signal_to_every_process_at_once_still_saves),
        cmocka_unit_test(a_script_under_the_launcher_waits_for_the_servers),
        cmocka_unit_test(a_terminal_gets_a_progress_bar),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
