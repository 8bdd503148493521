/* TCP addresses. libzmq binds to no host name and resolves one on its only I/O thread, so it is
 * given numeric addresses alone. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>

typedef struct gw_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
} gw_address;

/* "127.0.0.1:7100" or "[::1]:7100". */
typedef struct gw_address_text {
    char text[80];
} gw_address_text;

/* Reads HOST:PORT. With `look_up` the host may be a name, and the call may block. */
bool gw_address_parse(const char *text, bool look_up, gw_address *address, gw_error *error);
gw_address_text gw_address_format(const gw_address *address);

socklen_t gw_address_length(const gw_address *address);
uint16_t gw_address_port(const gw_address *address);
void gw_address_set_port(gw_address *address, uint16_t port);
bool gw_address_is_wildcard(const gw_address *address);

/* This host's address, with port 0, on the way to `remote`. Nothing is sent. */
bool gw_address_toward(const gw_address *remote, gw_address *local, gw_error *error);

bool gw_address_is_loopback(const gw_address *address);

/* Like gw_address_parse, for an address to bind. Many systems resolve their own name to loopback,
 * but whoever gives that name means other hosts to reach it, so it stands for every interface. */
bool gw_address_parse_own(const char *text, gw_address *address, gw_error *error);
