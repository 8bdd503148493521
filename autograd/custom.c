#include "autograd/custom.h"

#include "autograd/anomaly.h"
#include "autograd/apply.h"
#include "autograd/forward.h"
#include "autograd/gradients.h"
#include "autograd/hooks.h"
#include "autograd/recording.h"
#include "autograd/saved.h"
#include "autograd/tracing.h"
#include "base/options.h"
#include "base/text.h"

enum { MOST_NAME_BYTES = 63 };

struct gw_custom {
    gw_object object;
    gw_custom_op op;
    char name[MOST_NAME_BYTES + 1];
    bool gives_list, saves_list;
    size_t output_count;
    gw_layout outputs[];
};

/* A list's items, or else the value alone. */
static gw_args spread(gw_scope *scope, gw_value *const *value)
{
    return gw_kind_of(*value) == GW_LIST ? gw_items(scope, *value) : (gw_args){1, value};
}

static gw_value *gathered(gw_scope *scope, bool as_list, gw_args values)
{
    return as_list ? gw_list(scope, values) : gw_arg(scope, values, 0);
}

/* `given`, or if that is nothing, zeros for floating point and nil for the rest. */
static gw_value *or_zeros(gw_scope *scope, gw_value *given, const gw_layout *layout)
{
    if (gw_kind_of(given) != GW_NIL)
        return gw_gradient_copy(scope, gw_to_dense(scope, given));
    return layout && gw_dtype_is_float(layout->dtype) ? (gw_value *)gw_tensor_zeros(scope, layout)
                                                      : gw_nil(scope);
}

static uint64_t count_writes(gw_args args)
{
    uint64_t writes = 0;
    for (size_t i = 0; i < args.count; i++)
        writes += gw_if_tensor(args.items[i]) ? ((gw_tensor *)args.items[i])->root->version : 0;
    return writes;
}

/* Returns the result and what it saved, as a pair. The tensors of the result are new. */
static gw_value *run_forward(gw_scope *scope, const gw_custom_op *op, gw_args args)
{
    gw_row detached = {.scope = scope};
    for (size_t i = 0; i < args.count; i++) {
        gw_value *arg = args.items[i];
        gw_row_add(&detached,
                   gw_if_tensor(arg) ? gw_apply_op(scope, GW_OP_detach, GW_ARGS(arg), NULL) : arg);
    }
    uint64_t writes = count_writes(args);
    gw_value *saved = NULL;
    gw_value *result =
        gw_ok(scope) ? op->forward(scope, gw_row_args(&detached), &saved, op->data) : NULL;
    if (count_writes(args) != writes)
        gw_fail(scope, GW_ERR_INVALID, "it changed an argument in place");
    gw_args outputs = spread(scope, &result);
    for (size_t i = 0; i < outputs.count; i++)
        gw_as_tensor(scope, outputs.items[i]);
    return gw_list(scope, GW_ARGS(gw_gradient_copy(scope, result), saved ? saved : gw_nil(scope)));
}

static void find_tangents(gw_scope *scope, const gw_custom_op *op, gw_args args, gw_value *saved,
                          gw_args outputs)
{
    if (!op->tangent) {
        gw_fail(scope, GW_ERR_INVALID, "an argument has a tangent, and the op has no .tangent");
        return;
    }
    gw_row tangents = {.scope = scope};
    for (size_t i = 0; i < args.count; i++) {
        const gw_tensor *arg = gw_if_tensor(args.items[i]);
        gw_row_add(&tangents,
                   or_zeros(scope, gw_tangent_of(args.items[i]), arg ? &arg->layout : NULL));
    }
    gw_value *result =
        gw_ok(scope) ? op->tangent(scope, saved, gw_row_args(&tangents), op->data) : NULL;
    gw_args found = spread(scope, &result);
    for (size_t i = 0; i < outputs.count; i++) {
        if (gw_dtype_is_float(LAYOUT(outputs.items[i])->dtype))
            gw_set_tangent(scope, (gw_tensor *)outputs.items[i], gw_arg(scope, found, i));
    }
}

static gw_custom *describe(const gw_custom_op *op, gw_value *result, gw_args outputs,
                           gw_value *saved)
{
    gw_custom *custom = gw_object_create(sizeof *custom + outputs.count * sizeof(gw_layout), NULL);
    if (!custom)
        return NULL;
    custom->op = *op;
    gw_text_copy(custom->name, sizeof custom->name, op->name);
    custom->gives_list = result->kind == GW_LIST;
    custom->saves_list = saved->kind == GW_LIST;
    for (; custom->output_count < outputs.count; custom->output_count++)
        custom->outputs[custom->output_count] = *LAYOUT(outputs.items[custom->output_count]);
    return custom;
}

