#include "cli/bench/parameters.h"

#include <math.h>

enum { ROWS = 1000000, WIDTH = 64, IDS = 4096, BATCHES = 64, DENSE = 25000000 };

static const double rate = 0.01;

/* The id of rank k has a probability in proportion to 1 / k, and the ranks are shuffled. */
static gw_value *draw_batches(gw_scope *scope, gw_generator *random)
{
    gw_value *ranks = gw_arange(scope, GW_F64, 1, ROWS + 1, 1);
    const double *up_to =
        gw_tensor_data(scope, gw_cumsum(scope, gw_div(scope, gw_int(scope, 1), ranks), 0), GW_F64);
    gw_value *draws = gw_rand(scope, random, GW_F64, GW_SHAPE(BATCHES * IDS));
    const double *draw = gw_tensor_data(scope, draws, GW_F64);
    const int64_t *id = gw_tensor_data(scope, gw_randperm(scope, random, ROWS), GW_I64);
    gw_value *batches[BATCHES] = {0};
    for (int batch = 0; id && batch < BATCHES; batch++) {
        int64_t ids[IDS];
        for (int i = 0; i < IDS; i++, draw++) {
            int low = 0;
            for (int high = ROWS - 1; low < high;) {
                int middle = (low + high) / 2;
                if (up_to[middle] < *draw * up_to[ROWS - 1])
                    low = middle + 1;
                else
                    high = middle;
            }
            ids[i] = id[low];
        }
        batches[batch] = gw_tensor_from(scope, GW_I64, GW_SHAPE(IDS), ids);
    }
    return gw_list(scope, (gw_args){BATCHES, batches});
}

void gw_prepare_table(gw_scope *scope, gw_bench *bench)
{
    enum { AT_ONCE = 10000 };
    gw_generator *random = gw_generator_create(scope, 1);
    bench->batches = draw_batches(scope, random);
    bench->input = gw_randn(scope, random, GW_F32, GW_SHAPE(IDS, WIDTH));
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = rate));
    bench->parameter =
        gw_table(scope, gw_bench_name(scope, bench, "table").text,
                 &GW_TABLE_OPTIONS(.width = WIDTH, .spread = 1, .optimizer = adagrad));
    for (int first = 0; first < ROWS; first += AT_ONCE) {
        gw_scope *filling = gw_scope_nest(scope, NULL);
        gw_lookup(filling, bench->parameter, gw_arange(filling, GW_I64, first, first + AT_ONCE, 1),
                  NULL);
        gw_scope_return(filling, scope, NULL);
    }
}

static gw_value *batch_now(gw_scope *scope, const gw_bench *bench)
{
    return gw_arg(scope, gw_items(scope, bench->batches), (size_t)(bench->steps % BATCHES));
}

gw_value *gw_step_table(gw_scope *scope, gw_bench *bench)
{
    gw_value *ids = batch_now(scope, bench);
    gw_value *rows = gw_lookup(scope, bench->parameter, ids, NULL);
    gw_push(scope, bench->parameter, gw_keyed(scope, ids, bench->input));
    return rows;
}

/* One of the rows has moved against its summed gradient, and by no more than Adagrad's rate. */
bool gw_is_table_step_right(gw_scope *scope, gw_bench *bench, gw_value *rows)
{
    gw_value *ids = batch_now(scope, bench);
    int64_t at = bench->steps++ % IDS;
    gw_value *probe = gw_lookup(scope, bench->parameter, gw_select(scope, ids, 0, at), NULL);
    const int64_t *id = gw_tensor_data(scope, ids, GW_I64);
    const float *gradients = gw_tensor_data(scope, bench->input, GW_F32);
    const float *before = gw_tensor_data(scope, rows, GW_F32);
    const float *after = gw_tensor_data(scope, probe, GW_F32);
    if (!after)
        return false;
    double descent = 0;
    double longest = 0;
    for (int i = 0; i < IDS; i++) {
        for (int k = 0; id[i] == id[at] && k < WIDTH; k++) {
            double change = after[k] - before[at * WIDTH + k];
            descent -= change * gradients[i * WIDTH + k];
            longest = fmax(longest, fabs(change));
        }
    }
    return descent > 0 && longest < 1.01 * rate;
}

void gw_prepare_dense(gw_scope *scope, gw_bench *bench)
{
    bench->input = gw_uniform(scope, gw_generator_create(scope, 1), GW_F32, GW_SHAPE(DENSE), 1, 2);
    gw_optimizer *sgd = gw_optimizer_create(scope, &GW_SGD(.learning_rate = rate));
    gw_scope *creating = gw_scope_nest(scope, NULL);
    gw_value *zeros = gw_zeros(creating, GW_F32, GW_SHAPE(DENSE));
    bench->parameter =
        gw_scope_return(creating, scope,
                        gw_parameter(creating, gw_bench_name(creating, bench, "dense").text,
                                     &GW_PARAMETER_OPTIONS(.init = zeros, .optimizer = sgd)));
}

gw_value *gw_step_dense(gw_scope *scope, gw_bench *bench)
{
    return gw_push_pull(scope, bench->parameter, bench->input);
}

/* By a sample that has some of every block. */
bool gw_is_dense_step_right(gw_scope *scope, gw_bench *bench, gw_value *weights)
{
    enum { STRIDE = 4099 };
    const float *gradient = gw_tensor_data(scope, bench->input, GW_F32);
    const float *weight = gw_tensor_data(scope, weights, GW_F32);
    double steps = (double)++bench->steps;
    int at = 0;
    while (weight && at < DENSE && fabs(weight[at] / (-rate * gradient[at]) - steps) < 0.5)
        at += STRIDE;
    return at >= DENSE;
}
