/* Pieces on their way into a checkpoint's files. */
#pragma once

#include "server/save/portrait.h"

typedef struct gw_bundled {
    gw_part *part;
    gw_portrait *portrait;
    size_t index;
} gw_bundled;

/* Start it as zeros with the first four, and clear its pieces at the end. */
typedef struct gw_bundle {
    const char *folder;
    uint32_t tag;
    size_t file_bytes; /* a file is written once it has so many */
    gw_row files;      /* the manifest's entry for each that is written */

    GW_ARRAY(gw_bundled) pieces;
    size_t bytes;
} gw_bundle;

/* Gives the manifest's entry for the piece. */
gw_value *gw_bundle_add(gw_scope *scope, gw_bundle *bundle, gw_part *part, gw_portrait *portrait,
                        size_t index);
void gw_bundle_flush(gw_scope *scope, gw_bundle *bundle);
