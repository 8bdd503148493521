#include "base/value.h"
#include "tests/support/parameters.h"

#include <locale.h>

#define ROWS(scope) FLOATS(scope, GW_SHAPE(3, 2), 0.5F, -1, 2e-3F, 3, 1e10F, 0.1F)
#define KEYS(scope) WORDS(scope, "the", "größe", "7")
#define TEXT(literal) literal, sizeof(literal) - 1

static int64_t count_in(gw_scope *scope, gw_value *report, const char *key)
{
    assert_ok(gw_scope_status(scope));
    return gw_as_int(scope, gw_get(scope, report, key));
}

static void assert_gives_the_rows(gw_scope *scope, const char *file)
{
    assert_int_equal(count_in(scope, gw_import(scope, "t", file, NULL), "rows"), 3);
    gw_value *table = gw_table(scope, "t", NULL);
    assert_same(scope, peek(scope, table, KEYS(scope)), ROWS(scope));
    assert_int_equal(rows_in(scope, table), 3);
    gw_delete_parameter(scope, "t");
}

TEST(however_text_is_typed_it_gives_the_same_table)
{
    const char *texts[] = {
        "the 0.5 -1\ngröße 2e-3 3\n7 1e10 0.1\n",
        "3 2\nthe 0.5 -1 \ngröße 0.002 3.0 \n7 10000000000 .1 \n",
        "\uFEFF3 2\r\nthe 0.5 -1\r\ngröße 2E-03 +3\r\n7 1e+10 0.1",
        "\xEF\xBB\xBFthe\t0.5\t-1\t\r\n\r\n \t\ngröße\t2e-3   3\n\n  7 1e10 0.1\n\n\n",
        "\n\n3\t2  \n\nthe 0,5 -1\rgröße 0,002 3\r7 1e10 0,1\r",
    };
    for (size_t i = 0; i < GW_COUNT_OF(texts); i++) {
        write_file("text", texts[i], strlen(texts[i]));
        assert_gives_the_rows(scope, "text");
        assert_int_equal(run("gzip -f text"), 0);
        assert_gives_the_rows(scope, "text.gz");
    }
}

TEST(binary_rows_may_end_in_line_breaks_or_not)
{
    const float *rows = gw_tensor_data(scope, ROWS(scope), GW_F32);
    for (int has_breaks = 0; has_breaks < 2; has_breaks++) {
        FILE *file = fopen("binary", "we");
        fputs("3 2\n", file);
        for (size_t i = 0; i < 3; i++) {
            fprintf(file, "%s ", gw_string_arg(scope, gw_items(scope, KEYS(scope)), i));
            fwrite(rows + 2 * i, sizeof(float), 2, file);
            fputs(has_breaks ? "\n" : "", file);
        }
        assert_int_equal(fclose(file), 0);
        assert_gives_the_rows(scope, "binary");
    }
    assert_int_equal(run("truncate -s -2 binary"), 0);
    assert_fails(GW_ERR_INVALID,
                 "binary: the file is cut short: its header announces 3 rows, and it has 2",
                 gw_import(trial, "t", "binary", NULL));
}

TEST(the_programs_locale_has_no_say)
{
    if (run("localedef -i de_DE -f UTF-8 ./de_DE.UTF-8") != 0) {
        print_message("skipped: no German locale can be made; install the package locales\n");
        skip();
    }
    setenv("LOCPATH", ".", true);
    assert_non_null(setlocale(LC_NUMERIC, "de_DE.UTF-8"));
    unsetenv("LOCPATH");
    assert_string_equal(gw_scope_print(scope, "%.1f", 0.5), "0,5");
    write_file("text", TEXT("the 0.5 -1\ngröße 0.002 3\n7 1e+10 0.1\n"));
    gw_import(scope, "german", "text", NULL);
    gw_export(scope, "german", "back.vec", NULL);
    gw_set_metadata(scope, gw_float(scope, 0.5));
    assert_near(gw_as_float(scope, gw_metadata(scope)), 0.5, 0);
    setlocale(LC_NUMERIC, "C");
    assert_int_equal(run("cat back.vec"), 0);
    assert_string_equal(last_output(), "3 2\n7 1e+10 0.1\ngröße 0.002 3\nthe 0.5 -1\n");
}

