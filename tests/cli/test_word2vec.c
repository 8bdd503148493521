#include "tests/support/check.h"
#include "tests/support/shell.h"

/* The demo keeps only one in twelve of such frequent words, so a sentence must be long. */
enum { TOPICS = 12, WORDS_A_TOPIC = 6, SENTENCES = 600, SENTENCE = 400 };

static void write_word(FILE *file, int topic, int word, const char *after)
{
    fprintf(file, "w%c%c%s", 'a' + topic, 'a' + word, after);
}

/* Each sentence keeps to one topic, and a topic's words are a synset. */
static void write_language(void)
{
    FILE *text = fopen("text", "we");
    unsigned seed = 1;
    for (int i = 0; i < SENTENCES * SENTENCE; i++)
        write_word(text, i / SENTENCE % TOPICS, rand_r(&seed) % WORDS_A_TOPIC,
                   (i + 1) % SENTENCE ? " " : ".\n");
    assert_int_equal(fclose(text), 0);
    assert_int_equal(run("head -n 120 text >excerpt"), 0);
    assert_int_equal(run("mkdir -p net && cd net && touch data.verb data.adj data.adv"), 0);
    FILE *nouns = fopen("net/data.noun", "we");
    fputs("  1 a licence\n", nouns);
    for (int topic = 0; topic < TOPICS; topic++) {
        fprintf(nouns, "%08d 03 n %02x ", topic, WORDS_A_TOPIC);
        for (int word = 0; word < WORDS_A_TOPIC; word++)
            write_word(nouns, topic, word, " 0 ");
        fputs("000 | a gloss\n", nouns);
    }
    assert_int_equal(fclose(nouns), 0);
}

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
    write_language();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
