#include "base/thread.h"
#include "cli/bench/workloads.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/process.h"
#include "proto/store/membership.h"

#include <signal.h>
#include <stdio.h>

typedef struct stopper {
    gw_node *node;
    sigset_t signals;
} stopper;

static void *stop_on_signal(void *argument)
{
    stopper *self = argument;
    int received;
    sigwait(&self->signals, &received);
    gw_membership_stop_waiting(self->node);
    return NULL;
}

static gw_status serve_until_stopped(gw_node *node, bool announce)
{
    stopper stop = {node, gw_stop_signals()};
    pthread_t thread;
    pthread_sigmask(SIG_BLOCK, &stop.signals, NULL);
    bool has_thread = gw_thread_start(&thread, stop_on_signal, &stop);
    if (!has_thread)
        pthread_sigmask(SIG_UNBLOCK, &stop.signals, NULL);
    if (announce) {
        printf("%s is serving on %s\n", gw_node_name(node), gw_node_address(node));
        fflush(stdout);
    }
    gw_status status = gw_node_wait(node);
    if (has_thread) {
        pthread_kill(thread, SIGINT);
        pthread_join(thread, NULL);
    }
    return status;
}

int gw_command_serve(int argc, char **argv)
{
    gw_node_options options = GW_NODE_OPTIONS(.role = GW_ROLE_SERVER);
    int64_t memory_mib = 0;
    const gw_flag flags[] = {
        {"listen", "HOST:PORT", "where to listen; port 0 takes a free one",
         .text = &options.listen},
        {"join", "HOST:PORT", "any member of the job; without it, this server starts one",
         .text = &options.join},
        {"advertise", "HOST:PORT", "where others should dial, if not where it listens",
         .text = &options.advertise},
        {"name", "NAME", "in place of server0, server1 and so on", .text = &options.name},
        {"memory-mib", "N", "the most for parameters, in place of 3/4 of what there is",
         .number = &memory_mib, .low = 1, .high = INT64_MAX >> 20},
        {"trace", "FILE", "on the first server: write a Chrome trace of the whole job",
         .text = &options.trace_file},
        GW_ENCRYPT_FLAG(&options.encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "--listen HOST:PORT [--join HOST:PORT] [OPTION...]",
        .summary =
            "Keeps parameters and runs ops for workers that come and go, until it is stopped.\n"
            "Workers find the job through GRADWIRE_JOIN=HOST:PORT, and need the same key.",
        .flags = flags,
    };
    int first_word = gw_parse_flags(argc, argv, &usage);
    if (first_word < argc)
        gw_misuse(argv[0], "'%s' is not an option", argv[first_word]);
    bool is_placed_by_flags = options.listen || options.join;
    const char *role = getenv("GRADWIRE_ROLE");
    if (!is_placed_by_flags && !(role && strcmp(role, "server") == 0))
        gw_misuse(argv[0], "say where to listen, such as --listen 127.0.0.1:7100");

    options.memory_bytes = memory_mib << 20;
    signal(SIGPIPE, SIG_IGN); /* a closed log is no reason to lose the parameters */
    gw_node *node = gw_node_create(&options);
    gw_offer_bench_functions(node);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = serve_until_stopped(node, is_placed_by_flags);
    if (status != GW_OK)
        gw_complain("%s", gw_last_error());
    if (node && gw_node_close(node) != GW_OK) {
        gw_complain("%s", gw_last_error());
        return EXIT_FAILURE;
    }
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
