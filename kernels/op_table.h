/* The op table. A row is of one of four kinds:
 *
 * MAP(name, signature, types, formula)
 *   Element by element, with broadcasting. The formula is of the operands a, b and c, and every
 *   backend makes its kernel from it. `types` is ANY (they are promoted), REAL (the same, and
 *   integers give f32) or TEST (it gives booleans).
 * VIEW(name, signature)
 *   gw_view_NAME makes the result, over the same elements.
 * KERNEL(name, signature, rule, needs)
 *   gw_shape_rule_RULE gives the result's shape, and each backend has a kernel of that name.
 * COMPOSED(name, signature, needs)
 *   gw_compose_NAME makes it of other ops, on any backend.
 *
 * Of the `needs`, WIDE makes the tensors f32, f64 or i64 first, and PACKED makes them contiguous.
 * WIDE_ON_CPU leaves a GPU the 16-bit types. ALWAYS runs the kernel even for an empty result, so
 * that it checks its indices.
 *
 * The letters of a signature:
 *   t  a tensor of any type                            i  an integer
 *   f  a floating-point tensor, of one type with all   r  a number
 *   n  a tensor or a number                            b  a boolean
 *   c  a boolean tensor                                s  a list of integers
 *   x  an integer tensor, which is made i64            *  more of the letter before
 * In upper case it may be nil, or be left out at the end. */
#pragma once

/* clang-format off */

/* Those that programs and other nodes can ask for. */
#define GW_PUBLIC_OPS(MAP, VIEW, KERNEL, COMPOSED)                                                 \
    MAP(add, "nn", ANY, a + b)                                                                     \
    MAP(sub, "nn", ANY, a - b)                                                                     \
    MAP(mul, "nn", ANY, a * b)                                                                     \
    MAP(div, "nn", REAL, a / b)                                                                    \
    MAP(pow, "nn", ANY, POW(a, b))                                                                 \
    MAP(exp, "n", REAL, EXP(a))                                                                    \
    MAP(log, "n", REAL, LOG(a))                                                                    \
    MAP(sqrt, "n", REAL, SQRT(a))                                                                  \
    MAP(sin, "n", REAL, SIN(a))                                                                    \
    MAP(cos, "n", REAL, COS(a))                                                                    \
    MAP(tanh, "n", REAL, TANH(a))                                                                  \
    MAP(sigmoid, "n", REAL, 1 / (1 + EXP(-a)))                                                     \
    MAP(gelu, "n", REAL, a * NORMAL_CDF(a))                                                        \
    MAP(relu, "n", ANY, a < 0 ? 0 : a)                                                             \
    MAP(abs, "n", ANY, ABS(a))                                                                     \
    MAP(eq, "nn", TEST, a == b)                                                                    \
    MAP(ne, "nn", TEST, a != b)                                                                    \
    MAP(lt, "nn", TEST, a < b)                                                                     \
    MAP(le, "nn", TEST, a <= b)                                                                    \
    MAP(gt, "nn", TEST, a > b)                                                                     \
    MAP(ge, "nn", TEST, a >= b)                                                                    \
    MAP(where, "cnn", ANY, a != 0 ? b : c)                                                         \
    COMPOSED(clamp, "tRR", AS_GIVEN)                                                               \
    COMPOSED(cast, "ti", AS_GIVEN)                                                                 \
    COMPOSED(clone, "t", AS_GIVEN)                                                                 \
                                                                                                   \
    VIEW(detach, "t")                                                                              \
    VIEW(t, "t")                                                                                   \
    VIEW(transpose, "tii")                                                                         \
    VIEW(permute, "ts")                                                                            \
    VIEW(view, "ts")                                                                               \
    VIEW(reshape, "ts")                                                                            \
    VIEW(flatten, "tii")                                                                           \
    VIEW(unflatten, "tis")                                                                         \
    VIEW(expand, "ts")                                                                             \
    VIEW(squeeze, "ti")                                                                            \
    VIEW(unsqueeze, "ti")                                                                          \
    VIEW(select, "tii")                                                                            \
    VIEW(slice, "tiii")                                                                            \
    VIEW(diagonal, "tiii")                                                                         \
    VIEW(as_strided, "tssi")                                                                       \
                                                                                                   \
    KERNEL(sum, "tIB", sum, WIDE | PACKED)                                                         \
    COMPOSED(mean, "fIB", WIDE)                                                                    \
    COMPOSED(max, "tIB", AS_GIVEN)                                                                 \
    COMPOSED(norm, "frIB", WIDE)                                                                   \
    KERNEL(argmax, "ti", argmax, WIDE | PACKED)                                                    \
    KERNEL(cumsum, "ti", cumsum, WIDE | PACKED)                                                    \
    COMPOSED(sort, "tiB", AS_GIVEN)                                                                \
    KERNEL(argsort, "tiB", argsort, WIDE | PACKED)                                                 \
                                                                                                   \
    COMPOSED(cat, "it*", AS_GIVEN)                                                                 \
    COMPOSED(stack, "it*", AS_GIVEN)                                                               \
    KERNEL(gather, "tix", gather, PACKED)                                                          \
    KERNEL(index_select, "tix", index_select, ALWAYS)                                              \
                                                                                                   \
    KERNEL(matmul, "ff", matmul, WIDE_ON_CPU)                                                      \
    KERNEL(linear, "ffF", linear, WIDE_ON_CPU)                                                     \
    COMPOSED(softmax, "fi", AS_GIVEN)                                                              \
    COMPOSED(log_softmax, "fi", AS_GIVEN)                                                          \
    KERNEL(layer_norm, "fFFr", layer_norm, WIDE | PACKED)                                          \
    KERNEL(dropout, "fri", dropout, WIDE | PACKED)                                                 \
    KERNEL(attention, "fffTRB", attention, WIDE)                                                   \
    COMPOSED(embedding, "fxIB", AS_GIVEN)                                                          \
    COMPOSED(embedding_bag, "fxXFIIB", AS_GIVEN)                                                   \
    COMPOSED(cross_entropy, "fxII", WIDE)                                                          \
    COMPOSED(binary_cross_entropy_with_logits, "ffI", WIDE)                                        \
    COMPOSED(squared_error, "ffI", WIDE)                                                           \
                                                                                                   \
    COMPOSED(make_positions, "xi", AS_GIVEN)                                                       \
    COMPOSED(strip_pad, "ti", AS_GIVEN)                                                            \
    COMPOSED(convert_padding_direction, "tii", AS_GIVEN)

