/* The command's own programs, unchanged, with --device cuda. */
#include "tests/support/gpus.h"
#include "tests/support/shell.h"

#include <errno.h>
#include <stdlib.h>

static double number_after(const char *words)
{
    const char *found = strstr(last_output(), words);
    assert_contains(last_output(), words);
    return found ? strtod(found + strlen(words), NULL) : NAN;
}

/* The first loss must be the CPU's. `label` picks its line, since an engine logs losses too, and
 * logs are in no order with what is printed. */
static void run_on_both(const char *demo, const char *devices, const char *label)
{
    assert_int_equal(run("gradwire demo %s", demo), 0);
    double loss = number_after(label);
    if (run("gradwire demo %s %s", demo, devices) != 0)
        fail_msg("%s", last_output());
    assert_near(number_after(label), loss, 0.01 * loss);
}

static void the_demos_learn_as_on_the_cpu(void **state)
{
    (void)state;
    write_small_data_set("images");
    run_on_both("fashion-mnist --workers 1 --epochs 2 --data images", "--device cuda",
                "1/2  loss ");
    assert_true(number_after("test accuracy ") > 0.9);
    run_on_both("data-parallel --epochs 2 --compress bf16 --data images", "--device cuda",
                "1/2  loss ");
    assert_true(number_after("test accuracy ") > 0.9);
    assert_true((strstr(last_output(), "not NCCL") != NULL) == (gw_gpu_count() < 2));
    write_small_language(40);
    run_on_both("word2vec --workers 1 --wordnet net --data text",
                "--device cuda --server-device cpu", "%  loss ");
    assert_true(number_after("synonym AUC ") > 0.5);
}

static void each_worker_has_its_own_gpu(void **state)
{
    (void)state;
    assert_int_equal(run("gradwire run --servers 0 --workers 3 --device cuda -- %s report",
                         program_invocation_short_name),
                     0);
    for (int rank = 0; rank < 3; rank++) {
        char line[64];
        snprintf(line, sizeof line, "[worker%d] cuda:%d alone\n", rank, rank % gw_gpu_count());
        assert_contains(last_output(), line);
    }
}

static int report(void)
{
    gw_node *node = gw_node_create(NULL);
    gw_node_join(node);
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_value *sum = gw_sum(scope, VECTOR(scope, 1, 2));
    const gpu_double_control *control = find_double();
    if (gw_as_float(scope, sum) == 3)
        printf("%s%s\n", gw_device_of(scope, sum),
               !control || __builtin_popcount(control->touched) == 1 ? " alone" : "");
    gw_barrier(scope, gw_nil(scope));
    return gw_scope_end(scope) == GW_OK && gw_node_close(node) == GW_OK ? EXIT_SUCCESS
                                                                        : EXIT_FAILURE;
}

static void the_benchmarks_check_their_results(void **state)
{
    (void)state;
    if (run("gradwire bench --device cuda --ms 1 echo-64k rref split-step allreduce-64k") != 0)
        fail_msg("%s", last_output());
    assert_true(number_after("allreduce-64k ") > 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        return report();
    enter_sandbox();
    require_gpu();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_demos_learn_as_on_the_cpu),
        cmocka_unit_test(each_worker_has_its_own_gpu),
        cmocka_unit_test(the_benchmarks_check_their_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
