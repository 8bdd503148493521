/* What `gradwire bench` measures. It uses the public API alone, as a user's program would. */
#pragma once

#include <gradwire/gradwire.h>

/* So many processes all repeat it at once. */
#define GW_WORKERS_WORKLOAD "workers-"

/* What a workload has prepared, in a scope that outlasts its repeats. */
typedef struct gw_bench {
    gw_node *node;
    const char *server;
    bool is_on_gpu;
    int64_t size; /* from a name such as echo-4k */
    gw_value *input, *labels;
    gw_value *front, *back; /* lists of parameters */
    gw_optimizer *adam;
    int64_t steps;
    gw_value *parameter, *batches; /* of ids */
    gw_group *group;
    gw_value *probes; /* a view of the input */
} gw_bench;

typedef struct gw_workload {
    const char *name; /* one that ends in a dash takes a size */
    int calls;        /* in a repeat, if it is reported as a rate */
    void (*prepare)(gw_scope *scope, gw_bench *bench); /* may be NULL */
    gw_value *(*repeat)(gw_scope *scope, gw_bench *bench);
    /* Whether the repeat's result is right. The clock stands still meanwhile. */
    bool (*is_right)(gw_scope *scope, gw_bench *bench, gw_value *result);
} gw_workload;

/* NULL if there is none of that name. */
const gw_workload *gw_workload_named(const char *name, int64_t *size);

typedef struct gw_own_name {
    char text[GW_MAX_PARAMETER_NAME + 1];
} gw_own_name;

/* For a parameter of this node's, which the second deletes with all the others. */
gw_own_name gw_bench_name(gw_scope *scope, const gw_bench *bench, const char *ending);
void gw_bench_tidy(gw_scope *scope, const gw_bench *bench);

/* The functions that the workloads call. Every `gradwire serve` has them. */
void gw_offer_bench_functions(gw_node *node);
