/* What a server tells of its parameters, for `gradwire status` and the metrics. */
#pragma once

#include "server/registry.h"

bool gw_survey_attach(gw_node *node, gw_registry *registry, gw_error *error);

/* Whom the rounds are waiting for. It takes only locks that are held briefly. */
void gw_survey_rounds(gw_registry *registry, gw_report *report);
