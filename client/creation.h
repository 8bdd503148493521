/* The store's record settles which node creates a parameter. That one sends the first weights,
 * while any others wait for the record to say that it is ready. */
#pragma once

#include "train/directory.h"

/* 0 if all its servers are alive. */
uint32_t gw_lost_server(gw_node *node, const gw_terms *terms);

/* Gives it an id, and the one server or with NULL all of them. */
void gw_creation_place(gw_scope *scope, gw_terms *terms, const char *server);

/* Takes its name, in place of `last`, which is nothing or is of no use. The revision is 0 if
 * another node came first. */
gw_listing gw_creation_begin(gw_scope *scope, gw_terms *terms, gw_listing last);
void gw_creation_finish(gw_scope *scope, gw_listing *begun);
/* For one that has failed at any point. */
void gw_creation_undo(gw_node *node, const gw_terms *terms);

/* Frees its parts on those of its servers that are alive. */
void gw_drop_parts(gw_scope *scope, const gw_terms *terms);