static void record(gw_scope *scope, const gw_custom_op *op, gw_args args, gw_value *result,
                   gw_value *saved, gw_place place, uint64_t span)
{
    gw_args outputs = spread(scope, &result);
    gw_args kept = spread(scope, &saved);
    gw_entry *entry = gw_entry_for(scope, args, kept.count);
    if (!entry)
        return;
    entry->place = place;
    entry->forward_span = span;
    if ((entry->custom = describe(op, result, outputs, saved)))
        entry->name = entry->custom->name;
    else
        gw_scope_no_memory(scope);
    for (size_t i = 0; i < kept.count; i++)
        gw_save(scope, &entry->saved[i], kept.items[i], true);
    gw_record(scope, entry, NULL);
    for (size_t i = 0; i < outputs.count && gw_ok(scope); i++) {
        gw_entry *output = gw_dtype_is_float(LAYOUT(outputs.items[i])->dtype)
                               ? gw_entry_create(scope, GW_ENTRY_OUTPUT, 1, 0)
                               : NULL;
        if (!output)
            continue;
        output->inputs[0] = entry;
        output->position = i;
        gw_record(scope, output, (gw_tensor *)outputs.items[i]);
    }
}

static gw_value *apply(gw_scope *scope, const gw_custom_op *op, gw_args args, gw_place place,
                       uint64_t span)
{
    args = gw_values_present(scope, args) ? gw_all_up_to_date(scope, args) : GW_NO_ARGS;
    gw_scope aside;
    gw_scope_init_aside(&aside, scope);
    gw_value *pair = run_forward(&aside, op, args);
    gw_value *result = gw_arg(&aside, gw_items(&aside, pair), 0);
    gw_value *saved = gw_arg(&aside, gw_items(&aside, pair), 1);
    if (saved && gw_any_tangent(args))
        find_tangents(&aside, op, args, saved, spread(&aside, &result));
    if (!gw_scope_leave_child(&aside, scope, pair) || !result || !saved)
        return NULL;
    if (place.number)
        gw_check_for_nan(scope, result, args);
    record(scope, op, args, result, saved, place, span);
    return result;
}

gw_value *gw_apply(gw_scope *scope, const gw_custom_op *op, gw_args args)
{
    gw_custom_op given = GW_CUSTOM_OP();
    if (!gw_ok(scope) || !gw_options_read(&given, op, "GW_CUSTOM_OP", &scope->error) ||
        !gw_text_check_name(given.name, MOST_NAME_BYTES, "custom op's", &scope->error))
        return NULL;
    if (!given.forward || !given.backward)
        return gw_fail(scope, GW_ERR_INVALID, "%s needs both .forward and .backward", given.name);
    gw_scope work;
    gw_scope_init_child(&work, scope);
    gw_place place = gw_take_place(scope, GW_CALLER);
    gw_span span;
    gw_span_begin(scope, &span, GW_SPAN_OP);
    gw_value *result = apply(&work, &given, args, place, gw_span_id(&span));
    gw_end_op_span(&work, &span, given.name, args, result);
    gw_locate_op(&work.error, given.name, place, scope->modes);
    return gw_scope_leave_child(&work, scope, result);
}

gw_value *gw_custom_share(gw_scope *scope, const gw_entry *output, gw_value *gradient)
{
    gw_row shares = {.scope = scope};
    gw_value *none = gw_nil(scope);
    for (size_t i = 0; i < output->inputs[0]->custom->output_count; i++)
        gw_row_add(&shares, i == output->position ? gradient : none);
    return gw_list(scope, gw_row_args(&shares));
}

gw_value *gw_custom_gradient(gw_scope *scope, const gw_entry *entry, gw_value *shares)
{
    gw_args given = gw_items(scope, shares);
    gw_row gradients = {.scope = scope};
    for (size_t i = 0; i < given.count; i++)
        gw_row_add(&gradients, or_zeros(scope, given.items[i], &entry->custom->outputs[i]));
    return gathered(scope, entry->custom->gives_list, gw_row_args(&gradients));
}

bool gw_retains_graph(const gw_scope *scope)
{
    return scope && scope->retains_graph;
}

gw_args gw_custom_backward(gw_scope *scope, const gw_entry *entry, gw_args saved,
                           gw_value *gradient)
{
    const gw_custom *custom = entry->custom;
    gw_scope aside;
    gw_scope_init_aside(&aside, scope);
    aside.retains_graph = scope->retains_graph;
    gw_value *kept = gathered(&aside, custom->saves_list, saved);
    gw_value *list = kept ? custom->op.backward(&aside, kept, gradient, custom->op.data) : NULL;
    return gw_accept_gradients(scope, entry, gw_scope_leave_child(&aside, scope, list));
}
