/* Optimizers, with PyTorch's formulas and defaults. They run on the servers, where each parameter
 * keeps its own state and counts its own steps, from all workers together. */
#ifndef GRADWIRE_OPTIMIZER_H
#define GRADWIRE_OPTIMIZER_H

#include <gradwire/value.h>

/* The numbers of both enums cross the wire and never change. */
typedef enum gw_algorithm { GW_ALGORITHM_SGD = 0, GW_ALGORITHM_ADAM = 1 } gw_algorithm;

/* What happens to the learning rate after the warm-up. */
typedef enum gw_schedule {
    GW_SCHEDULE_CONSTANT = 0,
    GW_SCHEDULE_LINEAR = 1 /* falls in a straight line, and is 0 once total_steps are done */
} gw_schedule;

/* A setting that would have no effect, such as momentum for Adam, is an error. */
typedef struct gw_optimizer_options {
    size_t size;
    gw_algorithm algorithm;
    gw_schedule schedule;
    int64_t warmup_steps; /* step k of these, from 1, uses k / warmup_steps of the rate */
    int64_t total_steps;
    double learning_rate;
    double weight_decay; /* adds weight_decay * weight to the gradient */
    double beta1;        /* Adam */
    double beta2;        /* Adam */
    double epsilon;      /* Adam */
    double momentum;     /* SGD */
    double dampening;    /* SGD */
    bool nesterov;       /* SGD */
} gw_optimizer_options;

#define GW_SGD(...)                                                                                \
    ((gw_optimizer_options){.size = sizeof(gw_optimizer_options),                                  \
                            .algorithm = GW_ALGORITHM_SGD,                                         \
                            .learning_rate = 1e-3,                                                 \
                            __VA_ARGS__})

#define GW_ADAM(...)                                                                               \
    ((gw_optimizer_options){.size = sizeof(gw_optimizer_options),                                  \
                            .algorithm = GW_ALGORITHM_ADAM,                                        \
                            .learning_rate = 1e-3,                                                 \
                            .beta1 = 0.9,                                                          \
                            .beta2 = 0.999,                                                        \
                            .epsilon = 1e-8,                                                       \
                            __VA_ARGS__})

/* Settings, and the parameters that were created or attached with them (see parameter.h).
 * Ownership: the scope's. Threads: safe to share. */
typedef struct gw_optimizer gw_optimizer;
GW_API gw_optimizer *gw_optimizer_create(gw_scope *scope, const gw_optimizer_options *options);

/* Updates each of the optimizer's parameters, on its server, with the gradient that this scope's
 * gw_backward left for it, and returns when all are applied. That uses the gradients up. A
 * parameter with none is left alone, and its step is not counted.
 * Errors: each parameter is updated whole or not at all, but others may have been updated. A
 * failed step uses gradients up too, so it cannot be tried again in the same context. */
GW_API void gw_optimizer_step(gw_scope *scope, gw_optimizer *optimizer);

#endif
