/* Data-parallel training. Each rank of a group keeps all the weights and their optimizers, runs its
 * own batches, and applies the gradient of all ranks together, so all keep the same bits.
 * docs/data-parallel.md has the arithmetic.
 *
 *     gw_value *weights = gw_engine_weights(step, engine);       in a scope that records
 *     gw_engine_backward(step, engine, loss_of(step, weights));
 *     gw_engine_step(step, engine);
 *
 * Threads: an engine is for one at a time.
 * Errors: a call out of order changes nothing. Any other failure of a backward pass or of the
 * exchange drops the gradients since the last update, and breaks the group so that no rank waits.
 * To go on, the survivors call gw_group_reform and gw_engine_join. */
#ifndef GRADWIRE_ENGINE_H
#define GRADWIRE_ENGINE_H

#include <gradwire/factories.h>
#include <gradwire/group.h>
#include <gradwire/module.h>

/* Reduces a bucket in the engine's place. It gets this rank's dense gradients as one vector, which
 * it may change, and returns their average over the group in the same shape and any floating-point
 * type. Every rank must get the same bits. A bucket has the same `index` in each step.
 * Threads: one bucket at a time, often on the node's threads while the pass goes on. */
typedef gw_value *gw_bucket_hook(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                                 void *data);

/* Two such hooks. They round to 16 bits, divide by the group's size and sum, all in 16 bits. */
GW_API gw_value *gw_compress_f16(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                                 void *data);
GW_API gw_value *gw_compress_bf16(gw_scope *scope, gw_group *group, gw_value *bucket, int64_t index,
                                  void *data);

/* Gets the norm of the engine's gradients, not its square, and returns that of the whole model, of
 * which other groups may have parts. It is called in every update, whatever the norm, so it may run
 * collectives. All ranks must return the same. */
typedef double gw_norm_hook(gw_scope *scope, double norm, void *data);

#define GW_DYNAMIC_LOSS_SCALE 0.0

/* All ranks must have the same, but for the hooks' data and report_steps. */
typedef struct gw_engine_options {
    size_t size;
    int64_t accumulation_steps; /* the batches of each rank that make one update */

    /* Gradients of one type travel together, until there are more than so many elements. */
    int64_t bucket_elements;
    /* A list of the names of the weights whose gradients travel as rows: see .sparse_gradient. */
    gw_value *sparse;
    bool reduce_in_f32; /* for weights of 16 bits */

    /* Gradients are divided by `predivide`, summed, and with `average` multiplied by predivide over
     * the group's size. With `prescale` they are divided by that size and then summed. */
    bool average, prescale;
    double predivide;
    gw_bucket_hook *bucket_hook; /* in place of those three */
    void *bucket_data;

    /* Gradients are multiplied by min(1, max_norm / (norm + 1e-6)). With 0 they are left. */
    double max_norm;
    gw_norm_hook *norm_hook;
    void *norm_data;

    /* The loss is multiplied by this, and gradients divided. If it is not 1, an update with a NaN
     * or an infinity is skipped. The rest here are for GW_DYNAMIC_LOSS_SCALE. */
    double loss_scale;
    double initial_loss_scale, min_loss_scale;
    int64_t loss_scale_window; /* so many clean updates in a row double it */
    /* This overflow since the last doubling halves it, and so does each later one. */
    int64_t hysteresis;
    bool consecutive_hysteresis; /* since the last clean update instead */

    /* For gw_engine_layer_scale: theta falls from 1 toward the first, at the rate of the second. */
    double layer_drop_theta, layer_drop_gamma;

    /* Rank 0 writes a line to standard error every so many updates; 0 for never. */
    int64_t report_steps;
} gw_engine_options;

#define GW_ENGINE_OPTIONS(...)                                                                     \
    ((gw_engine_options){.size = sizeof(gw_engine_options),                                        \
                         .accumulation_steps = 1,                                                  \
                         .bucket_elements = 1 << 20,                                               \
                         .average = true,                                                          \
                         .predivide = 1,                                                           \
                         .loss_scale = 1,                                                          \
                         .initial_loss_scale = 65536,                                              \
                         .min_loss_scale = 1,                                                      \
                         .loss_scale_window = 1000,                                                \
                         .hysteresis = 2,                                                          \
                         .layer_drop_theta = 1,                                                    \
                         .layer_drop_gamma = 0.001,                                                \
                         __VA_ARGS__})

