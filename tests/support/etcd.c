#include "tests/support/etcd.h"

#include <arpa/inet.h>
#include <unistd.h>

enum { MOST_MEMBERS = 3, PORTS = LAST_ETCD_PORT + 1 - FIRST_ETCD_PORT };

static struct {
    int number, count;
    char ip[16], cluster[256], uri[256];
    int ports[2 * MOST_MEMBERS]; /* for clients, and then for peers */
    command *members[MOST_MEMBERS];
} etcd;

/* Each test starts somewhere else. */
static int free_port(void)
{
    static int taken;
    for (;;) {
        int port = FIRST_ETCD_PORT + (getpid() * 37 + taken++) % PORTS;
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
        int trial = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        inet_pton(AF_INET, etcd.ip, &address.sin_addr);
        bool is_free = bind(trial, (struct sockaddr *)&address, sizeof address) == 0;
        close(trial);
        if (is_free)
            return port;
        assert_true(taken < PORTS);
    }
}

command *etcd_member(int member)
{
    return etcd.members[member];
}

void restart_etcd_member(int member)
{
    int client = etcd.ports[member];
    int peer = etcd.ports[MOST_MEMBERS + member];
    etcd.members[member] = adopt_helper(start_command(
        "exec etcd --name m%d --data-dir etcd-%d-%d --heartbeat-interval 50 --election-timeout 500"
        " --listen-client-urls http://%s:%d --advertise-client-urls http://%s:%d"
        " --listen-peer-urls http://%s:%d --initial-advertise-peer-urls http://%s:%d"
        " --initial-cluster %s 2>>etcd.log",
        member, etcd.number, member, etcd.ip, client, etcd.ip, client, etcd.ip, peer, etcd.ip, peer,
        etcd.cluster));
}

static bool says(int member, const char *path, const char *words)
{
    return run("curl -s -m 2 http://%s:%d/%s | grep -q '%s'", etcd.ip, etcd.ports[member], path,
               words) == 0;
}

int etcd_leader(void)
{
    int member = 0;
    assert_eventually(
        says(member = (member + 1) % etcd.count, "metrics", "^etcd_server_is_leader 1"));
    return member;
}

const char *start_etcd(const char *ip, int members)
{
    etcd.number++;
    etcd.count = members;
    snprintf(etcd.ip, sizeof etcd.ip, "%s", ip);
    for (size_t i = 0; i < GW_COUNT_OF(etcd.ports); i++)
        etcd.ports[i] = free_port();
    int in_cluster = 0;
    int in_uri = snprintf(etcd.uri, sizeof etcd.uri, "etcd://");
    for (int i = 0; i < members; i++) {
        in_cluster +=
            snprintf(etcd.cluster + in_cluster, sizeof etcd.cluster - (size_t)in_cluster,
                     "%sm%d=http://%s:%d", i ? "," : "", i, ip, etcd.ports[MOST_MEMBERS + i]);
        in_uri += snprintf(etcd.uri + in_uri, sizeof etcd.uri - (size_t)in_uri, "%s%s:%d",
                           i ? "," : "", ip, etcd.ports[i]);
    }
    for (int i = 0; i < members; i++)
        restart_etcd_member(i);
    for (int i = 0; i < members; i++)
        assert_eventually(says(i, "health", "true"));
    return etcd.uri;
}
