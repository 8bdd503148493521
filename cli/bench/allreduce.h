/* The workloads allreduce-SIZE, in which the server is the second of two ranks. */
#pragma once

#include "cli/bench/workloads.h"

#define GW_BENCH_REDUCE "bench.reduce"

/* (floats): takes part in its caller's allreduces until that ends their group. */
gw_function gw_follow_allreduces;

void gw_prepare_allreduce(gw_scope *scope, gw_bench *bench);
/* Of 100,000,000 bytes, as dense-step has. */
void gw_prepare_large_allreduce(gw_scope *scope, gw_bench *bench);
gw_value *gw_step_allreduce(gw_scope *scope, gw_bench *bench);
bool gw_is_allreduce_right(gw_scope *scope, gw_bench *bench, gw_value *sum);
