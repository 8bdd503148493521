/* Waiting without sleeping, for a short while. Waking a thread takes ten times as long as a small
 * call, so this pays, but only while it takes a core from nobody:
 *
 *     gw_spin spin = gw_spin_begin();
 *     while (!is_ready() && gw_spin_on(&spin))
 *         continue;
 */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

enum { GW_USUAL_SPIN_US = 500, GW_LONGEST_SPIN_US = 10000 };

typedef struct gw_spin {
    gw_time now, grips_until, until;
} gw_spin;

/* It is shorter when this thread's last ones were in vain, and empty when cores are scarce. */
gw_spin gw_spin_begin(void);

/* Soon lets any other thread have the core. False once it is time to sleep instead. */
bool gw_spin_on(gw_spin *spin);
