/* When nodes share memory, and what happens when they cannot, or when one misbehaves. */
#include "proto/link/neighbours.h"
#include "proto/link/ring.h"
#include "proto/rpc/node.h"
#include "tests/support/job.h"
#include "tests/support/pattern.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RINGS_SIZE = 2 * sizeof(gw_ring), PATIENCE_MS = 30000 };

typedef struct server {
    command *running;
    char text[64];
    gw_address address;
} server;

static server start_server(const char *variables, const char *listen)
{
    server started = {
        adopt_first_node(start_command("%s exec gradwire serve --listen '%s'", variables, listen)),
        "",
        {{{0}}}};
    snprintf(started.text, sizeof started.text, "127.0.0.1:%ld",
             strtol(strrchr(output_of(started.running), ':') + 1, NULL, 10));
    assert_true(gw_address_parse(started.text, false, &started.address, &(gw_error){0}));
    return started;
}

static bool shares_memory(pid_t process)
{
    return run("grep -q memfd:gradwire /proc/%d/maps", process) == 0;
}

static void assert_large_call_works(gw_scope *scope, const char *node)
{
    enum { BYTES = 5 << 20 };
    gw_value *back = CALL(scope, node, "bench.echo", make_pattern(scope, BYTES));
    assert_int_equal(intact_bytes(scope, back), BYTES);
}

static void nodes_on_one_host_share_memory_unasked(void **state)
{
    (void)state;
    const char *places[] = {"127.0.0.1:0", "0.0.0.0:0"};
    for (size_t i = 0; i < GW_COUNT_OF(places); i++) {
        server first = start_server("", places[i]);
        assert_large_call_works(enter_job(GW_NODE_OPTIONS(.join = first.text)), "server0");
        assert_true(shares_memory(getpid()) && shares_memory(first.running->process));
        leave_job();
        assert_false(shares_memory(getpid()));
    }
}

static void a_node_that_offers_none_is_reached_by_tcp_unless_that_is_ruled_out(void **state)
{
    (void)state;
    server first = start_server("GRADWIRE_LINK=tcp", "127.0.0.1:0");
    assert_large_call_works(enter_job(GW_NODE_OPTIONS(.join = first.text)), "server0");
    assert_false(shares_memory(getpid()));
    assert_int_equal(run("GRADWIRE_LINK=shm gradwire call %s gw.ping", first.text), 1);
    assert_contains(last_output(), "GRADWIRE_LINK is shm, but 127.0.0.1");
    assert_int_equal(run("GRADWIRE_LINK=udp gradwire call %s gw.ping", first.text), 1);
    assert_contains(last_output(), "GRADWIRE_LINK must be tcp or shm, not 'udp'");
    leave_job();
}

static bool is_readable(int socket)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, PATIENCE_MS) == 1;
}

static void a_set_up_that_fails_halfway_falls_back_to_tcp(void **state)
{
    (void)state;
    server first = start_server("GRADWIRE_LINK=tcp", "127.0.0.1:0");
    enter_job(GW_NODE_OPTIONS(.join = first.text));
    int listener = gw_neighbours_listen(&first.address, false);
    command caller = start_command("exec gradwire call %s gw.ping", first.text);
    assert_true(is_readable(listener));
    close(gw_neighbours_accept(listener));
    assert_int_equal(finish_command(&caller), 0);
    close(listener);
    leave_job();
}

static void another_users_node_gets_no_memory(void **state)
{
    (void)state;
    const char *as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    if (run("cp $(command -v gradwire) . && chmod a+rx . gradwire && %s ./gradwire --version",
            as_nobody) != 0) {
        print_message("Skipped: it needs root, to run a node as another user\n");
        skip();
    }
    server first = start_server("", "127.0.0.1:0");
    enter_job(GW_NODE_OPTIONS(.join = first.text));
    assert_int_equal(run("GRADWIRE_LINK=shm %s ./gradwire call %s gw.ping", as_nobody, first.text),
                     1);
    assert_contains(last_output(), "shares no memory");
    assert_int_equal(run("%s ./gradwire call %s gw.ping", as_nobody, first.text), 0);
    leave_job();
}

static void assert_hangs_up(int socket)
{
    assert_int_equal(poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, PATIENCE_MS), 1);
    close(socket);
}

static void offer_file(const server *to, off_t size, int seals)
{
    int socket = gw_neighbours_connect(&to->address, false);
    int file = memfd_create("unfit", MFD_ALLOW_SEALING);
    assert_true(socket >= 0 && ftruncate(file, size) == 0 && fcntl(file, F_ADD_SEALS, seals) == 0);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof file)];
    } control = {
        {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){1}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    assert_int_equal(sendmsg(socket, &message, 0), 1);
    close(file);
    assert_hangs_up(socket);
}

