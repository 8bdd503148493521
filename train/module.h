/* A module on its owner: code, or a program, with its weights and its mode. */
#pragma once

#include "base/value.h"

#include <gradwire/module.h>

/* The object's methods. */
#define GW_MODULE_FORWARD "forward"
#define GW_MODULE_WEIGHTS "weights"
#define GW_MODULE_SET_TRAINING "set_training"

/* A counted object. */
typedef struct gw_kept_module gw_kept_module;

/* The scope owns it. Takes over the code's data, even if it fails. */
gw_kept_module *gw_module_create(gw_scope *scope, const gw_module_code *code);

/* The code's. */
void *gw_module_data(const gw_kept_module *module);

bool gw_module_is_training(const gw_kept_module *module);
void gw_module_set_training(gw_kept_module *module, bool is_training);

/* A new reference, which holds it. */
gw_value *gw_module_share(gw_scope *scope, gw_kept_module *module);
