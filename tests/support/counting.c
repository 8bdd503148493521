#include "tests/support/counting.h"

#include "tests/support/parameters.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

enum { WORKERS = 2, KEYS = 48, LARGE_ROWS = 140000, LARGE_EVERY = 16, STALENESS = 2 };
enum { SMALL, TABLE, BOUNDED, IN_STEP, TABLE_IN_STEP, LARGE, KINDS };

typedef struct worker {
    gw_node *node;
    int column;
    pthread_t thread;
    _Atomic int64_t acknowledged[KINDS];
    gw_time longest_pause;
    atomic_bool has_failed;
    char failure[1200];
} worker;

static worker workers[WORKERS];
static _Atomic int64_t last_step; /* which all take, so that the synchronous means stay whole */

static bool is_table(int kind)
{
    return kind == TABLE || kind == TABLE_IN_STEP;
}

static bool is_in_step(int kind)
{
    return kind == IN_STEP || kind == TABLE_IN_STEP;
}

static int64_t rows_of(int kind)
{
    return is_table(kind) ? KEYS : kind == LARGE ? LARGE_ROWS : 1;
}

static gw_value *open_counter(gw_scope *scope, int kind)
{
    static const char *const names[] = {"small",   "table",         "bounded",
                                        "in_step", "table_in_step", "large"};
    gw_consistency consistency = is_in_step(kind)  ? GW_SYNCHRONOUS
                                 : kind == BOUNDED ? GW_BOUNDED_STALENESS
                                                   : GW_ASYNCHRONOUS;
    gw_value *members =
        consistency == GW_ASYNCHRONOUS ? NULL : WORDS(scope, "counter0", "counter1");
    gw_optimizer *adding = sgd(scope, is_in_step(kind) ? WORKERS : 1);
    if (is_table(kind))
        return gw_table(scope, names[kind],
                        &GW_TABLE_OPTIONS(.width = WORKERS, .spread = 0, .optimizer = adding,
                                          .consistency = consistency, .members = members));
    return gw_parameter(
        scope, names[kind],
        &GW_PARAMETER_OPTIONS(.init = gw_zeros(scope, GW_F64, GW_SHAPE(rows_of(kind), WORKERS)),
                              .optimizer = adding, .consistency = consistency, .members = members,
                              .staleness = kind == BOUNDED ? STALENESS : 0));
}

static gw_value *negated(gw_scope *scope, gw_value *x)
{
    return gw_mul(scope, x, gw_int(scope, -1));
}

static void note_pause(worker *self, gw_time *since)
{
    gw_time now = gw_now();
    self->longest_pause = now - *since > self->longest_pause ? now - *since : self->longest_pause;
    *since = now;
}

static void check_counts(gw_scope *scope, const worker *self, int kind, gw_value *counts,
                         const int64_t *least)
{
    for (int column = 0; column < WORKERS; column++) {
        gw_value *own = gw_select(scope, counts, 1, column);
        double most = gw_as_float(scope, gw_max(scope, own));
        double fewest = -gw_as_float(scope, gw_max(scope, negated(scope, own)));
        bool is_exact = column == self->column || is_in_step(kind);
        double due = (double)least[is_exact ? self->column : column];
        if (fewest < due || (is_exact && most > due))
            gw_fail(scope, GW_ERR_FAILED,
                    "column %d of counter %d has %.0f to %.0f, and not %s%.0f", column, kind,
                    fewest, most, is_exact ? "" : "at least ", due);
    }
}

static gw_value *read_counts(gw_scope *scope, int kind, gw_value *counter)
{
    return is_table(kind) ? gw_lookup(scope, counter, ids_from(scope, 0, KEYS), NULL)
                          : gw_fetch(scope, counter);
}

