/* Brings the times of all tracks onto the collector's clock.
 *
 * Each track's samples bound its offset, and the middle of those bounds is the first guess. A track
 * whose bounds all allow 0 shares that clock. Where a message would still arrive before it left,
 * its receiver's clock is set forward by just enough, and then drifts back. */
#pragma once

#include "io/trace/timeline.h"

/* For a resolved one. `origin` on the collector's clock becomes 0, unless a span starts before. */
void gw_timeline_align(gw_scope *scope, gw_timeline *timeline, gw_time origin);
