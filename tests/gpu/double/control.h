/* A double of CUDA, cuBLAS and NCCL, under the plugin's own host code and kernel bodies.
 *
 * It does a stream's work as late as it may, gives addresses that the host cannot read, checks each
 * access of a kernel against its block, and aborts on any misuse. GPU_DOUBLE_COUNT is the number of
 * its GPUs, which is usually 2. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define GPU_DOUBLE_SYMBOL "gpu_double"

typedef struct gpu_double_control {
    /* For a test to set. */
    atomic_size_t capacity;             /* of each GPU */
    atomic_long calls_until_failure;    /* the one that brings this to 0 fails */
    _Atomic(const char *) failing_call; /* if it is set, only calls of this name count */
    atomic_uint broken;                 /* a bit for each GPU on which one has failed */
    atomic_bool dies_in_nccl, stalls_in_nccl;

    /* For a test to read. */
    atomic_long blocks, pinned_blocks, events, streams, communicators; /* that are alive */
    atomic_long launches, waits, nccl_calls;
    atomic_size_t uploaded, downloaded, unpinned; /* bytes that have been copied */
    atomic_uint touched;                          /* a bit for each GPU with a context */
} gpu_double_control;
