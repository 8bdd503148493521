#include "base/value.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/visit.h"

#include <gradwire/call.h>

static gw_args read_arguments(gw_scope *scope, int count, char **words)
{
    gw_row args = {.scope = scope};
    for (int i = 0; i < count; i++) {
        gw_row_add(&args, gw_value_from_json(scope, words[i]));
        if (gw_scope_status(scope) != GW_OK)
            gw_misuse("call", "argument %d: %s", i + 1, gw_last_error());
    }
    return gw_row_args(&args);
}

static bool call_and_print(gw_node *node, const char *to, const char *function, gw_args args,
                           int64_t seconds)
{
    gw_scope *scope = gw_scope_begin(
        node, &GW_SCOPE_OPTIONS(.timeout_ms = seconds ? seconds * 1000 : GW_TIMEOUT_NONE));
    gw_value_print_json(scope, gw_call(scope, to, function, args), stdout);
    if (gw_ok(scope))
        putchar('\n');
    return gw_conclude(scope) == EXIT_SUCCESS;
}

int gw_command_call(int argc, char **argv)
{
    const char *to = NULL;
    int64_t seconds = 60;
    bool encrypt = false;
    const gw_flag flags[] = {
        {"to", "NAME", "another member of the job than the one at HOST:PORT", .text = &to},
        {"timeout", "SECONDS", "for the call; 0 is no limit", .number = &seconds,
         .high = INT32_MAX},
        GW_ENCRYPT_FLAG(&encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "HOST:PORT FUNCTION [JSON...] [OPTION...]",
        .summary = "Calls a function in a running job, and prints the result as JSON. A tensor is\n"
                   "{\"tensor\": [[1, 2], [3, 4]], \"dtype\": \"f32\"}, where the type may be left "
                   "out.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    if (argc - first < 2)
        gw_misuse(argv[0], "say where and what to call, such as 127.0.0.1:7100 gw.counters");

    gw_scope *given = gw_scope_begin(NULL, NULL);
    gw_args args = read_arguments(given, argc - first - 2, argv + first + 2);
    const char *host;
    gw_node *node = gw_visit(argv[first], encrypt, &host);
    bool worked = node && call_and_print(node, to ? to : host, argv[first + 1], args, seconds);
    if (node)
        gw_node_close(node);
    gw_scope_end(given);
    return worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
