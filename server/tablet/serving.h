/* A primary's side of the calls to its tablet. Each runs once, under the journal's lock, and is
 * answered when every copy has what it changed. */
#pragma once

#include "server/parameters.h"
#include "server/tablet/tablets.h"

/* Under GW_TABLET_PREFIX. Only a server has tablets, so elsewhere it does nothing. */
bool gw_offer_on_tablets(gw_tablets *tablets, const gw_part_function *function, gw_error *error);
