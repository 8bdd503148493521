/* For small steps whose lack of memory nobody could be told of, such as sending a reply or giving
 * up a claim. Memory that is short usually comes back, so they wait for it:
 *
 *     gw_patience patience = {0};
 *     do
 *         step_that_does_all_or_nothing(&error);
 *     while (gw_outwait_shortage(&patience, &error));
 */
#pragma once

#include "base/error.h"

typedef struct gw_patience {
    unsigned waits;
} gw_patience;

/* Sleeps, each time for longer. False instead once that has come to a second. Hold no lock. */
bool gw_wait_for_memory(gw_patience *patience);

/* The same if the error is lack of memory, which it then clears for the next try. */
static inline bool gw_outwait_shortage(gw_patience *patience, gw_error *error)
{
    if (error->status != GW_ERR_NO_MEMORY || !gw_wait_for_memory(patience))
        return false;
    error->status = GW_OK;
    return true;
}
