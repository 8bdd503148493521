/* The inside of a data-parallel engine. */
#pragma once

#include "client/collective/group.h"
#include "client/engine/loss_scale.h"
#include "client/engine/timers.h"
#include "train/optimizer.h"

/* In a state, what is not a weight has a name that starts so. */
#define GW_STATE_PREFIX "optimizer/"

/* A tensor that every rank has. It holds all its pointers. */
typedef struct gw_weight {
    gw_value *name;
    gw_tensor *leaf;
    gw_tensor *master; /* what the optimizer updates: the leaf, unless that has 16 bits */
    gw_optimizer_state optimizer;
    bool is_sparse;
    bool starts_optimizer; /* it is the first of a gw_engine_add */
    size_t bucket;
    gw_value *gradient; /* this rank's since the last update, or NULL */
} gw_weight;

/* A parameter that the model uses beside those. It holds all its pointers. */
typedef struct gw_served {
    gw_value *name, *handle, *gradient;
} gw_served;

/* Dense weights of one type, or one sparse weight. */
typedef struct gw_bucket {
    gw_engine *engine;
    GW_ARRAY(size_t) members;
    gw_dtype dtype;
    size_t elements;
    gw_value *total; /* held until the step: over the ranks, in f32 or f64 */
    double factor;   /* that is still to be applied to it */
} gw_bucket;

struct gw_engine {
    gw_object object;
    gw_engine_options options; /* it holds `sparse` */
    GW_ARRAY(gw_weight) weights;
    GW_ARRAY(gw_served) served;
    gw_value *by_name; /* held: the map of both */

    gw_group *group;             /* held; NULL until it has joined */
    GW_ARRAY(gw_bucket) buckets; /* by their first weights */
    bool is_freshly_loaded;
    bool is_half_updated; /* so that no other rank is to take its state */

    int64_t steps, skipped_steps;
    gw_loss_scale scale;

    /* Since the last update. */
    int64_t own_batches, all_batches;
    double loss_sum;
    bool awaits_step;

    double loss, gradient_norm;
    gw_timers timers;
};

/* Fails the scope unless the engine is there. */
bool gw_engine_check(gw_scope *scope, const gw_engine *engine);
/* The same for one that has joined a group, and whose next call is, or is not, gw_engine_step. */
bool gw_engine_check_turn(gw_scope *scope, const gw_engine *engine, bool is_step);

/* Forgets the gradients and the batches since the last update. */
void gw_engine_drop_gradients(gw_engine *engine);

/* The same, and it must join again. */
void gw_engine_leave_group(gw_engine *engine);

/* As gw_engine_load, but it stays in its group. */
bool gw_engine_take_state(gw_scope *scope, gw_engine *engine, gw_value *state);

double gw_engine_theta(const gw_engine *engine);

/* After a failure that the other ranks may not have: it sees that none waits for this one. */
void gw_engine_abandon(gw_engine *engine, const gw_error *why);

/* A child for the engine's own work, which records nothing. */
static inline void gw_scope_init_plain(gw_scope *child, const gw_scope *parent)
{
    gw_scope_init_child(child, parent);
    gw_scope_make_plain(child);
}

static inline const char *gw_weight_name(const gw_weight *weight)
{
    return ((const gw_blob *)weight->name)->bytes;
}
