/* The functions that create, delete, describe and configure parameters. */
#include "server/parameters.h"

#include "proto/rpc/request.h"
#include "server/block.h"
#include "server/ordering.h"
#include "server/save/saving.h"
#include "server/survey.h"
#include "server/table/table.h"
#include "server/traffic.h"
#include "train/directory.h"
#include "train/messages.h"
#include "train/parts.h"

/* The settings may be nil. */
static void equip(gw_scope *scope, gw_part *part, gw_value *map, bool may_take)
{
    gw_optimizer_options settings;
    if (part && gw_kind_of(map) != GW_NIL && gw_hyperparameters_from_map(scope, map, &settings))
        gw_part_equip(scope, part, &settings, may_take);
}

static gw_value *serve_open(gw_scope *scope, gw_args args, void *data)
{
    gw_registry *registry = data;
    gw_terms *terms = gw_terms_from_map(scope, gw_arg(scope, args, 0));
    if (!terms)
        return NULL;
    size_t number = (size_t)gw_int_arg(scope, args, 1, 0, (int64_t)gw_part_count(terms) - 1);
    gw_value *past = args.count > 5 ? args.items[5] : NULL;
    int64_t steps = past ? gw_int_in(scope, past, "steps", 0, INT64_MAX / 2) : 0;
    gw_tensor *weights = gw_is_table(terms) ? NULL : gw_as_readable(scope, gw_arg(scope, args, 2));
    if (!past) /* what was saved comes back as it was */
        gw_check_first_weights(scope, weights);
    gw_part *part = gw_is_table(terms)
                        ? gw_table_part_create(scope, terms, number, steps, &registry->quota)
                        : gw_block_create(scope, terms, number, weights, &registry->quota);
    if (part && past && weights)
        gw_block_take_state(scope, part, gw_arg(scope, args, 3), past);
    equip(scope, part, gw_arg(scope, args, 3), true);
    if (past)
        gw_part_resume(scope, part, past);
    else if (part)
        gw_order_seat_first(scope, part, gw_list_arg(scope, args, 4));
    if (gw_ok(scope))
        gw_registry_add(scope, registry, part);
    if (gw_ok(scope) && !number)
        gw_log_at(&scope->node->log, GW_LOG_INFO, "'%s' is %s", terms->name,
                  past ? "restored" : "created");
    gw_directory_enter(scope, terms); /* so that a module here need not ask the store */
    return NULL;
}

static gw_value *serve_drop(gw_scope *scope, gw_args args, void *registry)
{
    gw_registry_drop(scope, registry, gw_arg(scope, args, 0));
    return NULL;
}

static gw_value *serve_equip(gw_scope *scope, gw_args args, void *registry)
{
    gw_part_list parts = gw_registry_find_all(scope, registry, gw_arg(scope, args, 0));
    bool may_take = gw_as_bool(scope, gw_arg(scope, args, 2));
    for (size_t i = 0; i < parts.count && gw_ok(scope); i++) {
        equip(scope, parts.items[i], args.items[1], may_take);
        if (may_take) /* one that attaches names it itself */
            gw_error_locate(&scope->error, "%s", parts.items[i]->title);
    }
    return NULL;
}

static gw_value *serve_adopt(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_part *part = gw_block_adopt(scope, gw_arg(scope, args, 0));
    equip(scope, part, gw_arg(scope, args, 1), true);
    return gw_share_part(scope, part);
}

static gw_value *serve_settings(gw_scope *scope, gw_args args, void *registry)
{
    gw_optimizer_options chosen = {0};
    int64_t most = -1;
    for (size_t i = 0; i == 0 || i < args.count; i++) {
        gw_part_list parts = gw_registry_find_all(scope, registry, gw_arg(scope, args, i));
        for (size_t k = 0; k < parts.count; k++) {
            gw_optimizer_options settings;
            int64_t steps = gw_part_settings(scope, parts.items[k], &settings);
            if (steps > most) {
                most = steps;
                chosen = settings;
            }
        }
    }
    return gw_list(scope, GW_ARGS(gw_int(scope, most), gw_hyperparameters_to_map(scope, &chosen)));
}

static void change_all(gw_scope *scope, gw_registry *registry, gw_args args, bool is_trial)
{
    const char *setting = gw_string_arg(scope, args, 0);
    double value = gw_as_float(scope, gw_arg(scope, args, 1));
    for (size_t i = 2; i < args.count; i++) {
        gw_part_list parts = gw_registry_find_all(scope, registry, args.items[i]);
        for (size_t k = 0; k < parts.count && gw_ok(scope); k++) {
            gw_part_change(scope, parts.items[k], setting, value, is_trial);
            gw_error_locate(&scope->error, "%s", parts.items[k]->title);
        }
    }
}

static gw_value *serve_set(gw_scope *scope, gw_args args, void *registry)
{
    change_all(scope, registry, args, true);
    gw_error_locate(&scope->error, "nothing was changed on this server");
    change_all(scope, registry, args, false);
    if (gw_ok(scope))
        gw_log_at(&scope->node->log, GW_LOG_INFO, "%s set %s to %g",
                  gw_node_name_of(scope->node, gw_request_of(scope)->from),
                  gw_string_arg(scope, args, 0), gw_as_float(scope, args.items[1]));
    return NULL;
}

static gw_value *serve_measure(gw_scope *scope, gw_args args, void *registry)
{
    gw_part_list parts = gw_registry_find_all(scope, registry, gw_arg(scope, args, 0));
    gw_part_size total = {0};
    int64_t steps = 0;
    gw_value *settings = gw_nil(scope);
    for (size_t i = 0; i < parts.count; i++) {
        gw_part *part = parts.items[i];
        gw_part_size size = part->type->measure(part);
        total.rows += size.rows;
        total.bytes += size.bytes;
        pthread_mutex_lock(&part->lock);
        steps = part->optimizer.steps > steps ? part->optimizer.steps : steps;
        if (!i && part->has_optimizer)
            settings = gw_hyperparameters_to_map(scope, &part->optimizer.settings);
        pthread_mutex_unlock(&part->lock);
    }
    return gw_list(scope, GW_ARGS(gw_int(scope, steps), gw_int(scope, (int64_t)total.rows),
                                  gw_int(scope, (int64_t)total.bytes), settings));
}

bool gw_parameters_attach(gw_node *node, gw_error *error)
{
    const gw_run_mode mode = GW_RUN_IN_TURN;
    gw_registry *registry = gw_registry_attach(node, error);
    return registry && gw_offer(node, GW_PARAMETER_OPEN, serve_open, registry, mode, error) &&
           gw_offer(node, GW_PARAMETER_DROP, serve_drop, registry, mode, error) &&
           gw_offer(node, GW_PARAMETER_EQUIP, serve_equip, registry, mode, error) &&
           gw_offer(node, GW_PARAMETER_ADOPT, serve_adopt, NULL, GW_RUN_ON_POOL, error) &&
           gw_offer(node, GW_PARAMETER_SETTINGS, serve_settings, registry, mode, error) &&
           gw_offer(node, GW_PARAMETER_SET, serve_set, registry, mode, error) &&
           gw_offer(node, GW_PARAMETER_MEASURE, serve_measure, registry, mode, error) &&
           gw_traffic_attach(node, registry, error) && gw_survey_attach(node, registry, error) &&
           gw_saving_attach(node, registry, error);
}
