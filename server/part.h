/* What a server has of a parameter under one number: a block of a dense one, or some shards of a
 * table. Each has its own optimizer, count of steps and rounds. Thread-safe. Errors do not name it.
 */
#pragma once

#include "server/quota.h"
#include "server/rounds.h"
#include "train/optimizer.h"
#include "train/terms.h"

typedef struct gw_part gw_part;

typedef struct gw_part_size {
    size_t rows, bytes;
} gw_part_size;

typedef struct gw_part_type {
    /* With the lock held: makes the state that the optimizer's settings need and that it lacks. */
    void (*fit_state)(gw_scope *scope, gw_part *part);
    /* Gives what the next two take. After this only lack of memory can stop an update. */
    gw_value *(*check)(gw_scope *scope, gw_part *part, gw_value *gradient);
    /* The sum, in their order, of that share of each. */
    gw_value *(*average)(gw_scope *scope, gw_part *part, gw_args gradients, double share);
    /* Returns whether it took the step, as a table may have even if it fails. */
    bool (*apply)(gw_scope *scope, gw_part *part, gw_value *gradient);
    /* The keys are a table's. */
    gw_value *(*read)(gw_scope *scope, gw_part *part, gw_value *keys, bool is_use);
    gw_part_size (*measure)(gw_part *part);
    void (*clear)(gw_part *part);
} gw_part_type;

struct gw_part {
    gw_object object;
    const gw_part_type *type;
    gw_terms *terms; /* held */
    size_t number;
    char title[GW_MAX_PARAMETER_NAME + sizeof "''"]; /* for messages: 'NAME', or what it is */

    pthread_mutex_t lock;
    bool has_optimizer;
    gw_optimizer_options first_settings;
    gw_optimizer_state optimizer;

    pthread_mutex_t rounds_lock; /* held only briefly */
    gw_rounds rounds;
    bool has_new_members, is_deleted;
};

/* A zeroed struct that starts with a part. The scope owns it. */
void *gw_part_create(gw_scope *scope, const gw_part_type *type, size_t size, gw_terms *terms,
                     size_t number);

/* Checks that it has that optimizer, which a frozen one takes if it may. */
void gw_part_equip(gw_scope *scope, gw_part *part, const gw_optimizer_options *settings,
                   bool may_take);

/* Returns its steps so far. */
int64_t gw_part_settings(gw_scope *scope, gw_part *part, gw_optimizer_options *settings);
/* A trial only checks. */
void gw_part_change(gw_scope *scope, gw_part *part, const char *setting, double value,
                    bool is_trial);

/* The type's, and that the optimizer takes such a gradient. Nil passes. */
gw_value *gw_part_check(gw_scope *scope, gw_part *part, gw_value *gradient);
/* The type's, with a span. Every change to the weights passes here. Nil takes no step. */
bool gw_part_apply(gw_scope *scope, gw_part *part, gw_value *gradient);
