/* The owner's place for a value, which may be asked for before it exists. Thread-safe. */
#pragma once

#include "proto/rpc/request.h"

typedef struct gw_slot gw_slot;

/* A counted object. NULL when out of memory. */
gw_slot *gw_slot_create(void);

/* Once, with the value unless the error is set. Answers those who have asked. */
void gw_slot_fill(void *place, gw_value *value, const gw_error *error);

/* Lets go of the value while the slot lives on, which breaks any cycle through it. */
void gw_slot_empty(gw_slot *slot);

/* The value, held by the scope, or NULL if there is none or none yet. */
gw_value *gw_slot_peek(gw_scope *scope, gw_slot *slot);

/* It may release the value, and leave a hold on another in its place. */
typedef void gw_value_change(gw_scope *scope, gw_value **value, void *data);
/* False if there is no value. */
bool gw_slot_change(gw_scope *scope, gw_slot *slot, gw_value_change *change, void *data);

/* The body of a function that replies with the value, now or when it comes, and holds no thread. */
gw_value *gw_slot_serve(gw_scope *scope, gw_slot *slot);
