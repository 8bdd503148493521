/* Checkpoints of a job's parameters, tables and hosted modules, with their optimizers' state.
 * docs/checkpoints.md has the format.
 *
 * A folder is a URI as in io.h. It holds a series of checkpoints, and reading it gives the latest.
 * Each is also a folder within it, which can be read by itself. The servers write and read the
 * files, so a path must lead to the same folder on all their hosts, and each needs its own AWS
 * settings.
 *
 * Errors: they name the file. Without a deadline in the scope these take as long as they need. */
#ifndef GRADWIRE_CHECKPOINT_H
#define GRADWIRE_CHECKPOINT_H

#include <gradwire/value.h>

typedef struct gw_save_options {
    size_t size;
    int64_t keep; /* all but so many of the latest are removed afterwards; 0 keeps all */
    /* The save gives up, and training goes on, once updates have waited for it this long. */
    int64_t longest_pause_ms;
} gw_save_options;

#define GW_SAVE_OPTIONS(...)                                                                       \
    ((gw_save_options){.size = sizeof(gw_save_options), .longest_pause_ms = 30000, __VA_ARGS__})

/* Adds a checkpoint to the folder while training goes on, and gives its URI as a string. It has all
 * of this node's earlier pushes. The job's saves take turns. NULL options mean the defaults.
 * Errors: the folder's earlier checkpoints stay as they were. */
GW_API gw_value *gw_save_checkpoint(gw_scope *scope, const char *folder,
                                    const gw_save_options *options);

/* Creates all that a checkpoint has, on the servers that the job has now, and sets the job's
 * metadata. Programs then attach with the calls that first created them.
 * Errors: a checkpoint that is not sound creates nothing. Nor does a name that is in use, which
 * gives GW_ERR_EXISTS. */
GW_API void gw_restore_checkpoint(gw_scope *scope, const char *folder);

/* A value of the program's own that every checkpoint has, such as its place in the data. It is nil
 * at first, and can hold anything but references and sparse tensors. */
GW_API void gw_set_metadata(gw_scope *scope, gw_value *metadata);
GW_API gw_value *gw_metadata(gw_scope *scope);

/* The last two need no node. */

/* Verifies every file, and gives a map, to which later versions may add:
 *   "uri", "time" (UTC, as in ISO 8601), "format", "files", "bytes", "metadata"
 *   "parameters"  a map from their names to maps with "dtype", "shape", "is_table", "steps" and
 *                 "optimizer", which is a name such as "Adam", or nil
 *   "modules"     a list of their names */
GW_API gw_value *gw_inspect_checkpoint(gw_scope *scope, const char *folder);

/* Writes the weights as one safetensors file, with each parameter whole under its name. A table's
 * keys are the tensor "NAME.keys". */
GW_API void gw_export_checkpoint(gw_scope *scope, const char *folder, const char *file);

#endif