/* Every third push brings the counts back itself, and every third goes as two without a wait. */
static void count_once(gw_scope *parent, worker *self, int kind, gw_value *counter, int64_t step)
{
    gw_scope *scope = gw_scope_nest(parent, NULL);
    gw_dtype dtype = is_table(kind) ? GW_F32 : GW_F64;
    gw_value *one =
        negated(scope, gw_select(scope, gw_eye(scope, dtype, WORKERS, WORKERS), 0, self->column));
    gw_value *gradient =
        gw_add(scope, gw_zeros(scope, dtype, GW_SHAPE(rows_of(kind), WORKERS)), one);
    gradient = is_table(kind) ? gw_keyed(scope, ids_from(scope, 0, KEYS), gradient) : gradient;
    int64_t least[WORKERS];
    for (int column = 0; column < WORKERS; column++)
        least[column] = workers[column].acknowledged[kind];
    gw_time since = gw_now();
    gw_future *early = step % 3 == 1 ? gw_push_async(scope, counter, gradient) : NULL;
    gw_value *counts = step % 3 == 2 ? gw_push_pull(scope, counter, gradient) : NULL;
    if (step % 3 != 2)
        gw_push(scope, counter, gradient);
    if (early)
        gw_wait(scope, early);
    note_pause(self, &since);
    if (gw_scope_status(scope) == GW_OK)
        self->acknowledged[kind] += early ? 2 : 1;
    least[self->column] = self->acknowledged[kind];
    counts = counts ? counts : read_counts(scope, kind, counter);
    note_pause(self, &since);
    check_counts(scope, self, kind, counts, least);
    gw_scope_return(scope, parent, NULL);
}

static void *count(void *data)
{
    worker *self = data;
    gw_scope *scope = gw_scope_begin(self->node, NULL);
    gw_value *counters[KINDS];
    for (int kind = 0; kind < KINDS; kind++)
        counters[kind] = open_counter(scope, kind);
    for (int64_t step = 0; step <= last_step && gw_scope_status(scope) == GW_OK; step++) {
        for (int kind = 0; kind < (step % LARGE_EVERY ? LARGE : KINDS); kind++)
            count_once(scope, self, kind, counters[kind], step);
    }
    gw_barrier(scope, WORDS(scope, "counter0", "counter1"));
    for (int kind = 0; kind < KINDS; kind++) {
        const int64_t all[] = {workers[0].acknowledged[kind], workers[1].acknowledged[kind]};
        check_counts(scope, self, kind, read_counts(scope, kind, counters[kind]), all);
    }
    if (gw_scope_end(scope) != GW_OK) {
        snprintf(self->failure, sizeof self->failure, "%s", gw_last_error());
        self->has_failed = true;
    }
    return NULL;
}

void start_counting(const char *join)
{
    memset(workers, 0, sizeof workers);
    last_step = INT64_MAX;
    for (int i = 0; i < WORKERS; i++) {
        workers[i].column = i;
        /* One only dials, and so has to find each new head itself. */
        workers[i].node =
            gw_node_create(&GW_NODE_OPTIONS(.join = join, .name = i ? "counter1" : "counter0",
                                            .listen = i ? "none" : NULL));
        assert_ok(gw_node_join(workers[i].node));
    }
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, count, &workers[i]), 0);
    assert_counting_goes_on();
}

static void assert_no_failure(void)
{
    for (int i = 0; i < WORKERS; i++) {
        if (workers[i].has_failed)
            fail_msg("counter%d: %s", i, workers[i].failure);
    }
}

int64_t steps_counted(void)
{
    assert_no_failure();
    return workers[0].acknowledged[SMALL] + workers[1].acknowledged[SMALL];
}

void assert_counting_goes_on(void)
{
    int64_t before = steps_counted();
    assert_eventually(steps_counted() >= before + 8);
}

/* Three steps have four pushes, and the workers keep within a step of each other. */
static void end_workers(void)
{
    last_step = workers[0].acknowledged[SMALL] * 3 / 4 + 8;
    for (int i = 0; i < WORKERS; i++) {
        if (workers[i].thread)
            pthread_join(workers[i].thread, NULL);
        workers[i].thread = 0;
    }
    for (int i = 0; i < WORKERS; i++) {
        if (workers[i].node)
            gw_node_close(workers[i].node);
        workers[i].node = NULL;
    }
}

counting_result stop_counting(void)
{
    end_workers();
    gw_time longest = workers[workers[1].longest_pause > workers[0].longest_pause].longest_pause;
    return (counting_result){steps_counted(), (double)longest / GW_MILLISECOND};
}

int abandon_counting(void **state)
{
    abandon_job(state);
    end_workers();
    return 0;
}
