#include "tests/support/hosts.h"

#include "tests/support/etcd.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

static const char *const names[] = {
    [HOME] = "home", [ALPHA] = "alpha", [BETA] = "beta", [GAMMA] = "gamma"};
static pid_t keepers[GAMMA + 1]; /* each keeps a host's namespaces alive */

/* In a variadic function: the text that its last named parameter and the rest make. */
#define FORMATTED(format)                                                                          \
    __extension__({                                                                                \
        static char text[1024];                                                                    \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(text, sizeof text, format, arguments);                                           \
        va_end(arguments);                                                                         \
        text;                                                                                      \
    })

command start_on(host where, const char *format, ...)
{
    assert_true(keepers[where] > 0); /* or this would act on the machine's own network */
    return start_command("exec nsenter --target %d --net %s env %s", keepers[where],
                         where == HOME ? "" : "--mount --wd", FORMATTED(format));
}

/* It must succeed. Gives what it wrote. */
static const char *run_on(host where, const char *format, ...) GW_PRINTF(2, 3);
static const char *run_on(host where, const char *format, ...)
{
    command running = start_on(where, "%s", FORMATTED(format));
    if (finish_command(&running) != 0)
        fail_msg("on %s: %s", names[where], output_of(&running));
    return output_of(&running);
}

void add_peer_on(gw_scope *scope, host where, const char *name, const char *variables, ...)
{
    adopt_member(start_on(where, "%s peer %s", FORMATTED(variables), name));
    assert_eventually(answers(scope, name));
}

static bool write_setting(const char *path, const char *text)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = file >= 0 && write(file, text, strlen(text)) > 0;
    if (file >= 0)
        close(file);
    return is_written;
}

/* An ordinary user may make networks as the root of a user namespace. */
static bool become_root(void)
{
    char users[32];
    char groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/gid_map", groups);
}

static void skip_because(const char *what, const char *why)
{
    print_message("Skipped: %s: %s\n", what, why);
    skip();
}

/* Debian leaves ip off an ordinary user's PATH. */
static void add_system_programs_to_path(void)
{
    char path[8192];
    snprintf(path, sizeof path, "%s:/usr/sbin:/sbin", getenv("PATH"));
    setenv("PATH", path, true);
}

static void bring_up(host where)
{
    run_on(where,
           "sh -ec 'ip link set lo up; ip link set eth0 address 02:00:00:00:00:0%d up;"
           "ip address add 192.0.2.%d/24 dev eth0'",
           where, where);
}

static void write_names(host where)
{
    char text[256] = "127.0.0.1 localhost\n";
    char path[32];
    for (host each = HOME; each <= GAMMA; each++) {
        size_t length = strlen(text);
        snprintf(text + length, sizeof text - length, "%s.%d %s\n",
                 each == where ? "127.0.1" : "192.0.2", each == where ? 1 : each, names[each]);
    }
    snprintf(path, sizeof path, "%s.hosts", names[where]);
    write_file(path, text, strlen(text));
    run_on(where, "mount --no-mtab --bind %s /etc/hosts", path);
}

static void add_host(host where)
{
    command *keeper = adopt_helper(start_command(
        "exec unshare --net --mount --propagation private sh -c 'echo ready; exec sleep 3600'"));
    assert_eventually(*output_of(keeper));
    assert_string_equal(output_of(keeper), "ready\n");
    write_file(keeper->log, "", 0);
    keepers[where] = keeper->process;
    run_on(HOME, "ip link add name %s up master eth0 type veth peer name eth0 netns %d",
           names[where], keeper->process);
    bring_up(where);
    write_names(where);
}

void make_hosts(void)
{
    memset(keepers, 0, sizeof keepers);
    if ((geteuid() != 0 && !become_root()) || unshare(CLONE_NEWNET) != 0)
        skip_because("making a network namespace is not permitted", strerror(errno));
    keepers[HOME] = getpid();
    add_system_programs_to_path();
    run_on(HOME, "ip -Version"); /* a missing package is no reason to skip */
    if (run("ip link add eth0 type bridge") != 0)
        skip_because("the kernel makes no bridge", last_output());
    bring_up(HOME);
    for (host each = ALPHA; each <= GAMMA; each++)
        add_host(each);
}

void add_ipv6_addresses(void)
{
    if (access("/proc/net/if_inet6", F_OK) != 0)
        skip_because("the kernel has no IPv6", strerror(errno));
    for (host each = HOME; each <= GAMMA; each++)
        run_on(each, "ip address add 2001:db8::%d/64 dev eth0 nodad", each);
}

/* Frames for a hardware address that nobody has need neither a firewall nor netem to be lost. */
void drop_packets(host from, host to)
{
    run_on(from, "ip neighbour replace 192.0.2.%d lladdr 02:00:00:00:00:ff dev eth0", to);
}

void deliver_packets(host from, host to)
{
    run_on(from, "ip neighbour replace 192.0.2.%d lladdr 02:00:00:00:00:0%d dev eth0", to, to);
}

void remove_route(host from, host to)
{
    run_on(from, "ip route add unreachable 192.0.2.%d", to);
}

static void set_firewall(host where, const char *coming, const char *going)
{
    command setting =
        start_on(where,
                 "nft 'flush ruleset; table ip test {"
                 " chain in { type filter hook input priority 0; iif lo accept; %s; };"
                 " chain out { type filter hook output priority 0; oif lo accept; %s; }; }'",
                 coming, going);
    if (finish_command(&setting) == 0)
        return;
    run_on(where, "nft --version"); /* a missing package is no reason to skip */
    skip_because("the kernel has no nftables", output_of(&setting));
}

void cut_off(host where, bool spares_etcd)
{
    char coming[64] = "drop";
    char going[64] = "drop";
    if (spares_etcd) {
        snprintf(coming, sizeof coming, "tcp sport != %d-%d drop", FIRST_ETCD_PORT, LAST_ETCD_PORT);
        snprintf(going, sizeof going, "tcp dport != %d-%d drop", FIRST_ETCD_PORT, LAST_ETCD_PORT);
    }
    set_firewall(where, coming, going);
}

void lose_packets(host where, int percent)
{
    char rule[64];
    snprintf(rule, sizeof rule, "numgen random mod 100 < %d drop", percent);
    set_firewall(where, rule, "accept");
}

void remove_firewall(host where)
{
    run_on(where, "nft flush ruleset");
}

void throttle_after(host where, int bytes)
{
    command shaping =
        start_on(where, "tc qdisc add dev eth0 root tbf burst %d rate 1mbit limit 16mb", bytes);
    if (finish_command(&shaping) != 0)
        skip_because("the kernel has no token bucket filter", output_of(&shaping));
}

bool is_throttle_biting(host where)
{
    return !strstr(run_on(where, "tc -statistics qdisc show dev eth0"), "overlimits 0 ");
}

void remove_throttle(host where)
{
    run_on(where, "tc qdisc delete dev eth0 root");
}

bool has_connection(host where, const char *filter, ...)
{
    return *run_on(where, "ss -Htn state established '%s'", FORMATTED(filter));
}

bool has_bytes_in_flight(host from, host to)
{
    return strstr(run_on(from, "ss -Htni state established dst 192.0.2.%d", to), "unacked:");
}

void reset_connections(host from, host to)
{
    /* It lists those that it has aborted. */
    const char *aborted = run_on(from, "ss -Htn --kill state established dst 192.0.2.%d", to);
    if (!strstr(aborted, "192.0.2."))
        skip_because("the kernel aborted no connection, which takes CONFIG_INET_DIAG_DESTROY",
                     aborted);
}