TEST(a_mistake_is_named_by_its_line_and_changes_nothing)
{
    const struct {
        const char *text;
        size_t length;
        const char *words;
    } cases[] = {
        {TEXT("a 1 2\n\r\nb 1\n"), "bad: line 3: 'b' has 1 number, but line 1 has 2"},
        {TEXT("a 1 2\nb 1 2 3\n"), "line 2: 'b' has 3 numbers"},
        {TEXT("2 2\na 1\nb 1 2\n"), "line 2: 'a' has 1 number, but line 1 announces 2"},
        {TEXT("2 2\na\nb 1 2\n"), "line 2: 'a' has 0 numbers"},
        {TEXT("a 1 2\nb 1 2x\n"), "line 2: '2x' is not a number"},
        {TEXT("a 1 2\nb 1.2.3 1 2\n"), "line 2: '1.2.3' is not a number"},
        {TEXT("a 1 2\nb nan 2\n"), "line 2: number 1 of 'b' is not a finite f32"},
        {TEXT("a 1 2\nb 1 1e39\n"), "line 2: number 2 of 'b' is not a finite f32"},
        {TEXT("a 1 2\nb\0 1 2\n"), "line 2: its word has a NUL"},
        {TEXT("1 2\na 1 2\nb 1 2\n"), "line 3: it is past the 1 rows"},
        {TEXT("3 2\na 1 2\n"), "announces 3 rows, and it has 1"},
        {TEXT("a,1,2\n"), "line 1: a word needs from 1 to 65536 numbers"},
        {TEXT(" \n"), "the file is empty"},
        {TEXT(""), "the file is empty"},
        {TEXT("\xFF\xFE"
              "a\0 \0001\0"),
         "UTF-16"},
        {TEXT("PK\3\4"), "a zip archive"},
    };
    gw_value *table = gw_table(scope, "kept", &GW_TABLE_OPTIONS(.width = 2, .string_keys = true));
    for (size_t i = 0; i < GW_COUNT_OF(cases); i++) {
        write_file("bad", cases[i].text, cases[i].length);
        assert_fails(GW_ERR_INVALID, cases[i].words, gw_import(trial, "kept", "bad", NULL));
        assert_fails(GW_ERR_INVALID, cases[i].words, gw_import(trial, "new", "bad", NULL));
    }
    assert_int_equal(run("(seq -f 'w%%.0f 1 2' 900000; echo last 1) >bad"), 0);
    assert_fails(GW_ERR_INVALID, "line 900001: 'last'", gw_import(trial, "kept", "bad", NULL));
    write_file("bad", TEXT("a 1 2 3\n"));
    assert_fails(GW_ERR_INVALID, "its rows have 3 numbers, but those of 'kept' have 2",
                 gw_import(trial, "kept", "bad", NULL));
    assert_fails(GW_ERR_NOT_FOUND, "absent: No such file",
                 gw_import(trial, "kept", "absent", NULL));
    assert_int_equal(rows_in(scope, table), 0);
    assert_fails(GW_ERR_NOT_FOUND, "does not exist", gw_table(trial, "new", NULL));
}

