#include "server/part.h"

#include "base/spans.h"

#include <stdio.h>

static void destroy(void *self)
{
    gw_part *part = self;
    part->type->clear(part);
    GW_CLEAR(part->rounds.seats);
    gw_dict_clear(&part->usage.users, free);
    gw_optimizer_state_clear(&part->optimizer);
    gw_object_release(part->terms);
}

void *gw_part_create(gw_scope *scope, const gw_part_type *type, size_t size, gw_terms *terms,
                     size_t number)
{
    /* Only with room for it in the scope, since it cannot be destroyed without its type. */
    gw_part *part = gw_ok(scope) && GW_RESERVE(scope->owned, 1)
                        ? gw_scope_create(scope, size, destroy)
                        : gw_scope_no_memory(scope);
    if (!part)
        return NULL;
    part->type = type;
    part->terms = gw_object_retain(terms);
    part->number = number;
    part->pieces = 1;
    part->rounds.averages = terms->consistency == GW_SYNCHRONOUS;
    part->rounds.staleness = terms->staleness;
    snprintf(part->title, sizeof part->title, "'%s'", terms->name);
    return part;
}

void gw_part_equip(gw_scope *scope, gw_part *part, const gw_optimizer_options *settings,
                   bool may_take)
{
    pthread_mutex_lock(&part->lock);
    if (part->has_optimizer) {
        /* Whoever starts late still has the first settings. */
        if (!gw_hyperparameters_equal(&part->first_settings, settings))
            gw_hyperparameters_match(scope, &part->optimizer.settings, settings);
    } else if (!may_take) {
        gw_fail(scope, GW_ERR_INVALID, "it exists without an optimizer: see gw_optimizer_add");
    } else if (gw_terms_allow(scope, part->terms, settings)) {
        part->first_settings = part->optimizer.settings = *settings;
        part->type->fit_state(scope, part);
        if (!(part->has_optimizer = gw_ok(scope)))
            gw_optimizer_state_clear(&part->optimizer);
        else
            GW_NOTE(part, GW_EFFECT_EQUIP, GW_ARGS(gw_hyperparameters_to_map(notes, settings)));
    }
    pthread_mutex_unlock(&part->lock);
}

void gw_part_resume(gw_scope *scope, gw_part *part, gw_value *past)
{
    if (!gw_ok(scope) || !part->has_optimizer)
        return;
    const gw_value *has_momentum = gw_get_if_there(past, "has_momentum");
    part->optimizer.has_momentum = has_momentum && gw_as_bool(scope, has_momentum);
    gw_hyperparameters_from_map(scope, gw_get(scope, past, "first_optimizer"),
                                &part->first_settings);
    part->optimizer.steps = gw_int_in(scope, past, "steps", 0, INT64_MAX / 2);
}

static bool check_has_optimizer(gw_scope *scope, const gw_part *part)
{
    if (!part->has_optimizer)
        gw_fail(scope, GW_ERR_INVALID, "it was created without an optimizer");
    return gw_ok(scope);
}

int64_t gw_part_settings(gw_scope *scope, gw_part *part, gw_optimizer_options *settings)
{
    pthread_mutex_lock(&part->lock);
    check_has_optimizer(scope, part);
    *settings = part->optimizer.settings;
    int64_t steps = part->optimizer.steps;
    pthread_mutex_unlock(&part->lock);
    return steps;
}

void gw_part_change(gw_scope *scope, gw_part *part, const char *setting, double value,
                    bool is_trial)
{
    gw_optimizer_options *settings = &part->optimizer.settings;
    pthread_mutex_lock(&part->lock);
    gw_optimizer_options before = *settings;
    if (check_has_optimizer(scope, part) &&
        gw_hyperparameters_change(scope, settings, setting, value) &&
        gw_terms_allow(scope, part->terms, settings) && !is_trial)
        part->type->fit_state(scope, part);
    if (is_trial || !gw_ok(scope))
        *settings = before;
    else
        GW_NOTE(part, GW_EFFECT_SET, GW_ARGS(gw_string(notes, setting), gw_float(notes, value)));
    pthread_mutex_unlock(&part->lock);
}

gw_value *gw_part_check(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    if (gw_kind_of(gradient) == GW_NIL)
        return gradient;
    gw_optimizer_options settings;
    gw_part_settings(scope, part, &settings);
    gradient = gw_ok(scope) ? part->type->check(scope, part, gradient) : NULL;
    return gw_optimizer_accepts(scope, &settings, gradient) ? gradient : NULL;
}

gw_value *gw_part_check_form(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    if (gw_kind_of(gradient) == GW_NIL)
        return gradient;
    gw_part_settings(scope, part, &(gw_optimizer_options){0});
    return gw_ok(scope) ? part->type->check(scope, part, gradient) : NULL;
}

gw_value *gw_part_read(gw_scope *scope, gw_part *part, uint32_t member, gw_value *keys,
                       gw_reading reading)
{
    if (!part->number)
        gw_usage_note_pull(scope->node, &part->usage, member);
    if (reading != GW_USING || !part->journal || !part->journal->is_noting)
        return part->type->read(scope, part, keys, reading);
    const gw_terms *terms = part->terms;
    size_t rows = part->type->measure(part).rows;
    gw_value *weights = part->type->read(scope, part, keys, reading);
    bool counts_uses = terms->admit_after || terms->max_age || terms->max_bytes;
    if (weights && (counts_uses || part->type->measure(part).rows != rows))
        GW_NOTE(part, GW_EFFECT_LOOK, GW_ARGS(keys));
    return weights;
}

void gw_part_assign(gw_scope *scope, gw_part *part, gw_args given)
{
    part->type->assign(scope, part, given);
    if (gw_ok(scope))
        GW_NOTE(part, GW_EFFECT_ASSIGN, given);
}

bool gw_part_apply(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    if (!gw_ok(scope) || gw_kind_of(gradient) == GW_NIL)
        return gw_ok(scope);
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_OPTIMIZER);
    bool has_stepped = part->type->apply(scope, part, gradient);
    gw_span_end(scope, &span, part->terms->name);
    part->usage.updates += has_stepped;
    if (has_stepped && !part->rounds.averages) /* a copy works a round's mean out for itself */
        GW_NOTE(part, GW_EFFECT_APPLY, GW_ARGS(gradient));
    return has_stepped;
}
