#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/trace/page.h"
#include "cli/trace/summary.h"
#include "cli/visit.h"
#include "io/trace/journal.h"

#include <gradwire/trace.h>
#include <sys/stat.h>

/* A signal, or the end of the job, only ends the window early. */
static bool take_window(const char *address, bool encrypt, int64_t seconds, const char *file,
                        const gw_trace_options *options)
{
    gw_node *node = gw_visit(address, encrypt, &(const char *){0});
    if (!node)
        return false;
    gw_scope *window = gw_scope_begin(node, NULL);
    gw_trace(window, file, options);
    if (gw_ok(window))
        gw_visit_linger(node, 1000 * seconds);
    bool worked = gw_conclude(window) == EXIT_SUCCESS;
    gw_node_close(node);
    return worked;
}

static int explain(const char *file, bool as_json, const char *page)
{
    gw_scope *scope = gw_scope_begin(NULL, NULL);
    gw_trace_state state;
    gw_timeline *timeline = gw_trace_load(scope, file, &state);
    if (timeline && state == GW_TRACE_RECOVERED)
        gw_remark("%s was left unfinished, and has been made from its journal", file);
    else if (timeline && state == GW_TRACE_UNDER_WAY)
        gw_remark("%s is still being traced; this is what there is so far", file);
    gw_steps *steps = gw_steps_find(scope, timeline);
    gw_value *summary = gw_trace_summary(scope, steps);
    if (timeline)
        gw_error_locate(&scope->error, "%s", file);
    if (page)
        gw_write_trace_page(scope, steps, summary, file, page);
    if (!gw_ok(scope) || (page && strcmp(page, "-") == 0))
        return gw_conclude(scope);
    if (as_json) {
        gw_value_print_json(scope, summary, stdout);
        putchar('\n');
    } else {
        gw_print_trace_summary(scope, summary);
    }
    return gw_conclude(scope);
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return (strcmp(a, b) == 0 && strcmp(a, "-") != 0) ||
           (stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
            first.st_ino == second.st_ino);
}

int gw_command_trace(int argc, char **argv)
{
    gw_trace_options options = GW_TRACE_OPTIONS(.whole_job = true);
    const char *address = NULL;
    const char *page = NULL;
    int64_t seconds = 0;
    bool as_json = false;
    bool encrypt = false;
    const gw_flag flags[] = {
        {"json", NULL, "print JSON", .is_set = &as_json},
        {"html", "FILE", "also write a page with the timeline and the backward graph",
         .text = &page},
        {"from", "HOST:PORT", "first trace a running job into FILE", .text = &address},
        {"seconds", "N", "--from: for so long (default 5)", .number = &seconds, .low = 1,
         .high = INT32_MAX},
        {"every", "N", "--from: only each Nth step of each node", .number = &options.every,
         .low = 1, .high = INT64_MAX},
        {"details", NULL, "--from: with tensors' shapes and memory", .is_set = &options.details},
        GW_ENCRYPT_FLAG(&encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "[--from HOST:PORT] FILE [OPTION...]",
        .summary = "Says why steps take as long as they do: the critical path of the typical and "
                   "the\nslowest one through all nodes, the slowest edges, and any straggler.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    if (argc - first != 1)
        gw_misuse(argv[0], "it takes one FILE, such as `gradwire run --trace FILE` writes");
    const char *file = argv[first];
    if (!address && (seconds || options.every || options.details))
        gw_misuse(argv[0], "--seconds, --every and --details go with --from HOST:PORT");
    if (page && is_same_file(page, file))
        gw_misuse(argv[0], "the page would replace the trace itself");
    if (address && !take_window(address, encrypt, seconds ? seconds : 5, file, &options))
        return EXIT_FAILURE;
    return address && strcmp(file, "-") == 0 ? EXIT_SUCCESS : explain(file, as_json, page);
}