TEST(words_may_have_spaces_and_the_first_of_a_repeat_counts)
{
    write_file("text", TEXT(". . . 1\nat name@domain.com 2\n. 3\n. 4\nnan 5\n\xFF 6\n"));
    gw_value *report = gw_import(scope, "odd", "text", NULL);
    assert_int_equal(count_in(scope, report, "repeats"), 1);
    gw_export(scope, "odd", "odd.txt", &GW_FILE_OPTIONS(.format = GW_FORMAT_GLOVE));
    assert_int_equal(run("cat odd.txt"), 0);
    assert_string_equal(last_output(), ". 3\n. . . 1\nat name@domain.com 2\nnan 5\n\xFF 6\n");
    assert_fails(
        GW_ERR_INVALID, "'. . .' would not read back",
        gw_export(trial, "odd", "odd.txt", &GW_FILE_OPTIONS(.format = GW_FORMAT_WORD2VEC_BINARY)));
    gw_lookup(scope, gw_table(scope, "odd", NULL), WORDS(scope, "route 66"), NULL);
    assert_fails(GW_ERR_INVALID, "'route 66' would not read back",
                 gw_export(trial, "odd", "odd.txt", NULL));
    assert_int_equal(run("cat odd.txt* | wc -l"), 0);
    assert_string_equal(last_output(), "5\n");
}

TEST(a_vocabulary_chooses_rows_and_numbers_them)
{
    write_file("text", TEXT("a 1\nb 2\nc 3\nb 4\nd 5\nd 6\n"));
    write_file("words", TEXT("\xEF\xBB\xBF"
                             "c 120\r\n\nabsent\t7\nb \n"));
    gw_file_options options = GW_FILE_OPTIONS(.vocabulary = gw_read_words(scope, "words"));
    gw_value *first = gw_full(scope, GW_F32, GW_SHAPE(3, 1), 9);
    gw_value *expected = FLOATS(scope, GW_SHAPE(3, 1), 3, 9, 2);
    gw_value *by_word =
        gw_table(scope, "by word", &GW_TABLE_OPTIONS(.width = 1, .mean = 9, .string_keys = true));
    gw_value *by_id =
        gw_table(scope, "by id", &GW_TABLE_OPTIONS(.width = 1, .mean = 9, .admit_after = 5));
    gw_value *dense = gw_parameter(scope, "dense", &GW_PARAMETER_OPTIONS(.init = first));
    const char *names[] = {"by word", "by id", "dense"};
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        gw_value *report = gw_import(scope, names[i], "text", &options);
        assert_int_equal(count_in(scope, report, "found"), 2);
        assert_int_equal(count_in(scope, report, "repeats"), 1);
        gw_export(scope, names[i], "chosen.vec", &options);
        assert_int_equal(run("cat chosen.vec"), 0);
        assert_string_equal(last_output(), "3 1\nc 3\nabsent 9\nb 2\n");
    }
    assert_int_equal(rows_in(scope, by_word), 2);
    assert_same(scope, peek(scope, by_id, IDS(scope, 0, 1, 2)), expected);
    assert_same(scope, gw_fetch(scope, dense), expected);
    assert_fails(GW_ERR_INVALID, "'a' is none; a vocabulary can",
                 gw_import(trial, "by id", "text", NULL));
    assert_fails(GW_ERR_INVALID, "no place for the keys",
                 gw_export(trial, "by word", "rows.npy", NULL));
    gw_export(scope, "by word", "rows.npy", &options);
    gw_import(scope, "named", "rows.npy", &options);
    assert_same(scope, peek(scope, gw_table(scope, "named", NULL), options.vocabulary), expected);
    options.vocabulary = WORDS(scope, "x", "y", "z", "d");
    assert_fails(GW_ERR_INVALID, "has no row 3", gw_import(trial, "dense", "text", &options));
    assert_fails(GW_ERR_INVALID, "3 rows, but the vocabulary has 4",
                 gw_import(trial, "named", "rows.npy", &options));
    options.vocabulary = WORDS(scope, "x");
    assert_int_equal(count_in(scope, gw_import(scope, "dense", "text", &options), "found"), 0);
}

static void note_progress(const char *stage, int64_t done, int64_t total, void *finished)
{
    (void)stage;
    *(int *)finished += done == total;
}

