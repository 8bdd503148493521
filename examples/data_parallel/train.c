/* Trains a 784-256-128-100-10 network on Fashion-MNIST with no servers. Each worker has all the
 * weights and a share of each batch, and they average their gradients by allreduce.
 * `gradwire demo data-parallel` runs this program. So does
 *
 *     gradwire run --servers 0 --workers 2 -- data-parallel [SEED [EPOCHS [DATA [TYPE [STATE]]]]]
 *
 * Gradients travel as the TYPE f16 or bf16, or else as they are. STATE is a file to keep up to
 * date.
 */
#include "../fashion_mnist/data.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 4, BATCH = 128 };
static const int64_t widths[LAYERS + 1] = {PIXELS, 256, 128, 100, CLASSES};
static const char *const names[LAYERS][2] = {{"layer0.weight", "layer0.bias"},
                                             {"layer1.weight", "layer1.bias"},
                                             {"layer2.weight", "layer2.bias"},
                                             {"layer3.weight", "layer3.bias"}};

/* As PyTorch starts linear layers. */
static gw_value *first_weights(gw_scope *scope, gw_generator *random)
{
    gw_value *items[4 * LAYERS];
    size_t count = 0;
    for (int i = 0; i < LAYERS; i++) {
        double bound = 1 / sqrt((double)widths[i]);
        gw_shape shapes[] = {GW_SHAPE(widths[i + 1], widths[i]), GW_SHAPE(widths[i + 1])};
        for (int k = 0; k < 2; k++) {
            items[count++] = gw_string(scope, names[i][k]);
            items[count++] = gw_uniform(scope, random, GW_F32, shapes[k], -bound, bound);
        }
    }
    return gw_map(scope, (gw_args){count, items});
}

static gw_value *network(gw_scope *scope, gw_value *weights, gw_args inputs, void *unused)
{
    (void)unused;
    gw_value *x = gw_arg(scope, inputs, 0);
    for (int i = 0; i < LAYERS; i++)
        x = gw_linear(scope, i ? gw_relu(scope, x) : x, gw_get(scope, weights, names[i][0]),
                      gw_get(scope, weights, names[i][1]));
    return x;
}

/* Trains on this rank's share of a batch, and returns the sum of its losses. */
static double train_batch(gw_scope *epoch, gw_engine *engine, gw_group *group, images data,
                          gw_value *indices)
{
    gw_scope *step = gw_scope_nest(epoch, &GW_SCOPE_OPTIONS(.record_gradients = true));
    int64_t all = gw_size(step, indices, 0);
    int64_t rank = gw_group_rank(group);
    int64_t ranks = gw_group_size(group);
    images own = select_images(
        step, data, gw_slice(step, indices, 0, all * rank / ranks, all * (rank + 1) / ranks));
    gw_value *logits = gw_engine_forward(step, engine, network, GW_ARGS(own.pixels), NULL);
    gw_value *loss = gw_cross_entropy_with(step, logits, own.labels,
                                           &GW_CROSS_ENTROPY_OPTIONS(.reduction = GW_SUM));
    /* Over the size of an even share, so that every image counts alike. */
    gw_engine_backward(step, engine,
                       gw_div(step, loss, gw_float(step, (double)all / (double)ranks)));
    gw_engine_step(step, engine);
    double sum = gw_as_float(step, loss);
    gw_scope_return(step, epoch, NULL);
    return sum;
}

/* Returns the mean loss over all ranks. */
static double train_epoch(gw_scope *epoch, gw_engine *engine, gw_group *group, images data,
                          gw_value *order)
{
    gw_args batches = gw_items(epoch, gw_split(epoch, order, 0, BATCH));
    double own = 0;
    for (size_t i = 0; i < batches.count && gw_scope_status(epoch) == GW_OK; i++)
        own += train_batch(epoch, engine, group, data, batches.items[i]);
    gw_value *all = gw_group_all_reduce(epoch, group, gw_full(epoch, GW_F64, GW_SCALAR_SHAPE, own),
                                        GW_REDUCE_SUM);
    return gw_as_float(epoch, all) / (double)data.count;
}

