/* A checkpoint's manifest, which says what it has and in which files. docs/checkpoints.md has its
 * form. */
#pragma once

#include "train/terms.h"

#define GW_MANIFEST_NAME "manifest.json"

enum { GW_CHECKPOINT_FORMAT = 1 };

typedef struct gw_saved_file {
    gw_value *entry;
    const char *name;
    size_t size;
    uint32_t crc;
} gw_saved_file;

typedef struct gw_saved_piece {
    gw_value *entry;
    size_t number, file;
    int64_t rows, keys_length; /* a shard's */
} gw_saved_piece;

typedef struct gw_saved_parameter {
    gw_value *entry;
    gw_terms *terms; /* with no id or servers */
    int64_t steps, rows, keys_length;
    gw_value *optimizer, *first_optimizer; /* both nil if it is frozen */
    size_t piece_count;
    gw_saved_piece *pieces; /* by number */
} gw_saved_parameter;

/* The scope that read it owns all of this. */
typedef struct gw_manifest {
    const char *folder;
    gw_value *whole;
    size_t file_count, parameter_count;
    gw_saved_file *files;
    gw_saved_parameter *parameters;
    gw_args modules;
} gw_manifest;

/* Checks it too. It leaves the folder unset. */
gw_manifest gw_manifest_parse(gw_scope *scope, const char *text, size_t length);

/* These two also check what they read. */
gw_saved_file gw_saved_file_from(gw_scope *scope, gw_value *entry);
gw_saved_piece gw_saved_piece_from(gw_scope *scope, gw_value *entry, const gw_terms *terms);

/* The text of one with these keys and values, after those that every manifest has. */
const char *gw_manifest_print(gw_scope *scope, gw_args fields);

/* Fails the scope unless it can only name something right inside a folder. */
bool gw_check_plain_name(gw_scope *scope, const char *name);
