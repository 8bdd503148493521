/* Trains a small transformer on the bytes of a file, in one process, and lets it write a little.
 *
 *     transformer FILE [STEPS]
 */
#include "alone.h"
#include "recipe.h"

#include <stdio.h>
#include <stdlib.h>

enum { SAMPLE = 300 };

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
        trial, first_weights(trial, WHOLE(model), gw_generator_create(trial, 1)), as_leaf, NULL);
    int64_t weight_bytes = gw_meta_memory(trial).bytes;
    gw_backward(
        trial, loss_on(trial, model, weights, gw_empty(trial, GW_U8, GW_SHAPE(BATCH, LENGTH + 1))));
    if (gw_scope_status(trial) == GW_OK)
        printf("the weights take %.1f MB, and a step at most %.1f MB\n", (double)weight_bytes / 1e6,
               (double)gw_meta_memory(trial).peak_bytes / 1e6);
    gw_scope_return(trial, scope, NULL);
}

/* Takes the likeliest next byte after adding noise, which draws it by its probability. */
static void write_sample(gw_scope *scope, gw_value *parameters, gw_value *text,
                         gw_generator *random)
{
    gw_value *weights = fetch_all(scope, parameters);
    for (int i = 0; i < SAMPLE && gw_scope_status(scope) == GW_OK; i++) {
        gw_scope *step = gw_scope_nest(scope, NULL);
        text = gw_slice(step, text, 1, -LENGTH, INT64_MAX);
        gw_value *logits = run_stage(step, weights, GW_ARGS(text), &WHOLE(model));
        logits = gw_select(step, logits, 1, -1);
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
    gw_optimizer *optimizer = make_optimizer(job, steps);
    gw_value *weights = first_weights(job, WHOLE(model), gw_generator_create(job, 1));
    gw_value *parameters = as_parameters(job, node, weights, optimizer);
    gw_generator *random = gw_generator_create(job, 2);
    plan(job);

    for (int64_t done = 1; done <= steps && gw_scope_status(job) == GW_OK; done++) {
        gw_scope *step = gw_scope_nest(job, &GW_SCOPE_OPTIONS(.record_gradients = true));
        gw_value *text = draw_batch(step, passages, random);
        gw_value *loss = loss_on(step, model, fetch_all(step, parameters), text);
        gw_backward(step, loss);
        double norm = gw_clip_gradients(step, optimizer, MOST_NORM);
        gw_optimizer_step(step, optimizer);
        report(step, done, steps, gw_as_float(step, loss), norm);
        gw_scope_return(step, job, NULL);
    }
    if (gw_scope_status(job) == GW_OK)
        write_sample(job, parameters, gw_slice(job, passages, 0, 0, 1), random);
    return gw_scope_end(job);
}

int main(int argc, char **argv)
{
    int64_t steps = count_argument(argc, argv, 2, USUAL_STEPS);
    if (argc < 2 || argc > 3 || !steps) {
        fprintf(stderr, "usage: transformer FILE [STEPS]\n");
        return 2;
    }
    gw_node *node = gw_node_create(NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = train(node, argv[1], steps);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
