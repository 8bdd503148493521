/* One tensor that a node updates, with its optimizer. Thread-safe. Errors do not name it. */
#pragma once

#include "train/optimizer.h"

typedef struct gw_kept_parameter gw_kept_parameter;

/* The settings may be NULL. */
gw_kept_parameter *gw_kept_create(gw_scope *scope, const char *name, const gw_tensor *init,
                                  const gw_optimizer_options *settings);
/* One with no name, whose weights are the leaf behind a reference that this node owns. */
gw_kept_parameter *gw_kept_adopt(gw_scope *scope, gw_value *reference,
                                 const gw_optimizer_options *settings);
void gw_kept_destroy(void *parameter);

/* Fails the scope unless it is what these, which may be NULL, would have created. */
void gw_kept_check_attach(gw_scope *scope, gw_kept_parameter *parameter, const gw_tensor *init,
                          const gw_optimizer_options *settings);
/* Gives it an optimizer, or checks the one that it has. */
void gw_kept_equip(gw_scope *scope, gw_kept_parameter *parameter,
                   const gw_optimizer_options *settings);

/* Of a named one. */
gw_value *gw_kept_pull(gw_scope *scope, gw_kept_parameter *parameter);

/* Returns its steps so far. */
int64_t gw_kept_settings(gw_scope *scope, gw_kept_parameter *parameter,
                         gw_optimizer_options *settings);
void gw_kept_change(gw_scope *scope, gw_kept_parameter *parameter, const char *setting,
                    double value);

/* The first gives what the second takes. */
gw_value *gw_kept_check_gradient(gw_scope *scope, gw_kept_parameter *parameter, gw_value *gradient);
void gw_kept_update(gw_scope *scope, gw_kept_parameter *parameter, gw_value *gradient);

/* For messages: 'NAME', or what it is. */
const char *gw_kept_title(const gw_kept_parameter *parameter);
