/* The functions that every node of a test's job offers. functions.c says what each does. */
#pragma once

#include <gradwire/gradwire.h>

void register_test_functions(gw_node *node);
