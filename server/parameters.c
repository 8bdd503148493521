#include "server/parameters.h"

#include "proto/rpc/request.h"
#include "server/block.h"
#include "server/building.h"
#include "server/ordering.h"
#include "server/save/saving.h"
#include "server/survey.h"
#include "server/tablet/serving.h"
#include "server/tablet/steward.h"
#include "server/traffic.h"
#include "train/directory.h"
#include "train/messages.h"

static gw_value *serve_open(gw_scope *scope, gw_args args, void *data)
{
    gw_registry *registry = data;
    gw_terms *terms = gw_terms_from_map(scope, gw_arg(scope, args, 0));
    if (!terms)
        return NULL;
    gw_value *past = args.count > 5 ? args.items[5] : NULL;
    gw_part *part =
        gw_part_build(scope, registry, terms,
                      &(gw_part_origin){(size_t)gw_int_arg(scope, args, 1, 0, INT64_MAX),
                                        gw_arg(scope, args, 2), gw_arg(scope, args, 3), past});
    if (part && !past)
        gw_order_seat_first(scope, part, gw_list_arg(scope, args, 4));
    if (!part || !gw_ok(scope))
        return NULL;
    gw_registry_add(scope, registry, part);
    if (gw_ok(scope))
        gw_part_note_whole(part);
    if (gw_ok(scope) && !part->number)
        gw_log_at(&scope->node->log, GW_LOG_INFO, "'%s' is %s", terms->name,
                  past ? "restored" : "created");
    gw_directory_enter(scope, terms); /* so that a module here need not ask the store */
    return NULL;
}

static gw_value *serve_drop(gw_scope *scope, gw_args args, void *registry)
{
    int64_t id = gw_target_id(scope, gw_arg(scope, args, 0));
    if (gw_ok(scope))
        gw_registry_drop(scope->node, registry, id);
    return NULL;
}

static gw_value *serve_equip(gw_scope *scope, gw_args args, void *registry)
{
    gw_part_list parts = gw_registry_find_all(scope, registry, gw_arg(scope, args, 0));
    bool may_take = gw_as_bool(scope, gw_arg(scope, args, 2));
    for (size_t i = 0; i < parts.count && gw_ok(scope); i++) {
        gw_part_equip_from(scope, parts.items[i], args.items[1], may_take);
        if (may_take) /* one that attaches names it itself */
            gw_error_locate(&scope->error, "%s", parts.items[i]->title);
    }
    return NULL;
}

static gw_value *serve_adopt(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_part *part = gw_block_adopt(scope, gw_arg(scope, args, 0));
    gw_part_equip_from(scope, part, gw_arg(scope, args, 1), true);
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

const gw_part_function gw_parameter_functions[] = {
    {GW_PARAMETER_OPEN, serve_open, GW_DONE_ONCE},
    {GW_PARAMETER_DROP, serve_drop, GW_DONE_ONCE},
    {GW_PARAMETER_EQUIP, serve_equip, GW_DONE_ONCE},
    {GW_PARAMETER_SETTINGS, serve_settings, GW_READS_AGAIN},
    {GW_PARAMETER_SET, serve_set, GW_DONE_ONCE},
    {GW_PARAMETER_MEASURE, serve_measure, GW_READS_AGAIN},
    {0},
};

static bool offer_all(gw_tablets *tablets, const gw_part_function *functions, gw_error *error)
{
    for (const gw_part_function *each = functions; each->name; each++) {
        if (!gw_offer(tablets->node, each->name, each->function, tablets->registry, GW_RUN_IN_TURN,
                      error) ||
            !gw_offer_on_tablets(tablets, each, error))
            return false;
    }
    return true;
}

bool gw_parameters_attach(gw_node *node, gw_error *error)
{
    gw_registry *registry = gw_registry_attach(node, error);
    gw_tablets *tablets = registry ? gw_tablets_attach(node, registry, error) : NULL;
    return tablets && offer_all(tablets, gw_parameter_functions, error) &&
           offer_all(tablets, gw_traffic_functions, error) &&
           gw_offer(node, GW_PARAMETER_ADOPT, serve_adopt, NULL, GW_RUN_ON_POOL, error) &&
           gw_survey_attach(node, registry, error) && gw_saving_attach(node, registry, error) &&
           gw_steward_attach(node, error);
}
