/* Gradients on their way back. One is a dense or a sparse tensor, or for a custom op a list of
 * those and nils. A total is held, and NULL until something has come. */
#pragma once

#include "autograd/derivatives.h"

/* `more` may be NULL or nil. It adds in place if nobody else holds the total. */
void gw_gradient_add(gw_scope *scope, gw_value **total, gw_value *more);

/* Of a dense or sparse total, which may be NULL. */
void gw_gradient_scale(gw_scope *scope, gw_value **total, gw_value *factor);

/* Adds the gradient of a view to its place in the total. */
void gw_gradient_add_part(gw_scope *scope, gw_value **total, const gw_application *view,
                          gw_value *gradient);

/* Brings a total that is not NULL to that device, unless it is a list. */
void gw_gradient_move(gw_scope *scope, gw_value **total, gw_device device);

/* Undoes broadcasting, promotion and a move. */
gw_value *gw_gradient_conformed(gw_scope *scope, gw_value *gradient, const gw_layout *layout);

/* One that the program may keep and change, or that it gave and may go on changing. */
gw_value *gw_gradient_copy(gw_scope *scope, gw_value *gradient);

/* Fails the scope unless it is a gradient for a tensor of that layout. */
bool gw_gradient_fits(gw_scope *scope, const gw_value *gradient, const gw_layout *layout);
