/* Round trips between two processes with no runtime on top. It prints: name, median, unit. */
#include "base/array.h"
#include "base/clock.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

typedef struct trial {
    const char *name;
    size_t size, rounds;
    char *bytes;
    gw_time *times;
} trial;

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

/* It is bound before the fork, so that no port need be guessed. */
static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, (struct sockaddr *)address, sizeof *address) == 0 &&
                listen(listener, 1) == 0 &&
                getsockname(listener, (struct sockaddr *)address, &(socklen_t){sizeof *address}) ==
                    0,
            "listen");
    return listener;
}

static void move_all(int socket, const trial *self, bool sends)
{
    for (size_t done = 0; done < self->size;) {
        size_t left = self->size - done;
        ssize_t moved = sends ? write(socket, self->bytes + done, left)
                              : read(socket, self->bytes + done, left);
        require(moved > 0, "tcp");
        done += (size_t)moved;
    }
}

static void over_tcp(const trial *self, int listener, const struct sockaddr_in *address, bool calls)
{
    int connection = calls ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    require(!calls || connect(connection, (const struct sockaddr *)address, sizeof *address) == 0,
            "connect");
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    for (size_t i = 0; i < self->rounds; i++) {
        gw_time began = gw_now();
        move_all(connection, self, calls);
        move_all(connection, self, !calls);
        self->times[i] = gw_now() - began;
    }
    close(connection);
}

static void pass_frames(void *socket, zmq_msg_t *frames, int count, bool sends)
{
    for (int i = 0; i < count; i++)
        require((sends ? zmq_msg_send(&frames[i], socket, i + 1 < count ? ZMQ_SNDMORE : 0)
                       : zmq_msg_recv(&frames[i], socket, 0)) >= 0,
                "zeromq");
}

static void over_zeromq(const trial *self, int listener, const struct sockaddr_in *address,
                        bool calls)
{
    char endpoint[32];
    snprintf(endpoint, sizeof endpoint, "tcp://127.0.0.1:%d", ntohs(address->sin_port));
    void *context = zmq_ctx_new();
    void *socket = zmq_socket(context, calls ? ZMQ_DEALER : ZMQ_ROUTER);
    if (!calls)
        zmq_setsockopt(socket, ZMQ_USE_FD, &listener, sizeof listener);
    require((calls ? zmq_connect : zmq_bind)(socket, endpoint) == 0, endpoint);
    for (size_t i = 0; i < self->rounds; i++) {
        gw_time began = gw_now();
        zmq_msg_t frames[2]; /* a ROUTER's messages start with a route */
        zmq_msg_init_data(&frames[0], self->bytes, self->size, NULL, NULL);
        zmq_msg_init(&frames[1]);
        pass_frames(socket, frames, calls ? 1 : 2, calls);
        pass_frames(socket, frames, calls ? 1 : 2, !calls);
        zmq_msg_close(&frames[0]);
        zmq_msg_close(&frames[1]);
        self->times[i] = gw_now() - began;
    }
    zmq_close(socket);
    zmq_ctx_term(context);
}

static int ascending(const void *a, const void *b)
{
    return (*(const gw_time *)a > *(const gw_time *)b) -
           (*(const gw_time *)a < *(const gw_time *)b);
}

static void measure(trial self)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    pid_t child = fork();
    self.bytes = malloc(self.size);
    self.times = calloc(self.rounds, sizeof *self.times);
    require(child >= 0 && self.bytes && self.times, "start");
    memset(self.bytes, 1, self.size);
    alarm(120); /* so that neither waits for ever if the other fails */
    (strcmp(self.name, "tcp") == 0 ? over_tcp : over_zeromq)(&self, listener, &address, child != 0);
    if (!child)
        _exit(EXIT_SUCCESS);
    waitpid(child, NULL, 0);
    qsort(self.times, self.rounds, sizeof *self.times, ascending);
    gw_time median = self.times[self.rounds / 2];
    printf("%s-%zu %.2f us\n", self.name, self.size, (double)median / 1e3);
    close(listener);
    free(self.bytes);
    free(self.times);
}

int main(void)
{
    const trial trials[] = {
        {.name = "zeromq", .size = 16, .rounds = 10000},
        {.name = "zeromq", .size = 4096, .rounds = 10000},
        {.name = "zeromq", .size = 1 << 20, .rounds = 1000},
        {.name = "tcp", .size = 64 << 20, .rounds = 15},
        {.name = "tcp", .size = 100000000, .rounds = 15},
    };
    for (size_t i = 0; i < GW_COUNT_OF(trials); i++)
        measure(trials[i]);
    return EXIT_SUCCESS;
}
