/* A survey as Prometheus's kind of samples. */
#pragma once

#include "client/monitor/survey.h"

/* The list that a gw_metrics_handler gets. Each sample also has its "family" and "help", and those
 * of one family are together. */
gw_value *gw_metrics_of(gw_scope *scope, gw_survey survey);

/* In Prometheus's text format. The scope owns it, and it is "" on failure. */
const char *gw_metrics_as_text(gw_scope *scope, gw_value *samples);
