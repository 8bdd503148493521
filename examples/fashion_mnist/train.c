/* Trains a 784-256-128-100-10 network on Fashion-MNIST. The servers keep all the weights and run
 * the first two layers; each worker fetches the other two. Workers do not wait for each other's
 * steps. `gradwire demo` runs this program. So does
 *
 *     gradwire run --servers 2 --workers 2 --custom-servers -- fashion-mnist [SEED [EPOCHS [DATA]]]
 */
#include "data.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 4, LAYERS_ON_SERVERS = 2 };
static const int64_t widths[LAYERS + 1] = {PIXELS, 256, 128, 100, CLASSES};

typedef struct network {
    gw_value *weights[LAYERS], *biases[LAYERS]; /* references to parameters */
    gw_optimizer *adam;
    int64_t batch_size, steps; /* the latter are this worker's */
} network;

/* Runs on a server. It takes an input, and references to a weight and a bias. */
static gw_value *dense(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    return gw_linear(scope, gw_arg(scope, args, 0), gw_fetch(scope, gw_arg(scope, args, 1)),
                     gw_fetch(scope, gw_arg(scope, args, 2)));
}

static gw_value *forward(gw_scope *scope, const network *net, gw_value *x)
{
    gw_future *weights[LAYERS], *biases[LAYERS];
    for (int i = LAYERS_ON_SERVERS; i < LAYERS; i++) { /* these come while the servers compute */
        weights[i] = gw_fetch_async(scope, net->weights[i]);
        biases[i] = gw_fetch_async(scope, net->biases[i]);
    }
    for (int i = 0; i < LAYERS; i++) {
        x = i ? gw_relu(scope, x) : x;
        if (i < LAYERS_ON_SERVERS)
            x = gw_call(scope, gw_owner(scope, net->weights[i]), "dense",
                        GW_ARGS(x, net->weights[i], net->biases[i]));
        else
            x = gw_linear(scope, x, gw_wait(scope, weights[i]), gw_wait(scope, biases[i]));
    }
    return x;
}

/* Trains on this worker's share of the batches from `first` on, and returns their mean loss. */
static double train_epoch(gw_scope *epoch, gw_node *node, network *net, images data,
                          gw_value *order, int64_t first)
{
    const int64_t size = net->batch_size;
    const int64_t stride = size * gw_node_count(node, GW_ROLE_WORKER);
    double total_loss = 0;
    int steps = 0;
    for (int64_t at = size * (first + gw_node_rank(node)); at < data.count; at += stride, steps++) {
        gw_scope *step = gw_scope_nest(epoch, &GW_SCOPE_OPTIONS(.record_gradients = true));
        images batch = select_images(step, data, gw_slice(step, order, 0, at, at + size));
        gw_value *loss = gw_cross_entropy(step, forward(step, net, batch.pixels), batch.labels);
        gw_backward(step, loss);            /* goes back through both servers */
        gw_optimizer_step(step, net->adam); /* runs on each parameter's server */
        total_loss += gw_as_float(step, loss);
        gw_record_scalar(step, "train/loss", ++net->steps, gw_as_float(step, loss));
        gw_scope_return(step, epoch, NULL); /* frees everything, and passes any error on */
        if (gw_scope_status(epoch) != GW_OK)
            break;
    }
    return total_loss / steps;
}

/* As PyTorch starts a linear layer. The first worker to ask creates it, and the others attach. */
static gw_value *parameter(gw_scope *scope, gw_node *node, gw_generator *random, const network *net,
                           int layer, gw_shape shape)
{
    char name[32];
    char server[32];
    int servers = gw_node_count(node, GW_ROLE_SERVER);
    snprintf(name, sizeof name, "layer%d.%s", layer, shape.rank == 2 ? "weight" : "bias");
    snprintf(server, sizeof server, "server%d", servers ? layer % servers : 0);
    double bound = 1 / sqrt((double)widths[layer]);
    gw_value *init = gw_uniform(scope, random, GW_F32, shape, -bound, bound);
    return gw_parameter(scope, name,
                        &GW_PARAMETER_OPTIONS(.init = init, .optimizer = net->adam,
                                              .server = servers ? server : NULL));
}

