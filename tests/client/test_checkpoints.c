#include "client/checkpoint/files.h"
#include "client/checkpoint/series.h"
#include "tests/support/checkpoints.h"
#include "tests/support/functions.h"

#include <pthread.h>

enum { HALF = 50 / THINNING };

static void a_restart_on_other_servers_leaves_no_trace(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(2);
    zoo model = open_zoo(scope, NULL, true);
    train_zoo(scope, &model, 0, HALF, 0);
    gw_optimizer_set(scope, model.all, "learning_rate", 0.02);
    gw_save_checkpoint(scope, "alone", NULL);
    train_zoo(scope, &model, HALF, 2 * (int64_t)HALF, 0);
    gw_value *expected = measure_zoo(scope, &model);
    leave_job();
    for (int servers = 1; servers <= 3; servers += 2) {
        scope = enter_job_with_servers(servers);
        gw_restore_checkpoint(scope, "alone");
        model = open_zoo(scope, NULL, true);
        train_zoo(scope, &model, HALF, 2 * (int64_t)HALF, 0);
        gw_value *resumed = measure_zoo(scope, &model);
        assert_same(scope, resumed, expected);
        gw_release(resumed);
        leave_job();
    }
    gw_release(expected);
}

/* (first, end) */
FUNCTION(train)
{
    zoo model = open_zoo(scope, WORDS(scope, "tester", "second"), true);
    train_zoo(scope, &model, gw_int_arg(scope, args, 0, 0, 1000),
              gw_int_arg(scope, args, 1, 0, 1000), 1);
    return NULL;
}

static void offer(gw_node *node)
{
    gw_register(node, "train", train, NULL);
}

/* With `saves`, right after this member's last step, which the other may not have reached. */
static void train_both(gw_scope *scope, const zoo *model, int64_t first, bool saves)
{
    gw_future *other = gw_call_async(scope, "second", "train",
                                     GW_ARGS(gw_int(scope, first), gw_int(scope, first + HALF)));
    train_zoo(scope, model, first, first + HALF, 0);
    if (saves)
        gw_save_checkpoint(scope, "together", NULL);
    gw_wait(scope, other);
}

/* Five servers cut a table into other shards than two do. */
static void synchronous_members_resume_bit_for_bit(void **state)
{
    (void)state;
    gw_value *results[2];
    for (int resumes = 0; resumes < 2; resumes++) {
        gw_scope *scope = enter_job_with_servers(resumes ? 5 : 2);
        if (resumes)
            gw_restore_checkpoint(scope, "together");
        add_twin(scope, gw_node_address(scope->node), "second");
        zoo model = open_zoo(scope, WORDS(scope, "tester", "second"), true);
        if (!resumes)
            train_both(scope, &model, 0, true);
        train_both(scope, &model, HALF, false);
        results[resumes] = measure_zoo(scope, &model);
        assert_same(scope, results[resumes], results[0]);
        leave_job();
    }
    gw_release(results[0]);
    gw_release(results[1]);
}

enum { ROWS = 20000, WIDTH = 128, DENSE = 3 << 20, SAVES = 4 };

typedef struct trainer {
    gw_node *node;
    gw_value *first, *table, *last;
    atomic_bool stops;
    atomic_long steps;
    gw_status status;
} trainer;

/* By hand, so that nothing tells the servers that the three step together. */
static void *push_ones(void *data)
{
    trainer *self = data;
    for (; !self->stops && self->status == GW_OK; self->steps++) {
        gw_scope *step = gw_scope_begin(self->node, NULL);
        gw_push(step, self->first, gw_full(step, GW_F32, GW_SHAPE(DENSE), -1));
        push_rows(step, self->table, ids_from(step, 0, ROWS), WIDTH, -1);
        gw_push(step, self->last, VECTOR(step, -1));
        self->status = gw_scope_end(step);
    }
    return NULL;
}

/* Adagrad's sum of squares counts the steps that each weight has had, and so says what it must be.
 * Gives the least and the greatest count. */
