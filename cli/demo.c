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
        .servers = 2, .workers = 2, .first_worker_speaks = true, .keeping = GW_USUAL_KEEPING};
    int64_t seed = 1;
    int64_t epochs = 0;
    const char *data = NULL;
    const char *wordnet = NULL;
    const gw_flag flags[] = {
        {"servers", "N", "how many servers", .number = &job.servers, .low = 1,
         .high = GW_MOST_PROCESSES},
        {"workers", "M", "how many workers", .number = &job.workers, .low = 1,
         .high = GW_MOST_PROCESSES},
        {"seed", "S", "for the first weights and the order of the data", .number = &seed,
         .high = INT64_MAX},
        {"epochs", "E", "passes over the data, by all workers together (default 6, or 1)",
         .number = &epochs, .low = 1, .high = 1000000},
        {"data", "PLACE", "a path or URL: the folder of the four IDX files, or any text",
         .text = &data},
        {"wordnet", "FOLDER", "WordNet's data files, for word2vec's score", .text = &wordnet},
        GW_KEEPING_FLAGS(job.keeping),
        {"trace", "FILE", "write a Chrome trace of the whole job", .text = &job.trace_file},
        GW_ENCRYPT_FLAG(&job.encrypts),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "[fashion-mnist|word2vec] [OPTION...]",
        .summary =
            "fashion-mnist trains a 784-256-128-100-10 network. The first two layers run on the\n"
            "servers, and the workers fetch the others. Its data is the package "
            "dataset-fashion-mnist.\n"
            "word2vec trains word vectors, in two tables on the servers. Its text is the package\n"
            "dict-gcide, and it is scored against wordnet-base. Data may be gzipped.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    bool is_word2vec = first < argc && strcmp(argv[first], "word2vec") == 0;
    for (int i = first + is_word2vec; i < argc; i++) {
        if (i > first || strcmp(argv[i], "fashion-mnist") != 0)
            gw_misuse(argv[0], "there is no demo '%s'; there are fashion-mnist and word2vec",
                      argv[i]);
    }
    if (wordnet && !is_word2vec)
        gw_misuse(argv[0], "--wordnet is for word2vec");
    job.has_custom_servers = !is_word2vec;
    epochs = epochs ? epochs : is_word2vec ? 1 : 6;

    char seed_text[24];
    char epochs_text[24];
    snprintf(seed_text, sizeof seed_text, "%" PRId64, seed);
    snprintf(epochs_text, sizeof epochs_text, "%" PRId64, epochs);
    job.program = (char *[]){gw_own_executable(),
                             is_word2vec ? GW_WORD2VEC_COMMAND : GW_FASHION_MNIST_COMMAND,
                             seed_text,
                             epochs_text,
                             (char *)(data || !wordnet ? data : ""),
                             (char *)wordnet,
                             NULL};
    if (job.trace_file) /* now, so that the score stays the last line */
        printf("the trace goes to %s; open it at https://ui.perfetto.dev\n", job.trace_file);
    return gw_job_run(&job);
}
