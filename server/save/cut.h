/* Brings the synchronous parameters, on all the nodes that have them, to rest at one round. */
#pragma once

#include "server/registry.h"

typedef struct gw_subject {
    const char *name;
    bool is_synchronous;
    int64_t least_round; /* the caller's last */
    gw_part_list parts;  /* those here, by number */
} gw_subject;

/* Every one of the nodes has the same, but for the parts. */
typedef struct gw_cut {
    gw_value *nodes; /* a list of their ids */
    uint32_t tag;
    int64_t longest_pause_ms;
    size_t count;
    gw_subject *subjects;
} gw_cut;

void gw_cut_make(gw_scope *scope, const gw_cut *cut);
/* Lets their rounds go on. Always call it. */
void gw_cut_release(gw_node *node, gw_registry *registry, const gw_cut *cut);