/* A gradient is stale by the steps that other workers take meanwhile, so past two workers the
 * batch and the rate shrink together, and the weights move no further in that time. */
static network build(gw_scope *scope, gw_node *node, gw_generator *random, int64_t epochs,
                     int64_t examples)
{
    double share = fmin(1, 2.0 / gw_node_count(node, GW_ROLE_WORKER));
    network net = {.batch_size = (int64_t)ceil(128 * share)};
    int64_t steps = epochs * ((examples + net.batch_size - 1) / net.batch_size);
    net.adam =
        gw_optimizer_create(scope, &GW_ADAM(.learning_rate = 2e-3 * share,
                                            .schedule = GW_SCHEDULE_LINEAR, .total_steps = steps));
    for (int i = 0; i < LAYERS; i++) {
        net.weights[i] =
            parameter(scope, node, random, &net, i, GW_SHAPE(widths[i + 1], widths[i]));
        net.biases[i] = parameter(scope, node, random, &net, i, GW_SHAPE(widths[i + 1]));
    }
    return net;
}

static gw_status work(gw_node *node, uint64_t seed, int64_t epochs, const char *place)
{
    gw_scope *scope = gw_scope_begin(node, NULL);
    bool reports = gw_node_rank(node) == 0;
    images training = load_images(scope, place, "train");
    images test = load_images(scope, place, "t10k");
    gw_generator *random = gw_generator_create(scope, seed); /* the same draws on every worker */
    network net = build(scope, node, random, epochs, training.count);
    if (reports && gw_scope_status(scope) == GW_OK)
        printf("training on %" PRId64 " images; servers: %d, workers: %d\n", training.count,
               gw_node_count(node, GW_ROLE_SERVER), gw_node_count(node, GW_ROLE_WORKER));

    /* After a restore, the steps say where to go on. All read them before any adds to them. */
    int64_t done = (int64_t)gw_optimizer_get(scope, net.adam, "steps");
    int64_t batches = (training.count + net.batch_size - 1) / net.batch_size;
    gw_barrier(scope, gw_nil(scope));
    net.steps = done / gw_node_count(node, GW_ROLE_WORKER);
    if (reports && done)
        printf("resuming after %" PRId64 " steps\n", done);

    for (int64_t epoch = 1; epoch <= epochs && gw_scope_status(scope) == GW_OK; epoch++) {
        double start = seconds();
        gw_value *order = gw_randperm(scope, random, training.count);
        int64_t first = done > (epoch - 1) * batches ? done - (epoch - 1) * batches : 0;
        if (first >= batches)
            continue;
        gw_record_scalar(scope, "train/learning_rate", net.steps,
                         gw_optimizer_get(scope, net.adam, "scheduled_learning_rate"));
        double loss = train_epoch(scope, node, &net, training, order, first);
        gw_barrier(scope, gw_nil(scope));
        if (reports && gw_scope_status(scope) == GW_OK)
            printf("epoch %" PRId64 "/%" PRId64 "  loss %.4f  %.0f samples/s\n", epoch, epochs,
                   loss, (double)(training.count - first * net.batch_size) / (seconds() - start));
    }
    if (reports) {
        test = all_images(scope, test);
        report_accuracy(scope, forward(scope, &net, test.pixels), test.labels);
    }
    return gw_scope_end(scope);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    gw_node *node = gw_node_create(NULL); /* the launcher's environment says which node this is */
    gw_register(node, "dense", dense, NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK && gw_node_role(node) == GW_ROLE_SERVER)
        status = gw_node_wait(node);
    else if (status == GW_OK)
        status = work(node, argc > 1 ? strtoull(argv[1], NULL, 10) : 1,
                      argc > 2 ? strtoll(argv[2], NULL, 10) : 6, argc > 3 ? argv[3] : DEBIAN_DATA);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
