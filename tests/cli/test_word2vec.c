#include "tests/support/check.h"
#include "tests/support/shell.h"

#define DEMO "gradwire demo word2vec --wordnet net "

static void words_that_keep_company_come_to_be_alike(void **state)
{
    (void)state;
    assert_int_equal(run(DEMO "--data text --epochs 3"), 0);
    assert_contains(last_output(), "240000 tokens of 72 words; servers: 2, workers: 2");
    const char *line = strstr(last_output(), "synonym AUC ");
    assert_non_null(line);
    assert_int_equal(strlen(line), strlen("synonym AUC 0.1234\n"));
    assert_true(strtod(line + strlen("synonym AUC "), NULL) > 0.9);
}

#define LOSSES DEMO "--workers 1 %s >log && grep -o 'loss [0-9.]*\\|AUC.*' log"

static void one_worker_repeats_whatever_the_servers_the_case_and_the_line_ends(void **state)
{
    (void)state;
    char first[256];
    assert_int_equal(run(LOSSES, "--data excerpt --servers 1"), 0);
    snprintf(first, sizeof first, "%s", last_output());
    assert_int_equal(run("tr a-z A-Z <excerpt | sed 's/$/\\r/' | gzip >shouted"), 0);
    assert_int_equal(run(LOSSES, "--data shouted --servers 3"), 0);
    assert_string_equal(last_output(), first);
}

static void two_epochs_with_a_restart_between_them_equal_two_without(void **state)
{
    (void)state;
    const char *runs[] = {"--epochs 2 --checkpoint whole --servers 1",
                          "--checkpoint halves --servers 3",
                          "--epochs 2 --checkpoint halves --restore halves --servers 2"};
    for (size_t i = 0; i < GW_COUNT_OF(runs); i++)
        assert_int_equal(run(DEMO "--data excerpt --workers 1 %s", runs[i]), 0);
    assert_null(strstr(last_output(), "epoch 1"));
    assert_int_equal(
        run("gradwire checkpoint export whole a && gradwire checkpoint export halves b && cmp a b"),
        0);
}

static void bad_data_is_named(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"--data nowhere", "nowhere"},
        {"--data short", "short needs at least two words that each come 5 times"},
        {"--data text --wordnet nowhere", "nowhere/data."},
    };
    write_file("short", "a a a a a b", strlen("a a a a a b"));
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        assert_int_equal(run(DEMO "%s", cases[i][0]), 1);
        assert_contains(last_output(), cases[i][1]);
    }
    assert_int_equal(count_descendants(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_that_keep_company_come_to_be_alike),
        cmocka_unit_test(one_worker_repeats_whatever_the_servers_the_case_and_the_line_ends),
        cmocka_unit_test(two_epochs_with_a_restart_between_them_equal_two_without),
        cmocka_unit_test(bad_data_is_named),
    };
    enter_sandbox();
    write_small_language(600);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
