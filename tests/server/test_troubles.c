/* Servers that are full, or dead. */
#include "tests/support/parameters.h"
#include "train/directory.h"
#include "train/messages.h"

enum { WIDTH = 64, BATCH = 500 };

/* Gives how many ids, from 0, it took before it refused some. */
static int64_t fill(gw_scope *scope, gw_value *table)
{
    for (int64_t taken = 0;; taken += BATCH) {
        assert_true(taken < 100000);
        gw_scope *batch = gw_scope_nest(scope, NULL);
        push_rows(batch, table, ids_from(batch, taken, BATCH), WIDTH, 1);
        gw_status status = gw_scope_end(batch);
        if (status != GW_OK) {
            assert_error(status, GW_ERR_LIMIT, "the server is full, with no room for a new row");
            return taken;
        }
    }
}

static void a_full_server_refuses_new_rows_and_serves_the_old(void **state)
{
    (void)state;
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    add_server(scope, "small", "--memory-mib 8");
    gw_value *table =
        gw_table(scope, "t", &GW_TABLE_OPTIONS(.width = WIDTH, .optimizer = sgd(scope, 1)));
    int64_t taken = fill(scope, table);
    assert_contains(gw_last_error(), "of which none was applied");
    assert_true((size_t)taken * WIDTH * sizeof(float) > 6 << 20);
    assert_true(counter(scope, "small", "parameter_bytes") <= 8 << 20);

    gw_value *strangers = ids_from(scope, -20000, 20000);
    assert_fails(GW_ERR_LIMIT, "see GRADWIRE_MEMORY_MIB", gw_lookup(trial, table, strangers, NULL));
    assert_fails(GW_ERR_LIMIT, "none was applied",
                 push_rows(trial, table, ids_from(trial, 0, 2 * taken), WIDTH, 1));
    assert_near(gw_as_float(scope, gw_norm(scope, peek(scope, table, strangers), 1)), 0, 0);
    gw_value *old = ids_from(scope, 0, taken);
    push_rows(scope, table, old, WIDTH, 1);
    assert_same(scope, gw_lookup(scope, table, old, NULL),
                gw_full(scope, GW_F32, GW_SHAPE(taken, WIDTH), -2));

    gw_parameter_options dense =
        GW_PARAMETER_OPTIONS(.init = gw_ones(scope, GW_F32, GW_SHAPE(1 << 20)));
    assert_fails(GW_ERR_LIMIT, "no room for its weights", gw_parameter(trial, "w", &dense));
    gw_delete_parameter(scope, "t");
    assert_eventually(counter(scope, "small", "parameter_bytes") == 0);
    gw_parameter(scope, "w", &dense);
    leave_job();
}

static void a_parameter_that_one_server_has_no_room_for_leaves_nothing_on_any(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(1);
    add_server(scope, "small", "--memory-mib 4");
    gw_optimizer *adam = gw_optimizer_create(scope, &GW_ADAM());
    gw_value *init = gw_ones(scope, GW_F32, GW_SHAPE(1 << 20));
    assert_fails(GW_ERR_LIMIT, "the server is full",
                 gw_parameter(trial, "w", &GW_PARAMETER_OPTIONS(.init = init, .optimizer = adam)));
    assert_eventually(counter(scope, "server0", "parameter_bytes") == 0);
    assert_eventually(counter(scope, "small", "parameter_bytes") == 0);
    assert_int_equal(gw_items(scope, gw_list_parameters(scope)).count, 0);
    leave_job();
}

static void a_push_to_a_parameter_that_has_lost_a_server_says_what_is_known(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(1);
    command *victim = add_server(scope, "victim", "");
    gw_value *ones = gw_ones(scope, GW_F32, GW_SHAPE(1 << 19));
    gw_parameter_options options = GW_PARAMETER_OPTIONS(.init = ones, .optimizer = sgd(scope, 1));
    gw_value *w = gw_parameter(scope, "w", &options);
    kill_peer(victim);
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_fetch(trial, w));
    assert_fails(GW_ERR_PEER_LOST, "victim is gone", gw_push(trial, w, ones));
    bool is_said_to_be_some = strstr(gw_last_error(), "of which only some was applied");
    assert_true(is_said_to_be_some || strstr(gw_last_error(), "of which none was applied"));
    assert_int_equal(gw_last_outcome() == GW_OUTCOME_UNKNOWN, is_said_to_be_some);
    gw_value *target = gw_target_of(scope, gw_listing_get(scope, "w").terms);
    gw_value *survivor = CALL(scope, "server0", GW_PARAMETER_MEASURE, target);
    assert_int_equal(gw_as_int(scope, gw_arg(scope, gw_items(scope, survivor), 0)),
                     is_said_to_be_some);

    assert_same(scope, gw_fetch(scope, gw_parameter(scope, "w", &options)), ones);
    assert_int_equal(counter(scope, "server0", "parameter_bytes"), sizeof(float) << 19);
    leave_job();
}

int main(void)
{
    enter_sandbox();
    const struct CMUnitTest tests[] = {
        job_test(a_full_server_refuses_new_rows_and_serves_the_old),
        job_test(a_parameter_that_one_server_has_no_room_for_leaves_nothing_on_any),
        job_test(a_push_to_a_parameter_that_has_lost_a_server_says_what_is_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
