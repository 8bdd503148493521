/* Warnings about what has no caller to tell, such as a stranger's connection. */
#pragma once

#include <gradwire/common.h>

/* Writes one line to standard error. Past 20 lines in a second it counts them instead. */
void gw_log_warning(const char *format, ...) GW_PRINTF(1, 2);
