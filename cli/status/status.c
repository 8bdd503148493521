#include "cli/status/status.h"

#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/process.h"
#include "cli/visit.h"
#include "proto/store/membership.h"

#include <unistd.h>

enum { FIRST_INTERVAL_MS = 500 };

typedef struct wishes {
    bool as_json, of_waits, watches, encrypt;
    int64_t seconds;
} wishes;

static void show(gw_scope *scope, gw_value *overview, const wishes *asked)
{
    if (!overview)
        return;
    if (asked->as_json) {
        gw_value_print_json(scope, overview, stdout);
        putchar('\n');
        return;
    }
    if (asked->watches)
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", stdout);
    (asked->of_waits ? gw_print_waits : gw_print_overview)(scope, overview);
}

/* Each survey's scope lasts until the next has been compared with it. */
static int look(gw_node *node, const wishes *asked)
{
    gw_scope *earlier = gw_scope_begin(node, NULL);
    bool needs_rates = !asked->of_waits || asked->as_json;
    gw_survey before = needs_rates ? gw_take_survey(earlier, true) : (gw_survey){0};
    int64_t pause_ms = needs_rates ? FIRST_INTERVAL_MS : 0;
    for (bool is_first = true; gw_ok(earlier) && (is_first || asked->watches); is_first = false) {
        if (!gw_visit_linger(node, pause_ms)) {
            if (is_first)
                gw_fail(earlier, GW_ERR_CLOSED, "%s",
                        gw_job_has_ended(node) ? "the job has ended" : "interrupted");
            break;
        }
        gw_scope *scope = gw_scope_begin(node, NULL);
        gw_survey now = gw_take_survey(scope, true);
        if (is_first || !gw_job_has_ended(node))
            show(scope, gw_job_overview(scope, before, now), asked);
        gw_scope_end(earlier);
        earlier = scope;
        before = now;
        pause_ms = 1000 * asked->seconds;
        if (fflush(stdout) == EOF)
            break;
    }
    return gw_conclude(earlier);
}

int gw_command_status(int argc, char **argv)
{
    wishes asked = {.seconds = 2};
    const gw_flag flags[] = {
        {"waits", NULL, "show who is waiting for whom", .is_set = &asked.of_waits},
        {"json", NULL, "print all of it as JSON, on one line", .is_set = &asked.as_json},
        {"watch", NULL, "do so again and again, until the job ends", .is_set = &asked.watches},
        {"seconds", "N", "--watch: from one time to the next", .number = &asked.seconds, .low = 1,
         .high = INT32_MAX},
        GW_ENCRYPT_FLAG(&asked.encrypt),
        {0},
    };
    const gw_usage usage = {
        .synopsis = "HOST:PORT [OPTION...]",
        .summary =
            "Shows a running job: its nodes, its parameters, who lags, how long functions take,\n"
            "and who holds references and contexts. HOST:PORT is any member's.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    if (argc - first != 1)
        gw_misuse(argv[0], "it takes the HOST:PORT of one of the job's members");
    gw_node *node = gw_visit(argv[first], asked.encrypt, &(const char *){0});
    if (!node)
        return EXIT_FAILURE;
    sigset_t signals = gw_stop_signals();
    if (asked.watches) /* so that one ends it between two surveys, and not in the midst of one */
        pthread_sigmask(SIG_BLOCK, &signals, NULL);
    int status = look(node, &asked);
    gw_node_close(node);
    return status;
}
