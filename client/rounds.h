/* This node as a member of parameters' rounds. */
#pragma once

#include "train/directory.h"

bool gw_rounds_attach(gw_node *node, gw_error *error);

/* For its next push, which makes it a member if it is none. 0 for an asynchronous parameter. */
int64_t gw_take_round(gw_scope *scope, gw_known *known);

/* For GW_PARAMETER_OPEN, from the creator's .members, once the store has its record. */
gw_value *gw_first_members(gw_scope *scope, const gw_terms *terms, gw_value *names);
/* The first to attach to a restored parameter stands in for its creator. */
void gw_seat_first_members(gw_scope *scope, gw_terms *terms, gw_value *names);
