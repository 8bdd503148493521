#include "kernels/cuda/gpu.h"

#include "base/text.h"
#include "base/thread.h"
#include "kernels/device.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    pthread_once_t once;
    const gw_cuda_plugin *cuda;
    int count;
    gw_error absence;

    pthread_mutex_t lock;
    gw_gpu gpus[GW_MAX_GPUS];
    atomic_bool is_open[GW_MAX_GPUS];
} all = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

/* Beside the library, or the command that has this code, or where that one's libraries are. */
static bool find_plugin(char *path, size_t size)
{
    char own[PATH_MAX];
    Dl_info file;
    bool is_library = dladdr(&all, &file) && strstr(file.dli_fname, ".so");
    if (!realpath(is_library ? file.dli_fname : "/proc/self/exe", own))
        return false;
    *strrchr(own, '/') = '\0';
    const char *const folders[] = {".", GW_COMMAND_TO_LIBRARIES};
    for (size_t i = 0; i < GW_COUNT_OF(folders); i++) {
        snprintf(path, size, "%s/%s/" GW_CUDA_PLUGIN_FILE, own, folders[i]);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static const gw_cuda_plugin *open_plugin(gw_error *error)
{
    char found[2 * PATH_MAX];
    const char *path = getenv("GRADWIRE_CUDA_PLUGIN");
    if (!path || !*path)
        path = find_plugin(found, sizeof found) ? found : NULL;
    if (!path) {
        gw_error_set(error, GW_ERR_NOT_FOUND,
                     GW_CUDA_PLUGIN_FILE " is missing: build gradwire where CMake finds the CUDA "
                                         "toolkit and NCCL, or set GRADWIRE_CUDA_PLUGIN");
        return NULL;
    }
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const gw_cuda_plugin *cuda = library ? dlsym(library, GW_CUDA_PLUGIN_SYMBOL) : NULL;
    if (!cuda)
        gw_error_set(error, GW_ERR_NOT_FOUND, "the plugin cannot be loaded: %s", dlerror());
    else if (strcmp(cuda->version, GW_VERSION) != 0 || cuda->size != sizeof *cuda)
        gw_error_set(error, GW_ERR_NOT_FOUND, "%s is of another build than this, " GW_VERSION,
                     path);
    return error->status == GW_OK ? cuda : NULL;
}

/* Here and in opening one, the driver starts threads, which are to take none of the signals. */
static void load(void)
{
    sigset_t signals = gw_signals_block();
    int count = 0;
    all.cuda = open_plugin(&all.absence);
    if (all.cuda && all.cuda->count(&count) != GW_CUDA_DONE)
        gw_error_set(&all.absence, GW_ERR_NOT_FOUND, "%s", all.cuda->explain());
    else if (all.cuda && !count)
        gw_error_set(&all.absence, GW_ERR_NOT_FOUND, "NVIDIA's driver finds none");
    else
        all.count = count < GW_MAX_GPUS ? count : GW_MAX_GPUS;
    gw_error_locate(&all.absence, "there is no GPU");
    gw_signals_restore(&signals);
}

int gw_gpus_count(gw_error *error)
{
    pthread_once(&all.once, load);
    gw_error_copy(error, &all.absence);
    return all.count;
}

int gw_gpu_count(void)
{
    gw_error error = {0};
    int count = gw_gpus_count(&error);
    gw_error_report(&error);
    return count;
}

gw_gpu *gw_gpu_at(gw_device device)
{
    return &all.gpus[gw_gpu_number(device)];
}

static void open_locked(gw_device device, gw_error *error)
{
    gw_gpu *gpu = gw_gpu_at(device);
    const char *tf32 = getenv("GRADWIRE_TF32");
    sigset_t signals = gw_signals_block();
    gw_cuda_result result = all.cuda->open(gw_gpu_number(device), &gpu->handle, gpu->identity);
    gw_signals_restore(&signals);
    if (result != GW_CUDA_DONE) {
        gw_error_set(error, result == GW_CUDA_NO_MEMORY ? GW_ERR_NO_MEMORY : GW_ERR_NOT_FOUND,
                     "%s cannot be used: %s", GW_SHOW_DEVICE(device), all.cuda->explain());
        return;
    }
    gpu->device = device;
    gpu->cuda = all.cuda;
    gpu->allows_tf32 = tf32 && strcmp(tf32, "1") == 0;
    all.is_open[gw_gpu_number(device)] = true;
}

gw_gpu *gw_gpu_open(gw_device device, gw_error *error)
{
    int number = gw_gpu_number(device);
    if (all.is_open[number])
        return gw_gpu_at(device);
    int count = gw_gpus_count(error);
    if (number >= count) {
        gw_error_set(error, GW_ERR_NOT_FOUND, "there is no cuda:%d: this process sees %d GPU%s",
                     number, count, count == 1 ? "" : "s");
        return NULL;
    }
    pthread_mutex_lock(&all.lock);
    if (!all.is_open[number])
        open_locked(device, error);
    pthread_mutex_unlock(&all.lock);
    return all.is_open[number] ? gw_gpu_at(device) : NULL;
}

gw_gpu *gw_gpu_named(gw_scope *scope, const char *name)
{
    if (!gw_ok(scope))
        return NULL;
    gw_device device = (gw_device)scope->device;
    if (name && !gw_device_open(name, &device, &scope->error))
        return NULL;
    if (!gw_is_gpu(device))
        gw_fail(scope, GW_ERR_INVALID, "%s is the CPU, and this needs a GPU",
                name ? "that" : "the scope's device");
    return gw_ok(scope) ? gw_gpu_at(device) : NULL;
}

void gw_gpu_give_up(gw_gpu *gpu, const char *why)
{
    pthread_mutex_lock(&all.lock);
    if (!gpu->has_failed)
        gw_text_copy(gpu->failure, sizeof gpu->failure, why);
    gpu->has_failed = true;
    pthread_mutex_unlock(&all.lock);
}

bool gw_gpu_check(gw_gpu *gpu, gw_cuda_result result, gw_error *error)
{
    if (result == GW_CUDA_FAILED || (!error && result != GW_CUDA_DONE))
        gw_gpu_give_up(gpu, gpu->cuda->explain());
    if (result == GW_CUDA_DONE && !gpu->has_failed)
        return true;
    if (!error)
        return false;
    if (gpu->has_failed)
        return gw_error_set(error, GW_ERR_IO, "%s has failed: %s", GW_SHOW_DEVICE(gpu->device),
                            gpu->failure);
    return gw_error_set(error, result == GW_CUDA_NO_MEMORY ? GW_ERR_NO_MEMORY : GW_ERR_IO,
                        "on %s, %s", GW_SHOW_DEVICE(gpu->device), gpu->cuda->explain());
}

/* By an event, so that it does not also wait for what other threads ask meanwhile. */
bool gw_gpu_finish(gw_gpu *gpu, gw_cuda_queue queue, gw_error *error)
{
    gw_cuda_event *end = NULL;
    bool is_done =
        GW_GPU_DO(gpu, NULL, mark, queue, &end) && GW_GPU_DO(gpu, NULL, check, end, true);
    gpu->cuda->forget(gpu->handle, end);
    return gw_gpu_check(gpu, GW_CUDA_DONE, error) && is_done;
}

void gw_gpu_wait(gw_scope *scope, const char *device)
{
    gw_gpu *gpu = gw_gpu_named(scope, device);
    if (gpu)
        gw_gpu_finish(gpu, GW_CUDA_WORK, &scope->error);
}

void gw_gpu_allow_tf32(gw_scope *scope, const char *device, bool is_allowed)
{
    gw_gpu *gpu = gw_gpu_named(scope, device);
    if (gpu)
        gpu->allows_tf32 = is_allowed;
}
