/* What an op keeps for its backward step. */
#pragma once

#include "autograd/tape.h"

/* Of a tensor that is not `is_read`, only the outline is kept. */
void gw_save(gw_scope *scope, gw_saved *slot, gw_value *value, bool is_read);

/* All that an entry saved. Fails if a tensor has been freed or changed since. */
gw_args gw_restore(gw_scope *scope, const gw_entry *entry);

/* Lets go of the tensors that it saved. */
void gw_free_saved(gw_entry *entry);
