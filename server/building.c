#include "server/building.h"

#include "server/block.h"
#include "server/mirror.h"
#include "server/table/table.h"
#include "train/parts.h"
#include "train/pieces.h"

void gw_part_equip_from(gw_scope *scope, gw_part *part, gw_value *settings, bool may_take)
{
    gw_optimizer_options read;
    if (part && gw_kind_of(settings) != GW_NIL &&
        gw_hyperparameters_from_map(scope, settings, &read))
        gw_part_equip(scope, part, &read, may_take);
}

gw_part *gw_part_build(gw_scope *scope, gw_registry *registry, gw_terms *terms,
                       const gw_part_origin *origin)
{
    gw_value *past = origin->past;
    size_t number = origin->number;
    if (number >= gw_part_count(terms))
        gw_fail(scope, GW_ERR_INVALID, "its parts are 0 to %zu, and not %zu",
                gw_part_count(terms) - 1, number);
    int64_t steps = past ? gw_int_in(scope, past, "steps", 0, INT64_MAX / 2) : 0;
    gw_tensor *weights = gw_is_table(terms) ? NULL : gw_as_real(scope, origin->weights);
    if (!past) /* what was saved comes back as it was */
        gw_check_first_weights(scope, weights);
    if (!gw_ok(scope))
        return NULL;
    gw_part *part = gw_is_table(terms)
                        ? gw_table_part_create(scope, terms, number, steps, &registry->quota)
                        : gw_block_create(scope, terms, number, weights, &registry->quota);
    if (part && past && weights)
        gw_block_take_state(scope, part, origin->settings, past);
    gw_part_equip_from(scope, part, origin->settings, true);
    if (past)
        gw_part_resume(scope, part, past);
    return gw_ok(scope) ? part : NULL;
}

/* A block's buffers are shared, and it is the next update that copies them. */
static gw_args describe(gw_scope *scope, gw_part *part)
{
    gw_row past = {.scope = scope};
    gw_value *weights = gw_nil(scope);
    gw_value *settings = weights;
    pthread_mutex_lock(&part->lock);
    gw_args piece = gw_is_table(part->terms) ? GW_NO_ARGS
                                             : gw_items(scope, part->type->capture(scope, part, 0));
    for (size_t i = 0; i < piece.count; i += 2) {
        if (strcmp(gw_string_arg(scope, piece, i), GW_PIECE_WEIGHTS) == 0)
            weights = piece.items[i + 1];
        else
            gw_row_extend(&past, (gw_args){2, piece.items + i});
    }
    gw_row_put(&past, "steps", gw_int(scope, part->optimizer.steps));
    if (part->has_optimizer) {
        settings = gw_hyperparameters_to_map(scope, &part->optimizer.settings);
        gw_row_put(&past, "has_momentum", gw_bool(scope, part->optimizer.has_momentum));
        gw_row_put(&past, "first_optimizer",
                   gw_hyperparameters_to_map(scope, &part->first_settings));
    }
    pthread_mutex_unlock(&part->lock);
    gw_row details = {.scope = scope};
    gw_row_extend(&details, GW_ARGS(gw_terms_to_map(scope, part->terms), weights, settings,
                                    gw_map(scope, gw_row_args(&past))));
    return gw_row_args(&details);
}

void gw_part_note_whole(gw_part *part)
{
    GW_NOTE(part, GW_EFFECT_OPEN, describe(notes, part));
    if (gw_has_rounds(part->terms))
        gw_note_rounds(part);
}
