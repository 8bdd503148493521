/* The GPUs themselves, and their failures. */
#include "tests/gpu/double/parts.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default")))
gpu_double_control gpu_double = {.capacity = (size_t)8 << 30};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current;

void double_fault(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("the GPU double: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

bool double_fails(const char *call)
{
    const char *only = gpu_double.failing_call;
    return gpu_double.calls_until_failure > 0 && (!only || strcmp(only, call) == 0) &&
           --gpu_double.calls_until_failure == 0;
}

void double_expect_no_signals(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (!sigismember(&blocked, SIGTERM))
        double_fault("a thread that starts here would take the program's signals");
}

void double_lock(void)
{
    pthread_mutex_lock(&lock);
}

cudaError_t double_unlock(cudaError_t status)
{
    pthread_mutex_unlock(&lock);
    return status;
}

cudaError_t double_enter(const char *call)
{
    double_lock();
    gpu_double.touched |= 1U << current;
    bool fails = double_fails(call);
    if (fails && strstr(call, "lloc"))
        return cudaErrorMemoryAllocation;
    gpu_double.broken |= (unsigned)fails << current;
    return gpu_double.broken >> current & 1 ? cudaErrorIllegalAddress : cudaSuccess;
}

int double_current_gpu(void)
{
    return current;
}

static int count_gpus(void)
{
    const char *text = getenv("GPU_DOUBLE_COUNT");
    return text ? (int)strtol(text, NULL, 10) : 2;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    double_expect_no_signals();
    if (!count_gpus())
        return cudaErrorNoDevice;
    *count = count_gpus();
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    double_expect_no_signals();
    *prop =
        (struct cudaDeviceProp){.name = "double", .major = 9, .uuid.bytes = {(char)(1 + device)}};
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    (void)attr;
    return func ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

cudaError_t cudaSetDevice(int device)
{
    current = device;
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory"
                                              : "an illegal memory access was encountered";
}
