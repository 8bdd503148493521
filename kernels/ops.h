/* The op table. A row gives an op its name, the kinds of its arguments and its shape rule; each
 * backend has a kernel under the same name. */
#pragma once

#include "kernels/tensor.h"

/* The letters of a signature:
 *   t  a tensor of any type         i  an integer
 *   f  a floating-point tensor      b  a boolean
 *   n  the same, or a number        s  a shape, as a list of integers
 *   o  the same, or nil             x  a vector of i64
 * All of an op's floating-point tensors have one type. The rows after the gap are what the
 * derivatives are made of. */
#define GW_OPS(OP)                                                                                 \
    OP(add, "nn", broadcast)                                                                       \
    OP(sub, "nn", broadcast)                                                                       \
    OP(mul, "nn", broadcast)                                                                       \
    OP(div, "nn", broadcast)                                                                       \
    OP(relu, "f", unchanged)                                                                       \
    OP(sum, "f", scalar)                                                                           \
    OP(mean, "f", scalar)                                                                          \
    OP(matmul, "ff", matmul)                                                                       \
    OP(linear, "ffo", linear)                                                                      \
    OP(cross_entropy, "fx", cross_entropy)                                                         \
    OP(argmax, "ti", argmax)                                                                       \
    OP(cast, "ti", cast)                                                                           \
    OP(reshape, "ts", reshape)                                                                     \
    OP(slice, "tiii", slice)                                                                       \
    OP(index_select, "tix", index_select)                                                          \
                                                                                                   \
    OP(gemm, "ffbb", gemm)                                                                         \
    OP(expand, "fs", expand)                                                                       \
    OP(sum_to, "fs", sum_to)                                                                       \
    OP(relu_backward, "ff", equal_pair)                                                            \
    OP(cross_entropy_backward, "fxf", cross_entropy_backward)                                      \
    OP(slice_backward, "fiiis", slice_backward)                                                    \
    OP(index_select_backward, "fixs", index_select_backward)

#define GW_OP_ID(name, signature, rule) GW_OP_##name,
typedef enum gw_op { GW_OPS(GW_OP_ID) GW_OP_COUNT } gw_op;
#undef GW_OP_ID

enum { GW_MAX_OP_ARGS = 5 };

/* An op's arguments, checked against its signature, by their positions. */
typedef struct gw_operands {
    const gw_tensor *tensor[GW_MAX_OP_ARGS]; /* NULL for nil and for what is not a tensor */
    int64_t integer[GW_MAX_OP_ARGS];         /* also booleans */
    gw_layout shape;                         /* with the type of the first tensor */
} gw_operands;

const char *gw_op_name(gw_op op);

/* Checks the arguments and computes the result. Nothing is recorded for autograd. */
gw_value *gw_op_run(gw_scope *scope, gw_op op, gw_args args);
