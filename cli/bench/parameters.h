/* The workloads embed-step and dense-step. */
#pragma once

#include "cli/bench/workloads.h"

void gw_prepare_table(gw_scope *scope, gw_bench *bench);
gw_value *gw_step_table(gw_scope *scope, gw_bench *bench);
bool gw_is_table_step_right(gw_scope *scope, gw_bench *bench, gw_value *rows);

void gw_prepare_dense(gw_scope *scope, gw_bench *bench);
gw_value *gw_step_dense(gw_scope *scope, gw_bench *bench);
bool gw_is_dense_step_right(gw_scope *scope, gw_bench *bench, gw_value *weights);
