#include "server/parameter.h"

#include "rref/remote.h"

#include <gradwire/parameter.h>
#include <stdio.h>

struct gw_kept_parameter {
    char title[GW_MAX_PARAMETER_NAME + sizeof "''"];
    char name[GW_MAX_PARAMETER_NAME + 1];
    gw_layout layout;
    gw_value *leaf; /* held: the reference, if it has no weights of its own */

    pthread_mutex_t lock; /* orders its pulls and changes */
    gw_buffer *weights;
    bool has_optimizer;
    gw_optimizer_options first_settings;
    gw_optimizer_state optimizer;
};

void gw_kept_destroy(void *parameter)
{
    gw_kept_parameter *self = parameter;
    gw_release(self->leaf);
    gw_object_release(self->weights);
    gw_optimizer_state_clear(&self->optimizer);
    free(self);
}

const char *gw_kept_title(const gw_kept_parameter *parameter)
{
    return parameter->title;
}

static void give_optimizer(gw_scope *scope, gw_kept_parameter *parameter,
                           const gw_optimizer_options *settings)
{
    parameter->first_settings = parameter->optimizer.settings = *settings;
    parameter->has_optimizer =
        gw_optimizer_state_fill(scope, &parameter->optimizer, &parameter->layout);
    if (!parameter->has_optimizer)
        gw_optimizer_state_clear(&parameter->optimizer);
}

static gw_kept_parameter *create(gw_scope *scope, const gw_tensor *like,
                                 const gw_optimizer_options *settings)
{
    gw_kept_parameter *created =
        like && gw_check_first_weights(scope, like) ? calloc(1, sizeof *created) : NULL;
    if (!created)
        return gw_scope_no_memory(scope);
    created->layout = like->layout;
    if (settings)
        give_optimizer(scope, created, settings);
    if (gw_ok(scope))
        return created;
    gw_kept_destroy(created);
    return NULL;
}

gw_kept_parameter *gw_kept_create(gw_scope *scope, const char *name, const gw_tensor *init,
                                  const gw_optimizer_options *settings)
{
    gw_kept_parameter *created = create(scope, init, settings);
    if (created) {
        created->weights = gw_object_retain(init->buffer);
        snprintf(created->name, sizeof created->name, "%s", name);
        snprintf(created->title, sizeof created->title, "'%s'", name);
    }
    return created;
}

gw_kept_parameter *gw_kept_adopt(gw_scope *scope, gw_value *reference,
                                 const gw_optimizer_options *settings)
{
    const gw_tensor *leaf = gw_as_tensor(scope, gw_local(scope, reference));
    if (leaf && !leaf->history.leaf)
        gw_fail(scope, GW_ERR_INVALID,
                "only a leaf can be stepped, and this %s is none: see gw_require_grad",
                GW_SHOW(&leaf->layout));
    gw_kept_parameter *created = create(scope, leaf, settings);
    if (created) {
        created->leaf = gw_keep(reference);
        snprintf(created->name, sizeof created->name, "a leaf");
        snprintf(created->title, sizeof created->title, "the leaf %s", GW_SHOW(&leaf->layout));
    }
    return created;
}

/* With the lock held. Whoever starts late still has the first settings. */
static void check_settings(gw_scope *scope, const gw_kept_parameter *parameter,
                           const gw_optimizer_options *settings)
{
    if (!parameter->has_optimizer)
        gw_fail(scope, GW_ERR_INVALID, "it exists without an optimizer: see gw_optimizer_add");
    else if (!gw_hyperparameters_equal(&parameter->first_settings, settings))
        gw_hyperparameters_match(scope, &parameter->optimizer.settings, settings);
}

void gw_kept_check_attach(gw_scope *scope, gw_kept_parameter *parameter, const gw_tensor *init,
                          const gw_optimizer_options *settings)
{
    if (init && !gw_layout_equal(&parameter->layout, &init->layout))
        gw_fail(scope, GW_ERR_INVALID, "it exists as %s, not %s", GW_SHOW(&parameter->layout),
                GW_SHOW(&init->layout));
    pthread_mutex_lock(&parameter->lock);
    if (settings)
        check_settings(scope, parameter, settings);
    pthread_mutex_unlock(&parameter->lock);
}

