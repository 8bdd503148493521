/* Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): 28 by 28 grey images of ten kinds of clothing. */
#pragma once

#include <gradwire/gradwire.h>

#define DEBIAN_DATA "/usr/share/datasets/fashion-mnist"

enum { PIXELS = 28 * 28, CLASSES = 10 };

typedef struct images {
    int64_t count;
    gw_value *pixels; /* [count, PIXELS] */
    gw_value *labels; /* [count] */
} images;

/* Reads the "train" or the "t10k" images from a folder or a URL. The pixels are bytes. */
images load_images(gw_scope *scope, const char *place, const char *set);

/* Some of them, with pixels that are floats of mean 0 and deviation 1. */
images select_images(gw_scope *scope, images all, gw_value *indices);
images all_images(gw_scope *scope, images all);

/* Prints the share of the labels that the logits get right. */
void report_accuracy(gw_scope *scope, gw_value *logits, gw_value *labels);

double seconds(void);
