/* Reading a checkpoint's safetensors files. */
#pragma once

#include "client/checkpoint/manifest.h"
#include "io/formats/safetensors.h"

/* All of a file, in memory and checked. The scope owns it. */
typedef struct gw_opened_file {
    const char *uri;
    gw_stored_arrays arrays; /* by name */
} gw_opened_file;

gw_opened_file gw_saved_file_open(gw_scope *scope, const char *folder, const gw_saved_file *file);

/* A map of its tensors, as in train/pieces.h. Its weights and keys are as the manifest says. */
gw_value *gw_saved_piece_read(gw_scope *scope, const gw_opened_file *file, const gw_terms *terms,
                              const gw_saved_piece *piece);

/* A piece with its parameter. */
typedef struct gw_filed_piece {
    size_t parameter;
    const gw_saved_piece *piece;
} gw_filed_piece;

typedef struct gw_file_contents {
    size_t count;
    gw_filed_piece *items;
} gw_file_contents;

/* For each of the manifest's files. The scope owns them. */
gw_file_contents *gw_contents_by_file(gw_scope *scope, const gw_manifest *manifest);
