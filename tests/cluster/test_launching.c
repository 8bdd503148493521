/* Processes on several hosts that have nothing but a launcher's variables to find each other by. */
#include "tests/support/hosts.h"

#include <pthread.h>
#include <signal.h>

#define INDEXED_JOB "WORLD_SIZE=4 MASTER_ADDR=train-0.train JOB_COMPLETION_INDEX=%d "

static void a_job_forms_though_its_first_hosts_name_resolves_late(void **state)
{
    (void)state;
    make_hosts();
    const host hosts[] = {HOME, ALPHA, BETA, GAMMA};
    command pods[4];
    for (int index = 3; index >= 0; index--)
        pods[index] =
            start_on(hosts[index], INDEXED_JOB "gradwire serve --servers 2 -- fit_line", index);
    assert_eventually(strstr(output_of(&pods[0]), "server0 is serving"));
    assert_int_equal(run("for each in *.hosts; do echo " HOME_IP " train-0.train >>$each; done"),
                     0);
    for (int index = 0; index < 4; index++) {
        assert_int_equal(finish_command(&pods[index]), 0);
        assert_contains(output_of(&pods[index]), index < 2 ? "is serving" : "slope 3.000");
    }
}

#define PAIR "WORLD_SIZE=2 MASTER_ADDR=" ALPHA_IP " RANK=%d "

static void a_worker_that_never_comes_is_named(void **state)
{
    (void)state;
    make_hosts();
    command server = start_on(ALPHA, PAIR "GRADWIRE_START_MS=200 gradwire serve -- true", 0);
    assert_int_equal(finish_command(&server), 1);
    assert_contains(output_of(&server), "should have 1 workers, but that of rank 0 has not joined");
}

static void a_job_whose_worker_died_ends_with_no_last_save(void **state)
{
    (void)state;
    make_hosts();
    command server = start_on(ALPHA, PAIR "gradwire serve --checkpoint saved -- peer", 0);
    command worker = start_on(BETA, PAIR "gradwire serve --checkpoint saved -- peer", 1);
    assert_eventually(run("gradwire call " ALPHA_IP ":7100 name --to worker0") == 0);
    kill(worker.process, SIGKILL);
    finish_command(&worker);
    assert_int_equal(finish_command(&server), 0);
    assert_int_not_equal(run("gradwire checkpoint inspect saved"), 0);
}

static void *close_node(void *node)
{
    return gw_node_close(node) == GW_OK ? node : NULL;
}

static void with_no_servers_the_first_worker_outlasts_the_others(void **state)
{
    (void)state;
    make_hosts();
    command other = start_on(BETA, "WORLD_SIZE=2 MASTER_ADDR=" HOME_IP " RANK=1 peer");
    const char *const variables[][2] = {
        {"WORLD_SIZE", "2"}, {"MASTER_ADDR", HOME_IP}, {"RANK", "0"}};
    for (size_t i = 0; i < 3; i++)
        setenv(variables[i][0], variables[i][1], true);
    gw_node *node = gw_node_create(NULL);
    for (size_t i = 0; i < 3; i++)
        unsetenv(variables[i][0]);
    assert_ok(gw_node_join(node));
    pthread_t closer;
    assert_int_equal(pthread_create(&closer, NULL, close_node, node), 0);
    sleep_ms(300);
    assert_int_equal(run("gradwire call " HOME_IP ":7100 name --to worker1"), 0);
    kill(other.process, SIGKILL);
    finish_command(&other);
    void *closed;
    pthread_join(closer, &closed);
    assert_non_null(closed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(a_job_forms_though_its_first_hosts_name_resolves_late),
        job_test(a_worker_that_never_comes_is_named),
        job_test(a_job_whose_worker_died_ends_with_no_last_save),
        job_test(with_no_servers_the_first_worker_outlasts_the_others),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
