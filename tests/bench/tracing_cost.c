/* tracing_cost HOST:PORT [WORKLOAD [ROUNDS]]: what tracing the whole job adds to a workload of
 * `gradwire bench`, against a running `gradwire serve`. Stretches with and without it take turns,
 * so that both meet the same machine, and a third without it shows the noise. It prints the median
 * over the rounds of the ratio of mean times. Means, since spans are delivered in bursts. */
#include "base/clock.h"
#include "cli/bench/workloads.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STRETCH_MS = 250, WARM_UP_MS = 30, MOST_ROUNDS = 1000 };
enum { PLAIN, TRACED, CONTROL, KINDS };

static double mean_time(gw_scope *scope, const gw_workload *workload, gw_bench *bench, int64_t ms)
{
    gw_time began = gw_now();
    int repeats = 0;
    for (; gw_now() < began + ms * GW_MILLISECOND && gw_scope_status(scope) == GW_OK; repeats++) {
        gw_scope *repeat = gw_scope_nest(scope, NULL);
        workload->repeat(repeat, bench);
        gw_scope_return(repeat, scope, NULL);
    }
    return (double)(gw_now() - began) / repeats;
}

static double time_stretch(gw_scope *scope, const gw_workload *workload, gw_bench *bench, int kind)
{
    gw_scope *stretch = gw_scope_nest(scope, NULL);
    if (kind == TRACED)
        gw_trace(stretch, "tracing_cost.json", &GW_TRACE_OPTIONS(.whole_job = true));
    mean_time(stretch, workload, bench, WARM_UP_MS);
    double time = mean_time(stretch, workload, bench, STRETCH_MS);
    gw_scope_return(stretch, scope, NULL);
    return time;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* With the range that the true median is in, 19 times out of 20. */
static void print_median(const char *title, double *numbers, size_t count)
{
    size_t reach = (size_t)fmin(ceil(0.98 * sqrt((double)count)), floor((double)(count - 1) / 2));
    qsort(numbers, count, sizeof *numbers, ascending);
    printf("%-16s %.3f  (%.3f to %.3f)\n", title, numbers[count / 2], numbers[count / 2 - reach],
           numbers[count / 2 + reach]);
}

int main(int argc, char **argv)
{
    static double ratios[KINDS][MOST_ROUNDS];
    gw_bench bench = {.server = "server0"};
    const gw_workload *workload = gw_workload_named(argc > 2 ? argv[2] : "split-step", &bench.size);
    size_t rounds = argc > 3 ? strtoul(argv[3], NULL, 10) : 201;
    if (argc < 2 || !workload || !rounds || rounds > MOST_ROUNDS)
        return EXIT_FAILURE;
    bench.node = gw_node_create(&GW_NODE_OPTIONS(.join = argv[1]));
    gw_node_join(bench.node);
    gw_scope *scope = gw_scope_begin(bench.node, NULL);
    if (workload->prepare)
        workload->prepare(scope, &bench);
    time_stretch(scope, workload, &bench, PLAIN);
    for (size_t round = 0; round < rounds; round++) {
        double times[KINDS];
        for (size_t i = 0; i < KINDS; i++)
            times[(round + i) % KINDS] =
                time_stretch(scope, workload, &bench, (int)((round + i) % KINDS));
        ratios[PLAIN][round] = times[PLAIN] / GW_MICROSECOND;
        ratios[TRACED][round] = times[TRACED] / times[PLAIN];
        ratios[CONTROL][round] = times[CONTROL] / times[PLAIN];
    }
    gw_bench_tidy(scope, &bench);
    gw_status status = gw_scope_end(scope);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    print_median("untraced, us", ratios[PLAIN], rounds);
    print_median("traced, ratio", ratios[TRACED], rounds);
    print_median("control, ratio", ratios[CONTROL], rounds);
    remove("tracing_cost.json");
    return gw_node_close(bench.node) == GW_OK && status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
