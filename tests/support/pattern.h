/* Tensors of any size whose receiver can check them without a second copy. */
#pragma once

#include <gradwire/gradwire.h>

/* No two elements are alike, so a chunk that is lost, repeated or misplaced shows. */
gw_value *make_pattern(gw_scope *scope, int64_t bytes);
/* How many bytes match before the first element that does not. */
int64_t intact_bytes(gw_scope *scope, gw_value *pattern);

/* Offers "share_pattern" (bytes), which gives a reference to one, and "intact_bytes" (pattern). */
void register_pattern_functions(gw_node *node);