/* What those and their derivatives are made of. In a derivative, `a` is the gradient. */
#define GW_INNER_OPS(MAP, VIEW, KERNEL, COMPOSED)                                                  \
    MAP(copy, "n", ANY, a)                                                                         \
    MAP(at_least, "nn", ANY, a < b || b != b ? b : a)                                              \
    MAP(at_most, "nn", ANY, a > b || b != b ? b : a)                                               \
    MAP(logit_loss, "nn", REAL, (a < 0 ? 0 : a) - a * b + LOG1P(EXP(-ABS(a))))                     \
    MAP(base_backward, "nnn", REAL, c == 0 ? 0 : a * (c * POW(b, c - 1)))                          \
    MAP(exponent_backward, "nnn", REAL, b == 0 && c >= 0 ? 0 : a * (POW(b, c) * LOG(b)))           \
    MAP(tanh_backward, "nn", REAL, a * (1 - b * b))                                                \
    MAP(sigmoid_backward, "nn", REAL, a * (1 - b) * b)                                             \
    MAP(gelu_backward, "nn", REAL, a * (NORMAL_CDF(b) + b * NORMAL_PDF(b)))                        \
    MAP(relu_backward, "nn", REAL, b <= 0 ? 0 : a)                                                 \
    MAP(abs_backward, "nn", REAL, b > 0 ? a : b < 0 ? -a : 0)                                      \
                                                                                                   \
    COMPOSED(move, "ti", AS_GIVEN)                                                                 \
    COMPOSED(sum_to, "fs", WIDE)                                                                   \
    COMPOSED(overwrite, "tnssi", AS_GIVEN)                                                         \
    KERNEL(cumsum_backward, "fi", cumsum, WIDE | PACKED)                                           \
    KERNEL(scatter_add, "fixs", scatter_add, WIDE | PACKED)                                        \
    KERNEL(index_add, "tixs", index_add, WIDE | PACKED)                                            \
    KERNEL(softmax_rows, "fb", rows, WIDE | PACKED)                                                \
    KERNEL(softmax_backward, "ff", row_pairs, WIDE | PACKED)                                       \
    KERNEL(layer_norm_backward, "fFfr", layer_norm_backward, WIDE | PACKED)                        \
    KERNEL(row_losses, "fxi", row_losses, WIDE | PACKED)                                           \
    KERNEL(row_losses_backward, "fxif", row_losses_backward, WIDE | PACKED)                        \
    KERNEL(attention_weights, "fffTRB", attention_weights, WIDE)                                   \
    KERNEL(attention_backward, "fffTRBf", attention_backward, WIDE)                                \
    KERNEL(bag_numbers, "xX", bag_numbers, PACKED)                                                 \
    KERNEL(bag_sums, "fxxiFi", bag_sums, PACKED | ALWAYS)

/* clang-format on */

#define GW_OPS(MAP, VIEW, KERNEL, COMPOSED)                                                        \
    GW_PUBLIC_OPS(MAP, VIEW, KERNEL, COMPOSED) GW_INNER_OPS(MAP, VIEW, KERNEL, COMPOSED)

#define GW_SKIP(...)

#define GW_OP_ID(name, ...) GW_OP_##name,
typedef enum gw_op { GW_OPS(GW_OP_ID, GW_OP_ID, GW_OP_ID, GW_OP_ID) GW_OP_COUNT } gw_op;
#undef GW_OP_ID

enum { GW_PUBLIC_OP_COUNT = GW_OP_copy, GW_MAX_OP_ARGS = 7, GW_MAX_MAP_ARGS = 3 };