typedef struct settings {
    uint64_t seed;
    int64_t epochs;
    const char *place, *state_file;
    gw_bucket_hook *compression;
} settings;

static void resume_if_saved(gw_scope *scope, gw_engine *engine, const char *file)
{
    gw_scope *attempt = gw_scope_nest(scope, NULL);
    gw_value *state = gw_read_tensors(attempt, file);
    if (gw_scope_status(attempt) == GW_ERR_NOT_FOUND)
        gw_scope_end(attempt);
    else
        gw_engine_load(scope, engine, gw_scope_return(attempt, scope, state));
}

static gw_status work(gw_node *node, settings given)
{
    gw_scope *scope = gw_scope_begin(node, NULL);
    images training = load_images(scope, given.place, "train");
    images test = load_images(scope, given.place, "t10k");
    gw_generator *random = gw_generator_create(scope, given.seed); /* the same on every worker */
    int64_t batches = (training.count + BATCH - 1) / BATCH;

    gw_group *group = gw_group_create(scope, gw_nil(scope));
    gw_engine *engine = gw_engine_create(
        scope, &GW_ENGINE_OPTIONS(.bucket_hook = given.compression, .report_steps = batches));
    gw_engine_add(scope, engine, first_weights(scope, random),
                  &GW_ADAM(.learning_rate = 2e-3, .schedule = GW_SCHEDULE_LINEAR,
                           .total_steps = given.epochs * batches));
    bool leads = gw_group_rank(group) == 0;
    if (leads && given.state_file)
        resume_if_saved(scope, engine, given.state_file);
    gw_engine_join(scope, engine, group); /* all take the first rank's weights */

    int64_t done = (int64_t)gw_engine_get(scope, engine, "steps");
    if (leads && gw_scope_status(scope) == GW_OK)
        printf("training on %" PRId64 " images; workers: %d\n", training.count,
               gw_group_size(group));
    if (leads && done)
        printf("resuming after %" PRId64 " steps\n", done);
    for (int64_t number = 1; number <= given.epochs && gw_scope_status(scope) == GW_OK; number++) {
        double start = seconds();
        gw_value *order = gw_randperm(scope, random, training.count);
        if (number * batches <= done)
            continue;
        gw_scope *epoch = gw_scope_nest(scope, NULL);
        double loss = train_epoch(epoch, engine, group, training, order);
        if (leads && given.state_file)
            gw_write_tensors(epoch, given.state_file, gw_engine_state(epoch, engine));
        if (leads && gw_scope_status(epoch) == GW_OK)
            printf("epoch %" PRId64 "/%" PRId64 "  loss %.4f  %.0f samples/s\n", number,
                   given.epochs, loss, (double)training.count / (seconds() - start));
        gw_scope_return(epoch, scope, NULL);
    }
    if (leads) {
        test = all_images(scope, test);
        report_accuracy(scope,
                        gw_engine_forward(scope, engine, network, GW_ARGS(test.pixels), NULL),
                        test.labels);
    }
    return gw_scope_end(scope);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    settings given = {.seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 1,
                      .epochs = argc > 2 ? strtoll(argv[2], NULL, 10) : 6,
                      .place = argc > 3 && *argv[3] ? argv[3] : DEBIAN_DATA,
                      .state_file = argc > 5 ? argv[5] : NULL};
    if (argc > 4 && strcmp(argv[4], "f16") == 0)
        given.compression = gw_compress_f16;
    if (argc > 4 && strcmp(argv[4], "bf16") == 0)
        given.compression = gw_compress_bf16;
    gw_node *node = gw_node_create(NULL); /* the launcher's environment says which node this is */
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = work(node, given);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
