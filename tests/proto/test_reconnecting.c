/* A worker reaches its server through a relay that keeps cutting the connections. */
#include "proto/link/address.h"
#include "tests/support/check.h"
#include "tests/support/functions.h"
#include "tests/support/shell.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MOST_ENDS = 64 };

typedef struct cutter {
    gw_address target;
    struct pollfd ends[MOST_ENDS]; /* the listener, nothing, and then pairs */
    size_t bytes_left;
    atomic_int cuts;
    atomic_bool stops;
} cutter;

static void cut(cutter *self, size_t end)
{
    for (size_t i = end & ~(size_t)1; i <= (end | 1); i++) {
        close(self->ends[i].fd);
        self->ends[i] = (struct pollfd){.fd = -1};
    }
}

static void accept_pair(cutter *self)
{
    size_t at = 2;
    while (at + 2 < MOST_ENDS && self->ends[at].fd >= 0)
        at += 2;
    self->ends[at] = (struct pollfd){accept(self->ends[0].fd, NULL, NULL), POLLIN, 0};
    self->ends[at + 1] = (struct pollfd){socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0};
    if (connect(self->ends[at + 1].fd, &self->target.any, sizeof self->target.v4) != 0)
        cut(self, at);
}

static void *relay_and_cut(void *argument)
{
    cutter *self = argument;
    static char block[1 << 16];
    while (!self->stops) {
        poll(self->ends, MOST_ENDS, 20);
        if (self->ends[0].revents)
            accept_pair(self);
        for (size_t i = 2; i < MOST_ENDS; i++) {
            if (!self->ends[i].revents)
                continue;
            ssize_t length = read(self->ends[i].fd, block, sizeof block);
            bool is_due = length > 0 && (size_t)length >= self->bytes_left;
            if (length <= 0 || is_due ||
                send(self->ends[i ^ 1].fd, block, (size_t)length, MSG_NOSIGNAL) < 0)
                cut(self, i);
            self->cuts += is_due;
            self->bytes_left = is_due ? 1500000 + 77777 * (size_t)self->cuts
                                      : self->bytes_left - (size_t)(length > 0 ? length : 0);
        }
    }
    return NULL;
}

static void calls_run_exactly_once_across_cut_connections(void **state)
{
    (void)state;
    gw_error error = {0};
    gw_node *server = gw_node_create(&GW_NODE_OPTIONS(.role = GW_ROLE_SERVER));
    register_test_functions(server);
    assert_ok(gw_node_join(server));
    static cutter relay = {.bytes_left = 500000};
    gw_address front;
    socklen_t length = sizeof front;
    for (size_t i = 0; i < MOST_ENDS; i++)
        relay.ends[i].fd = -1;
    relay.ends[0] = (struct pollfd){socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0};
    assert_true(gw_address_parse(gw_node_address(server), false, &relay.target, &error) &&
                gw_address_parse("127.0.0.1:0", false, &front, &error));
    assert_true(bind(relay.ends[0].fd, &front.any, sizeof front.v4) == 0 &&
                listen(relay.ends[0].fd, 16) == 0 &&
                getsockname(relay.ends[0].fd, &front.any, &length) == 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, relay_and_cut, &relay), 0);

    /* The server dials back directly when it notices a cut, so each round has a new worker. */
    for (int64_t round = 0; round < 8; round++) {
        gw_node *worker = gw_node_create(&GW_NODE_OPTIONS(.join = gw_address_format(&front).text));
        assert_ok(gw_node_join(worker));
        gw_scope *scope = gw_scope_begin(worker, NULL);
        gw_value *tensor = noise(scope, 1, GW_F32, GW_SHAPE(300000));
        gw_future *echoes[4];
        gw_future *counts[100];
        for (size_t i = 0; i < GW_COUNT_OF(counts); i++) {
            counts[i] = gw_call_async(scope, "server0", "count", GW_NO_ARGS);
            if (i % 25 == 0)
                echoes[i / 25] = gw_call_async(scope, "server0", "echo", GW_ARGS(tensor));
        }
        int64_t total = 0;
        for (size_t i = 0; i < GW_COUNT_OF(counts); i++)
            total += gw_as_int(scope, gw_wait(scope, counts[i])) - 100 * round;
        for (size_t i = 0; i < GW_COUNT_OF(echoes); i++)
            assert_same(scope, gw_wait(scope, echoes[i]), tensor);
        assert_int_equal(total, 5050);
        assert_ok(gw_scope_end(scope));
        assert_ok(gw_node_close(worker));
    }
    assert_true(relay.cuts >= 8);
    relay.stops = true;
    pthread_join(thread, NULL);
    assert_ok(gw_node_close(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_run_exactly_once_across_cut_connections),
    };
    enter_sandbox();
    setenv("GRADWIRE_LINK", "tcp", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
