/* Connections over ZeroMQ: a ROUTER for those that come in, and a DEALER for each that goes out.
 * ZeroMQ's own reconnection is off, so each is one TCP connection. */
#pragma once

#include "proto/link/connection.h"

/* As for gw_link_open. On failure errno says why, and the link must still be destroyed. */
bool gw_zeromq_open(gw_link *link, gw_address *address, const gw_job_key *key);
/* After all connections are freed. Accepts NULL. */
void gw_zeromq_destroy(gw_zeromq *zeromq);
const char *gw_zeromq_explain(int reason);

/* NULL when out of memory. */
gw_connection *gw_zeromq_dial(gw_link *link, const gw_address *address);

/* Asks the sockets that were used for their events. Returns whether there were any to ask. */
bool gw_zeromq_make_sure(gw_link *link);

/* The next packet of the message that is being read, if it has one. */
bool gw_zeromq_read_on(gw_link *link, gw_link_event *event);
