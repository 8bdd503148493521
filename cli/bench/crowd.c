#include "cli/bench/crowd.h"

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/process.h"
#include "cli/visit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_MS = 300, START_UP_MS = 25 };

/* (address, server, start, milliseconds). It writes its timing to standard output, as it lies. */
int gw_command_bench_worker(int argc, char **argv)
{
    const char *host;
    gw_bench bench = {.node = argc == 5 ? gw_visit(argv[1], false, &host) : NULL};
    if (!bench.node)
        return EXIT_FAILURE;
    bench.server = argv[2];
    int64_t start = strtoll(argv[3], NULL, 10);
    gw_scope *scope = gw_scope_begin(bench.node, NULL);
    /* Those that are ready early would slow the start of the rest. */
    int64_t early_ms = gw_milliseconds_until(start) - WARM_UP_MS / 2;
    usleep(early_ms > 0 ? (useconds_t)early_ms * 1000 : 0);
    gw_timing timing = gw_time_workload(scope, gw_workload_named("call", NULL), &bench, start,
                                        strtoll(argv[4], NULL, 10));
    bool worked = gw_scope_end(scope) == GW_OK;
    if (!worked)
        gw_complain("%s", gw_last_error());
    gw_node_close(bench.node);
    return worked && write(STDOUT_FILENO, &timing, sizeof timing) > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

gw_timing gw_time_crowd(gw_scope *scope, const gw_bench *bench, const char *address,
                        int64_t milliseconds)
{
    pid_t workers[GW_MOST_PROCESSES];
    int reports[2] = {-1, -1};
    if (bench->size > GW_MOST_PROCESSES)
        gw_fail(scope, GW_ERR_LIMIT, "there can be at most %d workers", GW_MOST_PROCESSES);
    else if (pipe2(reports, O_CLOEXEC) != 0)
        gw_fail(scope, GW_ERR_IO, "cannot start the workers: %s", strerror(errno));
    if (gw_scope_status(scope) != GW_OK)
        return (gw_timing){0};
    char start[24];
    char duration[24];
    snprintf(start, sizeof start, "%" PRId64,
             gw_deadline_after(WARM_UP_MS + START_UP_MS * bench->size));
    snprintf(duration, sizeof duration, "%" PRId64, milliseconds);
    char *argv[] = {gw_own_executable(),
                    GW_BENCH_WORKER_COMMAND,
                    (char *)address,
                    (char *)bench->server,
                    start,
                    duration,
                    NULL};
    for (int64_t i = 0; i < bench->size; i++)
        workers[i] = gw_spawn(argv, environ, reports[1], STDERR_FILENO);
    close(reports[1]);

    gw_timing all = {0};
    int64_t finished = 0;
    for (gw_timing one; read(reports[0], &one, sizeof one) == sizeof one; finished++) {
        all.repeats += one.repeats;
        all.median_us += one.median_us / (double)bench->size;
        all.p99_us = fmax(all.p99_us, one.p99_us);
    }
    close(reports[0]);
    for (int64_t i = 0; i < bench->size; i++) {
        if (workers[i] > 0)
            waitpid(workers[i], NULL, 0);
    }
    if (finished < bench->size)
        gw_fail(scope, GW_ERR_FAILED, "%" PRId64 " of the workers failed", bench->size - finished);
    all.calls_per_second = (double)all.repeats * 1e3 / (double)milliseconds;
    return all;
}
