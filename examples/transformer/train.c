/* Trains a small transformer on the bytes of a file, in one process, and lets it write a little.
 *
 *     transformer FILE [STEPS]
 */
#include "model.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 16, LENGTH = 64, MOST_TEXT = 64 << 20, SAMPLE = 300 };
static const sizes model = {.layers = 2, .heads = 4, .width = 128, .length = LENGTH};

/* Every stretch of LENGTH + 1 bytes of the file's start, as the rows of one view. */
static gw_value *read_passages(gw_scope *scope, const char *path)
{
    static char bytes[MOST_TEXT];
    FILE *file = fopen(path, "rb");
    int64_t count = file ? (int64_t)fread(bytes, 1, sizeof bytes, file) : 0;
    if (!file || ferror(file))
        gw_fail(scope, GW_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    if (file)
        fclose(file);
    if (count <= LENGTH)
        return gw_fail(scope, GW_ERR_INVALID, "%s needs more than %d bytes", path, LENGTH);
    return gw_as_strided(scope, gw_tensor_from(scope, GW_U8, GW_SHAPE(count), bytes),
                         GW_SHAPE(count - LENGTH, LENGTH + 1), GW_SHAPE(1, 1), 0);
}

static gw_value *as_leaf(gw_scope *scope, gw_value *tensor, void *unused)
{
    (void)unused;
    return gw_require_grad(scope, tensor);
}

/* Runs a step with no data, to see how much memory it takes. */
static void plan(gw_scope *scope)
{
    gw_scope *trial =
        gw_scope_nest(scope, &GW_SCOPE_OPTIONS(.meta = true, .record_gradients = true));
    gw_value *weights = gw_map_tensors(
        trial, first_weights(trial, model, gw_generator_create(trial, 1)), as_leaf, NULL);
    int64_t weight_bytes = gw_meta_memory(trial).bytes;
    gw_backward(trial, loss_on(trial, model, gw_items(trial, weights),
                               gw_empty(trial, GW_U8, GW_SHAPE(BATCH, LENGTH + 1))));
    if (gw_scope_status(trial) == GW_OK)
        printf("the weights take %.1f MB, and a step at most %.1f MB\n", (double)weight_bytes / 1e6,
               (double)gw_meta_memory(trial).peak_bytes / 1e6);
    gw_scope_return(trial, scope, NULL);
}

/* Takes the likeliest next byte after adding noise, which draws it by its probability. */
static void write_sample(gw_scope *scope, gw_value *parameters, gw_value *text,
                         gw_generator *random)
{
    gw_args weights = fetch_all(scope, parameters);
    for (int i = 0; i < SAMPLE && gw_scope_status(scope) == GW_OK; i++) {
        gw_scope *step = gw_scope_nest(scope, NULL);
        text = gw_slice(step, text, 1, -LENGTH, INT64_MAX);
        gw_value *logits = gw_select(step, predict(step, model, weights, text), 1, -1);
        gw_value *noise = gw_log(step, gw_rand(step, random, GW_F32, GW_SHAPE(VOCABULARY)));
        noise = gw_log(step, gw_abs(step, noise));
        gw_value *next = gw_cast(step, gw_argmax(step, gw_sub(step, logits, noise), 1), GW_U8);
        int64_t byte = gw_as_int(step, next);
        putchar(byte == '\n' || (byte >= ' ' && byte <= '~') ? (int)byte : '?');
        text = gw_scope_return(step, scope,
                               gw_cat(step, 1, GW_ARGS(text, gw_unsqueeze(step, next, 1))));
    }
    putchar('\n');
}

static gw_status train(gw_node *node, const char *path, int64_t steps)
{
    gw_scope *job = gw_scope_begin(node, NULL);
    gw_value *passages = read_passages(job, path);
    gw_generator *random = gw_generator_create(job, 1);
    gw_optimizer *adam = gw_optimizer_create(
        job, &GW_ADAM(.learning_rate = 3e-3, .schedule = GW_SCHEDULE_LINEAR, .total_steps = steps));
    gw_value *parameters = as_parameters(job, node, first_weights(job, model, random), adam);
    plan(job);

    for (int64_t done = 1; done <= steps && gw_scope_status(job) == GW_OK; done++) {
        gw_scope *step = gw_scope_nest(job, &GW_SCOPE_OPTIONS(.record_gradients = true));
        gw_value *picks = gw_randint(step, random, GW_SHAPE(BATCH), 0, gw_size(step, passages, 0));
        gw_value *loss = loss_on(step, model, fetch_all(step, parameters),
                                 gw_index_select(step, passages, 0, picks));
        gw_backward(step, loss);
        gw_optimizer_step(step, adam);
        if (loss && (done == 1 || done == steps || done % 50 == 0))
            printf("step %" PRId64 "  loss %.4f\n", done, gw_as_float(step, loss));
        gw_scope_return(step, job, NULL);
    }
    if (gw_scope_status(job) == GW_OK)
        write_sample(job, parameters, gw_slice(job, passages, 0, 0, 1), random);
    return gw_scope_end(job);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: transformer FILE [STEPS]\n");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    gw_node *node = gw_node_create(NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = train(node, argv[1], argc > 2 ? strtoll(argv[2], NULL, 10) : 500);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
