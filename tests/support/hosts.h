/* Four hosts on one switch, made of namespaces that have no names and so vanish with the test.
 * The test itself runs on HOME, and nothing leads from any of them to the machine's own network.
 *
 * Host number N is 192.0.2.N. On all but HOME, a private /etc/hosts gives each host's
 * name its address, but its own name 127.0.1.1, as Debian's installer does. */
#pragma once

#include "tests/support/job.h"

typedef enum host { HOME = 1, ALPHA, BETA, GAMMA } host;

#define HOME_IP "192.0.2.1"
#define ALPHA_IP "192.0.2.2"
#define BETA_IP "192.0.2.3"
#define GAMMA_IP "192.0.2.4"

/* A new network, whose hosts end with the job. Skips the test where that is not permitted. */
void make_hosts(void);
/* Makes host number N 2001:db8::N as well. Skips the test if the kernel has no IPv6. */
void add_ipv6_addresses(void);

/* A program with its arguments, after any VARIABLE=value words. */
command start_on(host where, const char *format, ...) GW_PRINTF(2, 3);
/* `peer`, with those variables. It has joined when this returns. */
void add_peer_on(gw_scope *scope, host where, const char *name, const char *variables, ...)
    GW_PRINTF(4, 5);

/* These act on IPv4, in one direction. The sender of a dropped packet is told nothing. */
void drop_packets(host from, host to);
void deliver_packets(host from, host to);
void remove_route(host from, host to);

/* With nftables, which the test is skipped without. Each replaces the host's last rule. The first
 * drops all that it exchanges with the others, and the second that share of what comes to it. */
void cut_off(host where, bool spares_etcd);
void lose_packets(host where, int percent);
void remove_firewall(host where);

/* Lets `bytes` leave the host at full speed, and then only a trickle. Skips the test if the kernel
 * cannot. */
void throttle_after(host where, int bytes);
bool is_throttle_biting(host where);
void remove_throttle(host where);

/* `filter` is in the language of ss, such as "dst 192.0.2.2". */
bool has_connection(host where, const char *filter, ...) GW_PRINTF(2, 3);
/* Whether `from` has sent bytes that `to` has not acknowledged. */
bool has_bytes_in_flight(host from, host to);
/* Aborts every connection between the two. Skips the test if the kernel cannot. */
void reset_connections(host from, host to);
