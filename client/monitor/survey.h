/* Asks nodes how they are. */
#pragma once

#include "proto/rpc/node.h"

typedef struct gw_node_report {
    const gw_member *member;
    gw_value *status;    /* from GW_STATUS; NULL if it did not answer */
    gw_args parameters;  /* from GW_PARAMETER_SURVEY */
    const char *trouble; /* why either is missing, or NULL */
} gw_node_report;

typedef struct gw_survey {
    gw_node_report *items; /* in the order of gw_node_list_living; the scope owns them */
    size_t count;
} gw_survey;

/* This node, or all the living but tools that are only visiting. It gives them two seconds. */
gw_survey gw_take_survey(gw_scope *scope, bool of_whole_job);
