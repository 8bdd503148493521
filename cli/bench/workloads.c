#include "cli/bench/workloads.h"

#include "cli/bench/allreduce.h"
#include "cli/bench/parameters.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BURST = 256, ONES = 1024, BATCH = 64 };

static gw_value *echo(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    return gw_arg(scope, args, 0);
}

static gw_value *ones(gw_scope *scope, gw_args args, void *unused)
{
    (void)args, (void)unused;
    return gw_add(scope, gw_zeros(scope, GW_F32, GW_SHAPE(ONES)), gw_float(scope, 1));
}

/* Two linear layers with a ReLU between them, from a list of their weights and biases. */
static gw_value *two_layers(gw_scope *scope, gw_value *x, gw_value *parameters)
{
    gw_args each = gw_items(scope, parameters);
    for (size_t i = 0; i < 4; i += 2)
        x = gw_linear(scope, i ? gw_relu(scope, x) : x, gw_fetch(scope, gw_arg(scope, each, i)),
                      gw_fetch(scope, gw_arg(scope, each, i + 1)));
    return x;
}

static gw_value *front(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    return gw_relu(scope, two_layers(scope, gw_arg(scope, args, 0), gw_arg(scope, args, 1)));
}

void gw_offer_bench_functions(gw_node *node)
{
    gw_register(node, "bench.echo", echo, NULL);
    gw_register(node, "bench.ones", ones, NULL);
    gw_register(node, "bench.front", front, NULL);
    gw_register(node, GW_BENCH_REDUCE, gw_follow_allreduces, node);
}

gw_own_name gw_bench_name(gw_scope *scope, const gw_bench *bench, const char *ending)
{
    gw_own_name name;
    snprintf(name.text, sizeof name.text, "gradwire bench/%u/%s",
             (unsigned)gw_peer_named(scope, gw_node_name(bench->node))->id, ending);
    return name;
}

void gw_bench_tidy(gw_scope *scope, const gw_bench *bench)
{
    gw_own_name start = gw_bench_name(scope, bench, "");
    gw_args all = gw_items(scope, gw_list_parameters(scope));
    for (size_t i = 0; i < all.count; i += 2) {
        const char *name = gw_as_string(scope, all.items[i]);
        if (strncmp(name, start.text, strlen(start.text)) == 0)
            gw_delete_parameter(scope, name);
    }
}

static gw_value *call(gw_scope *scope, gw_bench *bench)
{
    return gw_call(scope, bench->server, "bench.echo", GW_ARGS(gw_int(scope, 1)));
}

static bool is_one(gw_scope *scope, gw_bench *bench, gw_value *result)
{
    (void)bench;
    return gw_as_int(scope, result) == 1;
}

static gw_value *call_many(gw_scope *scope, gw_bench *bench)
{
    gw_future *calls[BURST];
    for (int i = 0; i < BURST; i++)
        calls[i] = gw_call_async(scope, bench->server, "bench.echo", GW_ARGS(gw_int(scope, i)));
    return gw_wait_all(scope, (gw_futures){BURST, calls});
}

static bool counts_up(gw_scope *scope, gw_bench *bench, gw_value *result)
{
    (void)bench;
    gw_args numbers = gw_items(scope, result);
    size_t right = 0;
    while (right < numbers.count && gw_as_int(scope, numbers.items[right]) == (int64_t)right)
        right++;
    return right == BURST;
}

/* Floats, unless the size is not a whole number of them. */
static void prepare_tensor(gw_scope *scope, gw_bench *bench)
{
    bool is_odd = bench->size % (int64_t)sizeof(float);
    int64_t count = is_odd ? bench->size : bench->size / (int64_t)sizeof(float);
    gw_value *floats =
        gw_uniform(scope, gw_generator_create(scope, 1), GW_F32, GW_SHAPE(count), 0, 255);
    bench->input = is_odd ? gw_cast(scope, floats, GW_U8) : floats;
}

static gw_value *echo_tensor(gw_scope *scope, gw_bench *bench)
{
    return gw_call(scope, bench->server, "bench.echo", GW_ARGS(bench->input));
}

static bool is_a_copy(gw_scope *scope, gw_bench *bench, gw_value *result)
{
    gw_dtype dtype = gw_dtype_of(scope, bench->input);
    const void *sent = gw_tensor_data(scope, bench->input, dtype);
    const void *back = gw_tensor_data(scope, result, dtype);
    return sent && back && gw_size(scope, result, 0) == gw_size(scope, bench->input, 0) &&
           memcmp(sent, back, (size_t)bench->size) == 0;
}

