/* A node's options, completed from the environment and checked. */
#pragma once

#include "proto/link/link.h"

#include <gradwire/node.h>

enum { GW_ROLE_COUNT = GW_ROLE_TOOL + 1, GW_MOST_NODES = 1 << 20 };

typedef struct gw_settings {
    char name[GW_MAX_NODE_NAME + 1]; /* "" leaves it to the store */
    gw_role role;
    int rank;
    int expected[GW_ROLE_COUNT]; /* 0 if not fixed */
    int64_t timeout_ms, start_ms, silence_ms, trace_every;
    size_t budget_bytes, memory_bytes, functions_at_once;
    bool functions_take_turns;
    bool outlasts_workers; /* it is the first node of a job that a cluster's launcher started */
    bool is_founder, listens, advertises, encrypts, checks_leaks, trace_details;
    gw_link_choice link;
    gw_address join, listen, advertise;
    const char *trace_file, *faults, *tensorboard; /* borrowed from the options */
    gw_job_key key;
} gw_settings;

bool gw_settings_read(const gw_node_options *options, gw_settings *settings, gw_error *error);

/* Where the others should dial the node, once it has bound its port; "" if they cannot. */
gw_address_text gw_settings_public_address(const gw_settings *settings, gw_error *error);

bool gw_check_node_name(const char *name, gw_error *error);
const char *gw_role_name(gw_role role);
