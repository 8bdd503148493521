/* The transformer example, as a user runs it. */
#include "tests/support/check.h"
#include "tests/support/shell.h"

static void it_learns_a_text_that_repeats_and_refuses_a_bad_file(void **state)
{
    (void)state;
    assert_int_equal(run("yes 'gradwire carries gradients' | head -c 5000 >text && " BUILD_DIR
                         "/transformer text 12"),
                     0);
    assert_contains(last_output(), "the weights take 1.9 MB");
    const char *last = strstr(last_output(), "step 12  loss ");
    assert_true(last && strtod(last + strlen("step 12  loss "), NULL) < 1.5);
    assert_int_equal(run(BUILD_DIR "/transformer missing"), 1);
    assert_contains(last_output(), "cannot read missing: No such file");
    assert_int_equal(run("echo short >text && " BUILD_DIR "/transformer text"), 1);
    assert_contains(last_output(), "text needs more than 64 bytes");
}

static double number_after(const char *line, const char *words)
{
    const char *found = strstr(last_output(), line);
    found = found ? strstr(found, words) : NULL;
    assert_non_null(found);
    return found ? strtod(found + strlen(words), NULL) : 0;
}

static void the_pipeline_takes_the_steps_of_one_process_on_real_text(void **state)
{
    (void)state;
    assert_int_equal(run(BUILD_DIR "/transformer " SOURCE_DIR "/LICENSE 8"), 0);
    double first = number_after("step 1 ", "loss");
    double last = number_after("step 8 ", "loss");
    double norm = number_after("step 8 ", "norm");
    assert_true(last < first - 1);
    assert_int_equal(run("gradwire run --servers 2 --workers 1 -- " BUILD_DIR
                         "/pipeline " SOURCE_DIR "/LICENSE 8 3"),
                     0);
    assert_near(number_after("step 1 ", "loss"), first, 2e-5);
    assert_near(number_after("step 8 ", "loss"), last, 1e-4);
    assert_near(number_after("step 8 ", "norm"), norm, 1e-3);
    assert_int_equal(run("gradwire run --servers 1 --workers 1 -- " BUILD_DIR
                         "/pipeline " SOURCE_DIR "/LICENSE"),
                     1);
    assert_contains(last_output(), "module 'back': the job has no node named 'server1'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_learns_a_text_that_repeats_and_refuses_a_bad_file),
        cmocka_unit_test(the_pipeline_takes_the_steps_of_one_process_on_real_text),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
