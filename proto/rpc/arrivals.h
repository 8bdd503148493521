/* Messages whose body has been read, in its turn, while their large tensors are still coming. */
#pragma once

#include "proto/rpc/future.h"

/* Finishes the future with this result when the transfer does, or else fails the scope. */
void gw_arrivals_add_reply(gw_scope *scope, uint32_t from, uint64_t transfer, gw_future *future,
                           gw_value *result);

/* With the lock held: adds a hold on the task until the transfer ends. */
void gw_arrivals_add_request(gw_node *node, uint32_t from, uint64_t transfer, gw_task *task);

void gw_arrivals_complete(gw_node *node, uint32_t from, uint64_t transfer);

/* Gives up on those from a node that is gone, or with 0 on all, because this one is over. */
void gw_arrivals_abandon(gw_node *node, uint32_t from);
