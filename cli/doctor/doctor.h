/* `gradwire doctor` prints a line for each finding, and under it what to do. */
#pragma once

#include "base/error.h"

typedef enum gw_verdict { GW_FINE, GW_WORRYING, GW_BROKEN, GW_VERDICT_COUNT } gw_verdict;

typedef struct gw_checkup {
    size_t counts[GW_VERDICT_COUNT];
} gw_checkup;

void gw_find(gw_checkup *checkup, gw_verdict verdict, const char *subject, const char *format, ...)
    GW_PRINTF(4, 5);
/* For the finding before. */
void gw_advise(const char *format, ...) GW_PRINTF(1, 2);

/* The build, the limits, the environment, the key and the GPU. */
void gw_check_host(gw_checkup *checkup);
void gw_check_job(gw_checkup *checkup, const char *address, bool encrypt);
