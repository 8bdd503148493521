#include "proto/link/address.h"

#include "base/text.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static bool split(const char *text, char host[NI_MAXHOST], int64_t *port)
{
    const char *colon = strrchr(text, ':');
    if (!colon || !gw_text_to_int(colon + 1, 0, UINT16_MAX, port))
        return false;
    size_t length = (size_t)(colon - text);
    bool bracketed = length >= 2 && text[0] == '[' && colon[-1] == ']';
    length -= bracketed ? 2 : 0;
    if (!length || length >= NI_MAXHOST || (!bracketed && memchr(text, ':', length)))
        return false;
    gw_text_copy(host, length + 1, text + bracketed);
    return true;
}

bool gw_address_parse(const char *text, bool look_up, gw_address *address, gw_error *error)
{
    char host[NI_MAXHOST];
    int64_t port;
    if (!split(text, host, &port))
        return gw_error_set(error, GW_ERR_INVALID,
                            "'%s' is not HOST:PORT, such as 127.0.0.1:7100 or [::1]:7100", text);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = look_up ? 0 : AI_NUMERICHOST};
    struct addrinfo *found;
    int status = getaddrinfo(strcmp(host, "*") == 0 ? "0.0.0.0" : host, NULL, &wanted, &found);
    if (status != 0)
        return gw_error_set(error, GW_ERR_NOT_FOUND, "cannot resolve the host '%s': %s", host,
                            gai_strerror(status));
    /* IPv4 first, so that the two ends agree about a name that has both kinds. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next) {
        if (chosen->ai_family != AF_INET && each->ai_family == AF_INET)
            chosen = each;
    }
    *address = (gw_address){0};
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    gw_address_set_port(address, (uint16_t)port);
    return true;
}

static bool is_v6(const gw_address *address)
{
    return address->any.sa_family == AF_INET6;
}

gw_address_text gw_address_format(const gw_address *address)
{
    char host[64] = "?";
    gw_address_text shown;
    getnameinfo(&address->any, gw_address_length(address), host, sizeof host, NULL, 0,
                NI_NUMERICHOST);
    snprintf(shown.text, sizeof shown.text, is_v6(address) ? "[%s]:%u" : "%s:%u", host,
             gw_address_port(address));
    return shown;
}

socklen_t gw_address_length(const gw_address *address)
{
    return is_v6(address) ? sizeof address->v6 : sizeof address->v4;
}

uint16_t gw_address_port(const gw_address *address)
{
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

void gw_address_set_port(gw_address *address, uint16_t port)
{
    *(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons(port);
}

bool gw_address_is_wildcard(const gw_address *address)
{
    return is_v6(address) ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                          : address->v4.sin_addr.s_addr == INADDR_ANY;
}

bool gw_address_toward(const gw_address *remote, gw_address *local, gw_error *error)
{
    /* Connecting a datagram socket only asks the routing table. */
    socklen_t length = sizeof *local;
    *local = (gw_address){0};
    int probe = socket(remote->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool routed = probe >= 0 && connect(probe, &remote->any, gw_address_length(remote)) == 0 &&
                  getsockname(probe, &local->any, &length) == 0;
    if (!routed) {
        const char *reason = strerror(errno);
        gw_error_set(error, GW_ERR_IO, "no way to %s: %s", gw_address_format(remote).text, reason);
    }
    if (probe >= 0)
        close(probe);
    gw_address_set_port(local, 0);
    return routed;
}

bool gw_address_is_loopback(const gw_address *address)
{
    return is_v6(address) ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
                          : ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool gw_address_parse_own(const char *text, gw_address *address, gw_error *error)
{
    if (gw_address_parse(text, false, address, &(gw_error){0}))
        return true;
    if (!gw_address_parse(text, true, address, error))
        return false;
    bool means_loopback = strcasestr(text, "localhost") || strcasestr(text, "loopback");
    if (means_loopback || !gw_address_is_loopback(address))
        return true;
    if (is_v6(address))
        address->v6.sin6_addr = in6addr_any;
    else
        address->v4.sin_addr.s_addr = INADDR_ANY;
    return true;
}
