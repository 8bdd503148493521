/* A job that one test puts together for itself. The test is one of its nodes, named "tester". */
#pragma once

#include "tests/support/cluster.h"

/* Starts the job, or joins it if the options say where. The scope lasts until leave_job. */
gw_scope *enter_job(gw_node_options options);

/* Takes charge of a process that is to exit with 0 when the job ends. */
command *adopt_member(command member);
/* The same for the job's first node, which leave_job stops. It is serving when this returns. */
command *adopt_first_node(command server);
/* The same for a process that is no node, which leave_job kills. */
command *adopt_helper(command helper);

/* The test's own program as a member. It has joined when this returns. */
command *add_twin(gw_scope *scope, const char *join, const char *name);
/* That program's main: `peer`, with the functions that `offer` registers as well. */
int serve_as_twin(const char *name, void (*offer)(gw_node *node));

/* Fails unless the scope is sound and every member that still ran exits cleanly. */
void leave_job(void);

/* Only the test's own node leaves, and the processes stay for its next job. */
void leave_job_alone(void);

/* Kills what a test that failed or was skipped has left, so that the next one starts afresh. */
int abandon_job(void **state);

#define job_test(name) cmocka_unit_test_teardown(name, abandon_job)

double milliseconds_since(gw_time start);
