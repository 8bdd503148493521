/* Option structs carry their size, so that a program built against an earlier one keeps working. */
#pragma once

#include "base/error.h"

/* Lays what the caller gave, which may be NULL, over `defaults`. Each struct starts with its size.
 * A field added later must start at or past the earlier struct's sizeof, not in its padding. */
bool gw_options_read(void *defaults, const void *given, const char *macro, gw_error *error);
