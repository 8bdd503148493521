/* What the two programs share, so that they take the same steps. */
#pragma once

#include "model.h"

enum { BATCH = 16, LENGTH = 64, USUAL_STEPS = 500, MOST_NORM = 1 };
static const sizes model = {.layers = 2, .heads = 4, .width = 128, .length = LENGTH};

/* Every stretch of LENGTH + 1 bytes of the file's start, as the rows of one view. */
gw_value *read_passages(gw_scope *scope, const char *path);
gw_value *draw_batch(gw_scope *scope, gw_value *passages, gw_generator *random);

gw_optimizer *make_optimizer(gw_scope *scope, int64_t steps);

/* Prints a line for some of the steps. */
void report(gw_scope *scope, int64_t step, int64_t steps, double loss, double norm);

/* argv[index] as a number from 1, or `usual` if there is none. 0 for any other text. */
int64_t count_argument(int argc, char **argv, int index, int64_t usual);
