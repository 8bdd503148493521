/* Layers, losses, and padded batches. The rules at the top of ops.h hold here too. An op's
 * floating-point tensors must all have one type, and NULL options mean the defaults. */
#ifndef GRADWIRE_NN_H
#define GRADWIRE_NN_H

#include <gradwire/factories.h>

/* x [..., in], weight [out, in] and bias [out] give [..., out]. The bias may be gw_nil. */
GW_API gw_value *gw_linear(gw_scope *scope, gw_value *x, gw_value *weight, gw_value *bias);

/* exp(x) over its sum along `dim`, and the logarithm of that. Neither overflows. */
GW_API gw_value *gw_softmax(gw_scope *scope, gw_value *x, int dim);
GW_API gw_value *gw_log_softmax(gw_scope *scope, gw_value *x, int dim);

/* (x - mean) / sqrt(variance + epsilon) * weight + bias, along the last dimension. The weight and
 * the bias are vectors of that size, or gw_nil. PyTorch's default epsilon is 1e-5. */
GW_API gw_value *gw_layer_norm(gw_scope *scope, gw_value *x, gw_value *weight, gw_value *bias,
                               double epsilon);

/* Zeroes each element with that probability, and divides the rest by 1 - probability. It takes one
 * draw from the generator. A probability of 0 drops nothing, and nor does a module that is not
 * training. */
GW_API gw_value *gw_dropout(gw_scope *scope, gw_generator *generator, gw_value *x,
                            double probability);

typedef struct gw_attention_options {
    size_t size;
    /* It broadcasts to [..., queries, keys]. A GW_BOOLEAN mask is true where a query may look, and
     * a floating-point one is added to the scores. */
    gw_value *mask;
    double scale; /* of the scores; NaN stands for 1 / sqrt(width) */
    bool causal;  /* query i looks at keys 0 to i only, within any mask */
} gw_attention_options;

#define GW_ATTENTION_OPTIONS(...)                                                                  \
    ((gw_attention_options){                                                                       \
        .size = sizeof(gw_attention_options), .scale = __builtin_nan(""), __VA_ARGS__})

/* softmax(scale * queries * keys' + mask) * values, without storing the scores. It takes
 * [..., queries, width], [..., keys, width] and [..., keys, out], with equal leading sizes, and
 * gives [..., queries, out]. A query that may look nowhere gives zeros. */
GW_API gw_value *gw_attention(gw_scope *scope, gw_value *queries, gw_value *keys, gw_value *values,
                              const gw_attention_options *options);

/* The numbers cross the wire and never change. */
typedef enum gw_reduction { GW_MEAN = 0, GW_SUM = 1, GW_EACH = 2 } gw_reduction;

typedef struct gw_embedding_options {
    size_t size;
    int64_t padding_index; /* a row that gets no gradient and that bags leave out; -1 for none */
    bool sparse_gradient;  /* the table's gradient is then row-sparse */
} gw_embedding_options;

#define GW_EMBEDDING_OPTIONS(...)                                                                  \
    ((gw_embedding_options){.size = sizeof(gw_embedding_options), .padding_index = -1, __VA_ARGS__})

/* A table [rows, width] and indices of any shape give [..., width]. */
GW_API gw_value *gw_embedding(gw_scope *scope, gw_value *table, gw_value *indices,
                              const gw_embedding_options *options);

/* The GW_MEAN or the GW_SUM of the rows in each bag, as [bags, width]. An empty bag gives zeros.
 * The indices are a vector, and bag i starts at offsets[i], of which the first is 0. With gw_nil
 * for the offsets they are a matrix, with a bag in each row. `weights` is gw_nil or, for GW_SUM, a
 * factor for each index. */
GW_API gw_value *gw_embedding_bag(gw_scope *scope, gw_value *table, gw_value *indices,
                                  gw_value *offsets, gw_value *weights, gw_reduction pooling,
                                  const gw_embedding_options *options);

typedef struct gw_cross_entropy_options {
    size_t size;
    int64_t ignore_index; /* rows with this label have no loss, and do not count toward the mean */
    gw_reduction reduction;
} gw_cross_entropy_options;

#define GW_CROSS_ENTROPY_OPTIONS(...)                                                              \
    ((gw_cross_entropy_options){                                                                   \
        .size = sizeof(gw_cross_entropy_options), .ignore_index = -100, __VA_ARGS__})

/* The mean loss of logits [batch, classes] against labels [batch], and the same with options. */
GW_API gw_value *gw_cross_entropy(gw_scope *scope, gw_value *logits, gw_value *labels);
GW_API gw_value *gw_cross_entropy_with(gw_scope *scope, gw_value *logits, gw_value *labels,
                                       const gw_cross_entropy_options *options);

/* The loss of sigmoid(logits) against probabilities of the same shape. It does not overflow. */
GW_API gw_value *gw_binary_cross_entropy_with_logits(gw_scope *scope, gw_value *logits,
                                                     gw_value *targets, gw_reduction reduction);
/* (x - targets) squared. The shapes must be equal: they do not broadcast. */
GW_API gw_value *gw_squared_error(gw_scope *scope, gw_value *x, gw_value *targets,
                                  gw_reduction reduction);

/* The rest take integer tokens, with the meanings that fairseq gives them. */

/* Along the last dimension, the k-th token that is not `pad` gives pad + k, from 1, and a pad gives
 * pad. The result is GW_I64. */
GW_API gw_value *gw_make_positions(gw_scope *scope, gw_value *tokens, int64_t pad);
/* A vector of all the tokens but the pads. A meta tensor is an error, since its size is unknown. */
GW_API gw_value *gw_strip_pad(gw_scope *scope, gw_value *tokens, int64_t pad);

/* The numbers cross the wire and never change. */
typedef enum gw_padding_direction {
    GW_RIGHT_TO_LEFT = 0,
    GW_LEFT_TO_RIGHT = 1
} gw_padding_direction;

/* Rotates each row of [batch, length] by its number of pads, which so move to the other end. If no
 * row has a pad at the end that they would move from, nothing moves. */
GW_API gw_value *gw_convert_padding_direction(gw_scope *scope, gw_value *tokens, int64_t pad,
                                              gw_padding_direction direction);

#endif
