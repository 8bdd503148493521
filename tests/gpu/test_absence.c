/* Asking for a GPU where there is none. Each case is a process, since the plugin is loaded once. */
#include "tests/support/gpus.h"
#include "tests/support/shell.h"

#include <stdlib.h>
#include <unistd.h>

#define SERVE "gradwire serve --listen 127.0.0.1:0 "

static void a_missing_plugin_is_named(void **state)
{
    (void)state;
    assert_int_equal(
        run("mkdir -p alone/bin && cp $(command -v gradwire) alone/bin && LD_LIBRARY_PATH=%s/lib "
            "GRADWIRE_CUDA_PLUGIN= alone/bin/" SERVE "--device cuda",
            build_folder()),
        1);
    assert_contains(last_output(), "there is no GPU: libgradwire-cuda.so is missing");
    assert_int_equal(run("GRADWIRE_CUDA_PLUGIN=./nothing.so " SERVE "--device cuda:1"), 1);
    assert_contains(last_output(), "the plugin cannot be loaded: ./nothing.so");
    assert_int_equal(run("GRADWIRE_CUDA_PLUGIN=libm.so.6 " SERVE "--device cuda"), 1);
    assert_contains(last_output(), "gw_cuda_plugin_table");
}

static void the_real_plugin_loads_and_says_what_the_driver_lacks(void **state)
{
    (void)state;
    if (run("test -e %s/libgradwire-cuda.so", build_folder()) != 0)
        skip();
    const char *commands[] = {SERVE, "gradwire demo", "gradwire bench call"};
    for (size_t i = 0; i < GW_COUNT_OF(commands); i++) {
        assert_int_equal(
            run("GRADWIRE_CUDA_PLUGIN= CUDA_VISIBLE_DEVICES= %s --device cuda", commands[i]), 1);
        assert_contains(last_output(), "there is no GPU: NVIDIA's driver ");
    }
}

static void a_job_on_the_cpu_needs_no_plugin(void **state)
{
    (void)state;
    assert_int_equal(
        run("GRADWIRE_CUDA_PLUGIN=./nothing.so gradwire bench --ms 1 --device cpu rref"), 0);
}

static void a_bad_name_is_refused_before_anything_starts(void **state)
{
    (void)state;
    const char *commands[] = {SERVE "--device gpu", "gradwire run --server-device cuda:64 -- true",
                              "GRADWIRE_DEVICE=cuda:-1 gradwire demo", "gradwire bench --device 0"};
    for (size_t i = 0; i < GW_COUNT_OF(commands); i++) {
        assert_int_equal(run("%s", commands[i]), 2);
        assert_contains(last_output(), "a device is cpu, cuda or cuda:0 to cuda:63, not '");
    }
    assert_int_not_equal(run("GRADWIRE_LOCAL_RANK=first " SERVE "--device cuda"), 0);
    assert_contains(last_output(), "GRADWIRE_LOCAL_RANK is a whole number from 0, not 'first'");
}

static void the_doctor_minds_only_if_a_gpu_is_asked_for(void **state)
{
    (void)state;
    assert_int_equal(run("GRADWIRE_CUDA_PLUGIN=./nothing.so gradwire doctor"), 0);
    assert_contains(last_output(), "check GRADWIRE_CUDA_PLUGIN");
    assert_int_equal(run("GRADWIRE_CUDA_PLUGIN=./nothing.so GRADWIRE_DEVICE=cuda gradwire doctor"),
                     1);
    assert_contains(last_output(), "GRADWIRE_DEVICE: there is no GPU");
    assert_contains(last_output(), "two start on this host");
}

TEST(nothing_falls_back_to_the_cpu)
{
    setenv("GRADWIRE_CUDA_PLUGIN", "./nothing.so", true);
    assert_int_equal(gw_gpu_count(), 0);
    assert_contains(gw_last_error(), "there is no GPU");
    gw_value *x = VECTOR(scope, 1, 2);
    assert_fails(GW_ERR_NOT_FOUND, "there is no GPU", gw_to_device(trial, x, "cuda:0"));
    assert_fails(GW_ERR_NOT_FOUND, "there is no GPU", gw_gpu_memory(trial, "cuda"));
    assert_fails(GW_ERR_INVALID, "the scope's device is the CPU", gw_gpu_wait(trial, NULL));
    assert_fails(GW_ERR_INVALID, "not 'NULL'", gw_to_device(trial, x, NULL));
    assert_error(gw_scope_end(gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.device = "cuda"))),
                 GW_ERR_NOT_FOUND, "there is no GPU");
    assert_error(gw_node_join(gw_node_create(&GW_NODE_OPTIONS(.device = "cuda"))), GW_ERR_NOT_FOUND,
                 "there is no GPU");
    assert_ptr_equal(gw_to_device(scope, x, "cpu"), x);
    assert_on(scope, x, "cpu");
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_plugin_is_named),
        cmocka_unit_test(the_real_plugin_loads_and_says_what_the_driver_lacks),
        cmocka_unit_test(a_job_on_the_cpu_needs_no_plugin),
        cmocka_unit_test(a_bad_name_is_refused_before_anything_starts),
        cmocka_unit_test(the_doctor_minds_only_if_a_gpu_is_asked_for),
        cmocka_unit_test(nothing_falls_back_to_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
