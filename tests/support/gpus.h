/* For tests that run on a GPU, or on the double that GRADWIRE_CUDA_PLUGIN names. */
#pragma once

#include "tests/gpu/double/control.h"
#include "tests/support/check.h"

enum { EXIT_SKIPPED = 77 };

/* Exits as skipped, saying why, unless there is one. */
void require_gpu(void);

/* NULL on a real GPU. */
gpu_double_control *find_double(void);
/* These two skip the test otherwise. */
gpu_double_control *require_double(void);
void require_two_gpus(void);

/* One of gw_gpu_memory's. */
int64_t gpu_figure(const char *device, const char *name);

/* Runs in a scope on this process's GPU, and must leave none of its memory in use. */
#define GPU_TEST(name)                                                                             \
    static void name##_there(gw_scope *scope);                                                     \
    TEST(name)                                                                                     \
    {                                                                                              \
        int64_t before = gpu_figure("cuda", "used_bytes");                                         \
        gw_scope *there = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.device = "cuda"));               \
        name##_there(there);                                                                       \
        assert_ok(gw_scope_end(there));                                                            \
        assert_eventually(gpu_figure("cuda", "used_bytes") == before);                             \
    }                                                                                              \
    static void name##_there(gw_scope *scope)

#define assert_on(scope, tensor, device) assert_string_equal(gw_device_of(scope, tensor), device)
