/* A group's way among its ranks' GPUs. All of this is for the holder of the group's turn. */
#pragma once

#include "client/collective/group.h"
#include "kernels/cuda/gpu.h"

/* Where the group's GPU collectives are done on this rank: its communicator's GPU, or the CPU if
 * NCCL cannot join the ranks. The first call settles that, and all ranks must make it together. */
gw_device gw_communicator_device(gw_scope *scope, gw_group *group, gw_device own);

/* Makes these calls as one, and waits for them. A failure breaks the group. */
void gw_communicator_run(gw_scope *scope, gw_group *group, const gw_cuda_exchange *calls,
                         size_t count);

/* At the group's end. */
void gw_communicator_close(gw_group *group);
