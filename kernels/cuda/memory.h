/* A GPU's memory. Blocks are cached, since the driver takes long to give one and stops the GPU to
 * take it back. All use of a block is in the order of the GPU's one stream of work, so the next
 * tensor can have it at once. Whatever uses it on another stream holds it until that is over. */
#pragma once

#include "kernels/cuda/gpu.h"

/* A hold, or NULL with an error in the scope. */
gw_buffer *gw_gpu_allocate(gw_scope *scope, gw_device device, size_t size);

size_t gw_gpu_used_bytes(const gw_gpu *gpu);

/* Gives back all blocks that no tensor has. False if there were none, or no time. */
bool gw_gpu_drop_cache(gw_gpu *gpu);