static gw_value *create_and_fetch(gw_scope *scope, gw_bench *bench)
{
    return gw_fetch(scope, gw_remote(scope, bench->server, "bench.ones", GW_NO_ARGS));
}

static bool is_all_ones(gw_scope *scope, gw_bench *bench, gw_value *result)
{
    (void)bench;
    return gw_as_float(scope, gw_sum(scope, result)) == ONES;
}

static gw_value *prepare_layers(gw_scope *scope, gw_bench *bench, const char *keeper,
                                const int64_t widths[3])
{
    gw_generator *random = gw_generator_create(scope, (uint64_t)widths[0]);
    gw_value *parameters[4];
    for (int i = 0; i < 4; i++) {
        char ending[32];
        const int64_t *layer = widths + i / 2;
        double bound = 1 / sqrt((double)layer[0]);
        snprintf(ending, sizeof ending, "%d.%d", (int)widths[0], i);
        gw_value *init =
            gw_uniform(scope, random, GW_F32,
                       i % 2 ? GW_SHAPE(layer[1]) : GW_SHAPE(layer[1], layer[0]), -bound, bound);
        parameters[i] = gw_parameter(
            scope, gw_bench_name(scope, bench, ending).text,
            &GW_PARAMETER_OPTIONS(.init = init, .optimizer = bench->adam, .server = keeper));
    }
    return gw_list(scope, (gw_args){4, parameters});
}

static void prepare_network(gw_scope *scope, gw_bench *bench)
{
    gw_generator *random = gw_generator_create(scope, 1);
    bench->input = gw_uniform(scope, random, GW_F32, GW_SHAPE(BATCH, 784), 0, 1);
    bench->labels =
        gw_cast(scope, gw_uniform(scope, random, GW_F64, GW_SHAPE(BATCH), 0, 10), GW_I64);
    bench->adam = gw_optimizer_create(scope, &GW_ADAM());
    bench->front = prepare_layers(scope, bench, bench->server, (int64_t[]){784, 256, 128});
    bench->back =
        prepare_layers(scope, bench, gw_node_name(bench->node), (int64_t[]){128, 100, 10});
}

static gw_value *train(gw_scope *scope, gw_bench *bench)
{
    gw_scope *step = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true));
    gw_value *hidden =
        gw_call(step, bench->server, "bench.front", GW_ARGS(bench->input, bench->front));
    gw_value *loss = gw_cross_entropy(step, two_layers(step, hidden, bench->back), bench->labels);
    gw_backward(step, loss);
    gw_optimizer_step(step, bench->adam);
    return gw_scope_return(step, scope, loss);
}

/* The batch is always the same, so it is soon known by heart. */
static bool is_learning(gw_scope *scope, gw_bench *bench, gw_value *loss)
{
    enum { STEPS_TO_LEARN = 300 };
    double now = gw_as_float(scope, loss);
    return isfinite(now) && (++bench->steps != STEPS_TO_LEARN || now < log(10) / 2);
}

static const gw_workload workloads[] = {
    {"call", 0, NULL, call, is_one},
    {"call-rate", BURST, NULL, call_many, counts_up},
    {"echo-", 0, prepare_tensor, echo_tensor, is_a_copy},
    {"rref", 0, NULL, create_and_fetch, is_all_ones},
    {"split-step", 0, prepare_network, train, is_learning},
    {"embed-step", 0, gw_prepare_table, gw_step_table, gw_is_table_step_right},
    {"dense-step", 0, gw_prepare_dense, gw_step_dense, gw_is_dense_step_right},
    {"allreduce-100m", 0, gw_prepare_large_allreduce, gw_step_allreduce, gw_is_allreduce_right},
    {"allreduce-", 0, gw_prepare_allreduce, gw_step_allreduce, gw_is_allreduce_right},
    {GW_WORKERS_WORKLOAD, 1, NULL, call, is_one},
};

/* Such as 17, 4k or 64m. */
static bool read_size(const char *text, int64_t *size)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    const char *units = "kmg";
    const char *unit = *end ? strchr(units, *end) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (*text < '1' || *text > '9' || end[unit != NULL] || number > GW_MAX_TENSOR_BYTES >> shift)
        return false;
    *size = number << shift;
    return true;
}

const gw_workload *gw_workload_named(const char *name, int64_t *size)
{
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        const char *own = workloads[i].name;
        size_t length = strlen(own);
        if (own[length - 1] == '-'
                ? strncmp(name, own, length) == 0 && read_size(name + length, size)
                : strcmp(name, own) == 0)
            return &workloads[i];
    }
    return NULL;
}
