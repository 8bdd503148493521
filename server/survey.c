#include "server/survey.h"

#include "proto/rpc/request.h"
#include "proto/rpc/status.h"
#include "train/hyperparameters.h"

#include <inttypes.h>

/* With the part's rounds_lock held. */
static bool report_round(gw_report *report, const gw_part *part)
{
    gw_scope *scope = report->scope;
    gw_row waiters = {.scope = scope};
    gw_row awaited = {.scope = scope};
    GW_EACH_OF (const gw_seat, seat, part->rounds.seats) {
        if (gw_rounds_wait_for(&part->rounds, seat))
            gw_row_add(&awaited, gw_int(scope, seat->member));
        else if (seat->waiting)
            gw_row_add(&waiters, gw_int(scope, seat->member));
    }
    if (waiters.count)
        gw_report_wait(
            report, waiters, awaited,
            gw_scope_print(scope, "round %" PRId64 " of %s", part->rounds.decided + 1, part->title),
            0);
    return waiters.count && awaited.count;
}

void gw_survey_rounds(gw_registry *registry, gw_report *report)
{
    gw_part_list parts = gw_registry_list(report->scope, registry, GW_PARTS_WITH_ROUNDS);
    int64_t last_told = 0; /* one part speaks for its parameter */
    for (size_t i = 0; i < parts.count; i++) {
        gw_part *part = parts.items[i];
        pthread_mutex_lock(&part->rounds_lock);
        if (part->terms->id != last_told && report_round(report, part))
            last_told = part->terms->id;
        pthread_mutex_unlock(&part->rounds_lock);
    }
}

static gw_value *describe_member(gw_scope *scope, uint32_t member, const gw_user *user,
                                 const gw_seat *seat)
{
    gw_row row = {.scope = scope};
    gw_row_put(&row, "name", gw_string(scope, gw_node_name_of(scope->node, member)));
    gw_row_put(&row, "pushes", gw_int(scope, user ? user->pushes : 0));
    gw_row_put(&row, "informed_pushes", gw_int(scope, user ? user->informed_pushes : 0));
    gw_row_put(&row, "missed_updates", gw_int(scope, user ? user->missed_updates : 0));
    gw_row_put(&row, "round", seat ? gw_int(scope, seat->clock) : gw_nil(scope));
    return gw_map(scope, gw_row_args(&row));
}

/* Those that its rounds wait for, or if it has none those alive that have pushed. */
static gw_value *list_members(gw_scope *scope, gw_part *part)
{
    gw_row members = {.scope = scope};
    pthread_mutex_lock(&part->rounds_lock);
    pthread_mutex_lock(&part->usage.lock);
    GW_EACH_OF (const gw_seat, seat, part->rounds.seats) {
        if (seat->is_in)
            gw_row_add(&members,
                       describe_member(scope, seat->member,
                                       gw_dict_get(&part->usage.users, GW_KEY_OF(seat->member)),
                                       seat));
    }
    gw_dict_walk walk = {.dict = &part->usage.users};
    for (gw_dict_entry *entry; !gw_has_rounds(part->terms) && (entry = gw_dict_next(&walk));) {
        uint32_t member;
        memcpy(&member, entry->key, sizeof member);
        if (((const gw_user *)entry->value)->pushes && !gw_node_is_gone(scope->node, member))
            gw_row_add(&members, describe_member(scope, member, entry->value, NULL));
    }
    pthread_mutex_unlock(&part->usage.lock);
    pthread_mutex_unlock(&part->rounds_lock);
    return gw_list(scope, gw_row_args(&members));
}

static void describe_training(gw_row *row, gw_part *first)
{
    gw_scope *scope = row->scope;
    pthread_mutex_lock(&first->lock);
    bool is_frozen = !first->has_optimizer;
    gw_optimizer_options settings = first->optimizer.settings;
    int64_t steps = first->optimizer.steps;
    pthread_mutex_unlock(&first->lock);
    gw_row_put(row, "steps", gw_int(scope, steps));
    gw_row_put(row, "optimizer",
               is_frozen ? gw_nil(scope) : gw_string(scope, gw_algorithm_name(settings.algorithm)));
    gw_row_put(row, "learning_rate",
               is_frozen ? gw_nil(scope) : gw_float(scope, gw_learning_rate(&settings, steps + 1)));
    gw_row_put(row, "members", list_members(scope, first));
}

/* Of the parts of one parameter. */
static gw_value *describe(gw_scope *scope, gw_part *const *parts, size_t count)
{
    const gw_terms *terms = parts[0]->terms;
    gw_row row = {.scope = scope};
    gw_part_size total = {0};
    for (size_t i = 0; i < count; i++) {
        gw_part_size size = parts[i]->type->measure(parts[i]);
        total.rows += size.rows;
        total.bytes += size.bytes;
        if (!parts[i]->number)
            describe_training(&row, parts[i]);
    }
    gw_row_put(&row, "name", gw_string(scope, terms->name));
    gw_row_put(&row, "is_table", gw_bool(scope, gw_is_table(terms)));
    gw_row_put(&row, "dtype", gw_string(scope, gw_dtype_name(terms->layout.dtype)));
    gw_row_put(&row, "shape", gw_shape_to_list(scope, gw_layout_shape(&terms->layout)));
    gw_row_put(&row, "consistency", gw_int(scope, terms->consistency));
    gw_add_counter(&row, "rows", gw_is_table(terms) ? total.rows : 0);
    gw_add_counter(&row, "bytes", total.bytes);
    return gw_map(scope, gw_row_args(&row));
}

static gw_value *serve_survey(gw_scope *scope, gw_args args, void *registry)
{
    (void)args;
    gw_part_list parts = gw_registry_list(scope, registry, GW_PRIMARY_PARTS);
    gw_row all = {.scope = scope};
    for (size_t first = 0, end = 0; first < parts.count; first = end) {
        while (end < parts.count && parts.items[end]->terms->id == parts.items[first]->terms->id)
            end++;
        gw_row_add(&all, describe(scope, parts.items + first, end - first));
    }
    return gw_list(scope, gw_row_args(&all));
}

bool gw_survey_attach(gw_node *node, gw_registry *registry, gw_error *error)
{
    return gw_offer(node, GW_PARAMETER_SURVEY, serve_survey, registry, GW_RUN_AS_CONTROL, error);
}
