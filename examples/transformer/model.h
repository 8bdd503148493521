/* A small causal transformer over bytes, with the layer norm before each block. */
#pragma once

#include <gradwire/gradwire.h>

enum { VOCABULARY = 256, MOST_LAYERS = 32 };

typedef struct sizes {
    int64_t layers, heads, width, length;
} sizes;

/* Some of the layers. The stage with the first has the embeddings too, and the one with the last
 * has the head. */
typedef struct stage {
    sizes model;
    int64_t first_layer, end_layer;
} stage;

#define WHOLE(model) ((stage){model, 0, (model).layers})

/* A map by their names. */
gw_value *first_weights(gw_scope *scope, stage part, gw_generator *random);

/* Its `data` is a stage. The first takes tokens [batch, length], and the last gives the logits of
 * each next one, [batch, length, VOCABULARY]. It never asks for a shape, so it can be described. */
gw_model run_stage;

/* For text [batch, length + 1]: the model's input, and the mean loss of its output. */
gw_value *tokens_of(gw_scope *scope, gw_value *text);
gw_value *loss_of(gw_scope *scope, gw_value *logits, gw_value *text);
