/* How a command gets into a running job. */
#pragma once

#include <gradwire/node.h>

/* Joins as a tool that only dials out, and gives the name of the member at that address. On
 * failure it says why and returns NULL. */
gw_node *gw_visit(const char *address, bool encrypt, const char **host);
