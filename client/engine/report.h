/* What an engine says of itself. */
#pragma once

#include "client/engine/engine.h"

/* After each update. It writes the progress line if one is due. */
void gw_engine_report(const gw_engine *engine);