static void memory_that_could_shrink_or_is_of_another_size_is_refused(void **state)
{
    (void)state;
    server first = start_server("", "127.0.0.1:0");
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = first.text));
    offer_file(&first, RINGS_SIZE, 0);
    offer_file(&first, 4096, F_SEAL_SHRINK);
    offer_file(&first, RINGS_SIZE, F_SEAL_SHRINK | F_SEAL_WRITE);
    int socket = gw_neighbours_connect(&first.address, false);
    assert_int_equal(write(socket, "\1", 1), 1);
    assert_hangs_up(socket);
    assert_large_call_works(scope, "server0");
    leave_job();
}

static void a_ring_needs_the_key_and_nonsense_in_it_harms_nobody(void **state)
{
    (void)state;
    server first = start_server("", "127.0.0.1:0");
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.join = first.text));
    const gw_packet request = {.kind = GW_PACKET_BODY, .number = 1, .bytes = "x", .length = 1};
    const uint64_t positions[] = {0, 1, GW_RING_SIZE - 1, UINT64_MAX};
    for (size_t i = 0; i < GW_COUNT_OF(positions); i++) {
        int socket = gw_neighbours_connect(&first.address, false);
        gw_ring *rings = gw_neighbours_offer_memory(socket, RINGS_SIZE);
        assert_non_null(rings);
        gw_ring_end writer = {.ring = &rings[0]};
        gw_ring_write(&writer, &request);
        rings[0].written = positions[i] ? positions[i] : writer.position;
        send(socket, "", 1, MSG_NOSIGNAL);
        assert_eventually(rings[1].written > 0);
        gw_packet answer;
        assert_true(
            gw_packet_read_header(rings[1].bytes, rings[1].written, &answer, &(gw_error){0}));
        assert_int_equal(answer.kind, GW_PACKET_REFUSAL);
        munmap(rings, RINGS_SIZE);
        close(socket);
    }
    assert_large_call_works(scope, "server0");
    leave_job();
}

/* Hangs up each of this process's doorbells, and gives how many there were. */
static int cut_connections(gw_node *node)
{
    int count = 0;
    pthread_mutex_lock(&node->lock); /* so that none is opened or closed meanwhile */
    for (int socket = 3; socket < 256; socket++) {
        char name[128] = "";
        if (getsockname(socket, (struct sockaddr *)name, &(socklen_t){sizeof name - 1}) == 0 &&
            strstr(name + sizeof(sa_family_t) + 1, "gradwire/") &&
            getpeername(socket, (struct sockaddr *)name, &(socklen_t){sizeof name}) == 0)
            count += shutdown(socket, SHUT_RDWR) == 0;
    }
    pthread_mutex_unlock(&node->lock);
    return count;
}

static void calls_run_once_across_a_cut_and_a_kill_leaves_nothing(void **state)
{
    (void)state;
    enum { CALLS = 200 };
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    command *callee = adopt_member(add_peer(scope, "server", "callee"));
    gw_value *large = make_pattern(scope, 32 << 20);
    gw_future *echo = gw_call_async(scope, "callee", "echo", GW_ARGS(large));
    gw_future *calls[CALLS];
    for (size_t i = 0; i < CALLS; i++)
        calls[i] = gw_call_async(scope, "callee", "count", GW_NO_ARGS);
    assert_true(cut_connections(scope->node) > 0);
    gw_wait_all(scope, (gw_futures){CALLS, calls});
    assert_int_equal(ask(scope, "callee", "count"), CALLS + 1);
    assert_int_equal(intact_bytes(scope, gw_wait(scope, echo)), 32 << 20);

    const char *address = gw_peer_named(scope, "callee")->address;
    assert_int_equal(run("grep -q '@gradwire/plain/%s$' /proc/net/unix", address), 0);
    assert_true(shares_memory(getpid()));
    kill_peer(callee);
    assert_eventually(!shares_memory(getpid()));
    assert_int_equal(run("grep -q '@gradwire/plain/%s$' /proc/net/unix", address), 1);
    assert_fails(GW_ERR_PEER_LOST, "callee", gw_call(trial, "callee", "echo", GW_NO_ARGS));
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(nodes_on_one_host_share_memory_unasked),
        job_test(a_node_that_offers_none_is_reached_by_tcp_unless_that_is_ruled_out),
        job_test(a_set_up_that_fails_halfway_falls_back_to_tcp),
        job_test(another_users_node_gets_no_memory),
        job_test(memory_that_could_shrink_or_is_of_another_size_is_refused),
        job_test(a_ring_needs_the_key_and_nonsense_in_it_harms_nobody),
        job_test(calls_run_once_across_a_cut_and_a_kill_leaves_nothing),
    };
    enter_sandbox();
    unsetenv("GRADWIRE_LINK");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
