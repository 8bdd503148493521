/* A node's life in a job: joining, hearing the store's news, and leaving. */
#pragma once

#include "proto/rpc/node.h"

/* On a node that may be the head this brings the store and its services too. */
bool gw_membership_attach(gw_node *node, gw_error *error);

/* After gw_node_begin. */
bool gw_membership_join(gw_node *node, gw_error *error);

/* Ends gw_node_wait on this node alone, as the end of the job would. */
void gw_membership_stop_waiting(gw_node *node);
/* (): the same, asked by another node. */
#define GW_STOP_WAITING "gw.stop"

/* For a node that is about to close. If the job is to end with it, it lets no more nodes in: they
 * may be looking for the next job at this address. */
void gw_membership_expect_close(gw_node *node);

/* Once the workers of a fixed count are gone: whether any did not leave by closing its node. */
bool gw_has_lost_a_worker(gw_node *node);

/* Whether it has ended, or this node is leaving it. */
bool gw_job_is_ending(gw_node *node);

/* Whether the job has ended or been lost, as far as this node knows. */
bool gw_job_has_ended(gw_node *node);
