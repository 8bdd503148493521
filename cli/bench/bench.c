#include "base/array.h"
#include "base/clock.h"
#include "cli/bench/crowd.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/process.h"
#include "cli/visit.h"
#include "proto/rpc/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_MS = 200 };

typedef struct session {
    const char *peer; /* NULL if the server is this command's own */
    int64_t milliseconds;
    bool prints_json;
    gw_node *node;
    const char *server;
    pid_t own_server;
} session;

/* This node is the job's first, so that no port need be guessed. */
static bool start_own_server(session *self)
{
    gw_ensure_key();
    self->node = gw_node_create(&GW_NODE_OPTIONS(.listen = "127.0.0.1:0", .servers = 1));
    self->server = "server0";
    const char *device = gw_variable("GRADWIRE_DEVICE");
    bool has_second_gpu = self->node && device && strcmp(device, "cuda") == 0 && gw_gpu_count() > 1;
    char *argv[] = {gw_own_executable(),
                    "serve",
                    "--join",
                    (char *)gw_node_address(self->node),
                    has_second_gpu ? "--device" : NULL,
                    "cuda:1",
                    NULL};
    if (self->node) {
        int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
        self->own_server = gw_spawn(argv, environ, nowhere, STDERR_FILENO);
        if (self->own_server < 0)
            gw_complain("cannot start a server: %s", strerror(errno));
        close(nowhere);
    }
    if (self->own_server < 0)
        return false;
    bool has_joined = gw_node_join(self->node) == GW_OK;
    if (!has_joined)
        gw_complain("%s", gw_last_error());
    return has_joined;
}

static void report(const session *self, const char *name, const gw_timing *timing)
{
    bool is_rate = timing->calls_per_second > 0;
    double figure = is_rate ? timing->calls_per_second : timing->median_us;
    const char *unit = is_rate ? "calls/s" : "us";
    if (self->prints_json)
        printf("{\"name\": \"%s\", \"median\": %.2f, \"unit\": \"%s\", \"p50_us\": %.2f, "
               "\"p99_us\": %.2f, \"repeats\": %" PRId64 "}\n",
               name, figure, unit, timing->median_us, timing->p99_us, timing->repeats);
    else
        printf("%s %.*f %s\n", name, is_rate ? 0 : 2, figure, unit);
    fflush(stdout);
}

static bool measure(const session *self, const char *name)
{
    gw_bench bench = {.node = self->node, .server = self->server};
    const gw_workload *workload = gw_workload_named(name, &bench.size);
    const char *device = gw_variable("GRADWIRE_DEVICE"); /* which a visitor's node ignores */
    gw_scope *scope = gw_scope_begin(self->node, &GW_SCOPE_OPTIONS(.device = device));
    bench.is_on_gpu = device && strcmp(device, "cpu") != 0;
    if (workload->prepare)
        workload->prepare(scope, &bench);
    gw_timing timing =
        strcmp(workload->name, GW_WORKERS_WORKLOAD) == 0
            ? gw_time_crowd(scope, &bench, self->peer ? self->peer : gw_node_address(self->node),
                            self->milliseconds)
            : gw_time_workload(scope, workload, &bench, gw_deadline_after(WARM_UP_MS),
                               self->milliseconds);
    gw_scope *tidying = gw_scope_begin(self->node, NULL); /* even after a failure */
    gw_bench_tidy(tidying, &bench);
    gw_scope_return(tidying, scope, NULL);
    bool worked = gw_scope_end(scope) == GW_OK;
    if (worked)
        report(self, name, &timing);
    else
        gw_complain("%s: %s", name, gw_last_error());
    return worked;
}

int gw_command_bench(int argc, char **argv)
{
    static char *usual[] = {"call",       "call-rate",    "echo-4k",       "echo-1m",
                            "echo-64m",   "rref",         "split-step",    "embed-step",
                            "dense-step", "allreduce-4k", "allreduce-100m"};
    session self = {.milliseconds = 1500};
    const char *link = NULL;
    const char *device = NULL;
    bool encrypt = false;
    const gw_flag flags[] = {
        {"link", "tcp|shm", "force a link, as GRADWIRE_LINK does", .text = &link},
        {"peer", "HOST:PORT", "a running `gradwire serve`, in place of one on this host",
         .text = &self.peer},
        {"json", NULL, "print a JSON object a line, with the 99th percentile",
         .is_set = &self.prints_json},
        {"ms", "N", "how long to measure each workload", .number = &self.milliseconds, .low = 1,
         .high = INT32_MAX},
        GW_DEVICE_FLAG(&device),
        GW_ENCRYPT_FLAG(&encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "[OPTION...] [WORKLOAD...]",
        .summary =
            "Measures calls to a server, and prints a line for each workload: name, median, unit.\n"
            "They are call, call-rate, echo-SIZE (such as 17, 4k or 64m), rref, split-step,\n"
            "embed-step, dense-step, allreduce-SIZE and workers-N.\n"
            "docs/performance.md says what each does.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    char **names = first < argc ? argv + first : usual;
    size_t count = first < argc ? (size_t)(argc - first) : GW_COUNT_OF(usual);
    for (size_t i = 0; i < count; i++) {
        if (!gw_workload_named(names[i], &(int64_t){0}))
            gw_misuse(argv[0], "there is no workload '%s'", names[i]);
    }
    if (link && strcmp(link, "tcp") != 0 && strcmp(link, "shm") != 0)
        gw_misuse(argv[0], "--link takes tcp or shm, not '%s'", link);
    /* In the environment, so that the other processes get them too. */
    setenv("GRADWIRE_THREADS", "1", false);
    gw_choose_device(argv[0], device);
    if (link)
        setenv("GRADWIRE_LINK", link, true);
    if (encrypt)
        setenv("GRADWIRE_ENCRYPT", "1", true);

    bool worked = self.peer ? (self.node = gw_visit(self.peer, false, &self.server)) != NULL
                            : start_own_server(&self);
    for (size_t i = 0; worked && i < count; i++)
        worked = measure(&self, names[i]);
    if (self.node)
        gw_node_close(self.node);
    if (self.own_server > 0) {
        if (!worked)
            kill(self.own_server, SIGKILL);
        waitpid(self.own_server, NULL, 0);
    }
    return worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
