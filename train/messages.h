/* The functions of the parameter service. */
#pragma once

/* (name, first weights or nil, optimizer settings or nil): creates or attaches. */
#define GW_PARAMETER_OPEN "gw.parameter.open"
/* (name): the weights. */
#define GW_PARAMETER_PULL "gw.parameter.pull"
/* (name, gradient, name, gradient, ...): checks them all, then applies each. */
#define GW_PARAMETER_PUSH "gw.parameter.push"
