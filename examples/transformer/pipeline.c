/* Trains a small transformer on the bytes of a file, in two stages on two stock servers. With one
 * worker it takes the same steps as train.c does in one process.
 *
 *     gradwire run --servers 2 --workers 1 -- pipeline FILE [STEPS [MICRO_BATCHES]]
 */
#include "recipe.h"
#include "stages.h"

#include <stdio.h>
#include <stdlib.h>

static gw_status train(gw_node *node, const char *path, int64_t steps, int64_t micro_batches)
{
    gw_scope *job = gw_scope_begin(node, NULL);
    gw_value *passages = read_passages(job, path);
    gw_optimizer *optimizer = make_optimizer(job, steps * gw_node_count(node, GW_ROLE_WORKER));
    pipeline stages = host_stages(job, model, gw_generator_create(job, 1), optimizer);
    gw_generator *random = gw_generator_create(job, 2 + (uint64_t)gw_node_rank(node));

    for (int64_t done = 1; done <= steps && gw_scope_status(job) == GW_OK; done++) {
        gw_scope *step = gw_scope_nest(job, &GW_SCOPE_OPTIONS(.record_gradients = true));
        double loss = run_pipeline(step, stages, draw_batch(step, passages, random), micro_batches);
        double norm = gw_clip_gradients(step, optimizer, MOST_NORM);
        gw_optimizer_step(step, optimizer);
        report(step, done, steps, loss, norm);
        gw_scope_return(step, job, NULL);
    }
    return gw_scope_end(job);
}

int main(int argc, char **argv)
{
    int64_t steps = count_argument(argc, argv, 2, USUAL_STEPS);
    int64_t micro_batches = count_argument(argc, argv, 3, 4);
    if (argc < 2 || argc > 4 || !steps || !micro_batches) {
        fprintf(stderr, "usage: gradwire run --servers 2 --workers 1 -- pipeline FILE "
                        "[STEPS [MICRO_BATCHES]]\n");
        return 2;
    }
    gw_node *node = gw_node_create(NULL);
    gw_status status = gw_node_join(node);
    if (status == GW_OK)
        status = train(node, argv[1], steps, micro_batches);
    if (status != GW_OK)
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status == GW_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
