/* The functions of the parameter service. A target is a parameter's name, or what
 * GW_PARAMETER_ADOPT gave. */
#pragma once

/* (name, first weights or nil, optimizer settings or nil): creates or attaches. */
#define GW_PARAMETER_OPEN "gw.parameter.open"
/* (name, settings): gives it that optimizer, or checks that it has it. */
#define GW_PARAMETER_EQUIP "gw.parameter.equip"
/* (reference to a leaf, settings): a target that updates the leaf. */
#define GW_PARAMETER_ADOPT "gw.parameter.adopt"
/* (name): the weights. */
#define GW_PARAMETER_PULL "gw.parameter.pull"
/* (target, gradient, target, gradient, ...): checks them all, then applies each. */
#define GW_PARAMETER_PUSH "gw.parameter.push"
/* (target, ...): [steps, settings] of the first with the most steps. */
#define GW_PARAMETER_SETTINGS "gw.parameter.settings"
/* (setting, value, target, ...): checks them all, then changes each. */
#define GW_PARAMETER_SET "gw.parameter.set"

/* (name, description or nil, seed or nil): the module's reference, or nil if there is none. With a
 * description it checks that the module has that one. With a seed too, it creates one that is
 * missing. */
#define GW_MODULE_OPEN "gw.module.open"
