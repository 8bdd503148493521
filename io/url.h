/* Downloads, through libcurl. */
#pragma once

#include "io/source.h"

/* Whether it starts with a scheme and "://". */
bool gw_is_url(const char *text);

void gw_url_read(gw_scope *scope, const char *url, gw_sink sink);
