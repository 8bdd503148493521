/* The inner loops. They are compiled once for each instruction set, and one set is chosen at run
 * time. All give the same bits: sums have a fixed order, and no multiply is fused with an add. */
#pragma once

#include "kernels/update.h"

#include <gradwire/tensor.h>

typedef enum gw_arithmetic { GW_PLUS, GW_MINUS, GW_TIMES, GW_OVER } gw_arithmetic;

/* `count` elements in a row, or one element that many times. */
typedef struct gw_run {
    const void *elements;
    bool repeats;
} gw_run;

typedef struct gw_cpu_loops {
    /* `out` may be the same memory as either run. */
    void (*arithmetic)(gw_arithmetic kind, size_t count, void *out, gw_run a, gw_run b);
    void (*fill)(size_t count, void *out, double number);
    void (*relu)(size_t count, void *out, const void *x);
    void (*relu_backward)(size_t count, void *out, const void *gradient, const void *x);
    double (*sum)(size_t count, const void *x);
    bool (*all_finite)(size_t count, const void *x);
    /* The loss of one row of logits. `work` receives the loss's gradient times `scale`. */
    double (*cross_entropy)(size_t count, void *work, const void *logits, size_t label,
                            double scale);
    void (*sgd)(const gw_update *update);
    void (*adam)(const gw_update *update);
} gw_cpu_loops;

typedef struct gw_cpu_path {
    const char *name;
    const gw_cpu_loops *f32, *f64;
} gw_cpu_path;

extern const gw_cpu_path gw_cpu_path_portable, gw_cpu_path_avx2, gw_cpu_path_avx512;

/* The paths that this processor can run, from the slowest to the fastest. */
size_t gw_cpu_paths(const gw_cpu_path *const **paths);

/* Replaces the choice of the fastest, so that each can be tested. */
void gw_cpu_use_path(const gw_cpu_path *path);

const gw_cpu_loops *gw_cpu_loops_for(gw_dtype dtype);
