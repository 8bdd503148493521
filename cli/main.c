#include "base/array.h"
#include "cli/commands.h"
#include "cli/flags.h"

#include <gradwire/common.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL if it is not for people to run */
} commands[] = {
    {"demo", gw_command_demo, "train an example model across servers and workers"},
    {"run", gw_command_run, "start a job on this host: servers, and your program as workers"},
    {"serve", gw_command_serve, "run a long-lived parameter server"},
    {"status", gw_command_status, "show a running job, or who in it is waiting for whom"},
    {"trace", gw_command_trace, "say why steps are slow, from a trace or a running job"},
    {"set", gw_command_set, "change a hyperparameter of a running job"},
    {"drain", gw_command_drain, "move a server's parameters to the others, and stop it"},
    {"call", gw_command_call, "call a function in a running job"},
    {"checkpoint", gw_command_checkpoint,
     "save a running job, or inspect or export what was saved"},
    {"import", gw_command_import, "load weights or word vectors into a running job"},
    {"export", gw_command_export, "write a parameter of a running job to a file"},
    {"keygen", gw_command_keygen, "make a key for a job"},
    {"doctor", gw_command_doctor, "check this host, and the way to a job's members"},
    {"bench", gw_command_bench, "measure calls on this host, or to another"},
    {GW_BENCH_WORKER_COMMAND, gw_command_bench_worker, NULL},
    {GW_FASHION_MNIST_COMMAND, gw_example_fashion_mnist, NULL},
    {GW_WORD2VEC_COMMAND, gw_example_word2vec, NULL},
    {GW_DATA_PARALLEL_COMMAND, gw_example_data_parallel, NULL},
};

static void print_help(FILE *to)
{
    fputs("usage: gradwire COMMAND [OPTION...]\n\n", to);
    for (size_t i = 0; i < GW_COUNT_OF(commands); i++) {
        if (commands[i].summary)
            fprintf(to, "  %-12s%s\n", commands[i].name, commands[i].summary);
    }
    fputs(
        "\n`gradwire COMMAND --help` lists its options; `gradwire --version` gives the version.\n",
        to);
}

/* A node has a few descriptors for each peer, and the usual soft limit is only 1,024. */
static void allow_many_descriptors(void)
{
    const rlim_t enough = 65536;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < enough) {
        limit.rlim_cur = limit.rlim_max < enough ? limit.rlim_max : enough;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return GW_EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        printf("gradwire %s\n", gw_version());
        return EXIT_SUCCESS;
    }
    allow_many_descriptors();
    for (size_t i = 0; i < GW_COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    gw_complain("there is no command '%s'; `gradwire --help` lists them", word);
    return GW_EXIT_USAGE;
}
