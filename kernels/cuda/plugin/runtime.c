/* The plugin's table, and its part that CUDA's runtime does. */
#include "kernels/cuda/plugin/parts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_CAPABILITY = 75 };

static _Thread_local char explanation[512];

static const char *explain(void)
{
    return explanation;
}

gw_cuda_result gw_cuda_report(gw_cuda_result result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(explanation, sizeof explanation, format, arguments);
    va_end(arguments);
    return result;
}

gw_cuda_result gw_cuda_judge(cudaError_t status, const char *call)
{
    if (status == cudaSuccess || status == cudaErrorNotReady)
        return status == cudaSuccess ? GW_CUDA_DONE : GW_CUDA_PENDING;
    return gw_cuda_report(status == cudaErrorMemoryAllocation ? GW_CUDA_NO_MEMORY : GW_CUDA_FAILED,
                          "%s: %s", call, cudaGetErrorString(status));
}

static gw_cuda_result count_gpus(int *count)
{
    int driver = 0;
    cudaError_t status = cudaGetDeviceCount(count);
    if (status == cudaErrorNoDevice)
        return gw_cuda_report(GW_CUDA_REFUSED, "NVIDIA's driver finds none%s",
                              getenv("CUDA_VISIBLE_DEVICES") ? " in CUDA_VISIBLE_DEVICES" : "");
    if (status != cudaErrorInsufficientDriver)
        return gw_cuda_judge(status, "cudaGetDeviceCount");
    if (cudaDriverGetVersion(&driver) != cudaSuccess || !driver)
        return gw_cuda_report(GW_CUDA_REFUSED, "NVIDIA's driver is not installed");
    return gw_cuda_report(GW_CUDA_REFUSED, "NVIDIA's driver is for CUDA %d.%d, and this needs %d",
                          driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

static gw_cuda_result prepare(gw_cuda_device *device, char identity[GW_CUDA_IDENTITY_BYTES])
{
    struct cudaDeviceProp properties;
    GW_CUDA_TRY(cudaGetDeviceProperties, &properties, device->number);
    if (10 * properties.major + properties.minor < OLDEST_CAPABILITY)
        return gw_cuda_report(GW_CUDA_REFUSED,
                              "the %s has compute capability %d.%d, and this needs %d.%d",
                              properties.name, properties.major, properties.minor,
                              OLDEST_CAPABILITY / 10, OLDEST_CAPABILITY % 10);
    memcpy(identity, properties.uuid.bytes, GW_CUDA_IDENTITY_BYTES);
    GW_CUDA_TRY(cudaSetDevice, device->number);
    for (size_t i = 0; i < GW_CUDA_QUEUES; i++)
        GW_CUDA_TRY(cudaStreamCreateWithFlags, &device->queues[i], cudaStreamNonBlocking);
    /* This loads them. Left to its first launch, that could wait for a collective that is stuck. */
    for (size_t i = 0; i < GW_CUDA_ENTRY_COUNT; i++)
        GW_CUDA_TRY(cudaFuncGetAttributes, &(struct cudaFuncAttributes){0}, gw_cuda_kernels[i]);
    return GW_CUDA_DONE;
}

static gw_cuda_result open_gpu(int number, gw_cuda_device **opened,
                               char identity[GW_CUDA_IDENTITY_BYTES])
{
    gw_cuda_device *device = calloc(1, sizeof *device);
    if (!device)
        return gw_cuda_report(GW_CUDA_NO_MEMORY, "out of memory");
    device->number = number;
    gw_cuda_result result = prepare(device, identity);
    if (result == GW_CUDA_DONE) {
        *opened = device;
        return result;
    }
    for (size_t i = 0; i < GW_CUDA_QUEUES && device->queues[i]; i++)
        cudaStreamDestroy(device->queues[i]);
    free(device);
    return result;
}

static void *stream_of(gw_cuda_device *device)
{
    cudaSetDevice(device->number); /* for the allocator that is about to be called */
    return device->queues[GW_CUDA_WORK];
}

static gw_cuda_result measure(gw_cuda_device *device, size_t *free_bytes, size_t *total_bytes)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    GW_CUDA_TRY(cudaMemGetInfo, free_bytes, total_bytes);
    return GW_CUDA_DONE;
}

static gw_cuda_result allocate(gw_cuda_device *device, bool is_pinned, size_t size, void **block)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    if (is_pinned)
        GW_CUDA_TRY(cudaHostAlloc, block, size, cudaHostAllocDefault);
    else
        GW_CUDA_TRY(cudaMalloc, block, size);
    return GW_CUDA_DONE;
}

