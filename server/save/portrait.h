/* A part as it was at one instant, kept for a save until each of its pieces has been written. A
 * piece is copied only if it is about to change. Thread-safe. */
#pragma once

#include "server/part.h"

/* What one save may cost a server. A counted object. */
typedef struct gw_allowance {
    gw_object object;
    gw_quota copies;
    int64_t longest_pause_ms;
    _Atomic gw_time pause_began, last_wait; /* 0 until an update has had to wait */
    _Atomic gw_status trouble;              /* once it is set, pieces change unsaved */
} gw_allowance;

typedef struct gw_kept_piece {
    gw_value *tensors; /* held */
    size_t charged;
    bool is_written;
} gw_kept_piece;

/* A counted object. */
struct gw_portrait {
    gw_object object;
    gw_allowance *allowance; /* held */
    bool has_optimizer;
    gw_optimizer_options first_settings;
    gw_optimizer_state optimizer; /* without its buffers */
    pthread_mutex_t lock;
    size_t count;
    gw_kept_piece pieces[];
};

/* The scope owns it, and the part has it until the scope ends. A table's shards are all of this
 * instant only if it is synchronous, and otherwise each of its own. */
gw_portrait *gw_portrait_take(gw_scope *scope, gw_part *part, gw_allowance *allowance);

/* The scope holds it. */
gw_value *gw_portrait_piece(gw_scope *scope, gw_part *part, gw_portrait *portrait, size_t index);
void gw_portrait_note_written(gw_portrait *portrait, size_t index);

/* Call it, with no lock held, before a change to a piece. If that is unsaved and there is no room
 * for a copy, it waits. */
void gw_preserve(gw_scope *scope, gw_part *part, size_t index);
