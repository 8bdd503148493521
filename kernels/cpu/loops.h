/* The inner loops. They are compiled once for each instruction set, and one set is chosen at run
 * time. All give the same bits: sums have a fixed order, and no multiply is fused with an add. */
#pragma once

#include "kernels/op_table.h"
#include "kernels/update.h"

#include <gradwire/tensor.h>

/* Evenly spaced elements of any type. */
typedef struct gw_strand {
    void *first;
    int64_t stride;
    gw_dtype dtype;
} gw_strand;

/* What f32 and f64 are summed in, and what i64 is. */
typedef union gw_total {
    double real;
    int64_t integer;
} gw_total;

/* The most columns that add_rows takes. */
enum { GW_MOST_SUMMED_COLUMNS = 512 };

/* `out` may be the same memory as an operand. Those that the op lacks must be readable too. */
typedef void gw_map_loop(size_t count, void *out, const void *a, const void *b, const void *c);

/* Over so many weights, from where the update's pointers stand. */
typedef void gw_update_loop(size_t count, const gw_update *update);

/* For one of f32, f64 and i64. Counts are of elements, and rows are not empty. */
typedef struct gw_cpu_loops {
    gw_map_loop *maps[GW_OP_COUNT];
    void (*load)(size_t count, void *out, gw_strand from);
    void (*store)(size_t count, gw_strand to, const void *x);
    gw_total (*sum)(size_t count, const void *x);
    /* Adds rows that are `stride` apart to `count` totals. */
    void (*add_rows)(size_t count, gw_total *totals, const void *x, size_t rows, size_t stride);
    void (*cumsum)(size_t count, void *out, const void *x, int64_t stride);
    size_t (*argmax)(size_t count, const void *x, size_t stride);

    /* The rest are of floating point only. */

    void (*add_scaled)(size_t count, void *total, const void *x, double factor);
    void (*dropout)(size_t count, void *out, const void *x, double probability, uint64_t seed,
                    size_t first_index);
    /* out = scale * softmax(x), which may be in place. */
    void (*softmax)(size_t count, void *out, const void *x, double scale);
    /* In place, and zeros if all are minus infinity. */
    void (*softmax_or_zeros)(size_t count, void *x);
    void (*log_softmax)(size_t count, void *out, const void *x);
    double (*row_loss)(size_t count, const void *logits, size_t label);
    /* `out` may be the gradient. */
    void (*softmax_backward)(size_t count, void *out, const void *gradient, const void *softmax);
    /* The weight and the bias may be NULL. */
    void (*layer_norm)(size_t count, void *out, const void *x, const void *weight, const void *bias,
                       double epsilon);
    void (*layer_norm_backward)(size_t count, void *out, const void *x, const void *weight,
                                const void *gradient, double epsilon);
    bool (*all_finite)(size_t count, const void *x);
    double (*sum_of_squares)(size_t count, const void *x);
    gw_update_loop *updates[GW_ALGORITHM_COUNT];
} gw_cpu_loops;

typedef struct gw_cpu_path {
    const char *name;
    const gw_cpu_loops *f32, *f64, *i64;
} gw_cpu_path;

extern const gw_cpu_path gw_cpu_path_portable, gw_cpu_path_avx2, gw_cpu_path_avx512;

/* The paths that this processor can run, from the slowest to the fastest. */
size_t gw_cpu_paths(const gw_cpu_path *const **paths);

/* Replaces the choice of the fastest, so that each can be tested. */
void gw_cpu_use_path(const gw_cpu_path *path);

/* For the type that this one is computed in. */
const gw_cpu_loops *gw_cpu_loops_for(gw_dtype dtype);
