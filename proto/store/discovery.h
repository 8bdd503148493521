/* Opening a node that may have to find its job in etcd, or start one there. */
#pragma once

#include "proto/rpc/node.h"

gw_node *gw_node_open_in_job(const gw_node_options *options, gw_error *error);
