#include "server/save/portrait.h"

#include "proto/rpc/node.h"

static void destroy(void *self)
{
    gw_portrait *portrait = self;
    for (size_t i = 0; i < portrait->count; i++)
        gw_portrait_note_written(portrait, i);
    gw_object_release(portrait->allowance);
}

static void hang(gw_part *part, gw_portrait *portrait)
{
    pthread_mutex_lock(&part->rounds_lock);
    part->portrait = portrait;
    pthread_mutex_unlock(&part->rounds_lock);
}

static void take_down(gw_scope *scope, void *part)
{
    (void)scope;
    hang(part, NULL);
}

/* Returns a hold on it. */
static gw_value *capture(gw_part *part, size_t index)
{
    gw_scope scope;
    gw_scope_init(&scope, NULL, NULL);
    gw_value *tensors = gw_keep(part->type->capture(&scope, part, index));
    gw_scope_clear(&scope);
    return tensors;
}

gw_portrait *gw_portrait_take(gw_scope *scope, gw_part *part, gw_allowance *allowance)
{
    bool is_table = gw_is_table(part->terms);
    gw_portrait *portrait =
        gw_scope_create(scope, sizeof *portrait + part->pieces * sizeof(gw_kept_piece), destroy);
    if (!portrait || !gw_scope_at_end(scope, take_down, part))
        return NULL;
    portrait->allowance = gw_object_retain(allowance);
    portrait->count = part->pieces;
    pthread_mutex_lock(&part->lock);
    portrait->has_optimizer = part->has_optimizer;
    portrait->first_settings = part->first_settings;
    portrait->optimizer = (gw_optimizer_state){part->optimizer.settings, part->optimizer.steps,
                                               .has_momentum = part->optimizer.has_momentum};
    /* A block shares its buffers, and it is the next update that copies them. */
    if (!is_table && !(portrait->pieces[0].tensors = capture(part, 0)))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&part->lock);
    if (gw_ok(scope) && (!is_table || part->rounds.averages))
        hang(part, portrait);
    return gw_ok(scope) ? portrait : NULL;
}

gw_value *gw_portrait_piece(gw_scope *scope, gw_part *part, gw_portrait *portrait, size_t index)
{
    gw_kept_piece *piece = &portrait->pieces[index];
    pthread_mutex_lock(&portrait->lock);
    if (!piece->tensors)
        piece->tensors = capture(part, index);
    gw_value *tensors = gw_scope_own(scope, gw_keep(piece->tensors));
    pthread_mutex_unlock(&portrait->lock);
    return tensors;
}

void gw_portrait_note_written(gw_portrait *portrait, size_t index)
{
    pthread_mutex_lock(&portrait->lock);
    gw_kept_piece last = portrait->pieces[index];
    portrait->pieces[index] = (gw_kept_piece){.is_written = true};
    pthread_mutex_unlock(&portrait->lock);
    gw_release(last.tensors);
    portrait->allowance->copies.used -= last.charged;
}

/* False if it must wait. */
static bool try_to_preserve(gw_part *part, gw_portrait *portrait, size_t index)
{
    gw_kept_piece *piece = &portrait->pieces[index];
    pthread_mutex_lock(&portrait->lock);
    bool is_safe =
        piece->is_written || piece->charged || (piece->tensors && gw_is_table(part->terms));
    size_t size = is_safe ? 0 : part->type->weigh(part, index);
    if (!is_safe && (is_safe = gw_quota_take(&portrait->allowance->copies, size))) {
        piece->charged = size;
        if (!piece->tensors && !(piece->tensors = capture(part, index)))
            portrait->allowance->trouble = GW_ERR_NO_MEMORY;
    }
    pthread_mutex_unlock(&portrait->lock);
    return is_safe;
}

/* A step waits for one piece after another, and that is all one pause. */
static void note_wait(gw_allowance *allowance)
{
    enum { GAP_MS = 1000 };
    gw_time now = gw_now();
    if (!allowance->last_wait || now > gw_later_by(allowance->last_wait, GAP_MS))
        allowance->pause_began = now;
    allowance->last_wait = now;
    if (now >= gw_later_by(allowance->pause_began, allowance->longest_pause_ms))
        allowance->trouble = GW_ERR_TIMEOUT;
}

void gw_preserve(gw_scope *scope, gw_part *part, size_t index)
{
    for (bool is_safe = false; !is_safe && part->portrait && gw_ok(scope);) {
        pthread_mutex_lock(&part->rounds_lock);
        gw_portrait *portrait = gw_object_retain(part->portrait);
        pthread_mutex_unlock(&part->rounds_lock);
        is_safe =
            !portrait || portrait->allowance->trouble || try_to_preserve(part, portrait, index);
        if (!is_safe)
            note_wait(portrait->allowance);
        gw_object_release(portrait);
        if (!is_safe)
            gw_pool_pause(scope, 1);
    }
}
