/* What a scope's options switch on for it and its children. A scope that wants other modes than its
 * parent's makes a copy, so they do not change once another can see them. */
#pragma once

#include "base/object.h"

#include <gradwire/value.h>

/* A number that several threads keep, and the most that it has been. */
typedef struct gw_tally {
    gw_object object;
    _Atomic int64_t now, peak;
} gw_tally;

/* Returns the new number. */
int64_t gw_tally_add(gw_tally *tally, int64_t amount);

/* Of the model that runs in a scope. */
typedef enum gw_phase { GW_TRAINING, GW_EVALUATING, GW_DESCRIBING } gw_phase;

/* It holds the three objects, which may be NULL. */
typedef struct gw_modes {
    gw_object object;
    void *paused_context;  /* the autograd context, under .no_grad */
    gw_tally *meta_bytes;  /* under .meta */
    gw_tally *checked_ops; /* under .detect_anomalies */
    gw_transform *pack, *unpack;
    void *pack_data;
    gw_phase phase;
    char label[128]; /* the labels of the scope and those around it, as a path */
    char calls[256]; /* those that led here, from the program that made the first */
} gw_modes;

/* Gives the scope modes of its own to change. NULL if it has failed. */
gw_modes *gw_scope_own_modes(gw_scope *scope);

/* These two change a scope's own modes. */
void gw_modes_add_label(gw_modes *modes, const char *label);
/* Sets `calls`: those `before`, then the caller's label, and then this one. */
void gw_modes_add_call(gw_modes *modes, const char *before, const char *label, const char *function,
                       const char *node);

/* Gives the scope the tally, unless it has it. */
void gw_start_tally(gw_scope *scope, gw_tally **tally);
