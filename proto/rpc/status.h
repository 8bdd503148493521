/* What a node says of itself when it is asked: "gw.counters", and the fuller "gw.status". Both are
 * answered where the request is read, so a node whose threads are all stuck still answers. */
#pragma once

#include "proto/rpc/node.h"

#define GW_STATUS "gw.status"

struct gw_report {
    gw_scope *scope;
    gw_row fields; /* of a map */
    gw_row waits;
};

bool gw_status_attach(gw_node *node, gw_error *error);

/* The waiters cannot go on until the others have done something. Both are rows of nodes' ids, and
 * if either is empty nothing is added. `since` is 0 if it is not known. */
void gw_report_wait(gw_report *report, gw_row waiters, gw_row others, const char *what,
                    gw_time since);

/* Counts things by the node that holds them, which may be done under a service's lock. Start it as
 * zeros. */
typedef struct gw_census {
    gw_dict counts;
    bool lacked_memory;
} gw_census;

void gw_census_add(void *census, uint32_t node, size_t count);
/* As a map by the nodes' names. That clears it. */
void gw_report_census(gw_report *report, const char *key, gw_census *census);
