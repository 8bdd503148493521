/* Learns which users like which items. Their vectors are rows of a table on the servers, and the
 * dense layers above them are on every worker and trained by allreduce. One backward pass reaches
 * both. The data is made up: a user likes an item if both ids leave the same remainder by 3.
 *
 *     gradwire run --servers 2 --workers 2 -- hybrid
 */
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>

enum { USERS = 300, ITEMS = 90, WIDTH = 8, HIDDEN = 32, BATCH = 128, BATCHES = 600 };

typedef struct examples {
    gw_value *ids;   /* [BATCH, 2]: a user's and an item's */
    gw_value *likes; /* [BATCH] */
} examples;

static examples draw(gw_scope *scope, gw_generator *random)
{
    const int64_t *pair = gw_tensor_data(
        scope, gw_randint(scope, random, GW_SHAPE(BATCH), 0, (int64_t)USERS * ITEMS), GW_I64);
    int64_t ids[BATCH][2] = {{0}};
    int64_t likes[BATCH] = {0};
    for (int i = 0; pair && i < BATCH; i++) {
        ids[i][0] = pair[i] / ITEMS;
        ids[i][1] = (INT64_C(3) << 40) + pair[i] % ITEMS; /* any 64-bit id will do */
        likes[i] = ids[i][0] % 3 == ids[i][1] % 3;
    }
    return (examples){gw_tensor_from(scope, GW_I64, GW_SHAPE(BATCH, 2), ids),
                      gw_tensor_from(scope, GW_I64, GW_SHAPE(BATCH), likes)};
}

static gw_value *model(gw_scope *scope, gw_value *weights, gw_args inputs, void *unused)
{
    (void)unused;
    gw_value *rows =
        gw_lookup(scope, gw_get(scope, weights, "vectors"), gw_arg(scope, inputs, 0), NULL);
    gw_value *hidden = gw_linear(scope, gw_flatten(scope, rows, 1, 2),
                                 gw_get(scope, weights, "hidden"), gw_nil(scope));
    return gw_linear(scope, gw_relu(scope, hidden), gw_get(scope, weights, "output"),
                     gw_nil(scope));
}

static gw_engine *build(gw_scope *scope, gw_generator *random)
{
    gw_optimizer *adagrad = gw_optimizer_create(scope, &GW_ADAGRAD(.learning_rate = 0.2));
    gw_value *table =
        gw_table(scope, "vectors",
                 &GW_TABLE_OPTIONS(.width = WIDTH, .spread = 0.5, .optimizer = adagrad,
                                   .consistency = GW_SYNCHRONOUS));
    gw_value *hidden =
        gw_uniform(scope, random, GW_F32, GW_SHAPE(HIDDEN, 2 * (int64_t)WIDTH), -0.3, 0.3);
    gw_value *output = gw_uniform(scope, random, GW_F32, GW_SHAPE(2, HIDDEN), -0.2, 0.2);
    gw_engine *engine =
        gw_engine_create(scope, &GW_ENGINE_OPTIONS(.max_norm = 1, .report_steps = 200));
    gw_engine_add(
        scope, engine,
        gw_map(scope, GW_ARGS(gw_string(scope, "vectors"), table, gw_string(scope, "hidden"),
                              hidden, gw_string(scope, "output"), output)),
        &GW_ADAM(.learning_rate = 0.01));
    gw_engine_join(scope, engine, gw_group_create(scope, gw_nil(scope)));
    return engine;
}

static gw_status work(gw_node *node)
{
    gw_scope *scope = gw_scope_begin(node, NULL);
    int rank = gw_node_rank(node);
    gw_generator *random = gw_generator_create(scope, (uint64_t)rank);
    gw_engine *engine = build(scope, random);

    /* The workers need not have as many batches as each other. */
    for (int i = 0; i < BATCHES / (1 + rank % 2) && gw_scope_status(scope) == GW_OK; i++) {
        gw_scope *step = gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.record_gradients = true));
        examples batch = draw(step, random);
        gw_value *logits = gw_engine_forward(step, engine, model, GW_ARGS(batch.ids), NULL);
        gw_engine_backward(step, engine, gw_cross_entropy(step, logits, batch.likes));
        gw_engine_step(step, engine); /* updates the layers here, and pushes the rows' gradients */
        gw_scope_return(step, scope, NULL);
    }
    gw_engine_finish(scope, engine);

    examples next = draw(scope, random);
    gw_value *guesses =
        gw_argmax(scope, gw_engine_forward(scope, engine, model, GW_ARGS(next.ids), NULL), 1);
    double right = gw_as_float(scope, gw_sum(scope, gw_eq(scope, guesses, next.likes)));
    if (gw_scope_status(scope) == GW_OK)
        printf("%.0f of the next %d are right\n", right, BATCH);
    return gw_scope_end(scope);
}

int main(void)
{
    gw_node *node = gw_node_create(NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = work(node);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
