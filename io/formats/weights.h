/* A user's file of weights, in any of the formats, read and checked to its end. */
#pragma once

#include "io/formats/array.h"

#include <gradwire/io.h>

typedef struct gw_weights_file {
    gw_stored_array values; /* of a floating-point type */
    gw_tensor *keys;        /* packed, one for each row; NULL if it has none */
} gw_weights_file;

/* In a safetensors file, a table's keys are under its name and this. */
#define GW_KEYS_SUFFIX ".keys"

typedef struct gw_weights_request {
    const char *uri;
    gw_file_format format;
    const char *tensor; /* of a safetensors file; NULL takes its only one, or else the next */
    const char *otherwise;
    gw_progress *progress;
    void *data;
} gw_weights_request;

/* The scope owns it. Errors do not name the file. */
gw_weights_file gw_weights_read(gw_scope *scope, const gw_weights_request *request);
