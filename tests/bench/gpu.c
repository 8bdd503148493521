/* gpu_speed SIDE WEIGHTS: times square matrix products and Adam on this process's GPU, for gpu.py.
 * It prints a line for each, as `gradwire bench` does. */
#include "base/clock.h"

#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 7, REPEATS = 10 };

typedef gw_value *work(gw_scope *scope, gw_value *a, gw_value *b);

static gw_value *push(gw_scope *scope, gw_value *parameter, gw_value *gradient)
{
    gw_push(scope, parameter, gradient);
    return NULL;
}

static int ascending(const void *a, const void *b)
{
    return (*(const gw_time *)a > *(const gw_time *)b) -
           (*(const gw_time *)a < *(const gw_time *)b);
}

static void measure(gw_scope *scope, const char *name, work *run, gw_value *a, gw_value *b)
{
    gw_time times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        gw_gpu_wait(scope, NULL);
        gw_time start = gw_now();
        for (int i = 0; i < REPEATS; i++) {
            gw_scope *repeat = gw_scope_nest(scope, NULL);
            run(repeat, a, b);
            gw_scope_return(repeat, scope, NULL);
        }
        gw_gpu_wait(scope, NULL);
        times[round] = gw_now() - start;
    }
    qsort(times, ROUNDS, sizeof *times, ascending);
    gw_time median = times[ROUNDS / 2];
    if (gw_scope_status(scope) == GW_OK)
        printf("%s %.2f us\n", name, (double)median / REPEATS / GW_MICROSECOND);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: gpu_speed SIDE WEIGHTS\n", stderr);
        return 2;
    }
    int64_t side = strtoll(argv[1], NULL, 10);
    gw_node *node = gw_node_create(
        &GW_NODE_OPTIONS(.name = "bench", .listen = "127.0.0.1:0", .device = "cuda"));
    gw_status joined = gw_node_join(node);
    gw_scope *scope = gw_scope_begin(node, NULL);
    if (joined != GW_OK)
        gw_fail(scope, joined, "%s", gw_last_error());
    gw_generator *random = gw_generator_create(scope, 1);
    gw_value *x = gw_randn(scope, random, GW_F32, GW_SHAPE(side, side));
    gw_value *narrow = gw_cast(scope, x, GW_BF16);
    measure(scope, "matmul-f32", gw_matmul, x, x);
    measure(scope, "matmul-bf16", gw_matmul, narrow, narrow);
    gw_gpu_allow_tf32(scope, NULL, true);
    measure(scope, "matmul-tf32", gw_matmul, x, x);

    gw_value *gradient = gw_randn(scope, random, GW_F32, GW_SHAPE(strtoll(argv[2], NULL, 10)));
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM());
    measure(
        scope, "adam", push,
        gw_parameter(scope, "w",
                     &GW_PARAMETER_OPTIONS(.init = gradient, .optimizer = adam, .server = "bench")),
        gradient);
    gw_status status = gw_scope_end(scope);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
