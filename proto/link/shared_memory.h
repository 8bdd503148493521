/* Connections through a ring each way. A socket beside them is the doorbell, and hangs up when the
 * other process ends.
 *
 * A connection that has had traffic is polled, and its peer then makes no system call to send. */
#pragma once

#include "proto/link/connection.h"

/* False with an errno. */
bool gw_shared_memory_listen(gw_link *link, const gw_address *address);
/* NULL if it cannot be had. */
gw_connection *gw_shared_memory_dial(gw_link *link, const gw_address *address);

/* For the driver, on those that are polled. The first needs no lock. */
bool gw_shared_memory_has_news(const gw_link *link);
void gw_shared_memory_mark_news(gw_link *link);
void gw_shared_memory_stop_polling(gw_link *link);
