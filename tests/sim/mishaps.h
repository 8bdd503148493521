/* What befalls the nodes: partitions, broken connections, crashes, wrongful deaths and restarts. */
#pragma once

#include <stdint.h>

/* The longest that a mishap takes to play out. */
enum { SIM_AFTERMATH_MS = 4000 };

/* Sets them off at random times within the next `period_ms`. */
void sim_plan_mishaps(uint32_t period_ms);
