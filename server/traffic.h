/* The functions that read and update parameters, and join and leave their rounds. */
#pragma once

#include "server/parameters.h"

extern const gw_part_function gw_traffic_functions[];
