/* The functions that every node of a test's job offers. functions.c says what each does. */
#pragma once

#include <gradwire/gradwire.h>

void register_test_functions(gw_node *node);

/* For the files that define them. */
#define FUNCTION(name)                                                                             \
    static gw_value *name(gw_scope *scope, __attribute__((unused)) gw_args args,                   \
                          __attribute__((unused)) void *node)
#define OFFER(function) gw_register(node, #function, function, node)
