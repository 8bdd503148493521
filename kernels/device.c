#include "kernels/device.h"

#include "base/text.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/staging.h"

#include <stdio.h>

/* Among the processes on its host, by the innermost launcher that says. */
static bool find_place(int64_t *place, gw_error *error)
{
    static const char *const variables[] = {"GRADWIRE_LOCAL_RANK", "LOCAL_RANK",
                                            "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"};
    *place = 0;
    for (size_t i = 0; i < GW_COUNT_OF(variables); i++) {
        const char *text = getenv(variables[i]);
        if (text && *text)
            return gw_text_to_int(text, 0, INT32_MAX, place) ||
                   gw_error_set(error, GW_ERR_INVALID, "%s is a whole number from 0, not '%.40s'",
                                variables[i], text);
    }
    return true;
}

bool gw_device_read_foreign(const char *name, gw_device *device, gw_error *error)
{
    const char *prefix = "cuda:";
    int64_t number;
    if (!name || strncmp(name, prefix, strlen(prefix)) != 0 ||
        !gw_text_to_int(name + strlen(prefix), 0, GW_MAX_GPUS - 1, &number))
        return gw_error_set(error, GW_ERR_INVALID, "'%.40s' is not one of cuda:0 to cuda:%d",
                            name ? name : "NULL", GW_MAX_GPUS - 1);
    *device = gw_gpu_device((int)number);
    return true;
}

bool gw_device_check_name(const char *name, gw_error *error)
{
    return (name && (strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0)) ||
           gw_device_read_foreign(name, &(gw_device){0}, &(gw_error){0}) ||
           gw_error_set(error, GW_ERR_INVALID,
                        "a device is cpu, cuda or cuda:0 to cuda:%d, not '%.40s'", GW_MAX_GPUS - 1,
                        name ? name : "NULL");
}

bool gw_device_open(const char *name, gw_device *device, gw_error *error)
{
    gw_device named = GW_DEVICE_CPU;
    if (name && strcmp(name, "cuda") == 0) {
        int64_t place;
        int count = find_place(&place, error) ? gw_gpus_count(error) : 0;
        if (!count)
            return false;
        named = gw_gpu_device((int)(place % count));
    } else if (!name || strcmp(name, "cpu") != 0) {
        if (!gw_device_check_name(name, error) || !gw_device_read_foreign(name, &named, error))
            return false;
    }
    if (gw_is_gpu(named) && !gw_gpu_open(named, error))
        return false;
    *device = named;
    return true;
}

gw_device_text gw_device_format(gw_device device)
{
    gw_device_text shown;
    if (gw_is_gpu(device))
        snprintf(shown.text, sizeof shown.text, "cuda:%d", gw_gpu_number(device));
    else
        snprintf(shown.text, sizeof shown.text, "%s", device == GW_DEVICE_CPU ? "cpu" : "meta");
    return shown;
}

gw_buffer *gw_buffer_on(gw_scope *scope, gw_device device, size_t size)
{
    if (gw_is_gpu(device))
        return gw_gpu_allocate(scope, device, size);
    gw_buffer *buffer = gw_buffer_create(size);
    return buffer ? buffer : gw_scope_no_memory(scope);
}

gw_buffer *gw_buffer_copy_to(gw_scope *scope, const gw_buffer *original, gw_device device)
{
    if (!gw_is_gpu(device) && !gw_is_gpu((gw_device)original->device)) {
        gw_buffer *copy = gw_buffer_copy(original);
        return copy ? copy : gw_scope_no_memory(scope);
    }
    gw_buffer *copy = gw_buffer_on(scope, device, original->size);
    if (copy && gw_gpu_copy(copy, original, &scope->error))
        return copy;
    gw_object_release(copy);
    return NULL;
}

gw_tensor *gw_moved(gw_scope *scope, const gw_tensor *x, gw_device device)
{
    if (!x || x->layout.device == device || !gw_has_elements(x) || device == GW_DEVICE_META)
        return (gw_tensor *)x;
    gw_scope moving;
    gw_scope_init_child(&moving, scope);
    gw_scope_make_plain(&moving);
    const gw_tensor *whole =
        gw_tensor_piece(&moving, gw_packed(&moving, (gw_tensor *)x), 0, &x->layout);
    gw_layout layout = x->layout;
    layout.device = device;
    gw_tensor *there = whole ? gw_tensor_create(&moving, &layout) : NULL;
    if (there)
        gw_gpu_copy(there->buffer, whole->buffer, &moving.error);
    return gw_scope_leave_child(&moving, scope, there);
}
