#include "model.h"

#include <math.h>
#include <stdio.h>

/* Two embeddings, and a weight and a bias for each of a layer's six parts, for the last norm and
 * for the head. */
enum { MOST_WEIGHTS = 2 + 12 * MOST_LAYERS + 4, OUTSIDE = -1 };

static gw_value *name_of(gw_scope *scope, int64_t layer, const char *part, const char *kind)
{
    char name[64];
    if (layer == OUTSIDE)
        snprintf(name, sizeof name, "%s.%s", part, kind);
    else
        snprintf(name, sizeof name, "layer%d.%s.%s", (int)layer, part, kind);
    return gw_string(scope, name);
}

typedef struct maker {
    gw_scope *scope;
    gw_generator *random;
    int64_t layer;
    gw_value *items[2 * MOST_WEIGHTS];
    size_t count;
} maker;

static void add(maker *all, const char *part, const char *kind, gw_value *tensor)
{
    all->items[all->count++] = name_of(all->scope, all->layer, part, kind);
    all->items[all->count++] = tensor;
}

static void add_matrix(maker *all, const char *part, int64_t rows, int64_t columns)
{
    double bound = 1 / sqrt((double)columns);
    add(all, part, "weight",
        gw_uniform(all->scope, all->random, GW_F32, GW_SHAPE(rows, columns), -bound, bound));
}

static void add_linear(maker *all, const char *part, int64_t in, int64_t out)
{
    add_matrix(all, part, out, in);
    add(all, part, "bias", gw_zeros(all->scope, GW_F32, GW_SHAPE(out)));
}

static void add_norm(maker *all, const char *part, int64_t width)
{
    add(all, part, "weight", gw_ones(all->scope, GW_F32, GW_SHAPE(width)));
    add(all, part, "bias", gw_zeros(all->scope, GW_F32, GW_SHAPE(width)));
}

gw_value *first_weights(gw_scope *scope, stage part, gw_generator *random)
{
    int64_t width = part.model.width;
    if (part.model.layers > MOST_LAYERS)
        return gw_fail(scope, GW_ERR_LIMIT, "the model has at most %d layers", MOST_LAYERS);
    maker all = {.scope = scope, .random = random, .layer = OUTSIDE};
    if (part.first_layer == 0) {
        add_matrix(&all, "tokens", VOCABULARY, width);
        add_matrix(&all, "positions", part.model.length, width);
    }
    for (all.layer = part.first_layer; all.layer < part.end_layer; all.layer++) {
        add_norm(&all, "norm1", width);
        add_linear(&all, "attention", width, 3 * width);
        add_linear(&all, "mix", width, width);
        add_norm(&all, "norm2", width);
        add_linear(&all, "widen", width, 4 * width);
        add_linear(&all, "narrow", 4 * width, width);
    }
    all.layer = OUTSIDE;
    if (part.end_layer == part.model.layers) {
        add_norm(&all, "norm", width);
        add_linear(&all, "head", width, VOCABULARY);
    }
    return gw_map(scope, (gw_args){all.count, all.items});
}

/* The weights of one layer, or those OUTSIDE any. */
typedef struct layer {
    gw_value *weights;
    int64_t number;
} layer;

static gw_value *find(gw_scope *scope, layer in, const char *part, const char *kind)
{
    return gw_get(scope, in.weights, gw_as_string(scope, name_of(scope, in.number, part, kind)));
}

static gw_value *linear(gw_scope *scope, layer in, const char *part, gw_value *x)
{
    return gw_linear(scope, x, find(scope, in, part, "weight"), find(scope, in, part, "bias"));
}

static gw_value *norm(gw_scope *scope, layer in, const char *part, gw_value *x)
{
    return gw_layer_norm(scope, x, find(scope, in, part, "weight"), find(scope, in, part, "bias"),
                         1e-5);
}

static gw_value *embed(gw_scope *scope, layer in, gw_value *tokens)
{
    gw_value *positions = gw_make_positions(scope, gw_select(scope, tokens, 0, 0), -1); /* from 0 */
    gw_value *x = gw_embedding(scope, find(scope, in, "tokens", "weight"), tokens, NULL);
    return gw_add(scope, x,
                  gw_embedding(scope, find(scope, in, "positions", "weight"), positions, NULL));
}

static gw_value *attend(gw_scope *scope, layer in, int64_t heads, gw_value *x)
{
    gw_value *all =
        gw_unflatten(scope, linear(scope, in, "attention", x), 2, GW_SHAPE(3, heads, -1));
    all = gw_transpose(scope, all, 1, 3); /* [batch, heads, 3, length, head's width] */
    gw_value *queries = gw_select(scope, all, 2, 0);
    gw_value *keys = gw_select(scope, all, 2, 1);
    gw_value *mixed = gw_attention(scope, queries, keys, gw_select(scope, all, 2, 2),
                                   &GW_ATTENTION_OPTIONS(.causal = true));
    return linear(scope, in, "mix", gw_flatten(scope, gw_transpose(scope, mixed, 1, 2), 2, 3));
}

static gw_value *block(gw_scope *scope, layer in, int64_t heads, gw_value *x)
{
    x = gw_add(scope, x, attend(scope, in, heads, norm(scope, in, "norm1", x)));
    gw_value *hidden = gw_gelu(scope, linear(scope, in, "widen", norm(scope, in, "norm2", x)));
    return gw_add(scope, x, linear(scope, in, "narrow", hidden));
}

/* In a scope of its own, so that only what backward needs outlives the forward pass. */
gw_value *run_stage(gw_scope *scope, gw_value *weights, gw_args inputs, void *data)
{
    const stage *part = data;
    const layer outside = {weights, OUTSIDE};
    gw_scope *forward = gw_scope_nest(scope, NULL);
    gw_value *x = gw_arg(forward, inputs, 0);
    if (part->first_layer == 0)
        x = embed(forward, outside, x);
    for (int64_t number = part->first_layer; number < part->end_layer; number++)
        x = block(forward, (layer){weights, number}, part->model.heads, x);
    if (part->end_layer == part->model.layers)
        x = linear(forward, outside, "head", norm(forward, outside, "norm", x));
    return gw_scope_return(forward, scope, x);
}

gw_value *tokens_of(gw_scope *scope, gw_value *text)
{
    return gw_slice(scope, text, 1, 0, -1);
}

gw_value *loss_of(gw_scope *scope, gw_value *logits, gw_value *text)
{
    gw_value *next = gw_slice(scope, text, 1, 1, INT64_MAX);
    return gw_cross_entropy(scope, gw_flatten(scope, logits, 0, 1), gw_flatten(scope, next, 0, 1));
}
