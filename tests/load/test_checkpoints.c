/* Checkpoints of 2 GiB on two stock servers, beside a plain synced write and a cold read. */
#include "base/value.h"
#include "tests/support/footprint.h"
#include "tests/support/parameters.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum { MIB = 1 << 20, TOTAL_MIB = 2048, TRIES = 3, SERVERS = 2 };
enum { MATRICES = 16, WIDTH = 64, ROWS = 4130000, BATCH = 4096 }; /* with Adagrad, each 2 GiB */

static void forget_cached_files(void)
{
    assert_int_equal(
        run("find . -type f -size +1M -exec dd if={} iflag=nocache count=0 status=none ';'"), 0);
}

static double plain_ms(bool writes)
{
    static char block[MIB];
    memset(block, 1, sizeof block);
    gw_time start = gw_now();
    int file = open("plain", O_CLOEXEC | (writes ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY), 0600);
    for (int i = 0; i < TOTAL_MIB; i++)
        assert_int_equal(writes ? write(file, block, MIB) : read(file, block, MIB), MIB);
    assert_int_equal(writes ? fsync(file) : 0, 0);
    close(file);
    return milliseconds_since(start);
}

static const char *name_of(gw_scope *scope, int matrix)
{
    return gw_scope_print(scope, "w%d", matrix);
}

static void fill(gw_scope *parent, bool is_table, gw_consistency mode)
{
    gw_optimizer *adagrad = gw_optimizer_create(parent, &GW_ADAGRAD());
    gw_value *table = is_table
                          ? gw_table(parent, "w0",
                                     &GW_TABLE_OPTIONS(.width = WIDTH, .spread = 1,
                                                       .optimizer = adagrad, .consistency = mode))
                          : NULL;
    gw_value *init = noise(parent, 1, GW_F32,
                           GW_SHAPE((int64_t)TOTAL_MIB / MATRICES / 2 * MIB / 4 / WIDTH, WIDTH));
    for (int i = 0; i < (is_table ? ROWS / 10000 : MATRICES); i++) {
        gw_scope *scope = gw_scope_nest(parent, NULL);
        if (is_table)
            gw_lookup(scope, table, ids_from(scope, i * INT64_C(10000), 10000), NULL);
        else
            gw_parameter(
                scope, name_of(scope, i),
                &GW_PARAMETER_OPTIONS(.init = init, .optimizer = adagrad, .consistency = mode));
        assert_ok(gw_scope_end(scope));
    }
}

static void empty(gw_scope *scope)
{
    gw_args all = gw_items(scope, gw_list_parameters(scope));
    for (size_t i = 0; i < all.count; i += 2)
        gw_delete_parameter(scope, gw_string_arg(scope, all, i));
}

static void compare_with_plain_files(bool is_table)
{
    require_memory_mib(3.0 * TOTAL_MIB);
    gw_scope *scope = enter_job_with_servers(SERVERS);
    fill(scope, is_table, GW_ASYNCHRONOUS);
    double writing = 0, reading = 0, saving = 0, restoring = 0;
    for (int i = 0; i < TRIES; i++) {
        assert_int_equal(run("rm -rf plain saved && sync"), 0);
        writing += plain_ms(true);
        forget_cached_files();
        gw_time start = gw_now();
        gw_save_checkpoint(scope, "saved", NULL);
        saving += milliseconds_since(start);
        empty(scope);
        forget_cached_files();
        reading += plain_ms(false);
        forget_cached_files();
        start = gw_now();
        gw_restore_checkpoint(scope, "saved");
        restoring += milliseconds_since(start);
    }
    assert_near(gw_as_float(scope, gw_get(scope, gw_inspect_checkpoint(scope, "saved"), "bytes")) /
                    MIB,
                TOTAL_MIB, 8);
    double share = (writing + reading) / (saving + restoring);
    print_message(
        "write %.0f ms, save %.0f ms (%.2f); read %.0f ms, restore %.0f ms (%.2f); together %.2f\n",
        writing / TRIES, saving / TRIES, writing / saving, reading / TRIES, restoring / TRIES,
        reading / restoring, share);
    leave_job();
    assert_true(share >= 0.7);
}

static void dense_parameters_keep_up_with_the_disk(void **state)
{
    (void)state;
    compare_with_plain_files(false);
}

static void a_table_keeps_up_with_the_disk(void **state)
{
    (void)state;
    compare_with_plain_files(true);
}

typedef struct trainer {
    gw_node *node;
    atomic_bool stops;
    _Atomic double longest_ms;
    gw_status status;
} trainer;

static void *train(void *data)
{
    trainer *self = data;
    for (uint64_t i = 0; !self->stops && self->status == GW_OK; i++) {
        gw_scope *step = gw_scope_begin(self->node, NULL);
        gw_value *table = gw_table(step, "w0", NULL);
        gw_value *ids = gw_randint(step, gw_generator_create(step, i), GW_SHAPE(BATCH), 0, ROWS);
        gw_time start = gw_now();
        gw_push(step, table, gw_keyed(step, ids, gw_lookup(step, table, ids, NULL)));
        self->longest_ms = fmax(self->longest_ms, milliseconds_since(start));
        self->status = gw_scope_end(step);
    }
    return NULL;
}

static void save_under_training(gw_consistency mode)
{
    require_memory_mib(3.0 * TOTAL_MIB);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    pid_t server = add_server(scope, "server0", "")->process;
    add_server(scope, "server1", "");
    fill(scope, true, mode);
    trainer busy = {.node = joined(&GW_NODE_OPTIONS(.join = gw_node_address(scope->node)))};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, train, &busy), 0);
    sleep_ms(1000);
    double usual = atomic_exchange(&busy.longest_ms, 0);
    double before = resident_mib(server);
    gw_time start = gw_now();
    gw_save_checkpoint(scope, "saved", &GW_SAVE_OPTIONS(.keep = 1));
    double taken = milliseconds_since(start);
    busy.stops = true;
    pthread_join(thread, NULL);
    double growth = peak_resident_mib(server) / before - 1;
    print_message("the save took %.0f ms and %.0f%% more memory; the longest step took %.0f ms, "
                  "and before it %.0f ms\n",
                  taken, 100 * growth, busy.longest_ms, usual);
    assert_ok(busy.status);
    assert_ok(gw_node_close(busy.node));
    leave_job();
    assert_true(growth <= 0.25);
    assert_true(mode == GW_SYNCHRONOUS || busy.longest_ms < taken / 4);
}

static void asynchronous_training_hardly_pauses(void **state)
{
    (void)state;
    save_under_training(GW_ASYNCHRONOUS);
}

static void synchronous_training_costs_at_most_a_quarter_more_memory(void **state)
{
    (void)state;
    save_under_training(GW_SYNCHRONOUS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(dense_parameters_keep_up_with_the_disk),
        job_test(a_table_keeps_up_with_the_disk),
        job_test(asynchronous_training_hardly_pauses),
        job_test(synchronous_training_costs_at_most_a_quarter_more_memory),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
