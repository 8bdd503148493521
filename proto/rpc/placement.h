/* Where a cluster's launcher has put this process, by the variables that it sets. */
#pragma once

#include "base/error.h"

typedef struct gw_placement {
    const char *launcher; /* for errors; NULL if none started the process */
    int index, size;      /* among all that it started */
    /* Where the process of index 0 listens, and where the rest find it. "" if nothing says. */
    char listen[32], first[320];
} gw_placement;

/* Of launchers that nest, it takes the innermost. False for a variable that makes no sense. */
bool gw_placement_read(gw_placement *placement, gw_error *error);

/* The first name of a list such as "a[01-03,7]b[1-2],c5". False if it is none. */
bool gw_first_host_of(const char *list, char *host, size_t size);
