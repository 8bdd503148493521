#include "autograd/leaves.h"

#include "autograd/gradients.h"

#include <gradwire/autograd.h>

static gw_tensor *copy_of_floats(gw_scope *scope, gw_value *value)
{
    const gw_tensor *tensor = gw_as_tensor(scope, value);
    if (tensor && !gw_dtype_is_float(tensor->layout.dtype))
        gw_fail(scope, GW_ERR_INVALID, "only floating point has a gradient, not %s",
                GW_SHOW(&tensor->layout));
    return gw_snapshot(scope, tensor);
}

gw_value *gw_require_grad(gw_scope *scope, gw_value *tensor)
{
    gw_tensor *leaf = copy_of_floats(scope, tensor);
    if (leaf)
        leaf->history.is_leaf = true;
    return (gw_value *)leaf;
}

gw_value *gw_as_named_leaf(gw_scope *scope, gw_value *tensor, const char *name)
{
    gw_context *context = scope->context;
    gw_tensor *leaf = copy_of_floats(scope, tensor);
    if (leaf && context) {
        pthread_mutex_lock(&context->lock);
        gw_tape_record_named(scope, &context->tape, leaf, name);
        pthread_mutex_unlock(&context->lock);
    }
    return gw_ok(scope) ? (gw_value *)leaf : NULL;
}

static gw_value *gradient_of(gw_scope *scope, gw_context *context, gw_entry *leaf, bool take)
{
    if (!leaf)
        return gw_nil(scope);
    if (!gw_context_lock_backward(scope, context))
        return NULL;
    gw_value *gradient = leaf->gradient ? gw_gradient_copy(scope, leaf->gradient) : gw_nil(scope);
    if (take) {
        gw_release(leaf->gradient);
        leaf->gradient = NULL;
    }
    gw_context_unlock_backward(context);
    return gradient;
}

gw_value *gw_leaf_gradient(gw_scope *scope, gw_value *leaf)
{
    gw_context *context = gw_context_of(scope);
    const gw_tensor *tensor = gw_as_tensor(scope, leaf);
    if (!context || !tensor)
        return NULL;
    pthread_mutex_lock(&context->lock);
    gw_entry *entry = gw_tape_find(&context->tape, tensor);
    pthread_mutex_unlock(&context->lock);
    if (entry ? entry->kind != GW_ENTRY_LEAF : !tensor->history.is_leaf)
        return gw_fail(scope, GW_ERR_INVALID,
                       "only a leaf keeps its gradient, and this %s is none: see gw_require_grad",
                       GW_SHOW(&tensor->layout));
    return gradient_of(scope, context, entry, false);
}

gw_value *gw_named_gradient(gw_scope *scope, const char *name, bool take)
{
    gw_context *context = gw_context_of(scope);
    if (!context)
        return NULL;
    pthread_mutex_lock(&context->lock);
    gw_entry *entry = gw_dict_get(&context->tape.named_leaves, gw_text_key(name));
    pthread_mutex_unlock(&context->lock);
    return gradient_of(scope, context, entry, take);
}
