#include "data.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* Copies of the data set differ in how they spell the names. */
static gw_value *read_file(gw_scope *scope, const char *place, const char *set, const char *kind,
                           int rank)
{
    const char *slash = *place && place[strlen(place) - 1] == '/' ? "" : "/";
    for (int spelling = 0; spelling < 4 && gw_scope_status(scope) == GW_OK; spelling++) {
        char path[4096];
        snprintf(path, sizeof path, "%s%s%s-%s%cidx%d-ubyte%s", place, slash, set, kind,
                 spelling < 2 ? '-' : '.', rank, spelling % 2 ? "" : ".gz");
        gw_scope *attempt = gw_scope_nest(scope, NULL);
        gw_value *tensor = gw_keep_in(scope, gw_read_idx(attempt, path));
        gw_status status = gw_scope_end(attempt);
        if (status == GW_OK && (gw_dtype_of(scope, tensor) != GW_U8 ||
                                gw_shape_of(scope, tensor).rank != (size_t)rank))
            return gw_fail(scope, GW_ERR_INVALID, "%s: %s should be bytes in %d dimension%s", path,
                           kind, rank, rank == 1 ? "" : "s");
        if (status != GW_ERR_NOT_FOUND)
            return status == GW_OK ? tensor : gw_fail(scope, status, "%s", gw_last_error());
    }
    return gw_fail(scope, GW_ERR_NOT_FOUND, "there is no %s%s%s-%s-idx%d-ubyte, gzipped or not%s",
                   place, slash, set, kind, rank,
                   strcmp(place, DEBIAN_DATA) == 0
                       ? "; install the package dataset-fashion-mnist, or give --data"
                       : "");
}

images load_images(gw_scope *scope, const char *place, const char *set)
{
    gw_value *pixels = read_file(scope, place, set, "images", 3);
    gw_value *labels = read_file(scope, place, set, "labels", 1);
    int64_t count = gw_size(scope, pixels, 0);
    int64_t height = gw_size(scope, pixels, 1);
    int64_t width = gw_size(scope, pixels, 2);
    if (!count || height * width != PIXELS)
        gw_fail(scope, GW_ERR_INVALID,
                "%s has %" PRId64 " %s images of %" PRId64 " by %" PRId64
                " pixels, and the network needs some of 28 by 28",
                place, count, set, height, width);
    if (gw_size(scope, labels, 0) != count)
        gw_fail(scope, GW_ERR_INVALID, "%s has %" PRId64 " %s images but %" PRId64 " labels", place,
                count, set, gw_size(scope, labels, 0));
    const uint8_t *label = gw_tensor_data(scope, labels, GW_U8);
    for (int64_t i = 0; label && i < count; i++) {
        if (label[i] >= CLASSES)
            gw_fail(scope, GW_ERR_INVALID, "%s: %s label %" PRId64 " is %d, not from 0 to %d",
                    place, set, i, label[i], CLASSES - 1);
    }
    return (images){count, gw_reshape(scope, pixels, GW_SHAPE(count, PIXELS)),
                    gw_cast(scope, labels, GW_I64)};
}

images select_images(gw_scope *scope, images all, gw_value *indices)
{
    const double mean = 0.286 * 255;
    const double deviation = 0.353 * 255;
    gw_value *pixels = gw_cast(scope, gw_index_select(scope, all.pixels, 0, indices), GW_F32);
    pixels =
        gw_mul(scope, gw_sub(scope, pixels, gw_float(scope, mean)), gw_float(scope, 1 / deviation));
    return (images){gw_size(scope, indices, 0), pixels,
                    gw_index_select(scope, all.labels, 0, indices)};
}

images all_images(gw_scope *scope, images all)
{
    return select_images(scope, all, gw_arange(scope, GW_I64, 0, (double)all.count, 1));
}

void report_accuracy(gw_scope *scope, gw_value *logits, gw_value *labels)
{
    gw_value *is_right = gw_eq(scope, gw_argmax(scope, logits, 1), labels);
    double share = gw_as_float(scope, gw_mean(scope, gw_cast(scope, is_right, GW_F64)));
    if (gw_scope_status(scope) == GW_OK)
        printf("test accuracy %.4f\n", share);
}

double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
