/* A job whose workers are the test's own program, for functions that all of them run together. */
#pragma once

#include "kernels/tensor.h"
#include "tests/support/functions.h"
#include "tests/support/parameters.h"

enum { MOST_RANKS = 8 };

/* The test is rank 0, and the rest are "twin1" and so on. */
gw_scope *start_ranks(int count, int servers, void (*offer)(gw_node *node));
command *process_of_rank(int rank);

/* Calls the function on the first so many, with the list of their names and then `args`. */
gw_futures begin_on_ranks(gw_scope *scope, int count, const char *function, gw_args args);
/* The same, and gives their results. */
gw_args on_ranks(gw_scope *scope, int count, const char *function, gw_args args);

/* For those functions, which cannot assert. */
gw_group *group_from(gw_scope *scope, gw_args args);
int64_t int_at(gw_scope *scope, gw_args args, size_t index);
#define EXPECT(scope, condition)                                                                   \
    ((condition) ? NULL : gw_fail(scope, GW_ERR_FAILED, "line %d: %s", __LINE__, #condition))
bool has_same_bits(gw_scope *scope, gw_value *a, gw_value *b);

/* Ends a nested scope, and gives [its status, its error's text] in the parent. */
gw_value *outcome_of(gw_scope *nested, gw_scope *parent);
#define assert_outcome(scope, outcome, status, words)                                              \
    check_outcome(scope, outcome, status, words, __FILE__, __LINE__)
void check_outcome(gw_scope *scope, gw_value *outcome, gw_status status, const char *words,
                   const char *file, int line);
