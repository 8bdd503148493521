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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_learns_a_text_that_repeats_and_refuses_a_bad_file),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
