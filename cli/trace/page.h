/* One HTML file that needs nothing else: page.html, with its styles, its scripts and the trace. */
#pragma once

#include "cli/trace/summary.h"

/* Does nothing in a scope that has failed. Errors name the page. */
void gw_write_trace_page(gw_scope *scope, gw_steps *steps, gw_value *summary, const char *title,
                         const char *uri);
