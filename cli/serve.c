#include "base/thread.h"
#include "cli/bench/workloads.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/process.h"
#include "cli/watching.h"
#include "proto/rpc/environment.h"
#include "proto/rpc/placement.h"
#include "proto/store/membership.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

typedef struct stopper {
    gw_node *node;
    gw_keeper *keeper;
    int signals;
} stopper;

/* The first signal lets the keeper save, and a second does not wait for that. */
static void *stop_when_due(void *argument)
{
    const stopper *self = argument;
    struct pollfd ready[] = {{gw_keeper_ended(self->keeper), POLLIN, 0},
                             {self->signals, POLLIN, 0}};
    for (gw_time first = 0; !ready[0].revents;) {
        poll(ready, GW_COUNT_OF(ready), -1);
        if (!gw_take_signal(self->signals))
            continue;
        if (first && gw_now() > gw_later_by(first, GW_SAME_SIGNAL_MS))
            break;
        first = first ? first : gw_now();
        gw_keeper_ask_to_end(self->keeper, GW_END_ON_SIGNAL);
    }
    gw_membership_stop_waiting(self->node);
    return NULL;
}

static bool serve_until_stopped(gw_node *node, gw_keeper *keeper, bool announce)
{
    sigset_t signals = gw_stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    stopper stop = {node, keeper, signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    pthread_t thread;
    if (announce) {
        printf("%s is serving on %s\n", gw_node_name(node), gw_node_address(node));
        fflush(stdout);
    }
    if (!gw_keeper_start(keeper))
        return false;
    if (stop.signals < 0 || !gw_thread_start(&thread, stop_when_due, &stop)) {
        gw_complain("cannot wait for signals: %s", strerror(errno));
        return false;
    }
    bool is_sound = gw_node_wait(node) == GW_OK;
    if (!is_sound)
        gw_complain("%s", gw_last_error());
    bool is_done = is_sound && node->settings.outlasts_workers && gw_node_is_head(node) &&
                   !gw_has_lost_a_worker(node);
    gw_keeper_ask_to_end(keeper, is_done ? GW_END_WHEN_DONE : GW_END_AT_ONCE);
    pthread_join(thread, NULL);
    close(stop.signals);
    return is_sound;
}

static void set_text(const char *variable, const char *text)
{
    if (setenv(variable, text, true) == 0)
        return;
    gw_complain("cannot set %s: %s", variable, strerror(errno));
    exit(EXIT_FAILURE);
}

static void set_number(const char *variable, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%d", (int)number);
    set_text(variable, text);
}

/* Under a cluster's launcher. It returns only in the processes that are to serve, with whether this
 * is the first of them. */
static bool run_program_unless_serving(const char *command, char **program, int64_t servers,
                                       const gw_node_options *options)
{
    gw_placement placement;
    gw_error error = {0};
    if (!gw_placement_read(&placement, &error))
        gw_misuse(command, "%s", error.text);
    if (!placement.launcher || gw_variable("GRADWIRE_JOIN"))
        gw_misuse(command, "a program is for a job that srun, mpirun, torchrun or Kubernetes "
                           "starts, with no GRADWIRE_JOIN; on one host, use gradwire run");
    if (servers >= placement.size)
        gw_misuse(command,
                  "%s started %d processes, which leaves none for the program beside --servers %d",
                  placement.launcher, placement.size, (int)servers);
    set_number("GRADWIRE_SERVERS", servers);
    if (options->encrypt)
        set_number("GRADWIRE_ENCRYPT", 1);
    if (options->store)
        set_text("GRADWIRE_STORE", options->store);
    if (placement.index < servers)
        return placement.index == 0;
    set_number("GRADWIRE_RANK", placement.index - servers);
    set_number("GRADWIRE_WORKERS", placement.size - servers);
    execvp(program[0], program);
    gw_complain("cannot run '%s': %s", program[0], strerror(errno));
    exit(EXIT_FAILURE);
}

int gw_command_serve(int argc, char **argv)
{
    gw_node_options options = GW_NODE_OPTIONS(.role = GW_ROLE_SERVER);
    int64_t memory_mib = 0;
    int64_t servers = 1;
    int64_t replicas = 0;
    const char *device = NULL;
    gw_keeping keeping = GW_USUAL_KEEPING;
    gw_watching watching = {0};
    const gw_flag flags[] = {
        {"listen", "HOST:PORT", "where to listen; port 0 takes a free one",
         .text = &options.listen},
        {"join", "HOST:PORT", "any member of the job; without it, this server starts one",
         .text = &options.join},
        {"store", "URI",
         "etcd://HOST:PORT: find or start the job there, so that it outlives any server",
         .text = &options.store},
        GW_REPLICAS_FLAG(&replicas),
        {"advertise", "HOST:PORT", "where others should dial, if not where it listens",
         .text = &options.advertise},
        {"name", "NAME", "in place of server0, server1 and so on", .text = &options.name},
        {"memory-mib", "N", "the most for parameters, in place of 3/4 of what there is",
         .number = &memory_mib, .low = 1, .high = INT64_MAX >> 20},
        GW_DEVICE_FLAG(&device),
        GW_KEEPING_FLAGS(keeping),
        {"servers", "N", "how many processes serve beside PROGRAM, or how many --restore waits for",
         .number = &servers, .low = 1, .high = GW_MOST_NODES},
        GW_WATCHING_FLAGS(watching),
        GW_ENCRYPT_FLAG(&options.encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "--listen HOST:PORT [--join HOST:PORT] [--store URI] [OPTION...]\n"
                    "       gradwire serve [--servers N] [OPTION...] -- PROGRAM [ARGUMENT...]",
        .summary =
            "Keeps parameters and runs ops for workers that come and go, until it is stopped.\n"
            "Workers find the job through GRADWIRE_JOIN=HOST:PORT, and need the same key.\n"
            "With a program, it is for srun, mpirun, torchrun or Kubernetes to start many times:\n"
            "the first N processes serve until the rest, which run the program, are done.",
        .stops_at_first_word = true,
        .flags = flags,
    };
    int first_word = gw_parse_flags(argc, argv, &usage);
    bool is_placed_by_flags = options.listen || options.join;
    bool has_program = first_word < argc;
    if (has_program && (is_placed_by_flags || options.name || options.advertise))
        gw_misuse(argv[0],
                  "'%s' is not an option, and a program cannot go with --listen, --join, "
                  "--advertise or --name",
                  argv[first_word]);
    is_placed_by_flags |= options.store && !has_program;
    const char *role = getenv("GRADWIRE_ROLE");
    if (!is_placed_by_flags && !has_program && !(role && strcmp(role, "server") == 0))
        gw_misuse(argv[0], "say where to listen, such as --listen 127.0.0.1:7100");

    gw_watching_apply(argv[0], &watching);
    gw_choose_device(argv[0], device);
    if (has_program && !run_program_unless_serving(argv[0], argv + first_word, servers, &options)) {
        keeping = (gw_keeping)GW_USUAL_KEEPING; /* the first does these for the whole job */
        watching = (gw_watching){0};
    }
    gw_watching_configure(&watching, &options);
    options.replicas = (int)replicas;
    options.memory_bytes = memory_mib << 20;
    signal(SIGPIPE, SIG_IGN); /* a closed log is no reason to lose the parameters */
    gw_node *node = gw_node_create(&options);
    gw_offer_bench_functions(node);
    gw_keeper *keeper = gw_keeper_create(node, &keeping, servers);
    bool is_sound = keeper && gw_node_join(node) == GW_OK;
    if (keeper && !is_sound)
        gw_complain("%s", gw_last_error());
    gw_scope *watched = is_sound ? gw_watching_start(&watching, node) : NULL;
    is_sound = watched && serve_until_stopped(node, keeper, is_placed_by_flags || has_program);
    gw_scope_end(watched);
    if (node && gw_node_close(node) != GW_OK) {
        gw_complain("%s", gw_last_error());
        is_sound = false;
    }
    return gw_keeper_close(keeper) && is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