void gw_kept_equip(gw_scope *scope, gw_kept_parameter *parameter,
                   const gw_optimizer_options *settings)
{
    pthread_mutex_lock(&parameter->lock);
    if (parameter->has_optimizer)
        check_settings(scope, parameter, settings);
    else
        give_optimizer(scope, parameter, settings);
    pthread_mutex_unlock(&parameter->lock);
}

gw_value *gw_kept_pull(gw_scope *scope, gw_kept_parameter *parameter)
{
    pthread_mutex_lock(&parameter->lock);
    gw_tensor *version = gw_tensor_over(scope, &parameter->layout, parameter->weights);
    pthread_mutex_unlock(&parameter->lock);
    return (gw_value *)version;
}

static bool check_has_optimizer(gw_scope *scope, const gw_kept_parameter *parameter)
{
    if (!parameter->has_optimizer)
        gw_fail(scope, GW_ERR_INVALID, "it was created without an optimizer");
    return gw_ok(scope);
}

int64_t gw_kept_settings(gw_scope *scope, gw_kept_parameter *parameter,
                         gw_optimizer_options *settings)
{
    pthread_mutex_lock(&parameter->lock);
    check_has_optimizer(scope, parameter);
    *settings = parameter->optimizer.settings;
    int64_t steps = parameter->optimizer.steps;
    pthread_mutex_unlock(&parameter->lock);
    return steps;
}

void gw_kept_change(gw_scope *scope, gw_kept_parameter *parameter, const char *setting,
                    double value)
{
    gw_optimizer_state *optimizer = &parameter->optimizer;
    pthread_mutex_lock(&parameter->lock);
    gw_optimizer_options before = optimizer->settings;
    if (check_has_optimizer(scope, parameter) &&
        gw_hyperparameters_change(scope, &optimizer->settings, setting, value) &&
        !gw_optimizer_state_fill(scope, optimizer, &parameter->layout))
        optimizer->settings = before;
    pthread_mutex_unlock(&parameter->lock);
}

gw_value *gw_kept_check_gradient(gw_scope *scope, gw_kept_parameter *parameter, gw_value *gradient)
{
    gw_optimizer_options settings;
    gw_kept_settings(scope, parameter, &settings);
    gradient = gw_gradient_for_update(scope, gradient, &parameter->layout);
    return gw_optimizer_accepts(scope, &settings, gradient) ? gradient : NULL;
}

typedef struct leaf_update {
    gw_optimizer_state *optimizer;
    gw_value *gradient;
} leaf_update;

/* The next version is a tensor of its own, and gets the buffer to itself if nobody holds the last.
 */
static void update_leaf(gw_scope *scope, gw_value **value, void *data)
{
    const leaf_update *update = data;
    const gw_tensor *last = (const gw_tensor *)*value;
    gw_tensor *next = gw_tensor_over(scope, &last->layout, last->buffer);
    if (!next)
        return;
    next->history.leaf = last->history.leaf;
    gw_release(*value);
    *value = gw_keep(&next->value);
    gw_optimizer_apply(scope, update->optimizer, &next->buffer, update->gradient);
}

void gw_kept_update(gw_scope *scope, gw_kept_parameter *parameter, gw_value *gradient)
{
    pthread_mutex_lock(&parameter->lock);
    int64_t began = gw_span_begin(scope->spans);
    if (parameter->leaf)
        gw_change_value(scope, parameter->leaf, update_leaf,
                        &(leaf_update){&parameter->optimizer, gradient});
    else
        gw_optimizer_apply(scope, &parameter->optimizer, &parameter->weights, gradient);
    gw_span_end(scope->spans, began, GW_SPAN_OPTIMIZER, parameter->name);
    pthread_mutex_unlock(&parameter->lock);
}
