/* The GPU's kernels and their arguments. A launch has some items, and a team of lanes for each. */
#pragma once

#include "kernels/update.h"
#include "kernels/walk.h"

/* A team is one lane, a warp or a block. */
enum { GW_CUDA_WARP = 32, GW_CUDA_BLOCK = 256 };

/* ANY is made for f32, f64 and i64, and REAL for the first two. */
#define GW_CUDA_KERNELS(ANY, REAL, UNTYPED)                                                        \
    ANY(map, gw_cuda_mapping)                                                                      \
    ANY(sum, gw_cuda_summing)                                                                      \
    ANY(cumsum, gw_cuda_summing)                                                                   \
    ANY(argmax, gw_cuda_ordering)                                                                  \
    ANY(begin_sort, gw_cuda_ordering)                                                              \
    UNTYPED(merge, gw_cuda_ordering)                                                               \
    UNTYPED(end_sort, gw_cuda_ordering)                                                            \
    UNTYPED(survey, gw_cuda_surveying)                                                             \
    UNTYPED(pick, gw_cuda_picking)                                                                 \
    ANY(add_up, gw_cuda_adding_up)                                                                 \
    UNTYPED(bag_numbers, gw_cuda_bagging)                                                          \
    REAL(bag_sums, gw_cuda_bagging)                                                                \
    REAL(softmax, gw_cuda_rows)                                                                    \
    REAL(softmax_backward, gw_cuda_rows)                                                           \
    REAL(layer_norm, gw_cuda_rows)                                                                 \
    REAL(layer_norm_backward, gw_cuda_rows)                                                        \
    REAL(row_losses, gw_cuda_rows)                                                                 \
    REAL(row_losses_backward, gw_cuda_rows)                                                        \
    REAL(dropout, gw_cuda_dropping)                                                                \
    REAL(update, gw_cuda_updating)                                                                 \
    REAL(update_rows, gw_cuda_updating)

/* Whoever uses GW_CUDA_ENTRIES defines GW_CUDA_ENTRY(name, arguments) first. */
#define GW_CUDA_REAL(name, arguments)                                                              \
    GW_CUDA_ENTRY(name##_f32, arguments) GW_CUDA_ENTRY(name##_f64, arguments)
#define GW_CUDA_ANY(name, arguments)                                                               \
    GW_CUDA_REAL(name, arguments) GW_CUDA_ENTRY(name##_i64, arguments)
#define GW_CUDA_ENTRIES GW_CUDA_KERNELS(GW_CUDA_ANY, GW_CUDA_REAL, GW_CUDA_ENTRY)

/* A kernel's entries are in the order of the numbers of their types. */
#define GW_CUDA_ENTRY(name, arguments) GW_CUDA_##name,
typedef enum gw_cuda_entry { GW_CUDA_ENTRIES GW_CUDA_ENTRY_COUNT } gw_cuda_entry;
#undef GW_CUDA_ENTRY

/* Elements, or if `first` is NULL a number of f64 or i64. */
typedef struct gw_cuda_strand {
    void *first;
    gw_dtype dtype;
    double real;
    int64_t integer;
} gw_cuda_strand;

/* An item is an element of the result. */
typedef struct gw_cuda_mapping {
    gw_op op;
    gw_walk walk;
    gw_cuda_strand strands[GW_WALK_STRANDS];
} gw_cuda_mapping;

/* x is [outer, size, inner], cut along its size into pieces. The items and `totals`, which are f64
 * or i64, are [outer, pieces, inner]. */
typedef struct gw_cuda_summing {
    const void *x, *totals;
    void *out;
    gw_dtype out_dtype;
    size_t size, inner, pieces, piece_size;
    bool is_reversed;
} gw_cuda_summing;

typedef struct gw_cuda_ranked {
    int64_t key, index;
} gw_cuda_ranked;

/* Along x, which is [outer, size, inner]. What is ranked lies line after line, in sorted runs. */
typedef struct gw_cuda_ordering {
    const void *x;
    void *out;
    size_t size, inner, run;
    bool is_descending;
} gw_cuda_ordering;

typedef enum gw_cuda_question {
    GW_CUDA_SQUARES,
    GW_CUDA_NOT_FINITE,
    GW_CUDA_BAD_INDICES
} gw_cuda_question;

enum { GW_CUDA_SURVEYED = 64 };

/* A total over each of several tensors. The items and `totals` are [tensors, pieces]. */
typedef struct gw_cuda_surveying {
    struct {
        const void *first;
        size_t count;
        gw_dtype dtype;
    } tensors[GW_CUDA_SURVEYED];
    double *totals;
    size_t pieces;
    gw_cuda_question question;
    size_t size; /* that indices must be below */
    bool excuses;
    int64_t excused;
} gw_cuda_surveying;

/* An item is an element of the part. Without a whole, that gets its place there, as an i64. */
typedef struct gw_cuda_picking {
    const void *whole;
    const int64_t *indices;
    void *part;
    size_t element_size, rank;
    int64_t dims[GW_MAX_RANK], index_strides[GW_MAX_RANK];
    int64_t whole_strides[GW_MAX_RANK], axis_stride; /* the first has 0 for the axis */
} gw_cuda_picking;

/* From [outer, count, inner] to the items, [outer, size, inner]. `order` sorts the indices. */
typedef struct gw_cuda_adding_up {
    const void *part;
    const int64_t *indices, *order;
    void *out;
    size_t count, size, inner;
} gw_cuda_adding_up;

/* An item is an element of the result. `rising` has the offsets, or each index's bag. */
typedef struct gw_cuda_bagging {
    const void *table, *weights;
    const int64_t *indices, *rising;
    void *out;
    gw_dtype dtype;
    size_t count, width;
    int64_t padding;
} gw_cuda_bagging;

typedef enum gw_cuda_sharing {
    GW_CUDA_SHARES,
    GW_CUDA_LOG_SHARES,
    GW_CUDA_SHARES_OR_ZEROS
} gw_cuda_sharing;

/* An item is a row of x. */
typedef struct gw_cuda_rows {
    const void *x, *weight, *bias, *gradient;
    const int64_t *labels;
    void *out;
    size_t size;
    size_t causal_rows; /* if not 0, row n of each so many sees only its first n + 1 elements */
    gw_cuda_sharing sharing;
    double epsilon;
    int64_t ignored;
} gw_cuda_rows;

typedef struct gw_cuda_dropping {
    const void *x;
    void *out;
    double probability;
    uint64_t seed;
} gw_cuda_dropping;

/* An item is an element of the gradient, or a row. The update's own `settings` are the host's. */
typedef struct gw_cuda_updating {
    gw_update update;
    gw_optimizer_options settings;
} gw_cuda_updating;
