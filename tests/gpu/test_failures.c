/* Each call to NVIDIA's libraries fails in turn, in a process of its own, since a GPU that has
 * failed stays so. The work must give the right answer or an error, and hold no memory afterwards.
 */
#include "kernels/cuda/staging.h"
#include "tests/support/gpus.h"
#include "tests/support/parameters.h"

#include <sys/wait.h>
#include <unistd.h>

enum verdict { RIGHT, REFUSED, UNTOUCHED, WRONG, LEAKED };

static double train_a_little(gw_scope *scope, const char *other)
{
    gw_value *weight = gw_require_grad(scope, noise(scope, 1, GW_F32, GW_SHAPE(3, 4)));
    gw_value *rows = gw_embedding(scope, weight, IDS(scope, 2, 0, 2), NULL);
    gw_value *logits = gw_to_device(scope, gw_linear(scope, rows, weight, gw_nil(scope)), other);
    gw_backward(scope,
                gw_cross_entropy(scope, logits, gw_to_device(scope, IDS(scope, 0, 1, 2), "cpu")));
    gw_tensor *norm = (gw_tensor *)gw_norm(scope, gw_gradient(scope, weight), 2);
    if (!norm || !gw_is_gpu(norm->layout.device))
        return gw_as_float(scope, (gw_value *)norm);
    const gw_buffer *staged = gw_scope_own(scope, gw_gpu_stage(norm->buffer, &scope->error));
    return staged ? *(const float *)staged->bytes : NAN;
}

static enum verdict try_failing(gpu_double_control *control, long call, double expected)
{
    control->calls_until_failure = call;
    gw_scope *scope =
        gw_scope_begin(NULL, &GW_SCOPE_OPTIONS(.record_gradients = true, .device = "cuda:0"));
    double found = train_a_little(scope, "cuda:1");
    gw_status status = gw_scope_end(scope);
    bool has_failed = !control->calls_until_failure;
    control->calls_until_failure = 0;
    if (status == GW_OK ? !(fabs(found - expected) < 1e-5) : !strstr(gw_last_error(), "cuda:"))
        return WRONG;
    control->broken = 0; /* so that the figures can be read */
    for (int gpu = 0; gpu < 2; gpu++) {
        gw_gpu_at(gw_gpu_device(gpu))->has_failed = false;
        if (gpu_figure(gpu ? "cuda:1" : "cuda:0", "used_bytes") != 0)
            return LEAKED;
    }
    return status != GW_OK ? REFUSED : has_failed ? RIGHT : UNTOUCHED;
}

TEST(any_call_may_fail)
{
    gpu_double_control *control = require_double();
    gw_scope *step = begin_recording(scope);
    double expected = train_a_little(step, "cpu");
    assert_ok(gw_scope_end(step));
    int counts[LEAKED + 1] = {0};
    for (long call = 1; !counts[UNTOUCHED]; call++) {
        pid_t child = fork();
        if (!child)
            _exit((int)try_failing(control, call, expected));
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        if (!WIFEXITED(status) || WEXITSTATUS(status) > UNTOUCHED)
            fail_msg("with call %ld failing, the status is %#x", call, status);
        counts[WEXITSTATUS(status)]++;
    }
    assert_true(counts[REFUSED] > 50);
    assert_true(counts[RIGHT] > 0); /* it can do without pinned memory */
}

int main(void)
{
    enter_sandbox();
    setenv("GRADWIRE_THREADS", "1", true); /* a child has none of the others */
    if (!find_double()) {
        puts("skipped: only the double can be made to fail");
        return EXIT_SKIPPED;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_call_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
