/* `gradwire status` works out one map, which is what --json prints. docs/monitoring.md has its
 * keys.
 */
#pragma once

#include "client/monitor/survey.h"

/* Rates are over the time between the two. */
gw_value *gw_job_overview(gw_scope *scope, gw_survey before, gw_survey now);

/* Adds "waits", "blockers" and "circle" to a map. */
void gw_add_waits(gw_row *overview, gw_survey survey);

void gw_print_overview(gw_scope *scope, gw_value *overview);
void gw_print_waits(gw_scope *scope, gw_value *overview);
