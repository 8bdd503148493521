#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int gw_command_demo(int argc, char **argv)
{
    gw_job job = {
        .servers = 2, .workers = 2, .has_custom_servers = true, .first_worker_speaks = true};
    int64_t seed = 1;
    int64_t epochs = 6;
    const char *data = NULL;
    const gw_flag flags[] = {
        {"servers", "N", "how many servers", .number = &job.servers, .low = 1,
         .high = GW_MOST_PROCESSES},
        {"workers", "M", "how many workers", .number = &job.workers, .low = 1,
         .high = GW_MOST_PROCESSES},
        {"seed", "S", "for the first weights and the order of the images", .number = &seed,
         .high = INT64_MAX},
        {"epochs", "E", "passes over the data, by all workers together", .number = &epochs,
         .low = 1, .high = 1000000},
        {"data", "PLACE", "a folder or URL with the four IDX files, gzipped or not", .text = &data},
        {"trace", "FILE", "write a Chrome trace of the whole job", .text = &job.trace_file},
        GW_ENCRYPT_FLAG(&job.encrypts),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "[fashion-mnist] [OPTION...]",
        .summary =
            "Trains a 784-256-128-100-10 network on Fashion-MNIST. The first two layers run on\n"
            "the servers, and the workers fetch the others. The data is that of the package\n"
            "dataset-fashion-mnist, unless --data says otherwise.",
        .flags = flags,
    };
    for (int first = gw_parse_flags(argc, argv, &usage), i = first; i < argc; i++) {
        if (i > first || strcmp(argv[i], "fashion-mnist") != 0)
            gw_misuse(argv[0], "there is no demo '%s'; there is fashion-mnist", argv[i]);
    }

    char seed_text[24];
    char epochs_text[24];
    snprintf(seed_text, sizeof seed_text, "%" PRId64, seed);
    snprintf(epochs_text, sizeof epochs_text, "%" PRId64, epochs);
    job.program = (char *[]){
        gw_own_executable(), GW_FASHION_MNIST_COMMAND, seed_text, epochs_text, (char *)data, NULL};
    if (job.trace_file) /* now, so that the accuracy stays the last line */
        printf("the trace goes to %s; open it at https://ui.perfetto.dev\n", job.trace_file);
    return gw_job_run(&job);
}
