/* A folder of checkpoints. Each is in a folder with its number, and the file "latest" names one. So
 * a save overwrites nothing but that name, and it does that last. */
#pragma once

#include "client/checkpoint/manifest.h"

/* The latest of a series, or the checkpoint that the folder itself is. GW_ERR_NOT_FOUND means that
 * it is neither. */
gw_manifest gw_series_open(gw_scope *scope, const char *folder);

/* Makes the folder for the next one, and gives its name within the series. */
const char *gw_series_begin(gw_scope *scope, const char *folder);
void gw_series_commit(gw_scope *scope, const char *folder, const char *name, const char *manifest);

/* These two only warn of a failure, and work even in a scope that has failed. */

/* For one that was never committed. */
void gw_series_discard(const char *folder, const char *name);
/* Keeps so many, counting back from the one of that name. */
void gw_series_prune(const char *folder, const char *name, int64_t keep);
