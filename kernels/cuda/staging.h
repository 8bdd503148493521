/* Copying bytes to, from and between GPUs. */
#pragma once

#include "kernels/cuda/gpu.h"

/* Buffers of one size, of which one at least is a GPU's. The host's is done with on return. */
bool gw_gpu_copy(gw_buffer *to, const gw_buffer *from, gw_error *error);

/* Some of a GPU's buffer, from bytes that are free again on return. It does not wait for the GPU,
 * which keeps any failure for the next use. */
void gw_gpu_write(const gw_buffer *to, size_t offset, const char *bytes, size_t length);

/* A hold on a buffer of the host's for a link to send, whose later bytes are still on their way.
 * It waits for the work on them first, so that the link never waits for more than a copy. */
gw_buffer *gw_gpu_stage(gw_buffer *from, gw_error *error);
