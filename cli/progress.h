/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include "base/clock.h"

#include <gradwire/io.h>

/* Start it as zeros. */
typedef struct gw_bar {
    gw_time next_drawing;
    bool is_drawn;
} gw_bar;

/* Its `data` is the bar. */
gw_progress gw_bar_draw;
void gw_bar_erase(gw_bar *bar);
