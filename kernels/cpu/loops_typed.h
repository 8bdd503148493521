/* The loops that every type has, and the table of all. See loops.c. */

/* By a MAP's types: its loop, or nothing. */
#define IF_ANY(...) __VA_ARGS__
#define IF_TEST(...) __VA_ARGS__
#if IS_REAL
#define IF_REAL(...) __VA_ARGS__
#define NARROWED(type, x, low, high) (type) gw_saturate(x, low, high)
#else
#define IF_REAL(...)
#define NARROWED(type, x, low, high) (type)(x)
#endif

#define DEFINE_MAP(name, signature, types, formula)                                                \
    IF_##types(static void TYPED(name)(size_t count, void *out, const void *as, const void *bs,    \
                                       const void *cs) {                                           \
        EACH (i, count) {                                                                          \
            const T a = ((const T *)as)[i];                                                        \
            const T b = ((const T *)bs)[i];                                                        \
            const T c = ((const T *)cs)[i];                                                        \
            (void)b, (void)c;                                                                      \
            ((T *)out)[i] = (T)(formula);                                                          \
    }                                                                                              \
    })
GW_OPS(DEFINE_MAP, GW_SKIP, GW_SKIP, GW_SKIP)

/* With a loop of its own for each stride that vectorises. */
#define LOAD(type, formula)                                                                        \
    {                                                                                              \
        const type *in = from.first;                                                               \
        if (from.stride == 1) {                                                                    \
            EACH (i, count) {                                                                      \
                const type x = in[i];                                                              \
                ((T *)out)[i] = (T)(formula);                                                      \
            }                                                                                      \
        } else if (from.stride == 0) {                                                             \
            const type x = *in;                                                                    \
            EACH (i, count)                                                                        \
                ((T *)out)[i] = (T)(formula);                                                      \
        } else {                                                                                   \
            for (size_t i = 0; i < count; i++) {                                                   \
                const type x = in[i * (size_t)from.stride];                                        \
                ((T *)out)[i] = (T)(formula);                                                      \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    break

static void TYPED(load)(size_t count, void *out, gw_strand from)
{
    switch (from.dtype) {
#if IS_REAL /* or else no operand is */
    case GW_F32:
        LOAD(float, x);
    case GW_F64:
        LOAD(double, x);
    case GW_F16:
        LOAD(uint16_t, gw_from_f16(x));
    case GW_BF16:
        LOAD(uint16_t, gw_from_bf16(x));
#endif
    case GW_I64:
        LOAD(int64_t, x);
    case GW_I32:
        LOAD(int32_t, x);
    case GW_U8:
        LOAD(uint8_t, x);
    default:
        LOAD(uint8_t, x != 0);
    }
}

#define STORE(type, formula)                                                                       \
    if (to.stride == 1) {                                                                          \
        EACH (i, count) {                                                                          \
            const T x = ((const T *)from)[i];                                                      \
            ((type *)to.first)[i] = (formula);                                                     \
        }                                                                                          \
    } else {                                                                                       \
        for (size_t i = 0; i < count; i++) {                                                       \
            const T x = ((const T *)from)[i];                                                      \
            ((type *)to.first)[i * (size_t)to.stride] = (formula);                                 \
        }                                                                                          \
    }                                                                                              \
    break

static void TYPED(store)(size_t count, gw_strand to, const void *from)
{
    switch (to.dtype) {
    case GW_F32:
        STORE(float, (float)x);
    case GW_F64:
        STORE(double, (double)x);
    case GW_F16:
        STORE(uint16_t, gw_to_f16((float)x));
    case GW_BF16:
        STORE(uint16_t, gw_to_bf16((float)x));
    case GW_I64:
        STORE(int64_t, NARROWED(int64_t, x, INT64_MIN, INT64_MAX));
    case GW_I32:
        STORE(int32_t, NARROWED(int32_t, x, INT32_MIN, INT32_MAX));
    case GW_U8:
        STORE(uint8_t, NARROWED(uint8_t, x, 0, UINT8_MAX));
    default:
        STORE(uint8_t, x != 0);
    }
}

/* Adds up `term`, which is of i: short blocks in lanes, and then the blocks in the total's wider
 * type, so that rounding does not grow with length. */
#define ADD_UP(total, count, term)                                                                 \
    for (size_t start = 0; start < (count);) {                                                     \
        T lanes[LANES] = {0};                                                                      \
        size_t end = gw_smaller(count, start + SUM_BLOCK);                                         \
        for (; end - start >= LANES; start += LANES) {                                             \
            EACH (lane, LANES) {                                                                   \
                size_t i = start + lane;                                                           \
                lanes[lane] += (term);                                                             \
            }                                                                                      \
        }                                                                                          \
        T rest = 0;                                                                                \
        for (size_t i = start; i < end; i++)                                                       \
            rest += (term);                                                                        \
        start = end;                                                                               \
        (total) += TYPED(fold)(lanes) + rest;                                                      \
    }

GW_INLINE T TYPED(fold)(const T lanes[LANES])
{
    T four[4];
    EACH (i, 4)
        four[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

static gw_total TYPED(sum)(size_t count, const void *x)
{
    gw_total total = {0};
    ADD_UP(total.TOTAL, count, ((const T *)x)[i])
    return total;
}

static void TYPED(add_rows)(size_t count, gw_total *totals, const void *x, size_t rows,
                            size_t stride)
{
    T block[GW_MOST_SUMMED_COLUMNS];
    for (size_t row = 0; row < rows;) {
        memset(block, 0, count * sizeof(T));
        for (size_t end = gw_smaller(rows, row + SUMMED_ROWS); row < end; row++) {
            EACH (i, count)
                block[i] += ((const T *)x)[row * stride + i];
        }
        EACH (i, count)
            totals[i].TOTAL += block[i];
    }
}

static void TYPED(cumsum)(size_t count, void *out, const void *x, int64_t stride)
{
    gw_total total = {0};
    for (int64_t i = 0; i < (int64_t)count; i++) {
        total.TOTAL += ((const T *)x)[i * stride];
        ((T *)out)[i * stride] = (T)total.TOTAL;
    }
}

static size_t TYPED(argmax)(size_t count, const void *x, size_t stride)
{
    size_t best = 0;
    T largest = *(const T *)x;
    for (size_t i = 1; i < count && !(IS_REAL && isnan((double)largest)); i++) {
        T next = ((const T *)x)[i * stride];
        if (!(next <= largest)) {
            largest = next;
            best = i;
        }
    }
    return best;
}

#if IS_REAL
#include "kernels/cpu/loops_layers.h"
#include "kernels/cpu/loops_update.h"
#endif

#define MAP_ROW(name, signature, types, formula) IF_##types([GW_OP_##name] = TYPED(name), )
static const gw_cpu_loops TYPED(loops) = {
    .maps = {GW_OPS(MAP_ROW, GW_SKIP, GW_SKIP, GW_SKIP)},
    .load = TYPED(load),
    .store = TYPED(store),
    .sum = TYPED(sum),
    .add_rows = TYPED(add_rows),
    .cumsum = TYPED(cumsum),
    .argmax = TYPED(argmax),
#if IS_REAL
    .add_scaled = TYPED(add_scaled),
    .dropout = TYPED(dropout),
    .softmax = TYPED(softmax),
    .softmax_or_zeros = TYPED(softmax_or_zeros),
    .log_softmax = TYPED(log_softmax),
    .row_loss = TYPED(row_loss),
    .softmax_backward = TYPED(softmax_backward),
    .layer_norm = TYPED(layer_norm),
    .layer_norm_backward = TYPED(layer_norm_backward),
    .all_finite = TYPED(all_finite),
    .sum_of_squares = TYPED(sum_of_squares),
    .updates =
        {
            [GW_ALGORITHM_SGD] = TYPED(sgd),
            [GW_ALGORITHM_ADAM] = TYPED(adam),
            [GW_ALGORITHM_ADAMW] = TYPED(adam),
            [GW_ALGORITHM_SPARSE_ADAM] = TYPED(adam),
            [GW_ALGORITHM_RMSPROP] = TYPED(rmsprop),
            [GW_ALGORITHM_ADAGRAD] = TYPED(adagrad),
            [GW_ALGORITHM_ROW_ADAGRAD] = TYPED(row_adagrad),
            [GW_ALGORITHM_FTRL] = TYPED(ftrl),
        },
#endif
};

#undef IF_REAL
#undef NARROWED
#undef T
#undef TYPED
#undef TOTAL
#undef IS_REAL