static gw_cuda_result release(gw_cuda_device *device, bool is_pinned, void *block)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    if (is_pinned)
        GW_CUDA_TRY(cudaFreeHost, block);
    else
        GW_CUDA_TRY(cudaFree, block);
    return GW_CUDA_DONE;
}

static gw_cuda_result copy(gw_cuda_device *device, gw_cuda_queue queue, void *to, const void *from,
                           size_t size)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    GW_CUDA_TRY(cudaMemcpyAsync, to, from, size, cudaMemcpyDefault, device->queues[queue]);
    return GW_CUDA_DONE;
}

static gw_cuda_result copy_between(gw_cuda_device *device, void *to, gw_cuda_device *other,
                                   const void *from, size_t size)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    GW_CUDA_TRY(cudaMemcpyPeerAsync, to, device->number, from, other->number, size,
                device->queues[GW_CUDA_WORK]);
    return GW_CUDA_DONE;
}

static gw_cuda_result mark(gw_cuda_device *device, gw_cuda_queue queue, gw_cuda_event **event)
{
    cudaEvent_t made = (cudaEvent_t)*event;
    GW_CUDA_TRY(cudaSetDevice, device->number);
    if (!made)
        GW_CUDA_TRY(cudaEventCreateWithFlags, &made, cudaEventDisableTiming);
    *event = (gw_cuda_event *)made;
    GW_CUDA_TRY(cudaEventRecord, made, device->queues[queue]);
    return GW_CUDA_DONE;
}

/* A new thread's GPU is the first, on which any call would make this process a context. */
static gw_cuda_result check(gw_cuda_device *device, gw_cuda_event *event, bool waits)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    if (waits)
        GW_CUDA_TRY(cudaEventSynchronize, (cudaEvent_t)event);
    else
        GW_CUDA_TRY(cudaEventQuery, (cudaEvent_t)event);
    return GW_CUDA_DONE;
}

static gw_cuda_result follow(gw_cuda_device *device, gw_cuda_event *event)
{
    GW_CUDA_TRY(cudaSetDevice, device->number);
    GW_CUDA_TRY(cudaStreamWaitEvent, device->queues[GW_CUDA_WORK], (cudaEvent_t)event, 0);
    return GW_CUDA_DONE;
}

static void forget(gw_cuda_device *device, gw_cuda_event *event)
{
    if (!event)
        return;
    cudaSetDevice(device->number);
    cudaEventDestroy((cudaEvent_t)event);
}

static gw_cuda_result launch(gw_cuda_device *device, gw_cuda_entry entry, const void *arguments,
                             size_t items, unsigned lanes)
{
    unsigned shift = (unsigned)__builtin_ctz(lanes);
    size_t blocks = (items * lanes + GW_CUDA_BLOCK - 1) / GW_CUDA_BLOCK;
    if (blocks > INT32_MAX)
        return gw_cuda_report(GW_CUDA_REFUSED, "%zu blocks are too many for a kernel", blocks);
    void *all[] = {(void *)arguments, &items, &shift};
    dim3 grid = {(unsigned)blocks, 1, 1};
    dim3 block = {GW_CUDA_BLOCK, 1, 1};
    GW_CUDA_TRY(cudaSetDevice, device->number);
    GW_CUDA_TRY(cudaLaunchKernel, gw_cuda_kernels[entry], grid, block, all, 0,
                device->queues[GW_CUDA_WORK]);
    return GW_CUDA_DONE;
}

__attribute__((visibility("default"))) const gw_cuda_plugin gw_cuda_plugin_table = {
    .version = GW_VERSION,
    .size = sizeof(gw_cuda_plugin),
    .explain = explain,
    .count = count_gpus,
    .open = open_gpu,
    .stream = stream_of,
    .measure = measure,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .copy_between = copy_between,
    .mark = mark,
    .check = check,
    .follow = follow,
    .forget = forget,
    .launch = launch,
    .multiply = gw_cuda_multiply,
    .make_id = gw_cuda_make_id,
    .join = gw_cuda_join,
    .exchange = gw_cuda_start_exchange,
    .poll = gw_cuda_poll,
    .abort = gw_cuda_abort,
};
