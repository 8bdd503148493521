#include "tests/support/check.h"
#include "tests/support/shell.h"

static void a_hundred_thousand_seeds_pass(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        int status = run("%s 100000", i ? "simulate_tablets" : "simulate");
        print_message("%s", last_output());
        assert_int_equal(status, 0);
        assert_contains(last_output(), " 100000 seeds passed");
    }
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_thousand_seeds_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
