#include "autograd/leaves.h"

#include "autograd/gradients.h"
#include "kernels/sparse.h"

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
    static _Atomic uint64_t last_number;
    gw_tensor *leaf = copy_of_floats(scope, tensor);
    if (leaf)
        leaf->history.leaf = ++last_number;
    return (gw_value *)leaf;
}

gw_value *gw_as_named_leaf(gw_scope *scope, gw_value *tensor, const char *name)
{
    gw_context *context = scope->context;
    gw_tensor *leaf = copy_of_floats(scope, tensor);
    if (leaf && context) {
        pthread_mutex_lock(&context->lock);
        gw_tape_record_named(scope, &context->tape, leaf, &leaf->layout, name);
        pthread_mutex_unlock(&context->lock);
    }
    return gw_ok(scope) ? (gw_value *)leaf : NULL;
}

enum { TABLE, KEYS, ROWS };

static gw_value *give_rows(gw_scope *scope, gw_args args, gw_value **saved, void *unused)
{
    (void)unused;
    *saved = gw_arg(scope, args, KEYS);
    return gw_arg(scope, args, ROWS);
}

static gw_value *key_gradient(gw_scope *scope, gw_value *keys, gw_value *gradient, void *unused)
{
    (void)unused;
    return gw_list(scope, GW_ARGS(gw_sparse_of(scope, GW_KEYED, keys, gradient), gw_nil(scope),
                                  gw_nil(scope)));
}

gw_value *gw_as_rows_of(gw_scope *scope, gw_value *rows, gw_value *keys, const char *name)
{
    gw_context *context = scope->context;
    const gw_tensor *given = gw_as_tensor(scope, rows);
    if (!given || !context)
        return given ? rows : NULL;
    gw_layout layout = given->layout;
    layout.dims[0] = 0;
    gw_tensor *table = gw_tensor_create(scope, &layout); /* no tensor could have all its rows */
    if (!table)
        return NULL;
    layout.dims[0] = GW_KEYED;
    pthread_mutex_lock(&context->lock);
    gw_tape_record_named(scope, &context->tape, table, &layout, name);
    pthread_mutex_unlock(&context->lock);
    return gw_apply(scope,
                    &GW_CUSTOM_OP(.name = "lookup", .forward = give_rows, .backward = key_gradient),
                    GW_ARGS([TABLE] = &table->value, [KEYS] = keys, [ROWS] = rows));
}

/* With a gradient that is about to be added, a leaf that has no entry gets one. */
static gw_entry *entry_of(gw_scope *scope, gw_value *leaf, const gw_value *coming)
{
    gw_context *context = gw_context_of(scope);
    bool is_named = gw_kind_of(leaf) == GW_STRING;
    const char *name = is_named ? gw_as_string(scope, leaf) : "";
    gw_tensor *tensor = is_named ? NULL : gw_as_tensor(scope, leaf);
    gw_layout layout;
    if (!gw_ok(scope) || (coming && !gw_layout_of(scope, coming, &layout)))
        return NULL;
    gw_tape *tape = &context->tape;
    pthread_mutex_lock(&context->lock);
    gw_entry *entry = tensor   ? gw_tape_find(tape, tensor)
                      : coming ? gw_tape_named_leaf(scope, tape, &layout, name)
                               : gw_dict_get(&tape->named_leaves, gw_text_key(name));
    pthread_mutex_unlock(&context->lock);
    if (tensor && (entry ? entry->kind != GW_ENTRY_LEAF : !tensor->history.leaf))
        gw_fail(scope, GW_ERR_INVALID,
                "only a leaf keeps its gradient, and this %s is none: see gw_require_grad",
                GW_SHOW(&tensor->layout));
    return gw_ok(scope) ? entry : NULL;
}

gw_value *gw_leaf_gradient(gw_scope *scope, gw_value *leaf, bool take)
{
    gw_entry *entry = entry_of(scope, leaf, NULL);
    if (!entry)
        return gw_nil(scope);
    if (!gw_context_lock_backward(scope, scope->context))
        return NULL;
    gw_value *gradient = entry->gradient ? gw_gradient_copy(scope, entry->gradient) : gw_nil(scope);
    if (take && gradient) {
        gw_release(entry->gradient);
        entry->gradient = NULL;
    }
    gw_context_unlock_backward(scope->context);
    return gradient;
}

void gw_add_named_gradient(gw_scope *scope, gw_value *name, gw_value *gradient)
{
    gw_entry *entry = entry_of(scope, name, gradient);
    if (!entry || !gw_context_lock_backward(scope, scope->context))
        return;
    gw_gradient_add(scope, &entry->gradient, gradient);
    gw_context_unlock_backward(scope->context);
}

void gw_scale_leaf_gradient(gw_scope *scope, gw_value *leaf, gw_value *factor)
{
    gw_entry *entry = entry_of(scope, leaf, NULL);
    if (!entry || !gw_context_lock_backward(scope, scope->context))
        return;
    gw_gradient_scale(scope, &entry->gradient, factor);
    gw_context_unlock_backward(scope->context);
}
