/* A small causal transformer over bytes, with the layer norm before each block. */
#pragma once

#include <gradwire/gradwire.h>

enum { VOCABULARY = 256, MOST_LAYERS = 32 };

typedef struct sizes {
    int64_t layers, heads, width, length;
} sizes;

/* The first weights, as a list. */
gw_value *first_weights(gw_scope *scope, sizes model, gw_generator *random);

/* Tokens [batch, length] give the logits of each next one, [batch, length, VOCABULARY]. */
gw_value *predict(gw_scope *scope, sizes model, gw_args weights, gw_value *tokens);

/* The mean loss on text [batch, length + 1]. */
gw_value *loss_on(gw_scope *scope, sizes model, gw_args weights, gw_value *text);

/* A list of parameters that this node keeps, and a list of their current weights. */
gw_value *as_parameters(gw_scope *scope, gw_node *node, gw_value *weights, gw_optimizer *optimizer);
gw_args fetch_all(gw_scope *scope, gw_value *parameters);
