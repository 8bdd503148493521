#include "server/block.h"

#include "kernels/device.h"
#include "kernels/ops.h"
#include "kernels/sparse.h"
#include "rref/remote.h"
#include "server/save/portrait.h"
#include "train/parts.h"
#include "train/pieces.h"

#include <stdio.h>

typedef struct block {
    gw_part part;
    gw_layout layout;
    gw_value *leaf;  /* held: the reference, if it has no weights of its own */
    gw_quota *quota; /* NULL for a leaf */

    /* Under the part's lock. */
    gw_buffer *weights;
    size_t charged;
} block;

static bool charge_up_to(gw_scope *scope, block *self, size_t bytes, const char *what)
{
    if (!self->quota || bytes <= self->charged)
        return true;
    if (!gw_quota_take(self->quota, bytes - self->charged))
        return gw_quota_refuse(scope, self->quota, what);
    self->charged = bytes;
    return true;
}

static void fit_state(gw_scope *scope, gw_part *part)
{
    block *self = (block *)part;
    size_t rows = self->layout.rank ? (size_t)self->layout.dims[0] : 1;
    size_t width = gw_row_size(&self->layout);
    size_t total = width;
    for (gw_state_kind kind = 0; kind < GW_STATE_KINDS; kind++)
        total += gw_state_width(&part->optimizer.settings, kind, width);
    if (charge_up_to(scope, self, rows * total * gw_dtype_size(self->layout.dtype),
                     "the optimizer's state"))
        gw_optimizer_state_fill(scope, &part->optimizer, &self->layout);
}

static gw_value *check(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    const gw_layout *layout = &((block *)part)->layout;
    return gw_gradient_for_update(scope, gw_moved_if_tensor(scope, gradient, layout->device),
                                  layout);
}

static gw_value *share_of(gw_scope *scope, gw_value *gradient, gw_value *share)
{
    if (gradient->kind != GW_SPARSE)
        return GW_RUN(mul, gradient, share);
    return gw_sparse(scope, gw_sparse_height(scope, gradient),
                     gw_sparse_raw_indices(scope, gradient),
                     GW_RUN(mul, gw_sparse_values(scope, gradient), share));
}

