#include "base/scope.h"
#include "tests/support/cluster.h"

#include <signal.h>
#include <sys/stat.h>

static int call(gw_scope *scope, const char *rest)
{
    return run("gradwire call %s %s", gw_peer_named(scope, "server1")->address, rest);
}

TEST(json_goes_there_and_back)
{
    const char *cases[][2] = {
        {"name", "\"server1\""},
        {"name --to worker1", "\"worker1\""},
        {"all null true -12 -0.5 1e3 0.1", "[null, true, -12, -0.5, 1000.0, 0.1]"},
        {"echo '{\"b\": [\"\\u00e9\\n\"], \"a\": {}}'", "{\"b\": [\"\xc3\xa9\\n\"], \"a\": {}}"},
        {"gw.relu '{\"tensor\": [[0.1, -2]]}'", "{\"tensor\": [[0.1, 0.0]], \"dtype\": \"f32\"}"},
        {"echo '{\"tensor\": 9007199254740993, \"dtype\": \"i64\"}'",
         "{\"tensor\": 9007199254740993, \"dtype\": \"i64\"}"},
        {"gw.div '{\"tensor\": [0, -1]}' 0",
         "{\"tensor\": [\"nan\", \"-inf\"], \"dtype\": \"f32\"}"},
        {"echo '{\"tensor\": [[], []]}'", "{\"tensor\": [[], []], \"dtype\": \"f32\"}"},
        {"share 1", "{\"reference\": \"server1\"}"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        char line[200];
        snprintf(line, sizeof line, "%s\n", cases[i][1]);
        int status = call(scope, cases[i][0]);
        assert_string_equal(last_output(), line);
        assert_int_equal(status, 0);
    }
    assert_eventually(is_drained(scope));
}

static gw_value *oddities(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    return gw_map(scope, GW_ARGS(gw_int(scope, 1), gw_bytes(scope, "\0\xff", 2), gw_nil(scope),
                                 gw_sparse(scope, 9, INTEGERS(scope, GW_SHAPE(1), 4),
                                           FLOATS(scope, GW_SHAPE(1, 1), 2))));
}

TEST(what_json_lacks_is_still_printed_as_json)
{
    assert_ok(gw_register(scope->node, "oddities", oddities, NULL));
    assert_int_equal(call(scope, "oddities --to worker0"), 0);
    assert_string_equal(
        last_output(),
        "{\"1\": {\"bytes\": \"00ff\"}, \"null\": {\"sparse\": 9, \"indices\": {\"tensor\": [4], "
        "\"dtype\": \"i64\"}, \"values\": {\"tensor\": [[2.0]], \"dtype\": \"f32\"}}}\n");
}

TEST(mistakes_and_failures_are_named)
{
    const struct {
        const char *rest;
        int status;
        const char *words;
    } cases[] = {
        {"", 2, "say where and what to call"},
        {"echo 1 hello", 2, "argument 2: it is not JSON (write text as"},
        {"echo '{\"tensor\": [[1], [2, 3]]}'", 2, "not all of one length"},
        {"echo '{\"tensor\": [1, [2]]}'", 2, "not all of one length"},
        {"echo '{\"tensor\": [1.5], \"dtype\": \"i32\"}'", 2, "must be whole numbers"},
        {"echo '{\"tensor\": [256], \"dtype\": \"u8\"}'", 2, "256 does not fit"},
        {"echo '{\"tensor\": [1], \"dtype\": \"float\"}'", 2, "must name a type"},
        {"echo '{\"tensor\": [[[[[[[[[1]]]]]]]]]}'", 2, "at most 8 dimensions"},
        {"nothing", 1, "'nothing' on server1: no function of that name"},
        {"refuse '\"no\"'", 1, "'refuse' on server1: no"},
        {"name --to nobody", 1, "no node named 'nobody'"},
        {"compute --timeout 1", 1, " in time"},
        {"name >/dev/full", 1, "cannot write the result"},
        {"name --encrypt", 1, "only one of the two encrypts"},
    };
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        int status = call(scope, cases[i].rest);
        assert_contains(last_output(), cases[i].words);
        assert_int_equal(status, cases[i].status);
    }
}

static void a_generated_key_opens_an_encrypted_server_and_no_other_does(void **state)
{
    (void)state;
    struct stat file;
    char address[64];
    assert_int_equal(run("gradwire keygen ours && gradwire keygen >theirs && ! cmp -s ours theirs"),
                     0);
    assert_true(stat("ours", &file) == 0 && (file.st_mode & 0777) == 0600 && file.st_size == 65);
    assert_int_equal(run("gradwire keygen ours"), 1);
    assert_contains(last_output(), "cannot write the key to ours: File exists");

    command server = start_command(
        "GRADWIRE_KEY=$(cat ours) exec gradwire serve --listen 127.0.0.1:0 --encrypt");
    assert_eventually(sscanf(output_of(&server), "%*s is serving on %63s", address) == 1);
    const char *stranger = "GRADWIRE_KEY=$(cat theirs) gradwire call --encrypt";
    assert_int_equal(run("GRADWIRE_LINK=tcp %s %s gw.ping", stranger, address), 1);
    assert_contains(last_output(), "the key is wrong");
    assert_int_equal(run("GRADWIRE_LINK=shm %s %s gw.ping", stranger, address), 1);
    assert_contains(last_output(), "wrong key");
    assert_int_equal(run("GRADWIRE_KEY=$(cat ours) gradwire call %s gw.ping", address), 1);
    assert_contains(last_output(), "only one of the two encrypts");
    const char *friend = "GRADWIRE_KEY=$(cat ours) gradwire call --encrypt";
    assert_int_equal(run("GRADWIRE_LINK=tcp %s %s gw.ping", friend, address), 0);
    assert_int_equal(run("GRADWIRE_LINK=shm %s %s gw.ping", friend, address), 0);
    kill(server.process, SIGTERM);
    assert_int_equal(finish_command(&server), 0);
    assert_int_equal(run("gradwire call %s gw.ping", address), 1);
    assert_contains(last_output(), "Connection refused");
}

static void an_encrypted_job_trains(void **state)
{
    (void)state;
    write_small_data_set("data");
    assert_int_equal(run("GRADWIRE_LINK=tcp gradwire demo --encrypt --data data --epochs 1"), 0);
    assert_contains(last_output(), "test accuracy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_goes_there_and_back),
        cmocka_unit_test(what_json_lacks_is_still_printed_as_json),
        cmocka_unit_test(mistakes_and_failures_are_named),
        cmocka_unit_test(a_generated_key_opens_an_encrypted_server_and_no_other_does),
        cmocka_unit_test(an_encrypted_job_trains),
    };
    return run_on_cluster(tests);
}
