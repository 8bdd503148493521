/* Reading data sets. */
#ifndef GRADWIRE_IO_H
#define GRADWIRE_IO_H

#include <gradwire/tensor.h>

/* All of a file as GW_BYTES, unpacked if it is gzipped, from a path or an http://, https:// or
 * file:// URL.
 * Errors: they name the file. A missing one is GW_ERR_NOT_FOUND, and one that is cut or damaged is
 * GW_ERR_INVALID. A download ends at the scope's deadline, or after a stall of 30 s. */
GW_API gw_value *gw_read_file(gw_scope *scope, const char *path_or_url);

/* The same for an IDX file (MNIST's format), as a tensor. Signed 8-bit and 16-bit elements become
 * GW_I32. */
GW_API gw_value *gw_read_idx(gw_scope *scope, const char *path_or_url);

#endif
