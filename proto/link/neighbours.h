/* How processes of one user on one host find each other by their TCP address, and come to share
 * memory. The sockets are abstract and the memory has no name, so nothing outlives them. */
#pragma once

#include "proto/link/address.h"

/* These three give a socket that does not block, or -1 with an errno. Nodes that encrypt use other
 * names, so that a mismatch is found on one host as it would be between two. */
int gw_neighbours_listen(const gw_address *address, bool encrypts);
int gw_neighbours_connect(const gw_address *address, bool encrypts);
/* Those of other users are turned away. */
int gw_neighbours_accept(int listener);

/* Maps new memory and sends it to the other end, whose own call maps it too. NULL on failure, with
 * EAGAIN if it has yet to come. End it with munmap. */
void *gw_neighbours_offer_memory(int socket, size_t size);
void *gw_neighbours_take_memory(int socket, size_t size);
