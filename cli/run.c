#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"

int gw_command_run(int argc, char **argv)
{
    gw_job job = {.servers = 1, .workers = 1, .keeping = GW_USUAL_KEEPING};
    const gw_flag flags[] = {
        {"servers", "N", "how many servers to start", .number = &job.servers,
         .high = GW_MOST_PROCESSES},
        {"workers", "M", "how many copies of PROGRAM to start", .number = &job.workers, .low = 1,
         .high = GW_MOST_PROCESSES},
        {"custom-servers", NULL, "run PROGRAM as the servers too, so they have its functions",
         .is_set = &job.has_custom_servers},
        GW_DEVICE_FLAGS(job),
        GW_REPLICAS_FLAG(&job.replicas),
        GW_RESTARTS_FLAG(job),
        GW_LISTEN_FLAG(job),
        GW_KEEPING_FLAGS(job.keeping),
        GW_WATCHING_FLAGS(job.watching),
        GW_TENSORBOARD_FLAG(job.watching),
        GW_ENCRYPT_FLAG(&job.encrypts),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "[OPTION...] -- PROGRAM [ARGUMENT...]",
        .summary =
            "Starts servers and workers on this host, and ends them all when the last worker\n"
            "is done, or anything fails that is neither restarted nor replicated. The exit status\n"
            "is that of the first such failure.",
        .stops_at_first_word = true,
        .flags = flags,
    };
    int first_word = gw_parse_flags(argc, argv, &usage);
    if (first_word == argc)
        gw_misuse(argv[0], "no program was given to run");
    gw_watching_apply(argv[0], &job.watching);
    job.program = argv + first_word;
    return gw_job_run(argv[0], &job);
}