static void check_each_weight(gw_scope *parent, const char *folder, float *least, float *greatest)
{
    gw_manifest manifest = gw_series_open(parent, folder);
    const gw_file_contents *contents = gw_contents_by_file(parent, &manifest);
    static double after[100000];
    for (size_t steps = 1; steps < GW_COUNT_OF(after); steps++)
        after[steps] = after[steps - 1] + 1 / sqrt((double)steps);
    for (size_t i = 0; i < manifest.file_count; i++) {
        gw_scope *scope = gw_scope_nest(parent, NULL);
        gw_opened_file file = gw_saved_file_open(scope, manifest.folder, &manifest.files[i]);
        for (const gw_filed_piece *each = contents[i].items;
             each < contents[i].items + contents[i].count; each++) {
            const gw_terms *terms = manifest.parameters[each->parameter].terms;
            gw_value *piece = gw_saved_piece_read(scope, &file, terms, each->piece);
            gw_value *weights = gw_cast(scope, gw_get(scope, piece, "weights"), GW_F32);
            gw_value *squares = gw_cast(
                scope, gw_get(scope, piece, gw_is_table(terms) ? "state" : "squares"), GW_F32);
            const float *weight = gw_tensor_data(scope, weights, GW_F32);
            const float *steps = gw_tensor_data(scope, squares, GW_F32);
            assert_ok(gw_scope_status(scope));
            for (size_t k = 0; k < ((gw_tensor *)weights)->count; k += 61) {
                assert_near(weight[k], after[(size_t)steps[k]], 1e-4 * (1 + weight[k]));
                *least = fminf(*least, steps[k]);
                *greatest = fmaxf(*greatest, steps[k]);
            }
        }
        assert_ok(gw_scope_end(scope));
    }
}

static void save_under_training(gw_consistency mode)
{
    gw_scope *scope = enter_job_with_servers(2);
    static trainer busy;
    busy = (trainer){.node = joined(&GW_NODE_OPTIONS(.join = gw_node_address(scope->node)))};
    gw_scope *own = gw_scope_begin(busy.node, NULL);
    gw_optimizer *adagrad = gw_optimizer_create(own, &GW_ADAGRAD(.learning_rate = 1));
    gw_parameter_options dense =
        GW_PARAMETER_OPTIONS(.init = gw_zeros(own, GW_F32, GW_SHAPE(DENSE)), .optimizer = adagrad,
                             .consistency = mode);
    busy.first = gw_parameter(own, "first", &dense);
    dense.init = VECTOR(own, 0);
    busy.last = gw_parameter(own, "last", &dense);
    busy.table = gw_table(
        own, "table", &GW_TABLE_OPTIONS(.width = WIDTH, .optimizer = adagrad, .consistency = mode));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, push_ones, &busy), 0);
    const char *folders[SAVES];
    long steps_before[SAVES];
    for (int i = 0; i < SAVES; i++) {
        long last = busy.steps;
        assert_eventually((steps_before[i] = busy.steps) > last);
        sleep_ms(3 * (int64_t)i);
        folders[i] = gw_as_string(scope, gw_save_checkpoint(scope, "busy", NULL));
    }
    busy.stops = true;
    pthread_join(thread, NULL);
    assert_ok(busy.status);
    assert_ok(gw_scope_end(own));
    assert_ok(gw_node_close(busy.node));
    assert_ok(gw_scope_status(scope));
    for (int i = 0; i < SAVES; i++) {
        float least = INFINITY, greatest = 0;
        check_each_weight(scope, folders[i], &least, &greatest);
        assert_true(least >= (float)steps_before[i] - 1);
        assert_true(mode != GW_SYNCHRONOUS || least == greatest);
    }
    leave_job();
}

static void under_training_each_rows_values_and_state_are_of_one_instant(void **state)
{
    (void)state;
    save_under_training(GW_ASYNCHRONOUS);
}

static void under_synchronous_training_everything_is_of_one_round(void **state)
{
    (void)state;
    save_under_training(GW_SYNCHRONOUS);
}