TEST(every_format_gives_back_every_bit_whatever_the_wire)
{
    enum { COUNT = 9000, WIDTH = 130 };
    gw_value *ids = gw_mul(scope, ids_from(scope, -5, COUNT), gw_int(scope, INT64_C(1) << 48));
    gw_value *rows = gw_exp(
        scope, gw_mul(scope, noise(scope, 1, GW_F32, GW_SHAPE(COUNT, WIDTH)), gw_int(scope, 80)));
    gw_value *exact =
        gw_table(scope, "exact", &GW_TABLE_OPTIONS(.width = WIDTH, .optimizer = sgd(scope, 1)));
    gw_push(scope, exact, gw_keyed(scope, ids, gw_mul(scope, rows, gw_int(scope, -1))));
    gw_export(scope, "exact", "first.safetensors", NULL);
    gw_table(scope, "narrow", &GW_TABLE_OPTIONS(.width = WIDTH, .wire = GW_F16));
    gw_import(scope, "narrow", "first.safetensors", NULL);
    const char *files[] = {"t.safetensors.gz", "t.vec", "t.BIN"};
    for (size_t i = 0; i < GW_COUNT_OF(files); i++) {
        int finished = 0;
        gw_file_options options = GW_FILE_OPTIONS(.progress = note_progress, .data = &finished);
        gw_export(scope, "narrow", files[i], &options);
        gw_value *copy = gw_table(scope, "copy", &GW_TABLE_OPTIONS(.width = WIDTH));
        gw_import(scope, "copy", files[i], &options);
        assert_same(scope, peek(scope, copy, ids), rows);
        assert_int_equal(finished, 4);
        gw_delete_parameter(scope, "copy");
    }
    assert_fails(GW_ERR_INVALID, "t.csv: give a format", gw_export(trial, "exact", "t.csv", NULL));
    assert_fails(GW_ERR_NOT_FOUND, "no parameter 'absent'",
                 gw_export(trial, "absent", "t.vec", NULL));
}

TEST(importing_over_weights_keeps_their_optimizer_and_their_handles)
{
    gw_shape shape = GW_SHAPE(100, 30, 100);
    gw_value *first = noise(scope, 1, GW_F64, shape);
    gw_value *w =
        gw_parameter(scope, "w", &GW_PARAMETER_OPTIONS(.init = first, .optimizer = sgd(scope, 1)));
    gw_export(scope, "w", "w.npy", NULL);
    gw_push(scope, w, first);
    gw_import(scope, "w", "w.npy", NULL);
    assert_same(scope, gw_fetch(scope, w), first);
    assert_same(scope, gw_push_pull(scope, w, first), gw_zeros(scope, GW_F64, shape));
    gw_import(scope, "twin", "w.npy", NULL);
    gw_value *twin = gw_parameter(scope, "twin", NULL);
    gw_optimizer_add(scope, sgd(scope, 1), twin);
    assert_same(scope, gw_push_pull(scope, twin, first), gw_zeros(scope, GW_F64, shape));
    gw_parameter(scope, "small", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1)));
    assert_fails(GW_ERR_INVALID, "it has f64[100, 30, 100], but 'small' is f64[1]",
                 gw_import(trial, "small", "w.npy", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(however_text_is_typed_it_gives_the_same_table),
        cmocka_unit_test(binary_rows_may_end_in_line_breaks_or_not),
        cmocka_unit_test(the_programs_locale_has_no_say),
        cmocka_unit_test(a_mistake_is_named_by_its_line_and_changes_nothing),
        cmocka_unit_test(words_may_have_spaces_and_the_first_of_a_repeat_counts),
        cmocka_unit_test(a_vocabulary_chooses_rows_and_numbers_them),
        cmocka_unit_test(every_format_gives_back_every_bit_whatever_the_wire),
        cmocka_unit_test(importing_over_weights_keeps_their_optimizer_and_their_handles),
    };
    return run_on_cluster(tests);
}
