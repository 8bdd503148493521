/* Copying a large tensor a piece at a time. memcpy sees only the piece, and picks a method for
 * bytes that are in the cache and will be wanted there. */
#pragma once

#include <stddef.h>

/* From bytes that are probably not in the cache. */
void gw_copy_from_memory(char *to, const char *from, size_t length);
/* Straight to memory, which saves reading each line that is about to be overwritten. */
void gw_copy_to_memory(char *to, const char *from, size_t length);
