/* Optimizers, with PyTorch's formulas and defaults, and TensorFlow's for FTRL. They run where the
 * weights are. Each parameter keeps its own state and counts its own steps, from all workers
 * together. */
#ifndef GRADWIRE_OPTIMIZER_H
#define GRADWIRE_OPTIMIZER_H

#include <gradwire/value.h>

/* The numbers of both enums cross the wire and never change.
 *
 * With a sparse gradient, the last four update only the rows that it lists. For the first four it
 * counts as the dense gradient that it stands for. */
typedef enum gw_algorithm {
    GW_ALGORITHM_SGD = 0,
    GW_ALGORITHM_ADAM = 1,
    GW_ALGORITHM_ADAMW = 2,
    GW_ALGORITHM_RMSPROP = 3,
    GW_ALGORITHM_ADAGRAD = 4,     /* refuses a sparse gradient if it has weight decay */
    GW_ALGORITHM_ROW_ADAGRAD = 5, /* the same, with one accumulator for each row */
    GW_ALGORITHM_SPARSE_ADAM = 6, /* refuses a dense gradient */
    GW_ALGORITHM_FTRL = 7
} gw_algorithm;

/* How the learning rate goes, after the warm-up, to the final_learning_rate that it keeps once
 * total_steps are done. */
typedef enum gw_schedule {
    GW_SCHEDULE_CONSTANT = 0,
    GW_SCHEDULE_LINEAR = 1,
    GW_SCHEDULE_COSINE = 2 /* along half a wave */
} gw_schedule;

/* A setting that would have no effect, such as momentum for Adam, is an error. */
typedef struct gw_optimizer_options {
    size_t size;
    gw_algorithm algorithm;
    gw_schedule schedule;
    int64_t warmup_steps; /* step k of these, from 1, uses k / warmup_steps of the rate */
    int64_t total_steps;  /* with the warm-up */
    double learning_rate;
    double final_learning_rate;
    double weight_decay;                                    /* all but SparseAdam and FTRL */
    double epsilon;                                         /* all but SGD and FTRL */
    double momentum;                                        /* SGD, RMSprop */
    double dampening;                                       /* SGD */
    double beta1, beta2;                                    /* the three Adams */
    double alpha;                                           /* RMSprop */
    double learning_rate_decay;                             /* the two Adagrads */
    double initial_accumulator;                             /* the two Adagrads, FTRL */
    double learning_rate_power, l1, l2, l2_shrinkage, beta; /* FTRL */
    bool nesterov;                                          /* SGD */
    bool amsgrad;                                           /* Adam, AdamW */
    bool centered;                                          /* RMSprop */
} gw_optimizer_options;

/* The first two are no part of the API, and may change. */
/* clang-format off */
#define GW_INTERNAL_OPTIMIZER(name, rate, ...)                                                     \
    ((gw_optimizer_options){.size = sizeof(gw_optimizer_options),                                  \
                            .algorithm = GW_ALGORITHM_##name, .learning_rate = (rate), __VA_ARGS__})
#define GW_INTERNAL_ADAM(name, ...)                                                                \
    GW_INTERNAL_OPTIMIZER(name, 1e-3, .epsilon = 1e-8, .beta1 = 0.9, .beta2 = 0.999, __VA_ARGS__)

#define GW_SGD(...)         GW_INTERNAL_OPTIMIZER(SGD, 1e-3, __VA_ARGS__)
#define GW_ADAM(...)        GW_INTERNAL_ADAM(ADAM, __VA_ARGS__)
#define GW_ADAMW(...)       GW_INTERNAL_ADAM(ADAMW, .weight_decay = 1e-2, __VA_ARGS__)
#define GW_SPARSE_ADAM(...) GW_INTERNAL_ADAM(SPARSE_ADAM, __VA_ARGS__)
#define GW_ADAGRAD(...)     GW_INTERNAL_OPTIMIZER(ADAGRAD, 1e-2, .epsilon = 1e-10, __VA_ARGS__)
#define GW_ROW_ADAGRAD(...) GW_INTERNAL_OPTIMIZER(ROW_ADAGRAD, 1e-2, .epsilon = 1e-10, __VA_ARGS__)
#define GW_RMSPROP(...)                                                                            \
    GW_INTERNAL_OPTIMIZER(RMSPROP, 1e-2, .epsilon = 1e-8, .alpha = 0.99, __VA_ARGS__)
#define GW_FTRL(...)                                                                               \
    GW_INTERNAL_OPTIMIZER(FTRL, 1e-3, .initial_accumulator = 0.1, .learning_rate_power = -0.5,     \
                          __VA_ARGS__)
/* clang-format on */

/* Settings, and the weights that they are for.
 * Ownership: the scope's. Threads: safe to share. */
typedef struct gw_optimizer gw_optimizer;
GW_API gw_optimizer *gw_optimizer_create(gw_scope *scope, const gw_optimizer_options *options);

/* A parameter group: an optimizer with settings of its own, even another algorithm, within the
 * first. Stepping, clipping or setting the first does so to its groups too. A group has none. */
GW_API gw_optimizer *gw_optimizer_group(gw_scope *scope, gw_optimizer *optimizer,
                                        const gw_optimizer_options *options);

/* Adds a parameter, a reference to a leaf, or a list or a map of those. Naming the optimizer in
 * gw_parameter or gw_module does this too. A parameter that has no optimizer gets this one.
 *
 * A leaf's state is this optimizer's alone, and ends with it. Each step makes the reference stand
 * for new weights, and leaves alone any tensor that was fetched or shared before.
 * Errors: a parameter that has other settings, or one that is in another group. */
GW_API void gw_optimizer_add(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights);

/* Updates each of the optimizer's weights, on its owner, with the gradient that this scope's
 * gw_backward left for it, and returns when all are applied. That uses the gradients up. Weights
 * with none are left alone, and their step is not counted.
 * Errors: each tensor is updated whole or not at all, but others may have been updated. A failed
 * step uses gradients up too, so it cannot be tried again in the same context. */
GW_API void gw_optimizer_step(gw_scope *scope, gw_optimizer *optimizer);

/* Returns the L2 norm of all the gradients that the next step would use, wherever they are, and
 * multiplies them by min(1, max_norm / (norm + 1e-6)). A max_norm of 0 only measures. So does a
 * norm that is not finite, on which you may want to skip the step. */
GW_API double gw_clip_gradients(gw_scope *scope, gw_optimizer *optimizer, double max_norm);

/* A setting by its field's name, as the owners have it now. There are also "steps", and
 * "scheduled_learning_rate" for the next one. The answer is that of the tensor with the most steps,
 * and of a group's only if the optimizer has no weights of its own. */
GW_API double gw_optimizer_get(gw_scope *scope, gw_optimizer *optimizer, const char *setting);

/* Changes a setting on every owner, and so for all workers, from the next update on. A worker that
 * comes later can still attach with the first settings.
 * Errors: the enums, the flags and initial_accumulator are fixed. A value that does not suit every
 * group changes nothing. If an owner cannot be reached, others may have changed. */
GW_API void gw_optimizer_set(gw_scope *scope, gw_optimizer *optimizer, const char *setting,
                             double value);

#endif
