/* Fails allocations of saving, restoring, importing, exporting, tracing and measuring, on a node
 * that is its own server. There are thousands, so it takes some of them; with EVERY_ALLOCATION=1 it
 * takes all. */
#include "client/monitor/metrics.h"
#include "io/trace/journal.h"
#include "tests/memory/shortage.h"
#include "tests/support/checkpoints.h"

enum { STRIDE_DIVISOR = 20 }; /* the stride grows with the count */

static shortage plan;

static gw_status attempt(gw_node *node, void (*work)(gw_scope *), long nth, bool *has_struck)
{
    gw_scope *scope = gw_scope_begin(node, &GW_SCOPE_OPTIONS(.timeout_ms = 30000));
    shortage_begin(&plan, nth, 0);
    work(scope);
    *has_struck = shortage_end(&plan);
    gw_status status = gw_scope_end(scope);
    if (status != GW_OK && !(*has_struck && status == GW_ERR_NO_MEMORY))
        fail_msg("when allocation %ld failed: %s", nth, gw_last_error());
    return status;
}

/* `reset` may be NULL. */
static void sweep(gw_scope *scope, void (*work)(gw_scope *), void (*reset)(gw_scope *, bool worked))
{
    long failures = 0;
    bool has_struck = true;
    for (long nth = 1; has_struck;
         nth += getenv("EVERY_ALLOCATION") ? 1 : 1 + nth / STRIDE_DIVISOR) {
        bool worked = attempt(scope->node, work, nth, &has_struck) == GW_OK;
        failures += !worked;
        gw_scope *between = gw_scope_nest(scope, NULL);
        if (reset)
            reset(between, worked);
        assert_ok(gw_scope_end(between));
    }
    assert_true(failures > 10);
}

static void save(gw_scope *scope)
{
    gw_save_checkpoint(scope, "saved", &GW_SAVE_OPTIONS(.keep = 1));
}

static void inspect(gw_scope *scope, bool worked)
{
    (void)worked;
    assert_int_equal(
        gw_items(scope, gw_get(scope, gw_inspect_checkpoint(scope, "saved"), "parameters")).count,
        4);
}

static void restore(gw_scope *scope)
{
    gw_restore_checkpoint(scope, "saved");
}

static void delete_all(gw_scope *scope, bool worked)
{
    gw_args all = gw_items(scope, gw_list_parameters(scope));
    assert_true(!worked || all.count);
    for (size_t i = 0; i < all.count; i += 2)
        gw_delete_parameter(scope, gw_as_string(scope, all.items[i]));
    assert_eventually(counter(scope, "tester", "parameter_bytes") == 0);
}

static void merge(gw_scope *scope)
{
    gw_export_checkpoint(scope, "saved", "merged.safetensors.gz");
}

static void export_and_import(gw_scope *scope)
{
    gw_import(scope, "t", "merged.safetensors.gz", NULL);
    gw_export(scope, "t", "t.vec", NULL);
    gw_import(scope, "t", "t.vec", &GW_FILE_OPTIONS(.vocabulary = gw_read_words(scope, "t.vec")));
}

static void trace(gw_scope *scope)
{
    gw_scope *traced = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true));
    gw_trace(traced, "trace.json", &GW_TRACE_OPTIONS(.details = true));
    gw_backward(traced, gw_call(traced, "tester", "gw.sum", GW_ARGS(LEAF(traced, 1))));
    gw_scope_return(traced, scope, NULL);
    gw_trace_load(scope, "trace.json", &(gw_trace_state){0});
}

static void measure(gw_scope *scope)
{
    gw_metrics_as_text(scope, gw_metrics_of(scope, gw_take_survey(scope, true)));
}

static void each_gives_its_result_or_says_that_memory_was_short(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS(.role = GW_ROLE_SERVER));
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD());
    gw_parameter(scope, "w",
                 &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 1), .optimizer = adagrad,
                                       .consistency = GW_SYNCHRONOUS));
    gw_value *table = gw_table(
        scope, "t", &GW_TABLE_OPTIONS(.width = 2, .string_keys = true, .optimizer = adagrad));
    push_rows(scope, table, WORDS(scope, "a", "b"), 2, 1);
    save(scope);
    sweep(scope, save, inspect);
    sweep(scope, merge, NULL);
    sweep(scope, trace, NULL);
    sweep(scope, measure, NULL);
    delete_all(scope, true);
    sweep(scope, restore, delete_all);
    sweep(scope, export_and_import, delete_all);
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(each_gives_its_result_or_says_that_memory_was_short)};
    shortage_obey(&plan);
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
