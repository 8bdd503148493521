#include "proto/link/scout.h"

#include <errno.h>

/* ZMTP's greeting is a signature, a version, the name of a mechanism padded with zeros, and more.
 * Its first part, up to the major version, has the other end send all of its own. */
enum { MECHANISM_AT = 12, MECHANISM_SIZE = 20, GREETING_SIZE = 64 };
static const unsigned char first_part[] = {0xff, 0, 0, 0, 0, 0, 0, 0, 1, 0x7f, 3};

bool gw_scout_dial(gw_scout *scout, const gw_address *address)
{
    scout->socket = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return scout->socket >= 0 &&
           (connect(scout->socket, &address->any, gw_address_length(address)) == 0 ||
            errno == EINPROGRESS);
}

int gw_scout_greet(gw_scout *scout)
{
    int failure = 0;
    getsockopt(scout->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (!failure) /* if this fails the connection has ended, which shows as a hang-up */
        send(scout->socket, first_part, sizeof first_part, MSG_NOSIGNAL);
    return failure;
}

static bool fits(size_t at, unsigned char byte, bool encrypts)
{
    static const unsigned char mechanisms[2][MECHANISM_SIZE] = {"NULL", "CURVE"};
    if (at >= MECHANISM_AT && at < MECHANISM_AT + MECHANISM_SIZE)
        return byte == mechanisms[encrypts][at - MECHANISM_AT];
    return at || byte == first_part[0];
}

bool gw_scout_hear(gw_scout *scout, bool encrypts)
{
    unsigned char bytes[GREETING_SIZE];
    ssize_t count = recv(scout->socket, bytes, sizeof bytes, 0);
    for (ssize_t i = 0; i < count; i++) {
        if (!fits(scout->heard++, bytes[i], encrypts))
            return false;
    }
    return true;
}
