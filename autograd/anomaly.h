/* Anomaly mode: finding the first NaN, and saying where its op was in the forward pass. */
#pragma once

#include "autograd/tape.h"

/* Numbers an op, if the scope detects anomalies. */
static inline gw_place gw_take_place(const gw_scope *scope, const void *caller)
{
    gw_tally *ops = scope->modes ? scope->modes->checked_ops : NULL;
    return (gw_place){ops ? gw_tally_add(ops, 1) : 0, caller};
}

/* In a dense or sparse tensor, or a list of them. False for any other value. */
bool gw_has_nan(gw_scope *scope, gw_value *value);

/* Fails the scope if an op's result has one. */
void gw_check_for_nan(gw_scope *scope, gw_value *result, gw_args args);

/* Puts the op's name before an error, with its label, and its place if that has a number. */
void gw_locate_op(gw_error *error, const char *name, gw_place place, const gw_modes *modes);
/* The same with the calls that led to it, since a backward pass comes another way. */
void gw_locate_step_back(gw_error *error, const gw_entry *entry);
