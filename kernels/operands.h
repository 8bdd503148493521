/* An op's arguments, checked against its signature. */
#pragma once

#include "kernels/op_table.h"
#include "kernels/tensor.h"

/* By their positions. What does not apply to an argument is NULL or 0. */
typedef struct gw_operands {
    gw_value *value[GW_MAX_OP_ARGS]; /* NULL for nil */
    gw_tensor *tensor[GW_MAX_OP_ARGS];
    int64_t integer[GW_MAX_OP_ARGS]; /* also booleans */
    double real[GW_MAX_OP_ARGS];     /* any number */
    gw_layout lists[2];              /* in their order; only the sizes count */
    gw_args repeated;                /* all those of a letter with a star */
    gw_dtype dtype;                  /* what `n` operands are promoted to, or the first tensor's */
    gw_device device;                /* the result's */
} gw_operands;

/* NULL counts as nil. */
bool gw_operands_read(gw_scope *scope, const char *signature, gw_args args, gw_operands *in);

static inline void gw_operands_replace(gw_operands *in, size_t position, gw_tensor *tensor)
{
    in->tensor[position] = tensor;
    in->value[position] = (gw_value *)tensor;
}

static inline const gw_layout *gw_operand(const gw_operands *in, size_t position)
{
    return &in->tensor[position]->layout;
}
