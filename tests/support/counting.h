/* Workers that count. Each adds 1 to its own column of some parameters again and again, and checks
 * after each push that its own count is exact and that no other's is short of what was
 * acknowledged. They are nodes on threads of the test's process. */
#pragma once

#include "tests/support/job.h"

typedef struct counting_result {
    int64_t steps;           /* of all of them */
    double longest_pause_ms; /* of any one push or pull */
} counting_result;

/* It has the job make a dense parameter of several blocks, a table, a synchronous one of each, and
 * one of bounded staleness. */
void start_counting(const char *join);

/* Waits until each has taken a few more steps, and fails if one has miscounted or had an error. */
void assert_counting_goes_on(void);
int64_t steps_counted(void);

/* Checks the final counts too. */
counting_result stop_counting(void);

/* As abandon_job, which it calls. */
int abandon_counting(void **state);
#define counting_test(name) cmocka_unit_test_teardown(name, abandon_counting)
