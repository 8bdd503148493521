/* Lookups. A trip brings each key's row once, and ordinary ops repeat and pool those, so the
 * gradient that reaches the table has each key once too. */
#pragma once

#include "base/value.h"

/* An adapter for a table's trip, whose subject is the handle: a row for each of the keys. */
gw_value *gw_spread_rows(gw_scope *scope, gw_value *brought, gw_value *handle);
