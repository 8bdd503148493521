/* The demos at full size. Fashion-MNIST's own README lists 0.8833 for this network. */
#include "tests/support/check.h"
#include "tests/support/shell.h"

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void five_seeds_reach_the_published_accuracy_on_one_two_and_four_workers(void **state)
{
    (void)state;
    for (int workers = 1; workers <= 4; workers *= 2) {
        double scores[5];
        for (int seed = 1; seed <= 5; seed++) {
            assert_int_equal(run("gradwire demo --workers %d --seed %d", workers, seed), 0);
            scores[seed - 1] = strtod(strrchr(last_output(), ' '), NULL);
        }
        qsort(scores, GW_COUNT_OF(scores), sizeof *scores, ascending);
        print_message("%d workers: lowest %.4f, median %.4f, highest %.4f\n", workers, scores[0],
                      scores[2], scores[4]);
        assert_true(scores[0] >= 0.875 && scores[2] >= 0.8833);
    }
}

static void data_parallel_reaches_it_too_with_and_without_compression(void **state)
{
    (void)state;
    for (int trial = 0; trial < 6; trial++) {
        const char *flags = trial % 2 ? "--compress bf16" : "";
        assert_int_equal(run("gradwire demo data-parallel --seed %d %s", 1 + trial / 2, flags), 0);
        double score = strtod(strrchr(last_output(), ' '), NULL);
        print_message("seed %d %s: %.4f\n", 1 + trial / 2, flags, score);
        assert_true(score >= 0.8833);
    }
}

static void word2vec_tells_synonyms_on_two_servers_and_two_workers(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire demo word2vec --servers 2 --workers 2"), 0);
    double score = strtod(strrchr(last_output(), ' '), NULL);
    print_message("synonym AUC %.4f\n", score);
    assert_true(score >= 0.84);
}

static void so_it_does_with_a_server_killed_and_another_added(void **state)
{
    (void)state;
    const char *job = "127.0.0.1:17231";
    command demo = start_command("exec gradwire demo word2vec --replicas 2 --listen %s", job);
    for (int i = 0; i < 10 && !strstr(output_of(&demo), "20%"); i++)
        sleep_ms(3000);
    assert_int_equal(run("kill -KILL $(gradwire call %s gw.status --to server0 | grep -o "
                         "'pid[^,]*' | tr -dc 0-9)",
                         job),
                     0);
    command added = start_command("exec gradwire serve --join %s --name added", job);
    assert_eventually(run("gradwire status %s | grep '0 short of copies, 0 on the move' && "
                          "gradwire call %s gw.ping --to added",
                          job, job) == 0);
    assert_null(strstr(output_of(&demo), "100%"));
    assert_int_equal(finish_command(&demo), 0);
    assert_contains(output_of(&demo), "server0 was killed by signal 9");
    double score = strtod(strrchr(output_of(&demo), ' '), NULL);
    print_message("synonym AUC %.4f\n", score);
    assert_true(score >= 0.84);
    assert_int_equal(finish_command(&added), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(five_seeds_reach_the_published_accuracy_on_one_two_and_four_workers),
        cmocka_unit_test(data_parallel_reaches_it_too_with_and_without_compression),
        cmocka_unit_test(word2vec_tells_synonyms_on_two_servers_and_two_workers),
        cmocka_unit_test(so_it_does_with_a_server_killed_and_another_added),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
