/* Reading environment variables. An empty one counts as unset. */
#pragma once

#include "base/error.h"

/* NULL if it is unset. */
const char *gw_variable(const char *name);

/* Leaves the number alone if the variable is unset. */
void gw_read_number(const char *name, int64_t least, int64_t most, int64_t *number,
                    gw_error *error);
