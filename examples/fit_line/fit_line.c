/* Workers fit y = 3x together, with the slope kept on a server:
 *     gradwire run --workers 2 -- ./fit_line */
#include <gradwire/gradwire.h>
#include <stdio.h>

int main(void)
{
    gw_node *node = gw_node_create(NULL);
    if (gw_node_join(node) != GW_OK) {
        fprintf(stderr, "%s\n", gw_last_error());
        return 1;
    }
    gw_scope *job = gw_scope_begin(node, NULL);
    gw_optimizer *sgd = gw_optimizer_create(job, &GW_SGD(.learning_rate = 0.01));
    gw_value *zero = gw_zeros(job, GW_F32, GW_SHAPE(1));
    gw_value *slope =
        gw_parameter(job, "slope", &GW_PARAMETER_OPTIONS(.init = zero, .optimizer = sgd));
    gw_value *x = gw_tensor_from(job, GW_F32, GW_SHAPE(3), (float[]){1, 2, 3});
    gw_value *y = gw_tensor_from(job, GW_F32, GW_SHAPE(3), (float[]){3, 6, 9});

    for (int i = 0; i < 200; i++) {
        gw_scope *step = gw_scope_nest(job, &GW_SCOPE_OPTIONS(.record_gradients = true));
        const char *server = gw_owner(step, slope);
        gw_value *miss = gw_sub(step, gw_call(step, server, "gw.mul", GW_ARGS(x, slope)), y);
        gw_backward(step, gw_mean(step, gw_mul(step, miss, miss))); /* crosses the call */
        gw_optimizer_step(step, sgd);                               /* runs on the server */
        if (gw_scope_end(step) != GW_OK)                            /* one check, and no frees */
            gw_fail(job, GW_ERR_FAILED, "%s", gw_last_error());
    }

    double found = gw_as_float(job, gw_fetch(job, slope));
    gw_status status = gw_scope_end(job);
    if (status == GW_OK)
        printf("slope %.3f\n", found);
    else
        fprintf(stderr, "%s\n", gw_last_error());
    gw_node_close(node);
    return status != GW_OK;
}
