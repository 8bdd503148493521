/* Records of TensorBoard's event files. */
#pragma once

#include "base/array.h"

#include <stdint.h>

enum { GW_LONGEST_TAG = 255 };

typedef struct gw_event_record {
    unsigned char bytes[GW_LONGEST_TAG + 64];
    size_t length;
} gw_event_record;

/* A file starts with this one. The time is in seconds since 1970. */
gw_event_record gw_first_event(double time);
gw_event_record gw_scalar_event(double time, int64_t step, const char *tag, float value);
