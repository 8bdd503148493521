/* The functions that create, delete, describe and configure parameters. */
#pragma once

#include "server/registry.h"

/* What a tablet does with a call that has taken effect, and comes again. */
typedef enum gw_repetition {
    GW_READS_AGAIN,
    GW_DONE_ONCE, /* it answers nil */
    GW_RESUMES    /* it runs it, and the function sees `is_repeat` */
} gw_repetition;

/* Its data is a gw_registry. A table of them ends with zeros. */
typedef struct gw_part_function {
    const char *name;
    gw_function *function;
    gw_repetition repetition;
} gw_part_function;

extern const gw_part_function gw_parameter_functions[];

/* The whole parameter service. */
bool gw_parameters_attach(gw_node *node, gw_error *error);
