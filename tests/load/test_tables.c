/* A table of 20 million rows on a stock server. */
#include "tests/support/footprint.h"
#include "tests/support/parameters.h"

#include <sched.h>

enum { WIDTH = 16, BATCH = 4000, FEW = 2000000, MANY = 20000000, TIMED_STEPS = 301 };

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, ascending);
    return numbers[count / 2];
}

/* Gives the milliseconds of the slowest lookup. */
static double fill(gw_scope *scope, gw_value *table, int64_t rows)
{
    double slowest = 0;
    for (int64_t first = 0; first < rows; first += BATCH) {
        gw_scope *step = gw_scope_nest(scope, NULL);
        gw_value *ids = ids_from(step, first, BATCH);
        gw_time start = gw_now();
        gw_lookup(step, table, ids, NULL);
        slowest = fmax(slowest, milliseconds_since(start));
        assert_ok(gw_scope_end(step));
    }
    return slowest;
}

static double nanoseconds_a_row(gw_scope *scope, gw_value *table, gw_generator *random,
                                int64_t rows)
{
    gw_scope *step = gw_scope_nest(scope, NULL);
    gw_value *ids = gw_randint(step, random, GW_SHAPE(BATCH), 0, rows);
    gw_time start = gw_now();
    gw_push(step, table, gw_keyed(step, ids, gw_lookup(step, table, ids, NULL)));
    double taken = milliseconds_since(start);
    assert_ok(gw_scope_end(step));
    return taken * 1e6 / BATCH;
}

static void a_large_table_is_lean_grows_smoothly_and_stays_quick(void **state)
{
    (void)state;
    require_memory_mib(5000);
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    pid_t server = add_server(scope, "server0", "")->process;
    gw_table_options options =
        GW_TABLE_OPTIONS(.width = WIDTH, .spread = 1,
                         .optimizer = gw_optimizer_create(scope, &GW_ADAGRAD()));
    gw_value *small = gw_table(scope, "small", &options);
    gw_value *large = gw_table(scope, "large", &options);
    fill(scope, small, FEW);
    double before = private_mib(server);
    double slowest = fill(scope, large, MANY);
    double overhead = (private_mib(server) - before) * 0x1p20 / MANY - 2 * WIDTH * sizeof(float);
    assert_int_equal(rows_in(scope, large), MANY);

    gw_generator *random = gw_generator_create(scope, 1);
    double of_few[TIMED_STEPS], of_many[TIMED_STEPS];
    for (int i = 0; i < TIMED_STEPS; i++) {
        of_few[i] = nanoseconds_a_row(scope, small, random, FEW);
        of_many[i] = nanoseconds_a_row(scope, large, random, MANY);
    }
    double few = median(of_few, TIMED_STEPS), many = median(of_many, TIMED_STEPS);
    print_message("%.1f bytes beside a row; the slowest lookup in growing took %.1f ms; a row's "
                  "lookup and push take %.0f ns among 2 million and %.0f ns among 20 million\n",
                  overhead, slowest, few, many);
    assert_true(overhead > 0 && overhead <= 32);
    assert_true(slowest <= 50);
    assert_true(many <= 2 * few);
    leave_job();
}

/* Drawing normal first values is nearly all of such a lookup, and the caller only waits. */
static double milliseconds_to_draw(gw_scope *scope, gw_value *table)
{
    gw_scope *step = gw_scope_nest(scope, NULL);
    gw_time start = gw_now();
    peek(step, table, ids_from(step, 0, BATCH));
    assert_ok(gw_scope_end(step));
    return milliseconds_since(start);
}

static void one_request_has_several_cores(void **state)
{
    (void)state;
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2) {
        print_message("skipped: there is only one core\n");
        skip();
    }
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    const char *names[] = {"narrow", "wide"};
    gw_value *tables[2];
    double times[2][21];
    setenv("GRADWIRE_THREADS", "1", true);
    for (int i = 0; i < 2; i++) {
        add_server(scope, names[i], "");
        unsetenv("GRADWIRE_THREADS");
        tables[i] = gw_table(
            scope, names[i],
            &GW_TABLE_OPTIONS(.width = 512, .normal = true, .spread = 1, .server = names[i]));
    }
    for (size_t i = 0; i < 2 * GW_COUNT_OF(*times); i++)
        times[i % 2][i / 2] = milliseconds_to_draw(scope, tables[i % 2]);
    double gain = median(times[0], GW_COUNT_OF(*times)) / median(times[1], GW_COUNT_OF(*times));
    print_message("%d cores serve a lookup %.2f times as fast as one\n", CPU_COUNT(&cores), gain);
    assert_true(gain >= 1.3);
    leave_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(a_large_table_is_lean_grows_smoothly_and_stays_quick),
        job_test(one_request_has_several_cores),
    };
    enter_sandbox();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
