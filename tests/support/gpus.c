#include "tests/support/gpus.h"

#include <dlfcn.h>
#include <stdlib.h>

void require_gpu(void)
{
    if (gw_gpu_count())
        return;
    printf("skipped: %s\n", gw_last_error());
    exit(EXIT_SKIPPED);
}

gpu_double_control *find_double(void)
{
    const char *path = getenv("GRADWIRE_CUDA_PLUGIN");
    void *plugin = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    return plugin ? dlsym(plugin, GPU_DOUBLE_SYMBOL) : NULL;
}

gpu_double_control *require_double(void)
{
    gpu_double_control *control = find_double();
    if (!control)
        skip();
    return control;
}

void require_two_gpus(void)
{
    if (gw_gpu_count() < 2)
        skip();
}

int64_t gpu_figure(const char *device, const char *name)
{
    gw_scope *scope = gw_scope_begin(NULL, NULL);
    int64_t figure = gw_as_int(scope, gw_get(scope, gw_gpu_memory(scope, device), name));
    return gw_scope_end(scope) == GW_OK ? figure : -1;
}
