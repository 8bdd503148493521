/* Saves on a server whose disk does something to it at its Nth step, for every N. The server is
 * this program, which is linked with the C library's calls wrapped. */
#include "base/value.h"
#include "tests/support/functions.h"
#include "tests/support/parameters.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum mishap { KILL, FILL, STALL } mishap;

static atomic_long steps_left; /* 0 while none is planned */
static _Atomic mishap planned;
static atomic_bool has_struck;

/* True if the step is to fail. */
static bool take_step(void)
{
    if (steps_left && --steps_left == 0)
        has_struck = true;
    if (has_struck && planned == KILL)
        raise(SIGKILL);
    while (has_struck && planned == STALL)
        sleep_ms(1);
    if (has_struck)
        errno = ENOSPC;
    return has_struck;
}

static bool is_file(int descriptor)
{
    struct stat about;
    return descriptor > STDERR_FILENO && (steps_left || has_struck) &&
           fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode) && about.st_nlink;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl37-c,cert-dcl51-cpp)
 */
#define WRAP(type, name, parameters, arguments, fails)                                             \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails ? -1 : __real_##name arguments;                                               \
    }
WRAP(ssize_t, write, (int file, const void *bytes, size_t size), (file, bytes, size),
     is_file(file) && take_step())
WRAP(int, fsync, (int file), (file), take_step())
WRAP(int, rename, (const char *from, const char *to), (from, to), take_step())
WRAP(int, remove, (const char *path), (path), planned == KILL && take_step())
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl37-c,cert-dcl51-cpp) */

/* (mishap, step or 0): gives whether the last plan struck. */
FUNCTION(plan)
{
    bool struck = atomic_exchange(&has_struck, false);
    planned = (mishap)gw_int_arg(scope, args, 0, 0, STALL);
    steps_left = gw_int_arg(scope, args, 1, 0, INT32_MAX);
    return gw_bool(scope, struck);
}

FUNCTION(struck)
{
    return gw_int(scope, has_struck);
}

FUNCTION(save)
{
    return gw_save_checkpoint(
        scope, "saved",
        &GW_SAVE_OPTIONS(.keep = 1, .longest_pause_ms = gw_int_arg(scope, args, 0, 0, INT32_MAX)));
}

static void offer(gw_node *node)
{
    gw_register(node, "plan", plan, NULL);
    gw_register(node, "struck", struck, NULL);
    gw_register(node, "save", save, NULL);
}

static command start_victim(gw_scope *scope)
{
    command victim = start_command("GRADWIRE_ROLE=server GRADWIRE_JOIN=%s exec %s victim",
                                   gw_node_address(scope->node), program_invocation_short_name);
    assert_eventually(answers(scope, "victim"));
    return victim;
}

static bool arm(gw_scope *scope, mishap what, int64_t step)
{
    return gw_as_bool(scope,
                      CALL(scope, "victim", "plan", gw_int(scope, what), gw_int(scope, step)));
}

/* The victim writes the manifest as well as its own share. */
static gw_status try_saving(gw_scope *scope)
{
    gw_scope *trial = gw_scope_nest(scope, NULL);
    CALL(trial, "victim", "save", gw_int(trial, 30000));
    return gw_scope_end(trial);
}

enum { TWO_BLOCKS = (1 << 18) + 1 };

static gw_value *open_weights(gw_scope *scope, int64_t size)
{
    return gw_parameter(scope, "w",
                        &GW_PARAMETER_OPTIONS(.init = gw_zeros(scope, GW_F32, GW_SHAPE(size)),
                                              .optimizer = sgd(scope, 1),
                                              .consistency = GW_SYNCHRONOUS));
}

static void add_one(gw_scope *scope, gw_value *w, int64_t size)
{
    gw_push(scope, w, gw_full(scope, GW_F32, GW_SHAPE(size), -1));
}

/* All are the same. */
static int64_t weight_in(gw_scope *scope, gw_value *w)
{
    gw_value *weights = gw_fetch(scope, w);
    gw_value *first = gw_select(scope, weights, 0, 0);
    assert_same(scope, weights,
                gw_mul(scope, gw_ones(scope, GW_F32, gw_shape_of(scope, weights)), first));
    return (int64_t)gw_as_float(scope, first);
}

