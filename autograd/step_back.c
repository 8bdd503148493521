#include "autograd/step_back.h"

#include "autograd/anomaly.h"
#include "autograd/custom.h"
#include "autograd/gradients.h"
#include "autograd/hooks.h"
#include "autograd/saved.h"
#include "autograd/tracing.h"

static gw_value *of_input(gw_scope *scope, gw_application *at, size_t which, gw_value *gradient,
                          const gw_layout *layout)
{
    const gw_derivative *derivative = gw_derivative_of(at->op);
    if (!derivative->is_part)
        return gw_gradient_conformed(scope, derivative->backward(scope, at, which, gradient),
                                     layout);
    gw_value *whole = NULL;
    gw_gradient_add_part(scope, &whole, at, gradient);
    return whole ? gw_scope_own(scope, whole) : NULL;
}

/* One for each input, or none if it has added them itself. */
static gw_args through_op(gw_scope *scope, const gw_entry *entry, gw_args saved, gw_value *gradient,
                          gw_value **totals)
{
    size_t count = entry->input_count;
    gw_application at = {entry->op, {count, saved.items}, .result = saved.items[count]};
    if (gw_derivative_of(at.op)->is_part && !entry->hooks.count) {
        gw_gradient_add_part(scope, &totals[entry->inputs[0]->index], &at, gradient);
        return GW_NO_ARGS;
    }
    gw_row gradients = {.scope = scope};
    gw_value *none = gw_nil(scope);
    for (size_t i = 0; i < count && gw_ok(scope); i++) {
        const gw_entry *input = entry->inputs[i];
        gw_row_add(&gradients, input ? of_input(scope, &at, i, gradient, &input->layout) : none);
    }
    return gw_row_args(&gradients);
}

static void check_totals(gw_scope *scope, const gw_entry *entry, gw_value *gradient,
                         gw_value *const *totals)
{
    if (gw_has_nan(scope, gradient))
        gw_fail(scope, GW_ERR_INVALID, "it was the first to be given a NaN, in its gradient");
    for (size_t i = 0; i < entry->input_count && gw_ok(scope); i++) {
        if (entry->inputs[i] && gw_has_nan(scope, totals[entry->inputs[i]->index]))
            gw_fail(scope, GW_ERR_INVALID, "it gave the first NaN, in the gradient of argument %zu",
                    i);
    }
}

static void go_back(gw_scope *scope, const gw_entry *entry, gw_value *gradient, gw_value **totals)
{
    gw_args saved = gw_restore(scope, entry);
    if (entry->custom)
        gradient = gw_custom_gradient(scope, entry, gradient);
    else if (entry->op != GW_OP_move) /* so that a table's gradient stays sparse */
        gradient = gw_to_dense(scope, gradient);
    if (!gw_ok(scope))
        return;
    gw_args gradients = entry->custom ? gw_custom_backward(scope, entry, saved, gradient)
                                      : through_op(scope, entry, saved, gradient, totals);
    gradients = gw_run_op_hooks(scope, entry, gradient, gradients);
    for (size_t i = 0; i < gradients.count && gw_ok(scope); i++) {
        if (entry->inputs[i])
            gw_gradient_add(scope, &totals[entry->inputs[i]->index], gradients.items[i]);
    }
    if (entry->place.number)
        check_totals(scope, entry, gradient, totals);
}

void gw_step_back(gw_scope *scope, gw_entry *entry, gw_value *gradient, bool retains_graph,
                  gw_value **totals)
{
    gw_scope step; /* its temporaries end with it */
    gw_scope_init_child(&step, scope);
    step.retains_graph = retains_graph;
    if (entry->kind == GW_ENTRY_OUTPUT) {
        gw_gradient_add(&step, &totals[entry->inputs[0]->index],
                        gw_custom_share(&step, entry, gradient));
    } else {
        gw_span span;
        gw_span_begin(scope, &span, GW_SPAN_BACKWARD);
        go_back(&step, entry, gradient, totals);
        if (!retains_graph)
            gw_free_saved(entry);
        gw_end_backward_span(&step, &span, entry, gradient);
        gw_locate_step_back(&step.error, entry);
    }
    gw_scope_leave_child(&step, scope, NULL);
}
