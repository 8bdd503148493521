/* `gradwire import` and `gradwire export`. */
#include "base/value.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/progress.h"
#include "cli/visit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static gw_file_format format_named(const char *command, const char *name)
{
    static const char *const names[] = {"auto",     "safetensors",     "npy",
                                        "word2vec", "word2vec-binary", "glove"};
    for (size_t i = 0; i < GW_COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return (gw_file_format)i;
    }
    gw_misuse(command, "there is no format '%s'", name);
}

static void report(gw_scope *scope, bool imports, const char *name, gw_value *counts,
                   gw_value *vocabulary)
{
    int64_t rows = gw_as_int(scope, gw_get(scope, counts, "rows"));
    printf("%s %" PRId64 " row%s %s '%s'\n", imports ? "imported" : "exported", rows,
           rows == 1 ? "" : "s", imports ? "into" : "of", name);
    if (imports && vocabulary)
        printf("found %" PRId64 " of the vocabulary's %zu words\n",
               gw_as_int(scope, gw_get(scope, counts, "found")), gw_items(scope, vocabulary).count);
    int64_t repeats = imports ? gw_as_int(scope, gw_get(scope, counts, "repeats")) : 0;
    if (repeats)
        printf("passed over %" PRId64 " more, whose keys came earlier in the file\n", repeats);
}

static int transfer(int argc, char **argv, bool imports, const char *summary)
{
    gw_bar bar = {0};
    gw_file_options options = GW_FILE_OPTIONS(.progress = gw_bar_draw, .data = &bar);
    const char *format = "auto";
    const char *vocabulary = NULL;
    bool encrypt = false;
    const gw_flag flags[] = {
        {"format", "NAME", "safetensors, npy, word2vec, word2vec-binary or glove", .text = &format},
        {"vocabulary", "FILE", "a word a line: only these rows, and word i stands for id i",
         .text = &vocabulary},
        {"tensor", "NAME", "in a safetensors file, if it is not the parameter's",
         .text = &options.tensor},
        GW_ENCRYPT_FLAG(&encrypt),
        {0},
    };
    int first = gw_parse_flags(
        argc, argv, &(gw_usage){"HOST:PORT NAME FILE [OPTION...]", summary, .flags = flags});
    if (argc - first != 3)
        gw_misuse(argv[0], "it takes HOST:PORT NAME FILE");
    options.format = format_named(argv[0], format);
    const char *name = argv[first + 1];
    const char *file = argv[first + 2];
    gw_node *node = gw_visit(argv[first], encrypt, &(const char *){0});
    if (!node)
        return EXIT_FAILURE;
    gw_scope *scope = gw_scope_begin(node, NULL);
    options.vocabulary = vocabulary ? gw_read_words(scope, vocabulary) : NULL;
    bool prints = !imports && strcmp(file, "-") == 0;
    options.progress = prints ? NULL : options.progress;
    gw_value *counts = (imports ? gw_import : gw_export)(scope, name, file, &options);
    gw_bar_erase(&bar);
    if (counts && !prints)
        report(scope, imports, name, counts, options.vocabulary);
    int status = gw_conclude(scope);
    gw_node_close(node);
    return status;
}

int gw_command_import(int argc, char **argv)
{
    return transfer(
        argc, argv, true,
        "Sets a parameter's weights in a running job, or creates it, from a safetensors, .npy,\n"
        "word2vec, GloVe or fastText .vec file. FILE may be gzipped, a URI, or - for the input.");
}

int gw_command_export(int argc, char **argv)
{
    return transfer(
        argc, argv, false,
        "Writes a parameter's weights from a running job. FILE ends in .safetensors, .npy, .vec,\n"
        ".txt or .bin, and perhaps then in .gz. It may be s3://, and - prints text.");
}