static void a_parameter_with_a_pace_of_its_own_is_saved_at_its_own_round(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(2);
    gw_parameter_options options =
        GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0), .optimizer = sgd(scope, 1),
                             .consistency = GW_SYNCHRONOUS);
    gw_value *slow = gw_parameter(scope, "slow", &options);
    gw_value *quick = gw_parameter(scope, "quick", &options);
    for (int i = 0; i < 3; i++)
        gw_push(scope, i ? quick : slow, VECTOR(scope, -1));
    gw_save_checkpoint(scope, "paces", NULL);
    assert_same(scope, gw_push_pull(scope, quick, VECTOR(scope, -1)), VECTOR(scope, 3));
    gw_delete_parameter(scope, "slow");
    gw_delete_parameter(scope, "quick");
    gw_restore_checkpoint(scope, "paces");
    assert_same(scope, gw_fetch(scope, gw_parameter(scope, "slow", NULL)), VECTOR(scope, 1));
    assert_same(scope, gw_fetch(scope, gw_parameter(scope, "quick", NULL)), VECTOR(scope, 2));
    leave_job();
}

static void a_round_that_never_ends_fails_the_save_and_not_the_job(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(1);
    add_twin(scope, gw_node_address(scope->node), "second");
    gw_value *w =
        gw_parameter(scope, "w",
                     &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0), .optimizer = sgd(scope, 1),
                                           .consistency = GW_SYNCHRONOUS,
                                           .members = WORDS(scope, "tester", "second")));
    gw_push(scope, w, VECTOR(scope, -1));
    assert_fails(GW_ERR_TIMEOUT, "'w' is still waiting for a member",
                 gw_save_checkpoint(trial, "stuck", &GW_SAVE_OPTIONS(.longest_pause_ms = 0)));
    assert_int_equal(run("test -z \"$(ls stuck)\""), 0);
    leave_job();
}

static void a_save_has_the_pushes_that_nobody_waited_for(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(2);
    gw_value *ones = gw_ones(scope, GW_F32, GW_SHAPE(DENSE));
    gw_value *w =
        gw_parameter(scope, "w", &GW_PARAMETER_OPTIONS(.init = ones, .optimizer = sgd(scope, 1)));
    for (int i = 0; i < 3; i++)
        gw_push_async(scope, w, ones);
    gw_save_checkpoint(scope, "hasty", NULL);
    gw_delete_parameter(scope, "w");
    gw_restore_checkpoint(scope, "hasty");
    assert_same(scope, gw_fetch(scope, gw_parameter(scope, "w", NULL)),
                gw_mul(scope, ones, gw_int(scope, -2)));
    leave_job();
}

static void metadata_of_any_kind_comes_back_as_it_was(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(1);
    assert_int_equal(gw_kind_of(gw_metadata(scope)), GW_NIL);
    gw_value *tensor = gw_transpose(scope, noise(scope, 1, GW_BF16, GW_SHAPE(2, 3)), 0, 1);
    gw_value *odd_keys =
        gw_map(scope, GW_ARGS(gw_string(scope, "$bytes"), gw_float(scope, -INFINITY)));
    gw_set_metadata(scope, gw_list(scope, GW_ARGS(tensor, odd_keys, gw_int(scope, INT64_MIN),
                                                  gw_float(scope, 3), gw_bytes(scope, "\0\xff", 2),
                                                  gw_string(scope, "\"crc32\": \"é\n"))));
    gw_save_checkpoint(scope, "notes", NULL);
    assert_fails(GW_ERR_INVALID, "a reference cannot be stored",
                 gw_set_metadata(trial, gw_share(trial, tensor)));
    gw_set_metadata(scope, gw_nil(scope));
    gw_restore_checkpoint(scope, "notes");
    gw_args back = gw_items(scope, gw_metadata(scope));
    size_t length;
    assert_int_equal(back.count, 6);
    assert_same(scope, back.items[0], tensor);
    assert_true(gw_as_float(scope, gw_get(scope, back.items[1], "$bytes")) == -INFINITY);
    assert_true(gw_as_int(scope, back.items[2]) == INT64_MIN);
    assert_int_equal(gw_kind_of(back.items[3]), GW_FLOAT);
    assert_memory_equal(gw_as_bytes(scope, back.items[4], &length), "\0\xff", 2);
    assert_string_equal(gw_as_string(scope, back.items[5]), "\"crc32\": \"é\n");
    leave_job();
}

