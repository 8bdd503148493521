/* What importing and exporting share. */
#pragma once

#include "base/dict.h"
#include "kernels/keys.h"
#include "train/directory.h"

#include <gradwire/io.h>

typedef struct gw_transfer {
    const char *name, *uri;
    gw_file_options options;
    gw_keys vocabulary; /* with no texts if there is none */
    gw_terms *terms;    /* NULL if there is no such parameter */
} gw_transfer;

typedef gw_value *gw_transfer_work(gw_scope *scope, gw_transfer *transfer);

/* Checks the arguments, finds the parameter, and does the work in a scope of its own. */
gw_value *gw_transfer_run(gw_scope *scope, gw_transfer transfer, const gw_file_options *options,
                          gw_transfer_work *work);

void gw_transfer_tell(const gw_transfer *transfer, const char *stage, size_t done, size_t total);

/* How many rows of that width go together. */
size_t gw_rows_at_once(size_t width);

/* The scope owns what these give. */

/* The positions from 0 up to the count. */
int64_t *gw_count_up(gw_scope *scope, size_t count);
/* For each of the words, its first position in the vocabulary, or -1. */
int64_t *gw_find_words(gw_scope *scope, const gw_keys *words, const gw_keys *vocabulary);
/* Those from `first` up to `end`, packed. */
gw_value *gw_keys_slice(gw_scope *scope, const gw_keys *keys, size_t first, size_t end);
