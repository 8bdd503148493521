#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef enum demo { FASHION_MNIST, WORD2VEC, DATA_PARALLEL, DEMOS } demo;

static const struct {
    const char *name;
    char *command;
    int64_t servers, epochs;
} demos[DEMOS] = {{"fashion-mnist", GW_FASHION_MNIST_COMMAND, 2, 6},
                  {"word2vec", GW_WORD2VEC_COMMAND, 2, 1},
                  {"data-parallel", GW_DATA_PARALLEL_COMMAND, 0, 6}};

static demo demo_named(const char *command, const char *name)
{
    for (demo each = 0; each < DEMOS; each++) {
        if (strcmp(name, demos[each].name) == 0)
            return each;
    }
    gw_misuse(command, "there is no demo '%s'; there are fashion-mnist, word2vec and data-parallel",
              name);
}

int gw_command_demo(int argc, char **argv)
{
    gw_job job = {
        .servers = -1, .workers = 2, .first_worker_speaks = true, .keeping = GW_USUAL_KEEPING};
    int64_t seed = 1;
    int64_t epochs = 0;
    const char *data = NULL;
    const char *wordnet = NULL;
    const char *compression = NULL;
    const char *state = NULL;
    const gw_flag flags[] = {
        {"servers", "N", "how many servers (default 2, or 0)", .number = &job.servers,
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
        {"compress", "TYPE", "f16 or bf16, for data-parallel's gradients", .text = &compression},
        {"state", "FILE", "data-parallel writes it after each epoch, and resumes from it",
         .text = &state},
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
        .synopsis = "[fashion-mnist|word2vec|data-parallel] [OPTION...]",
        .summary =
            "fashion-mnist trains a 784-256-128-100-10 network. The first two layers run on the\n"
            "servers, and the workers fetch the others. Its data is the package "
            "dataset-fashion-mnist.\n"
            "word2vec trains word vectors, in two tables on the servers. Its text is the package\n"
            "dict-gcide, and it is scored against wordnet-base.\n"
            "data-parallel trains the first network by allreduce, and needs no servers.\n"
            "Data may be gzipped.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    demo chosen = first < argc ? demo_named(argv[0], argv[first]) : FASHION_MNIST;
    if (first + 1 < argc)
        gw_misuse(argv[0], "one demo runs at a time, so '%s' is a word too many", argv[first + 1]);
    if (wordnet && chosen != WORD2VEC)
        gw_misuse(argv[0], "--wordnet is for word2vec");
    if ((compression || state) && chosen != DATA_PARALLEL)
        gw_misuse(argv[0], "--compress and --state are for data-parallel");
    if ((job.keeping.folder || job.keeping.restore) && chosen == DATA_PARALLEL)
        gw_misuse(argv[0], "data-parallel keeps nothing on servers, so it saves with --state FILE");
    if (compression && strcmp(compression, "f16") != 0 && strcmp(compression, "bf16") != 0)
        gw_misuse(argv[0], "--compress takes f16 or bf16, not '%s'", compression);
    if (!job.servers && chosen != DATA_PARALLEL)
        gw_misuse(argv[0], "%s needs --servers 1 or more", demos[chosen].name);
    job.servers = job.servers < 0 ? demos[chosen].servers : job.servers;
    job.has_custom_servers = chosen == FASHION_MNIST;
    epochs = epochs ? epochs : demos[chosen].epochs;
    const char *own_option = wordnet ? wordnet : compression;
    own_option = own_option || !state ? own_option : "f32";

    char seed_text[24];
    char epochs_text[24];
    snprintf(seed_text, sizeof seed_text, "%" PRId64, seed);
    snprintf(epochs_text, sizeof epochs_text, "%" PRId64, epochs);
    job.program = (char *[]){gw_own_executable(),
                             demos[chosen].command,
                             seed_text,
                             epochs_text,
                             (char *)(data || !own_option ? data : ""),
                             (char *)own_option,
                             (char *)state,
                             NULL};
    gw_watching_apply(argv[0], &job.watching);
    if (job.watching.trace_file) /* now, so that the score stays the last line */
        printf("the trace goes to %s, which `gradwire trace` explains\n", job.watching.trace_file);
    return gw_job_run(argv[0], &job);
}
