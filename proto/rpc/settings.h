/* A node's options, completed from the environment and checked. */
#pragma once

#include "kernels/layout.h"
#include "proto/link/link.h"

#include <gradwire/node.h>

enum { GW_ROLE_COUNT = GW_ROLE_TOOL + 1, GW_MOST_NODES = 1 << 20 };
enum { GW_MOST_REPLICAS = 7, GW_MOST_TABLETS = 4096 };

typedef struct gw_settings {
    char name[GW_MAX_NODE_NAME + 1]; /* "" leaves it to the store */
    gw_role role;
    int rank;
    int expected[GW_ROLE_COUNT]; /* 0 if not fixed */
    int replicas, tablets;       /* 0 if not given */
    int64_t timeout_ms, start_ms, silence_ms, trace_every;
    size_t budget_bytes, memory_bytes, functions_at_once;
    bool functions_take_turns;
    bool outlasts_workers;     /* as the head of a job that a cluster's launcher started */
    bool is_heir;              /* it is a server that was given a store, and so can be the head */
    bool seeks_job, may_found; /* in the store, which then settles `join` and `is_founder` */
    bool is_restarted;         /* by its launcher, so others may have come and gone */
    bool is_founder, listens, has_listen, advertises, encrypts, checks_leaks, trace_details;
    gw_device device;
    gw_link_choice link;
    gw_address join, listen, advertise;
    const char *trace_file, *faults, *tensorboard; /* borrowed from the options */
    char store[1024];
    gw_job_key key;
} gw_settings;

static inline bool gw_may_be_head(const gw_settings *settings)
{
    return settings->is_founder || settings->is_heir;
}

bool gw_settings_read(const gw_node_options *options, gw_settings *settings, gw_error *error);

/* Has it join there, and listen on the way to that unless it was told where. */
bool gw_settings_join_at(gw_settings *settings, const char *address, gw_error *error);

/* Where the others should dial the node, once it has bound its port; "" if they cannot. */
gw_address_text gw_settings_public_address(const gw_settings *settings, gw_error *error);

bool gw_check_node_name(const char *name, gw_error *error);
const char *gw_role_name(gw_role role);
