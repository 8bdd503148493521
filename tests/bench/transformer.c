/* Times a training step of the example's transformer, as torch_transformer.py does PyTorch's. Both
 * start from the same weights and print their fifth loss, which shows that they do the same work.
 *
 *     transformer_step LAYERS HEADS WIDTH LENGTH BATCH
 */
#include "base/clock.h"
#include "examples/transformer/alone.h"

#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP = 5, MOST_STEPS = 1000, MEASURED_MS = 2000 };

/* sin(i squared), which is as good as random here. */
static gw_value *scattered(gw_scope *scope, gw_shape shape, int64_t count)
{
    gw_value *numbers = gw_arange(scope, GW_F64, 0, (double)count, 1);
    return gw_view(scope, gw_sin(scope, gw_mul(scope, numbers, numbers)), shape);
}

static gw_value *set_matrix(gw_scope *scope, gw_value *weight, void *unused)
{
    (void)unused;
    gw_shape shape = gw_shape_of(scope, weight);
    if (shape.rank != 2)
        return weight;
    gw_value *numbers = scattered(scope, shape, shape.dims[0] * shape.dims[1]);
    return gw_assign(scope, weight, gw_mul(scope, numbers, gw_float(scope, 0.03)));
}

static int by_time(const void *a, const void *b)
{
    return (*(const gw_time *)a > *(const gw_time *)b) -
           (*(const gw_time *)a < *(const gw_time *)b);
}

int main(int argc, char **argv)
{
    int64_t given[5] = {0};
    for (int i = 1; i < argc && i <= 5; i++)
        given[i - 1] = strtoll(argv[i], NULL, 10);
    sizes model = {given[0], given[1], given[2], given[3]};
    gw_node *node = gw_node_create(NULL);
    gw_node_join(node);
    gw_scope *job = gw_scope_begin(node, NULL);
    gw_optimizer *adam = gw_optimizer_create(job, &GW_ADAM());
    gw_value *weights = first_weights(job, WHOLE(model), gw_generator_create(job, 1));
    gw_value *parameters =
        as_parameters(job, node, gw_map_tensors(job, weights, set_matrix, NULL), adam);
    gw_value *text =
        scattered(job, GW_SHAPE(given[4], model.length + 1), given[4] * (model.length + 1));
    text = gw_cast(job, gw_mul(job, gw_abs(job, text), gw_int(job, VOCABULARY - 1)), GW_I64);

    static gw_time times[MOST_STEPS];
    size_t count = 0;
    for (gw_time until = GW_NEVER; count < MOST_STEPS && gw_scope_status(job) == GW_OK &&
                                   (gw_now() < until || count < 2 * WARM_UP);) {
        gw_time start = gw_now();
        gw_scope *step = gw_scope_nest(job, &GW_SCOPE_OPTIONS(.record_gradients = true));
        gw_value *loss = loss_on(step, model, fetch_all(step, parameters), text);
        gw_backward(step, loss);
        gw_optimizer_step(step, adam);
        double number = gw_as_float(step, loss);
        gw_scope_return(step, job, NULL);
        times[count++] = gw_now() - start;
        if (count == WARM_UP) {
            printf("loss %.6f\n", number);
            until = gw_deadline_after(MEASURED_MS);
        }
    }
    gw_status status = gw_scope_end(job);
    if (status == GW_OK) {
        qsort(times + WARM_UP, count - WARM_UP, sizeof *times, by_time);
        gw_time median = times[(count + WARM_UP) / 2];
        printf("step %.0f us\n", (double)median / 1e3);
    } else {
        fprintf(stderr, "%s\n", gw_last_error());
    }
    gw_node_close(node);
    return status != GW_OK;
}
