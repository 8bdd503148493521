#include "base/value.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/keeper.h"
#include "cli/visit.h"

#include <gradwire/checkpoint.h>
#include <inttypes.h>
#include <string.h>

typedef struct wishes {
    int64_t keep, longest_pause_seconds;
    const char *metadata;
    bool as_json, encrypt;
} wishes;

static int save(const char *address, const char *folder, const wishes *asked)
{
    gw_scope *given = gw_scope_begin(NULL, NULL);
    gw_value *metadata = asked->metadata ? gw_value_from_json(given, asked->metadata) : NULL;
    if (gw_scope_status(given) != GW_OK)
        gw_misuse("checkpoint", "--metadata: %s", gw_last_error());
    gw_node *node = gw_visit(address, asked->encrypt, &(const char *){0});
    int status = EXIT_FAILURE;
    if (node) {
        gw_scope *scope = gw_scope_begin(node, NULL);
        if (metadata)
            gw_set_metadata(scope, metadata);
        gw_value *uri = gw_save_checkpoint(
            scope, folder,
            &GW_SAVE_OPTIONS(.keep = asked->keep,
                             .longest_pause_ms = 1000 * asked->longest_pause_seconds));
        if (uri)
            printf("saved %s\n", gw_as_string(scope, uri));
        status = gw_conclude(scope);
        gw_node_close(node);
    }
    gw_scope_end(given);
    return status;
}

static void print_parameter(gw_scope *scope, const char *name, int name_width, gw_value *about)
{
    gw_value *optimizer = gw_get(scope, about, "optimizer");
    printf("%-*s  %s  %s", name_width, name,
           gw_as_bool(scope, gw_get(scope, about, "is_table")) ? "table" : "dense",
           gw_as_string(scope, gw_get(scope, about, "dtype")));
    gw_value_print_json(scope, gw_get(scope, about, "shape"), stdout);
    if (gw_kind_of(optimizer) == GW_NIL)
        puts(", frozen");
    else
        printf(", %" PRId64 " steps of %s\n", gw_as_int(scope, gw_get(scope, about, "steps")),
               gw_as_string(scope, optimizer));
}

static void print_summary(gw_scope *scope, gw_value *summary)
{
    printf("%s is whole\nformat %" PRId64 ", saved at ",
           gw_as_string(scope, gw_get(scope, summary, "uri")),
           gw_as_int(scope, gw_get(scope, summary, "format")));
    for (const char *at = gw_as_string(scope, gw_get(scope, summary, "time")); *at; at++)
        putchar(*at >= ' ' && *at <= '~' ? *at : '?');
    int64_t files = gw_as_int(scope, gw_get(scope, summary, "files"));
    printf(", %.1f MiB in %" PRId64 " file%s\n\n",
           gw_as_float(scope, gw_get(scope, summary, "bytes")) / 0x1p20, files,
           files == 1 ? "" : "s");
    gw_args parameters = gw_items(scope, gw_get(scope, summary, "parameters"));
    gw_args modules = gw_list_in(scope, summary, "modules");
    int width = 0;
    for (size_t i = 0; i < parameters.count; i += 2) {
        int length = (int)strlen(gw_string_arg(scope, parameters, i));
        width = length > width ? length : width;
    }
    for (size_t i = 0; i < parameters.count; i += 2)
        print_parameter(scope, gw_string_arg(scope, parameters, i), width, parameters.items[i + 1]);
    for (size_t i = 0; i < modules.count; i++)
        printf("%-*s  module\n", width, gw_string_arg(scope, modules, i));
    if (gw_kind_of(gw_get(scope, summary, "metadata")) != GW_NIL) {
        fputs("\nmetadata: ", stdout);
        gw_value_print_json(scope, gw_get(scope, summary, "metadata"), stdout);
        putchar('\n');
    }
}

static int inspect(const char *folder, bool as_json)
{
    gw_scope *scope = gw_scope_begin(NULL, NULL);
    gw_value *summary = gw_inspect_checkpoint(scope, folder);
    if (summary && as_json) {
        gw_value_print_json(scope, summary, stdout);
        putchar('\n');
    } else if (summary) {
        print_summary(scope, summary);
    }
    return gw_conclude(scope);
}

int gw_command_checkpoint(int argc, char **argv)
{
    wishes asked = {.longest_pause_seconds = GW_SAVE_OPTIONS().longest_pause_ms / 1000};
    const gw_flag flags[] = {
        {"keep", "N", "save: how many of the latest stay; 0 keeps all", .number = &asked.keep,
         .high = INT32_MAX},
        {"metadata", "JSON", "save: in place of the job's metadata, from now on",
         .text = &asked.metadata},
        GW_LONGEST_PAUSE_FLAG(&asked.longest_pause_seconds),
        {"json", NULL, "inspect: print JSON", .is_set = &asked.as_json},
        GW_ENCRYPT_FLAG(&asked.encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "save HOST:PORT URI | inspect URI | export URI FILE [OPTION...]",
        .summary =
            "save adds a checkpoint of a running job to a folder, which may be s3://BUCKET/PATH.\n"
            "inspect verifies the latest one there, and lists what it has.\n"
            "export writes its weights as one safetensors file.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    char **words = argv + first;
    int count = argc - first;
    if (count == 3 && strcmp(words[0], "save") == 0)
        return save(words[1], words[2], &asked);
    if (count == 2 && strcmp(words[0], "inspect") == 0)
        return inspect(words[1], asked.as_json);
    if (count != 3 || strcmp(words[0], "export") != 0)
        gw_misuse(argv[0], "it takes save HOST:PORT URI, inspect URI, or export URI FILE");
    gw_scope *scope = gw_scope_begin(NULL, NULL);
    gw_export_checkpoint(scope, words[1], words[2]);
    return gw_conclude(scope);
}
