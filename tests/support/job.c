#include "tests/support/job.h"

#include "tests/support/functions.h"

#include <errno.h>
#include <signal.h>

typedef struct adopted {
    command running;
    int stop_signal; /* 0 if the end of the job stops it */
} adopted;

static struct {
    gw_node *node;
    gw_scope *scope;
    adopted processes[128];
    size_t count;
} job;

gw_scope *enter_job(gw_node_options options)
{
    options.name = "tester";
    job.node = gw_node_create(&options);
    register_test_functions(job.node);
    assert_ok(gw_node_join(job.node));
    job.scope = gw_scope_begin(job.node, NULL);
    return job.scope;
}

static command *adopt(command running, int stop_signal)
{
    assert_true(job.count < GW_COUNT_OF(job.processes));
    job.processes[job.count] = (adopted){running, stop_signal};
    return &job.processes[job.count++].running;
}

command *adopt_member(command member)
{
    return adopt(member, 0);
}

command *adopt_first_node(command server)
{
    command *first = adopt(server, SIGTERM);
    assert_eventually(strstr(output_of(first), "is serving on"));
    return first;
}

command *adopt_helper(command helper)
{
    return adopt(helper, SIGKILL);
}

/* With too few GPUs, NCCL_HOSTID has NCCL take the twins for different hosts. */
command *add_twin(gw_scope *scope, const char *join, const char *name)
{
    command *twin = adopt_member(start_command(
        "GRADWIRE_JOIN=%s GRADWIRE_LOCAL_RANK=%zu NCCL_HOSTID=${NCCL_HOSTID-%s} exec %s %s", join,
        job.count + 1, name, program_invocation_short_name, name));
    assert_eventually(answers(scope, name));
    return twin;
}

int serve_as_twin(const char *name, void (*offer)(gw_node *node))
{
    gw_node *node = gw_node_create(&GW_NODE_OPTIONS(.name = name));
    register_test_functions(node);
    offer(node);
    bool is_clean = gw_node_join(node) == GW_OK && gw_node_wait(node) == GW_OK;
    if (!is_clean)
        fprintf(stderr, "%s\n", gw_last_error());
    return gw_node_close(node) == GW_OK && is_clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Ends the processes that this signal is for. Gives how many did not exit with 0. */
static int stop(int stop_signal)
{
    int failures = 0;
    for (adopted *each = job.processes; each < job.processes + job.count; each++) {
        if (!each->running.process || each->stop_signal != stop_signal)
            continue;
        kill(each->running.process, stop_signal);
        if (finish_command(&each->running) != 0) {
            fputs(output_of(&each->running), stderr);
            failures++;
        }
    }
    return failures;
}

void leave_job_alone(void)
{
    gw_scope *scope = job.scope;
    gw_node *node = job.node;
    job.scope = NULL;
    assert_ok(gw_scope_end(scope));
    job.node = NULL;
    assert_ok(gw_node_close(node));
}

void leave_job(void)
{
    leave_job_alone();
    int failures = stop(SIGTERM);
    failures += stop(0);
    stop(SIGKILL);
    assert_int_equal(failures, 0);
}

int abandon_job(void **state)
{
    (void)state;
    for (size_t i = 0; i < job.count; i++)
        job.processes[i].stop_signal = SIGKILL;
    stop(SIGKILL);
    if (job.scope) {
        gw_fail(job.scope, GW_ERR_CANCELLED, "the test is over");
        gw_scope_end(job.scope);
    }
    if (job.node)
        gw_node_close(job.node);
    memset(&job, 0, sizeof job);
    return 0;
}

double milliseconds_since(gw_time start)
{
    return (double)(gw_now() - start) / GW_MILLISECOND;
}
