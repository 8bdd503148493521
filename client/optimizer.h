/* The worker's side of an optimizer: its settings, and which parameters it steps. */
#pragma once

#include "base/dict.h"
#include "base/value.h"

#include <gradwire/optimizer.h>

struct gw_optimizer {
    gw_object object;
    gw_optimizer_options settings;
    pthread_mutex_t lock;
    gw_dict parameters; /* held, by name */
};

void gw_optimizer_add(gw_scope *scope, gw_optimizer *optimizer, const char *name, gw_value *handle);

/* Its parameters as they are now, held by the scope. */
gw_args gw_optimizer_parameters(gw_scope *scope, gw_optimizer *optimizer);
