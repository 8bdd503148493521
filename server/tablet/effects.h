/* Bringing a primary's changes about on another copy. */
#pragma once

#include "server/tablet/tablet.h"

/* With the journal's lock. A failure leaves the copy unfit for use. */
void gw_change_apply(gw_scope *scope, gw_tablet *tablet, gw_value *change);
