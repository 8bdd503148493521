/* What a server has of a parameter under one number: a block of a dense one, or some shards of a
 * table. Each has its own optimizer, count of steps and rounds. Thread-safe. Errors do not name it.
 */
#pragma once

#include "server/journal.h"
#include "server/quota.h"
#include "server/rounds.h"
#include "server/usage.h"
#include "train/messages.h"
#include "train/optimizer.h"
#include "train/terms.h"

typedef struct gw_part gw_part;
typedef struct gw_portrait gw_portrait;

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
    gw_value *(*read)(gw_scope *scope, gw_part *part, gw_value *keys, gw_reading reading);
    /* Sets weights outright, from what GW_PARAMETER_ASSIGN has after the part's number. */
    void (*assign)(gw_scope *scope, gw_part *part, gw_args given);
    /* A piece, as in train/pieces.h. A block's needs the lock, and shares its buffers. */
    gw_value *(*capture)(gw_scope *scope, gw_part *part, size_t index);
    /* The most that a copy of a piece takes. */
    size_t (*weigh)(gw_part *part, size_t index);
    gw_part_size (*measure)(gw_part *part);
    void (*clear)(gw_part *part);
} gw_part_type;

struct gw_part {
    gw_object object;
    const gw_part_type *type;
    gw_terms *terms; /* held */
    size_t number;
    gw_journal *journal;                             /* its tablet's, once it is in one */
    size_t pieces;                                   /* 1, or its shards */
    char title[GW_MAX_PARAMETER_NAME + sizeof "''"]; /* for messages: 'NAME', or what it is */

    pthread_mutex_t lock;
    bool has_optimizer;
    gw_optimizer_options first_settings;
    gw_optimizer_state optimizer;

    pthread_mutex_t rounds_lock; /* held only briefly */
    gw_rounds rounds;
    bool has_had_members, has_new_members, is_deleted;
    gw_usage_record usage;
    _Atomic(gw_portrait *) portrait; /* while a save needs it as it was */
};

/* Whether it is more than a copy of what another server has. */
static inline bool gw_part_is_primary(const gw_part *part)
{
    return !part->journal || part->journal->is_primary;
}

/* A zeroed struct that starts with a part. The scope owns it. */
void *gw_part_create(gw_scope *scope, const gw_part_type *type, size_t size, gw_terms *terms,
                     size_t number);

/* Checks that it has that optimizer, which a frozen one takes if it may. */
void gw_part_equip(gw_scope *scope, gw_part *part, const gw_optimizer_options *settings,
                   bool may_take);

/* For a new one that has its optimizer's present settings: a map with its "steps", and
 * any "has_momentum" and "first_optimizer". */
void gw_part_resume(gw_scope *scope, gw_part *part, gw_value *past);

/* Returns its steps so far. */
int64_t gw_part_settings(gw_scope *scope, gw_part *part, gw_optimizer_options *settings);
/* A trial only checks. */
void gw_part_change(gw_scope *scope, gw_part *part, const char *setting, double value,
                    bool is_trial);

/* The type's, and that the optimizer takes such a gradient. Nil passes. */
gw_value *gw_part_check(gw_scope *scope, gw_part *part, gw_value *gradient);
/* For a copy, whose primary may have taken the gradient under other settings. */
gw_value *gw_part_check_form(gw_scope *scope, gw_part *part, gw_value *gradient);
/* The type's, for that member. */
gw_value *gw_part_read(gw_scope *scope, gw_part *part, uint32_t member, gw_value *keys,
                       gw_reading reading);
void gw_part_assign(gw_scope *scope, gw_part *part, gw_args given);
/* The type's, with a span. Every update passes here. Nil takes no step. */
bool gw_part_apply(gw_scope *scope, gw_part *part, gw_value *gradient);
