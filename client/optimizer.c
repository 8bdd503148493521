#include "client/optimizer.h"

#include "base/options.h"
#include "train/optimizer.h"

static void destroy_optimizer(void *self)
{
    gw_dict_clear(&((gw_optimizer *)self)->parameters, gw_object_release);
}

gw_optimizer *gw_optimizer_create(gw_scope *scope, const gw_optimizer_options *options)
{
    if (!options)
        gw_fail(scope, GW_ERR_INVALID, "an optimizer needs options: GW_SGD() or GW_ADAM()");
    gw_optimizer *optimizer = gw_scope_create(scope, sizeof *optimizer, destroy_optimizer);
    if (!optimizer)
        return NULL;
    optimizer->settings.size = sizeof optimizer->settings;
    if (gw_options_read(&optimizer->settings, options, "GW_SGD or GW_ADAM", &scope->error))
        gw_optimizer_check(scope, &optimizer->settings);
    gw_error_locate(&scope->error, "optimizer");
    return gw_ok(scope) ? optimizer : NULL;
}

void gw_optimizer_add(gw_scope *scope, gw_optimizer *optimizer, const char *name, gw_value *handle)
{
    pthread_mutex_lock(&optimizer->lock);
    if (!gw_dict_get(&optimizer->parameters, gw_text_key(name))) {
        if (gw_dict_put(&optimizer->parameters, gw_text_key(name), handle))
            gw_keep(handle);
        else
            gw_scope_no_memory(scope);
    }
    pthread_mutex_unlock(&optimizer->lock);
}

gw_args gw_optimizer_parameters(gw_scope *scope, gw_optimizer *optimizer)
{
    gw_row handles = {.scope = scope};
    pthread_mutex_lock(&optimizer->lock);
    gw_dict_walk walk = {.dict = &optimizer->parameters};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        gw_row_add(&handles, gw_keep_in(scope, entry->value));
    pthread_mutex_unlock(&optimizer->lock);
    return gw_row_args(&handles);
}