/* NULL options mean the defaults. Ownership: the scope's. */
typedef struct gw_engine gw_engine;
GW_API gw_engine *gw_engine_create(gw_scope *scope, const gw_engine_options *options);

/* Adds a map from names to first weights, in the order in which the model uses them, with the
 * optimizer for those. Weights of 16 bits are updated through a copy in f32.
 *
 * The map may also have parameters and tables, which keep their own optimizers, so for those alone
 * `optimizer` may be NULL. Each update pushes this rank's gradient for them, which is accumulated
 * and unscaled like the rest, but takes no part in the norm or the clipping.
 * Errors: a name that is in use or starts with "optimizer/". A failure adds none. */
GW_API void gw_engine_add(gw_scope *scope, gw_engine *engine, gw_value *weights,
                          const gw_optimizer_options *optimizer);

/* A collective, which training needs first, and again after gw_engine_add or gw_engine_load. All
 * ranks take the state of one: the lowest that has just loaded one, or else the lowest of those
 * with the most updates. The engine holds the group, whose other collectives may run between its
 * calls. Errors: if the ranks' weights or options differ, all learn where. */
GW_API void gw_engine_join(gw_scope *scope, gw_engine *engine, gw_group *group);

/* The map of all that was added. Its tensors are leaves, which each update changes in place. */
GW_API gw_value *gw_engine_weights(gw_scope *scope, gw_engine *engine);

/* Runs the model on that map. Only the forward timer needs it to be run in this way. */
GW_API gw_value *gw_engine_forward(gw_scope *scope, gw_engine *engine, gw_model *model,
                                   gw_args inputs, void *data);

/* In place of gw_backward, once for each batch. For the last batch of an update it also reduces the
 * gradients, a bucket at a time while the pass runs. A weight with none counts as zeros. */
GW_API void gw_engine_backward(gw_scope *scope, gw_engine *engine, gw_value *loss);

/* After each of those. Returns whether it updated the weights.
 * Errors: a gradient that is not finite, with a loss scale of 1 or a dynamic one at its minimum, is
 * GW_ERR_INVALID on every rank. The update is then skipped, and training can go on. */
GW_API bool gw_engine_step(gw_scope *scope, gw_engine *engine);

/* For a rank that is out of batches: it takes part in the others' updates until all have called
 * this. Each update is the mean over the batches that it has, and no batch is left out. Training
 * can then go on. */
GW_API void gw_engine_finish(gw_scope *scope, gw_engine *engine);

/* Progressive layer drop, for layer 0 to layers - 1. It is 0 if the model is to skip the layer this
 * time, and otherwise the factor for its residual branches. It takes one draw from the generator.
 * In a scope that does not record it takes none, and is 1. */
GW_API double gw_engine_layer_scale(gw_scope *scope, gw_engine *engine, gw_generator *generator,
                                    int64_t layer, int64_t layers);

/* A number by its name:
 *   "steps", "skipped_steps"    the updates so far, and those of them that were skipped
 *   "loss", "gradient_norm"     of the last update: this rank's mean, and the norm before clipping
 *   "loss_scale", "theta"       for the next
 *   "forward_ms", "backward_ms", "backward_inner_ms", "backward_allreduce_ms", "step_ms"
 *                               over the last update, or as "forward_microstep_ms" the last batch
 *   "memory_bytes", "peak_memory_bytes"     resident in this process
 * Any other is as for gw_optimizer_get, of the first tensor that was added. */
GW_API double gw_engine_get(gw_scope *scope, gw_engine *engine, const char *name);

/* As gw_optimizer_set, for all the tensors. Every rank must do so at the same step. */
GW_API void gw_engine_set(gw_scope *scope, gw_engine *engine, const char *setting, double value);

/* A copy of all that the last update left, as a map of tensors that suits gw_write_tensors. It has
 * the weights under their names, and the rest under "optimizer/". Parameters are not in it. */
GW_API gw_value *gw_engine_state(gw_scope *scope, gw_engine *engine);

/* Takes such a state, with its optimizers' settings. A map of the weights alone, in any
 * floating-point type, leaves the rest as it is.
 * Errors: a tensor that is missing, unknown or of another shape changes nothing. */
GW_API void gw_engine_load(gw_scope *scope, gw_engine *engine, gw_value *state);

#endif
