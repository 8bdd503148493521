#include "model.h"

#include <math.h>
#include <stdio.h>

/* The weights come in the order of their use: two embeddings, and then a weight and a bias for each
 * of a layer's six parts, for the last norm and for the head. */
enum { MOST_WEIGHTS = 2 + 12 * MOST_LAYERS + 4 };

typedef struct maker {
    gw_scope *scope;
    gw_generator *random;
    gw_value *made[MOST_WEIGHTS];
    size_t count;
} maker;

static void add_matrix(maker *all, int64_t rows, int64_t columns)
{
    double bound = 1 / sqrt((double)columns);
    all->made[all->count++] =
        gw_uniform(all->scope, all->random, GW_F32, GW_SHAPE(rows, columns), -bound, bound);
}

static void add_linear(maker *all, int64_t in, int64_t out)
{
    add_matrix(all, out, in);
    all->made[all->count++] = gw_zeros(all->scope, GW_F32, GW_SHAPE(out));
}

static void add_norm(maker *all, int64_t width)
{
    all->made[all->count++] = gw_ones(all->scope, GW_F32, GW_SHAPE(width));
    all->made[all->count++] = gw_zeros(all->scope, GW_F32, GW_SHAPE(width));
}

gw_value *first_weights(gw_scope *scope, sizes model, gw_generator *random)
{
    if (model.layers > MOST_LAYERS)
        return gw_fail(scope, GW_ERR_LIMIT, "the model has at most %d layers", MOST_LAYERS);
    maker all = {.scope = scope, .random = random};
    add_matrix(&all, VOCABULARY, model.width);
    add_matrix(&all, model.length, model.width);
    for (int64_t layer = 0; layer < model.layers; layer++) {
        add_norm(&all, model.width);
        add_linear(&all, model.width, 3 * model.width);
        add_linear(&all, model.width, model.width);
        add_norm(&all, model.width);
        add_linear(&all, model.width, 4 * model.width);
        add_linear(&all, 4 * model.width, model.width);
    }
    add_norm(&all, model.width);
    add_linear(&all, model.width, VOCABULARY);
    return gw_list(scope, (gw_args){all.count, all.made});
}

/* Each of these takes its weights off the front. */

static gw_value *take(gw_scope *scope, gw_args *weights)
{
    gw_value *first = gw_arg(scope, *weights, 0);
    if (first)
        *weights = (gw_args){weights->count - 1, weights->items + 1};
    return first;
}

static gw_value *linear(gw_scope *scope, gw_args *weights, gw_value *x)
{
    gw_value *weight = take(scope, weights);
    return gw_linear(scope, x, weight, take(scope, weights));
}

static gw_value *norm(gw_scope *scope, gw_args *weights, gw_value *x)
{
    gw_value *weight = take(scope, weights);
    return gw_layer_norm(scope, x, weight, take(scope, weights), 1e-5);
}

static gw_value *attend(gw_scope *scope, gw_args *weights, int64_t heads, gw_value *x)
{
    gw_shape split = GW_SHAPE(gw_size(scope, x, 0), gw_size(scope, x, 1), 3, heads, -1);
    gw_value *all = gw_view(scope, linear(scope, weights, x), split);
    all = gw_transpose(scope, all, 1, 3); /* [batch, heads, 3, length, head's width] */
    gw_value *mixed =
        gw_attention(scope, gw_select(scope, all, 2, 0), gw_select(scope, all, 2, 1),
                     gw_select(scope, all, 2, 2), &GW_ATTENTION_OPTIONS(.causal = true));
    mixed = gw_reshape(scope, gw_transpose(scope, mixed, 1, 2), gw_shape_of(scope, x));
    return linear(scope, weights, mixed);
}

static gw_value *block(gw_scope *scope, gw_args *weights, int64_t heads, gw_value *x)
{
    x = gw_add(scope, x, attend(scope, weights, heads, norm(scope, weights, x)));
    gw_value *hidden = gw_gelu(scope, linear(scope, weights, norm(scope, weights, x)));
    return gw_add(scope, x, linear(scope, weights, hidden));
}

gw_value *predict(gw_scope *scope, sizes model, gw_args weights, gw_value *tokens)
{
    gw_value *x = gw_embedding(scope, take(scope, &weights), tokens, NULL);
    x = gw_add(scope, x, gw_slice(scope, take(scope, &weights), 0, 0, gw_size(scope, tokens, 1)));
    for (int64_t layer = 0; layer < model.layers; layer++)
        x = block(scope, &weights, model.heads, x);
    return linear(scope, &weights, norm(scope, &weights, x));
}

/* In a scope of its own, so that only what backward needs outlives the forward pass. */
gw_value *loss_on(gw_scope *scope, sizes model, gw_args weights, gw_value *text)
{
    gw_scope *forward = gw_scope_nest(scope, NULL);
    gw_value *logits = predict(forward, model, weights, gw_slice(forward, text, 1, 0, -1));
    gw_value *next = gw_slice(forward, text, 1, 1, INT64_MAX);
    gw_value *loss = gw_cross_entropy(forward, gw_view(forward, logits, GW_SHAPE(-1, VOCABULARY)),
                                      gw_reshape(forward, next, GW_SHAPE(-1)));
    return gw_scope_return(forward, scope, loss);
}

gw_value *as_parameters(gw_scope *scope, gw_node *node, gw_value *weights, gw_optimizer *optimizer)
{
    gw_args each = gw_items(scope, weights);
    gw_value *parameters[MOST_WEIGHTS];
    for (size_t i = 0; i < each.count; i++) {
        char name[32];
        snprintf(name, sizeof name, "weight%zu", i);
        parameters[i] =
            gw_parameter(scope, name,
                         &GW_PARAMETER_OPTIONS(.init = each.items[i], .optimizer = optimizer,
                                               .server = gw_node_name(node)));
    }
    return gw_list(scope, (gw_args){each.count, parameters});
}

gw_args fetch_all(gw_scope *scope, gw_value *parameters)
{
    gw_args each = gw_items(scope, parameters);
    gw_value *weights[MOST_WEIGHTS];
    for (size_t i = 0; i < each.count; i++)
        weights[i] = gw_fetch(scope, each.items[i]);
    return gw_items(scope, gw_list(scope, (gw_args){each.count, weights}));
}