/* Each is scaled first, so that finite gradients have a finite mean. */
static gw_value *average(gw_scope *scope, gw_part *part, gw_args gradients, double share)
{
    (void)part;
    gw_value *factor = gw_float(scope, share);
    gw_value *total = share_of(scope, gradients.items[0], factor);
    for (size_t i = 1; i < gradients.count && gw_ok(scope); i++) {
        gw_value *more = gradients.items[i];
        if (total->kind == GW_SPARSE && more->kind == GW_SPARSE) {
            total = gw_coalesce(scope, gw_sparse_sum(scope, total, share_of(scope, more, factor)));
            continue;
        }
        total = gw_to_dense(scope, total);
        gw_scope adding;
        gw_scope_init_child(&adding, scope);
        more = gw_to_dense(&adding, share_of(&adding, more, factor));
        if (more)
            gw_op_run_in_place(&adding, GW_OP_add, (gw_tensor *)total, more, "averaging");
        gw_scope_leave_child(&adding, scope, NULL);
    }
    return gw_ok(scope) ? total : NULL;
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

static bool apply(gw_scope *scope, gw_part *part, gw_value *gradient)
{
    block *self = (block *)part;
    gw_preserve(scope, part, 0);
    if (!gw_ok(scope))
        return false;
    pthread_mutex_lock(&part->lock);
    if (self->leaf)
        gw_change_value(scope, self->leaf, update_leaf, &(leaf_update){&part->optimizer, gradient});
    else
        gw_optimizer_apply(scope, &part->optimizer, &self->weights, gradient);
    pthread_mutex_unlock(&part->lock);
    return gw_ok(scope);
}

static gw_value *pull(gw_scope *scope, gw_part *part, gw_value *keys, gw_reading reading)
{
    (void)keys, (void)reading;
    block *self = (block *)part;
    if (self->leaf)
        return gw_fail(scope, GW_ERR_INVALID, "a leaf is fetched by its own reference");
    pthread_mutex_lock(&part->lock);
    gw_tensor *version = gw_tensor_over(scope, &self->layout, self->weights);
    pthread_mutex_unlock(&part->lock);
    return (gw_value *)version;
}

/* Returns a hold on its elements, which are copied if they lie elsewhere or in something larger. */
static gw_buffer *keep_elements(gw_scope *scope, const gw_tensor *given, const gw_layout *layout)
{
    if (given && !gw_layout_equal(layout, &given->layout))
        gw_fail(scope, GW_ERR_INVALID, "its block is %s, not %s", GW_SHOW(layout),
                GW_SHOW(&given->layout));
    if (!given || !gw_ok(scope))
        return NULL;
    return given->buffer->source || given->layout.device != layout->device
               ? gw_buffer_copy_to(scope, given->buffer, layout->device)
               : gw_object_retain(given->buffer);
}

static void assign(gw_scope *scope, gw_part *part, gw_args given)
{
    block *self = (block *)part;
    const gw_tensor *weights = gw_as_real(scope, gw_arg(scope, given, 0));
    if (self->leaf)
        gw_fail(scope, GW_ERR_INVALID, "a leaf cannot be set");
    gw_check_first_weights(scope, weights);
    gw_preserve(scope, part, 0);
    gw_buffer *next = keep_elements(scope, weights, &self->layout);
    if (!next)
        return;
    pthread_mutex_lock(&part->lock);
    gw_object_release(self->weights);
    self->weights = next;
    pthread_mutex_unlock(&part->lock);
}

static gw_value *capture(gw_scope *scope, gw_part *part, size_t index)
{
    (void)index;
    const block *self = (block *)part;
    gw_layout state = gw_state_layout(&part->optimizer.settings, &self->layout);
    gw_row piece = {.scope = scope};
    gw_row_put(&piece, GW_PIECE_WEIGHTS,
               (gw_value *)gw_tensor_over(scope, &self->layout, self->weights));
    for (size_t kind = 0; kind < GW_STATE_KINDS; kind++) {
        if (part->optimizer.buffers[kind])
            gw_row_put(&piece, gw_state_names[kind],
                       (gw_value *)gw_tensor_over(scope, &state, part->optimizer.buffers[kind]));
    }
    return gw_map(scope, gw_row_args(&piece));
}

static gw_part_size measure(gw_part *part)
{
    pthread_mutex_lock(&part->lock);
    gw_part_size size = {.bytes = ((block *)part)->charged};
    pthread_mutex_unlock(&part->lock);
    return size;
}

static size_t weigh(gw_part *part, size_t index)
{
    (void)index;
    return measure(part).bytes;
}

static void clear(gw_part *part)
{
    block *self = (block *)part;
    gw_release(self->leaf);
    gw_object_release(self->weights);
    if (self->quota)
        gw_quota_refund(self->quota, self->charged);
}

static block *create(gw_scope *scope, gw_terms *terms, size_t number, const gw_tensor *like)
{
    static const gw_part_type type = {fit_state, check,   average, apply,   pull,
                                      assign,    capture, weigh,   measure, clear};
    block *self = like ? gw_part_create(scope, &type, sizeof *self, terms, number) : NULL;
    if (self)
        self->layout = like->layout;
    return self;
}

gw_part *gw_block_create(gw_scope *scope, gw_terms *terms, size_t number, const gw_tensor *init,
                         gw_quota *quota)
{
    gw_layout layout = gw_block_layout(terms, number);
    layout.device = scope->node->settings.device;
    block *self = create(scope, terms, number, init);
    if (!self || !init || !(self->weights = keep_elements(scope, init, &layout)))
        return NULL;
    self->layout = layout;
    self->quota = quota;
    return charge_up_to(scope, self, init->buffer->size, "its weights") ? &self->part : NULL;
}

void gw_block_take_state(gw_scope *scope, gw_part *part, gw_value *settings, gw_value *past)
{
    gw_optimizer_options read;
    if (gw_kind_of(settings) == GW_NIL || !gw_hyperparameters_from_map(scope, settings, &read))
        return;
    gw_layout layout = gw_state_layout(&read, &((block *)part)->layout);
    for (size_t kind = 0; kind < GW_STATE_KINDS; kind++) {
        const gw_value *state = gw_get_if_there(past, gw_state_names[kind]);
        part->optimizer.buffers[kind] =
            state ? keep_elements(scope, gw_as_real(scope, state), &layout) : NULL;
    }
}

gw_part *gw_block_adopt(gw_scope *scope, gw_value *reference)
{
    const gw_tensor *leaf = gw_as_tensor(scope, gw_local(scope, reference));
    if (leaf && !leaf->history.leaf)
        gw_fail(scope, GW_ERR_INVALID,
                "only a leaf can be stepped, and this %s is none: see gw_require_grad",
                GW_SHOW(&leaf->layout));
    gw_check_first_weights(scope, leaf);
    gw_terms *terms = gw_terms_create(scope, "a leaf");
    block *self = create(scope, terms, 0, leaf);
    if (!self)
        return NULL;
    terms->layout = self->layout;
    terms->layout.device = GW_DEVICE_CPU;
    terms->block = GW_MAX_TENSOR_BYTES;
    self->leaf = gw_keep(reference);
    snprintf(self->part.title, sizeof self->part.title, "the leaf %s", GW_SHOW(&self->layout));
    return &self->part;
}