static void a_death_at_any_step_leaves_the_last_checkpoint_or_the_new_one(void **state)
{
    (void)state;
    gw_scope *job = enter_job_with_servers(1);
    command victim = start_victim(job);
    gw_value *w = open_weights(job, TWO_BLOCKS);
    assert_ok(try_saving(job));
    int64_t step = 1, saved = 0, survived = 0;
    for (;; step++) {
        gw_scope *scope = gw_scope_nest(job, NULL);
        add_one(scope, w, TWO_BLOCKS);
        arm(scope, KILL, step);
        gw_status status = try_saving(scope);
        if (status == GW_OK) {
            gw_scope_end(scope);
            break;
        }
        assert_error(status, GW_ERR_PEER_LOST, "victim is gone");
        assert_int_equal(finish_command(&victim), 128 + SIGKILL);
        victim = start_victim(scope);
        gw_restore_checkpoint(scope, "saved");
        w = gw_keep_in(job, open_weights(scope, TWO_BLOCKS));
        int64_t restored = weight_in(scope, w);
        assert_in_range(restored, saved, saved + 1);
        survived += restored == saved;
        saved = restored;
        assert_ok(try_saving(scope)); /* so that each try has the same steps */
        assert_ok(gw_scope_end(scope));
    }
    print_message("%ld steps, of which %ld come before the new checkpoint counts\n", step - 1,
                  survived);
    assert_in_range(survived, 10, step - 3);
    assert_int_equal(run("ls saved | grep -c checkpoint"), 0);
    assert_string_equal(last_output(), "1\n");
    adopt_member(victim);
    leave_job();
}

static void a_disk_that_fills_at_any_step_fails_only_the_save(void **state)
{
    (void)state;
    assert_int_equal(run("rm -rf saved"), 0);
    gw_scope *scope = enter_job_with_servers(1);
    adopt_member(start_victim(scope));
    gw_value *w = open_weights(scope, TWO_BLOCKS);
    assert_ok(try_saving(scope));
    int64_t step = 1;
    for (bool has_failed = true; has_failed; step++) {
        add_one(scope, w, TWO_BLOCKS);
        arm(scope, FILL, step);
        gw_status status = try_saving(scope);
        if ((has_failed = status != GW_OK))
            assert_error(status, GW_ERR_IO, "No space left on device");
        assert_int_equal(arm(scope, FILL, 0), has_failed);
        gw_inspect_checkpoint(scope, "saved");
        assert_int_equal(weight_in(scope, w), step);
        assert_int_equal(run("find saved -name '*.partial' | grep ."), 1);
    }
    assert_true(step > 10);
    leave_job();
}

static void updates_wait_for_a_stalled_save_only_so_long(void **state)
{
    (void)state;
    enum { LARGE = 6 << 20 };
    assert_int_equal(run("rm -rf saved"), 0);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    adopt_member(start_victim(scope));
    gw_value *w = open_weights(scope, LARGE);
    assert_ok(try_saving(scope));
    add_one(scope, w, LARGE);
    arm(scope, STALL, 3);
    gw_future *saving = gw_call_async(scope, "victim", "save", GW_ARGS(gw_int(scope, 300)));
    assert_eventually(ask(scope, "victim", "struck"));
    gw_time start = gw_now();
    add_one(scope, w, LARGE);
    assert_int_equal(weight_in(scope, w), 2);
    assert_true(milliseconds_since(start) >= 300);
    arm(scope, STALL, 0);
    assert_fails(GW_ERR_TIMEOUT, "updates had waited for it for 0.3 s", gw_wait(trial, saving));
    gw_delete_parameter(scope, "w");
    gw_restore_checkpoint(scope, "saved");
    assert_int_equal(weight_in(scope, open_weights(scope, LARGE)), 0);
    leave_job();
}

static void an_update_that_fits_the_allowance_does_not_wait(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    adopt_member(start_victim(scope));
    gw_value *w = open_weights(scope, TWO_BLOCKS);
    gw_value *table = gw_table(
        scope, "t",
        &GW_TABLE_OPTIONS(.width = 1, .optimizer = sgd(scope, 1), .consistency = GW_SYNCHRONOUS));
    arm(scope, STALL, 3);
    gw_future *saving = gw_call_async(scope, "victim", "save", GW_ARGS(gw_int(scope, 0)));
    assert_eventually(ask(scope, "victim", "struck"));
    add_one(scope, w, TWO_BLOCKS);
    push_rows(scope, table, ids_from(scope, 0, 1000), 1, 1);
    assert_int_equal(weight_in(scope, w), 1);
    arm(scope, STALL, 0);
    gw_wait(scope, saving);
    gw_delete_parameter(scope, "w");
    gw_delete_parameter(scope, "t");
    gw_restore_checkpoint(scope, "saved");
    assert_int_equal(weight_in(scope, open_weights(scope, TWO_BLOCKS)), 0);
    assert_int_equal(rows_in(scope, gw_table(scope, "t", NULL)), 0);
    leave_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    const struct CMUnitTest tests[] = {
        job_test(a_death_at_any_step_leaves_the_last_checkpoint_or_the_new_one),
        job_test(a_disk_that_fills_at_any_step_fails_only_the_save),
        job_test(updates_wait_for_a_stalled_save_only_so_long),
        job_test(an_update_that_fits_the_allowance_does_not_wait),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
