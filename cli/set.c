#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/table.h"
#include "cli/visit.h"
#include "client/parameter.h"
#include "train/hyperparameters.h"
#include "train/messages.h"

#include <fnmatch.h>
#include <gradwire/parameter.h>
#include <stdio.h>

typedef struct order {
    const char *setting;
    double value;
    char **patterns;
    int pattern_count;
} order;

static bool matches(const char *pattern, const char *name)
{
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* Names and handles in turn. */
static gw_args choose(gw_scope *scope, const order *given)
{
    gw_args all = gw_items(scope, gw_list_parameters(scope));
    bool *is_chosen = gw_scope_allocate(scope, all.count, sizeof(bool));
    for (int k = 0; is_chosen && k < given->pattern_count; k++) {
        bool is_found = false;
        for (size_t i = 0; i < all.count; i += 2) {
            if (matches(given->patterns[k], gw_string_arg(scope, all, i)))
                is_found = is_chosen[i] = true;
        }
        if (!is_found)
            gw_fail(scope, GW_ERR_NOT_FOUND, "the job has no parameter '%s'", given->patterns[k]);
    }
    gw_row chosen = {.scope = scope};
    for (size_t i = 0; is_chosen && i < all.count; i += 2) {
        if (is_chosen[i] || !given->pattern_count)
            gw_row_extend(&chosen, (gw_args){2, all.items + i});
    }
    return gw_row_args(&chosen);
}

/* False if it is frozen. */
static bool read_settings(gw_scope *scope, gw_value *parameter, gw_optimizer_options *settings)
{
    gw_scope *asking = gw_scope_nest(scope, NULL);
    gw_row answers = {.scope = asking};
    gw_batch calls = {.scope = asking, .results = &answers};
    gw_batch_add_owners(&calls, parameter, GW_NO_ARGS);
    gw_batch_start(&calls, GW_PARAMETER_SETTINGS, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
    bool is_frozen = gw_ok(scope) && asking->error.status == GW_ERR_INVALID;
    gw_value *map = gw_arg(asking, gw_list_arg(asking, gw_row_args(&answers), 0), 1);
    if (map)
        gw_hyperparameters_from_map(asking, map, settings);
    if (is_frozen)
        gw_scope_end(asking);
    else
        gw_scope_return(asking, scope, NULL);
    return !is_frozen && gw_ok(scope);
}

/* All are tried here first, so that a value that does not suit one changes none. */
static void set(gw_scope *scope, const order *given)
{
    gw_args chosen = choose(scope, given);
    gw_batch calls = {.scope = scope,
                      .first =
                          GW_ARGS(gw_string(scope, given->setting), gw_float(scope, given->value))};
    gw_text_table changes = {scope, .alignment = "llrll"};
    for (size_t i = 0; i < chosen.count && gw_ok(scope); i += 2) {
        const char *name = gw_string_arg(scope, chosen, i);
        gw_optimizer_options settings;
        if (read_settings(scope, chosen.items[i + 1], &settings)) {
            double before = gw_hyperparameters_read(scope, &settings, 0, given->setting);
            if (gw_ok(scope))
                gw_hyperparameters_change(scope, &settings, given->setting, given->value);
            gw_batch_add_owners(&calls, chosen.items[i + 1], GW_NO_ARGS);
            GW_TABLE_ROW(&changes, name, given->setting, gw_scope_print(scope, "%g", before), "->",
                         gw_scope_print(scope, "%g", given->value));
        }
        gw_error_locate(&scope->error, "nothing was changed: '%s'", name);
    }
    if (!changes.cells.count)
        gw_fail(scope, GW_ERR_NOT_FOUND, "%s has an optimizer on a server",
                given->pattern_count ? "none of those parameters" : "nothing in the job");
    gw_batch_start(&calls, GW_PARAMETER_SET, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
    gw_text_table_print(&changes, "");
}

int gw_command_set(int argc, char **argv)
{
    bool encrypt = false;
    const gw_flag flags[] = {GW_ENCRYPT_FLAG(&encrypt), {0}};
    const gw_usage usage = {
        .synopsis = "HOST:PORT SETTING VALUE [PARAMETER...] [OPTION...]",
        .summary =
            "Changes a setting of a running job's optimizers, such as learning_rate (or lr), "
            "from\nthe next update on. Names may have the shell's wildcards; none means all.",
        .flags = flags,
    };
    int first = gw_parse_flags(argc, argv, &usage);
    char **words = argv + first;
    if (argc - first < 3)
        gw_misuse(argv[0], "say where and what to set, such as 127.0.0.1:7100 learning_rate 1e-4");
    char *end;
    order given = {strcmp(words[1], "lr") == 0 ? "learning_rate" : words[1], strtod(words[2], &end),
                   words + 3, argc - first - 3};
    if (end == words[2] || *end)
        gw_misuse(argv[0], "'%s' is not a number", words[2]);
    gw_node *node = gw_visit(words[0], encrypt, &(const char *){0});
    if (!node)
        return EXIT_FAILURE;
    gw_scope *scope = gw_scope_begin(node, NULL);
    set(scope, &given);
    int status = gw_conclude(scope);
    gw_node_close(node);
    return status;
}
