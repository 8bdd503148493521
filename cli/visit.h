/* How a command gets into a running job. */
#pragma once

#include <gradwire/node.h>

/* Joins as a tool that only dials out, and gives the name of the member at that address. On
 * failure it says why and returns NULL. */
gw_node *gw_visit(const char *address, bool encrypt, const char **host);
/* The same in silence. gw_last_error describes a failure. */
gw_status gw_try_visit(const char *address, bool encrypt, gw_node **node);

/* Waits so long. False if the job ends first, or a signal asks the command to stop. */
bool gw_visit_linger(gw_node *node, int64_t milliseconds);
