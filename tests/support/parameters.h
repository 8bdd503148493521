/* What the tests of parameters and tables share. */
#pragma once

#include "tests/support/job.h"
#include "tests/support/training.h"

#define IDS(scope, ...)                                                                            \
    INTEGERS(scope, GW_SHAPE(GW_COUNT_OF(((int64_t[]){__VA_ARGS__}))), __VA_ARGS__)
#define WORDS(scope, ...) words(scope, (const char *[]){__VA_ARGS__, NULL})

gw_value *words(gw_scope *scope, const char *const *texts);
gw_value *ids_from(gw_scope *scope, int64_t first, int64_t count);

gw_optimizer *sgd(gw_scope *scope, double rate);

/* A lookup that changes nothing. */
gw_value *peek(gw_scope *scope, gw_value *table, gw_value *keys);
/* The same gradient for each element of each key's row. */
void push_rows(gw_scope *scope, gw_value *table, gw_value *keys, int64_t width, double gradient);

int64_t rows_in(gw_scope *scope, gw_value *table);
int64_t steps_of(gw_scope *scope, gw_value *parameter);
int64_t bytes_on(gw_scope *scope, gw_value *parameter, const char *server);

/* A `gradwire serve` in the job that enter_job made. It has joined when this returns. */
command *add_server(gw_scope *scope, const char *name, const char *flags);
/* enter_job, with so many of those: "server0", "server1" and so on. */
gw_scope *enter_job_with_servers(int count);
