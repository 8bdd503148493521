/* Making a part: a new one, one that is restored, or a copy of another server's. */
#pragma once

#include "server/registry.h"

typedef struct gw_part_origin {
    size_t number;
    gw_value *weights;  /* nil for a table */
    gw_value *settings; /* may be nil */
    gw_value *past;     /* NULL for a new one */
} gw_part_origin;

/* The scope owns it. It draws on the registry's quota, but is not yet in that. */
gw_part *gw_part_build(gw_scope *scope, gw_registry *registry, gw_terms *terms,
                       const gw_part_origin *origin);

/* As gw_part_equip, from a map or nil. Accepts a NULL part. */
void gw_part_equip_from(gw_scope *scope, gw_part *part, gw_value *settings, bool may_take);

/* Notes the effects that give a copy all of it but a table's rows. */
void gw_part_note_whole(gw_part *part);