static void only_the_latest_stay_and_users_files_are_left_alone(void **state)
{
    (void)state;
    gw_scope *scope = enter_job_with_servers(1);
    gw_value *w = gw_parameter(
        scope, "w", &GW_PARAMETER_OPTIONS(.init = VECTOR(scope, 0), .optimizer = sgd(scope, 1)));
    for (int i = 1; i <= 5; i++) {
        gw_push(scope, w, VECTOR(scope, -1));
        gw_save_checkpoint(scope, "deep/er/", &GW_SAVE_OPTIONS(.keep = i < 4 ? 0 : 2));
        assert_int_equal(run("touch deep/er/checkpoint-000001/notes deep/er/checkpoint-best"), 0);
    }
    assert_int_equal(run("cd deep/er && echo * checkpoint-000001/*"), 0);
    assert_string_equal(last_output(), "checkpoint-000001 checkpoint-000004 checkpoint-000005 "
                                       "checkpoint-best latest checkpoint-000001/notes\n");
    assert_fails(GW_ERR_EXISTS, "the job has a parameter 'w' already",
                 gw_restore_checkpoint(trial, "deep/er"));
    gw_delete_parameter(scope, "w");
    gw_restore_checkpoint(scope, "deep/er/checkpoint-000004");
    assert_same(scope, gw_fetch(scope, gw_parameter(scope, "w", NULL)), VECTOR(scope, 4));
    assert_fails(GW_ERR_INVALID, "can only be read",
                 gw_save_checkpoint(trial, "https://127.0.0.1/x", NULL));
    assert_fails(GW_ERR_IO, "Not a directory", gw_save_checkpoint(trial, "deep/er/latest", NULL));
    assert_fails(GW_ERR_INVALID, "no path", gw_save_checkpoint(trial, NULL, NULL));
    assert_fails(GW_ERR_INVALID, "no path", gw_restore_checkpoint(trial, NULL));
    leave_job();
}

/* With WRITE_FIXTURE=FOLDER this makes the one for a new format. Those that exist must never
 * change. */
static void a_checkpoint_of_format_1_still_opens_whole(void **state)
{
    (void)state;
    gw_value *results[2];
    for (int restores = 0; restores < 2; restores++) {
        gw_scope *scope = enter_job_with_servers(2 - restores);
        if (restores)
            gw_restore_checkpoint(scope, SOURCE_DIR "/tests/fixtures/checkpoint-format-1");
        zoo model = open_zoo(scope, NULL, false);
        if (!restores) {
            train_zoo(scope, &model, 0, 20, 0);
            gw_set_metadata(scope, gw_int(scope, 20));
        }
        if (!restores && getenv("WRITE_FIXTURE"))
            gw_save_checkpoint(scope, getenv("WRITE_FIXTURE"), NULL);
        train_zoo(scope, &model, gw_as_int(scope, gw_metadata(scope)), 30, 0);
        results[restores] = measure_zoo(scope, &model);
        assert_close(scope, results[restores], results[0], 1e-6);
        leave_job();
    }
    gw_release(results[0]);
    gw_release(results[1]);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return serve_as_twin(argv[1], offer);
    const struct CMUnitTest tests[] = {
        job_test(a_restart_on_other_servers_leaves_no_trace),
        job_test(synchronous_members_resume_bit_for_bit),
        job_test(under_training_each_rows_values_and_state_are_of_one_instant),
        job_test(under_synchronous_training_everything_is_of_one_round),
        job_test(a_parameter_with_a_pace_of_its_own_is_saved_at_its_own_round),
        job_test(a_round_that_never_ends_fails_the_save_and_not_the_job),
        job_test(a_save_has_the_pushes_that_nobody_waited_for),
        job_test(metadata_of_any_kind_comes_back_as_it_was),
        job_test(only_the_latest_stay_and_users_files_are_left_alone),
        job_test(a_checkpoint_of_format_1_still_opens_whole),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
