/* planted WHERE MILLISECONDS STEPS: trains through server0, server1 and server2, each calling the
 * next, with a delay in every step. Run it with `gradwire run --servers 3 --custom-servers`. WHERE
 * is
 *
 *   op         in the backward step of server2's op
 *   queue      all of server2's threads are taken when its forward call comes
 *   room       a call to it must wait for room in its budget
 *   rounds, barrier, allreduce, alone
 *              in worker1's own code, and the workers meet in that way, or not at all
 *   cold       as barrier, and worker0's first step takes four times as long as that
 *   none
 *
 * Worker0 prints its median step. The names are meant to trouble whatever shows them. */
#include "tests/support/planted.h"
#include "base/clock.h"
#include "base/thread.h"

#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 8, STAGES = 3, LARGE = 1 << 18 };

static const char *where;
static int64_t delay_ms;

static bool is(const char *place)
{
    return strcmp(where, place) == 0;
}

static void delay(void)
{
    struct timespec pause = gw_timespec(delay_ms * GW_MILLISECOND);
    nanosleep(&pause, NULL);
}

static gw_value *nap(gw_scope *scope, gw_args args, void *unused)
{
    (void)scope, (void)args, (void)unused;
    delay();
    return NULL;
}

static gw_value *pass_on(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)saved, (void)unused;
    return gw_clone(scope, gw_arg(scope, args, 0));
}

static gw_value *pass_back(gw_scope *scope, gw_value *saved, gw_value *gradient, void *unused)
{
    (void)saved, (void)unused;
    if (is("op"))
        delay();
    return gw_list(scope, GW_ARGS(gradient));
}

/* (x, the weights of all stages) */
static gw_value *stage(gw_scope *scope, gw_args args, void *node)
{
    int rank = gw_node_rank(node);
    gw_value *all = gw_arg(scope, args, 1);
    gw_value *weights = gw_fetch(scope, gw_arg(scope, gw_items(scope, all), (size_t)rank));
    gw_value *x = gw_tanh(scope, gw_matmul(scope, gw_arg(scope, args, 0), weights));
    if (rank + 1 == STAGES)
        return gw_apply(scope,
                        &GW_CUSTOM_OP(.name = ODD_OP, .forward = pass_on, .backward = pass_back),
                        GW_ARGS(x));
    return gw_call(scope, gw_peer_at(scope, GW_ROLE_SERVER, rank + 1)->name, "stage",
                   GW_ARGS(x, all));
}

/* The ping is answered once all before it have come. */
static void crowd_last_server(gw_scope *scope)
{
    int threads = 2 * gw_core_count() > 16 ? 2 * gw_core_count() : 16;
    for (int i = 0; i < (is("queue") ? threads : 2); i++)
        gw_send(scope, "server2", "nap",
                GW_ARGS(is("room") ? gw_zeros(scope, GW_F32, GW_SHAPE(2 * LARGE)) : gw_nil(scope)));
    gw_call(scope, "server2", "gw.ping", GW_NO_ARGS);
}

static void take_step(gw_scope *step, gw_value *weights, gw_optimizer *sgd, gw_group *group)
{
    gw_scope *loading = gw_scope_nest(step, &GW_SCOPE_OPTIONS(.label = ODD_LABEL));
    static bool is_warm;
    bool has_barrier = is("barrier") || is("cold");
    if (gw_group_rank(group) == 1 &&
        (is("rounds") || has_barrier || is("allreduce") || is("alone")))
        delay();
    for (int i = 0; i < 4 && is("cold") && gw_group_rank(group) == 0 && !is_warm; i++)
        delay();
    is_warm = true;
    gw_value *x = gw_scope_return(loading, step, gw_ones(loading, GW_F32, GW_SHAPE(2, WIDTH)));
    if (is("queue") || is("room"))
        crowd_last_server(step);
    gw_backward(step, gw_sum(step, gw_call(step, "server0", "stage", GW_ARGS(x, weights))));
    if (is("allreduce"))
        gw_wait(step, gw_group_all_reduce_async(step, group, gw_ones(step, GW_F32, GW_SHAPE(LARGE)),
                                                GW_REDUCE_SUM));
    gw_optimizer_step(step, sgd);
    if (has_barrier)
        gw_barrier(step, gw_nil(step));
}

static int ascending(const void *a, const void *b)
{
    return (*(const gw_time *)a > *(const gw_time *)b) -
           (*(const gw_time *)a < *(const gw_time *)b);
}

static gw_status work(gw_node *node, size_t steps)
{
    static const char *const names[STAGES] = {"first", "second", ODD_PARAMETER};
    gw_scope *scope = gw_scope_begin(node, NULL);
    gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD());
    gw_value *weights[STAGES];
    for (int i = 0; i < STAGES; i++)
        weights[i] = gw_parameter(
            scope, names[i],
            &GW_PARAMETER_OPTIONS(.init = gw_eye(scope, GW_F32, WIDTH, WIDTH), .optimizer = sgd,
                                  .server = gw_peer_at(scope, GW_ROLE_SERVER, i)->name,
                                  .consistency = is("rounds") ? GW_SYNCHRONOUS : GW_ASYNCHRONOUS));
    gw_group *group = gw_group_create(scope, gw_nil(scope));
    gw_time *times = calloc(steps, sizeof *times);
    for (size_t i = 0; times && i < steps && gw_scope_status(scope) == GW_OK; i++) {
        gw_time began = gw_now();
        gw_scope *step = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true));
        take_step(step, gw_list(step, (gw_args){STAGES, weights}), sgd, group);
        gw_scope_return(step, scope, NULL);
        times[i] = gw_now() - began;
        gw_record_scalar(scope, ODD_LABEL, (int64_t)i << 33, (double)i / 4);
    }
    if (times && !gw_node_rank(node)) {
        qsort(times, steps, sizeof *times, ascending);
        size_t middle = (steps - 1) / 2;
        printf("median step %f\n", (double)times[middle] / GW_MILLISECOND);
    }
    free(times);
    gw_leave_rounds(scope, gw_list(scope, (gw_args){STAGES, weights}));
    gw_barrier(scope, gw_nil(scope));
    return gw_scope_end(scope);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return EXIT_FAILURE;
    where = argv[1];
    delay_ms = strtoll(argv[2], NULL, 10);
    gw_node *node =
        gw_node_create(&GW_NODE_OPTIONS(.budget_bytes = is("room") ? 1 << 18 : 64 << 20));
    gw_register(node, "stage", stage, node);
    gw_register(node, "nap", nap, NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = gw_node_role(node) == GW_ROLE_SERVER ? gw_node_wait(node)
                                                      : work(node, strtoull(argv[3], NULL, 10));
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    return gw_node_close(node) == GW_OK && status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
