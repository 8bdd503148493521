/* Naming devices, and making and moving elements on any of them. */
#pragma once

#include "kernels/tensor.h"

/* "cpu", "cuda" or "cuda:N". */
bool gw_device_check_name(const char *name, gw_error *error);
/* It opens a GPU, and so fails if that is not there. */
bool gw_device_open(const char *name, gw_device *device, gw_error *error);
/* "cuda:N" of some other process. */
bool gw_device_read_foreign(const char *name, gw_device *device, gw_error *error);

typedef struct gw_device_text {
    char text[24];
} gw_device_text;
gw_device_text gw_device_format(gw_device device);
#define GW_SHOW_DEVICE(device) (gw_device_format(device).text)

/* Each returns a hold, or NULL with an error in the scope. The device is not meta. */
gw_buffer *gw_buffer_on(gw_scope *scope, gw_device device, size_t size);
gw_buffer *gw_buffer_copy_to(gw_scope *scope, const gw_buffer *original, gw_device device);

/* x itself if it is there or either is meta, and otherwise a new root with no history. x may be
 * NULL in a scope that has failed. */
gw_tensor *gw_moved(gw_scope *scope, const gw_tensor *x, gw_device device);
