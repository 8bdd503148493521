/* Collectives whose elements came with the roll call. */
#pragma once

#include "client/collective/roll_call.h"

/* Fills the results if every giver's elements did, which is so on all ranks or on none. */
bool gw_finish_if_small(const gw_collective *collective, const gw_answer *answers);
