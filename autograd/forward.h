/* Forward mode: a tensor carries its tangent. */
#pragma once

#include "autograd/derivatives.h"

static inline gw_value *gw_tangent_of(const gw_value *value)
{
    return gw_if_tensor(value) ? (gw_value *)((const gw_tensor *)value)->history.tangent : NULL;
}

bool gw_any_tangent(gw_args values);

/* Gives an op's new result its tangent, if any argument has one. */
void gw_find_tangent(gw_scope *scope, gw_application *at);

/* For a tensor that nobody else has seen yet. It takes a copy, and checks the type and the shape.
 */
void gw_set_tangent(gw_scope *scope, gw_tensor *tensor, gw_value *tangent);
