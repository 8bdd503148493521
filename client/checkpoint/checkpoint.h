/* What saving and restoring share. */
#pragma once

#include "train/directory.h"

#include <gradwire/checkpoint.h>

/* Offers GW_CHECKPOINT_LOAD. */
bool gw_loading_attach(gw_node *node, gw_error *error);

/* A child for plain work, whose calls have no deadline but the parent's own. */
static inline void gw_scope_init_unhurried(gw_scope *scope, const gw_scope *parent)
{
    gw_scope_init_child(scope, parent);
    gw_scope_make_plain(scope);
    scope->has_deadline = true;
}

/* The manifest's entries for the job's modules whose weights are all among these parameters. */
gw_value *gw_modules_to_save(gw_scope *scope, const gw_listing *parameters, size_t count);
/* Fails the scope unless that entry could be restored, with weights from among these. */
void gw_module_check_saved(gw_scope *scope, gw_value *entry, const gw_listing *parameters,
                           size_t count);
void gw_module_restore(gw_scope *scope, gw_value *entry, const gw_listing *parameters,
                       size_t count);

/* For what was kept whole on one node. */
void gw_put_home(gw_row *entry, uint32_t node);
/* The node that has that one's name now, or else a server. */
const char *gw_find_home(gw_scope *scope, gw_value *entry);
