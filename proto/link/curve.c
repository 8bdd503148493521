#include "proto/link/curve.h"

#include "base/array.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <zmq.h>

/* The frames of a request, as ZeroMQ's RFC 27 has them. */
enum { VERSION, REQUEST_ID, DOMAIN, ADDRESS, IDENTITY, MECHANISM, CLIENT_KEY, SURPLUS, FRAMES };

static void derive_pair(const gw_job_key *key, const char *purpose, gw_curve_pair *pair)
{
    crypto_auth_hmacsha256(pair->secret, (const unsigned char *)purpose, strlen(purpose),
                           key->bytes);
    crypto_scalarmult_base(pair->public, pair->secret);
}

void gw_curve_derive(const gw_job_key *key, gw_curve *curve)
{
    derive_pair(key, "gradwire curve listener", &curve->listener);
    derive_pair(key, "gradwire curve dialler", &curve->dialler);
}

static bool set_key(void *socket, int option, const unsigned char key[GW_CURVE_KEY_SIZE])
{
    return zmq_setsockopt(socket, option, key, GW_CURVE_KEY_SIZE) == 0;
}

bool gw_curve_apply(const gw_curve *curve, void *socket, bool is_listener)
{
    if (is_listener)
        return zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int)) == 0 &&
               zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, "gradwire", strlen("gradwire")) == 0 &&
               set_key(socket, ZMQ_CURVE_SECRETKEY, curve->listener.secret);
    return set_key(socket, ZMQ_CURVE_SERVERKEY, curve->listener.public) &&
           set_key(socket, ZMQ_CURVE_PUBLICKEY, curve->dialler.public) &&
           set_key(socket, ZMQ_CURVE_SECRETKEY, curve->dialler.secret);
}

typedef struct frame {
    char bytes[64];
    size_t length;
} frame;

static bool receive_request(void *gate, frame request[FRAMES])
{
    memset(request, 0, FRAMES * sizeof *request);
    int more = 1;
    for (size_t count = 0; more;) {
        frame *next = &request[count < SURPLUS ? count : SURPLUS];
        int length = zmq_recv(gate, next->bytes, sizeof next->bytes, ZMQ_DONTWAIT);
        if (length < 0 && errno != EINTR)
            return false;
        if (length < 0)
            continue;
        next->length = (size_t)length < sizeof next->bytes ? (size_t)length : sizeof next->bytes;
        count++;
        zmq_getsockopt(gate, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }
    return true;
}

void gw_curve_keep_gate(const gw_curve *curve, void *gate)
{
    for (frame request[FRAMES]; receive_request(gate, request);) {
        const frame *key = &request[CLIENT_KEY];
        bool is_ours = key->length == GW_CURVE_KEY_SIZE &&
                       sodium_memcmp(key->bytes, curve->dialler.public, key->length) == 0;
        frame status = is_ours ? (frame){"200", 3} : (frame){"400", 3};
        frame empty = {0};
        const frame reply[] = {request[VERSION], request[REQUEST_ID], status, empty, empty, empty};
        for (size_t i = 0; i < GW_COUNT_OF(reply); i++) {
            int flags = i + 1 < GW_COUNT_OF(reply) ? ZMQ_SNDMORE : 0;
            while (zmq_send(gate, reply[i].bytes, reply[i].length, flags) < 0 && errno == EINTR)
                continue;
        }
    }
}
