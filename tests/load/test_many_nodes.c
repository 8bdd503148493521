/* A job of many processes on one host, each connected to every other. */
#include "tests/support/functions.h"
#include "tests/support/job.h"

#include <errno.h>

enum { WORKERS = 64, SHUTDOWN_MS = 120000 };

static void call_every_worker(gw_scope *scope)
{
    const char *names[WORKERS];
    gw_future *calls[WORKERS];
    for (int rank = 0; rank < WORKERS; rank++) {
        names[rank] = gw_peer_at(scope, GW_ROLE_WORKER, rank)->name;
        calls[rank] = gw_call_async(scope, names[rank], "name", GW_NO_ARGS);
    }
    for (int rank = 0; rank < WORKERS; rank++) {
        const char *answer = gw_as_string(scope, gw_wait(scope, calls[rank]));
        if (strcmp(answer, names[rank]) != 0)
            gw_fail(scope, GW_ERR_FAILED, "%s answered for %s", answer, names[rank]);
    }
}

static int work(void)
{
    gw_node *node = gw_node_create(NULL);
    register_test_functions(node);
    if (gw_node_join(node) == GW_OK) {
        gw_scope *scope = gw_scope_begin(node, NULL);
        call_every_worker(scope);
        if (gw_scope_end(scope) == GW_OK && gw_node_shutdown(node, SHUTDOWN_MS) == GW_OK) {
            puts("all answered");
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "%s\n", gw_last_error());
    return EXIT_FAILURE;
}

static int occurrences(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

static void sixty_four_workers_call_each_other_and_shut_down_cleanly(void **state)
{
    (void)state;
    gw_time start = gw_now();
    if (run("gradwire run --workers %d -- %s work", WORKERS, program_invocation_short_name) != 0)
        fail_msg("%s", last_output());
    print_message("%d workers started, made %d calls and shut down in %.1f s\n", WORKERS,
                  WORKERS * WORKERS, milliseconds_since(start) / 1000);
    assert_int_equal(occurrences(last_output(), "all answered"), WORKERS);
    if (occurrences(last_output(), "\n") != WORKERS)
        fail_msg("there were warnings:\n%s", last_output());
    assert_int_equal(count_descendants(), 0);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "work") == 0)
        return work();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixty_four_workers_call_each_other_and_shut_down_cleanly),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
