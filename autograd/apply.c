#include "autograd/apply.h"

#include "autograd/anomaly.h"
#include "autograd/forward.h"
#include "autograd/ops.h"
#include "autograd/recording.h"
#include "autograd/saved.h"
#include "autograd/tracing.h"

static bool is_outdated(const gw_value *value)
{
    const gw_tensor *view = gw_if_tensor(value);
    return view && view->history.rewrites != view->root->history.rewrites &&
           !view->history.is_detached;
}

gw_value *gw_up_to_date(gw_scope *scope, gw_value *value)
{
    const gw_tensor *view = (const gw_tensor *)value;
    if (!is_outdated(value))
        return value;
    return gw_apply_op(scope, GW_OP_as_strided,
                       GW_ARGS(&view->root->value, GW_SHAPE_LIKE(view),
                               gw_shape_to_list(scope, gw_strides_of(scope, value)),
                               GW_INT_ARG(view->offset)),
                       NULL);
}

gw_args gw_all_up_to_date(gw_scope *scope, gw_args values)
{
    size_t current = 0;
    while (current < values.count && !is_outdated(values.items[current]))
        current++;
    if (current == values.count)
        return values;
    gw_row all = {.scope = scope};
    for (size_t i = 0; i < values.count; i++)
        gw_row_add(&all, gw_up_to_date(scope, values.items[i]));
    return gw_row_args(&all);
}

/* Bit i is for argument i, and this one for the result. */
enum { READS_RESULT = 1 << GW_MAX_OP_ARGS };

static unsigned what_is_read(const char *reads, const gw_entry *entry)
{
    unsigned read = 0;
    for (size_t i = 0; i < entry->input_count; i++) {
        size_t length = strcspn(reads, ",");
        for (size_t k = 0; entry->inputs[i] && k < length; k++)
            read |=
                reads[k] == 'r' ? READS_RESULT : 1U << (unsigned)(reads[k] - '0') % GW_MAX_OP_ARGS;
        reads += reads[length] ? length + 1 : 0;
    }
    return read;
}

/* It saves the arguments, and then the result. */
static void record(gw_scope *scope, const gw_application *at, gw_place place, uint64_t span)
{
    size_t count = at->args.count;
    gw_entry *entry = gw_entry_for(scope, at->args, count + 1);
    if (!entry)
        return;
    entry->op = at->op;
    entry->name = gw_op_name(at->op);
    entry->place = place;
    entry->forward_span = span;
    unsigned read = what_is_read(gw_derivative_of(at->op)->reads, entry);
    bool is_meta = !gw_has_elements((const gw_tensor *)at->result);
    for (size_t i = 0; i < count; i++) {
        const gw_tensor *tensor = gw_if_tensor(at->args.items[i]);
        /* A meta op reads no elements, and so has checked none. Nor will its backward step. */
        bool is_ignored = is_meta && tensor && gw_has_elements(tensor);
        gw_save(scope, &entry->saved[i], at->args.items[i],
                !is_ignored && i < GW_MAX_OP_ARGS && read >> i & 1);
    }
    gw_save(scope, &entry->saved[count], at->result, read & READS_RESULT);
    gw_record(scope, entry, (gw_tensor *)at->result);
}

static void mark_view(const gw_scope *scope, const gw_application *at)
{
    gw_tensor *view = (gw_tensor *)at->result;
    if (view->root == view)
        return;
    view->history.rewrites = view->root->history.rewrites;
    view->history.is_detached = at->op == GW_OP_detach || gw_context_is_paused(scope) ||
                                ((const gw_tensor *)at->args.items[0])->history.is_detached;
}

static gw_reference *first_reference(gw_args args)
{
    for (size_t i = 0; args.items && i < args.count; i++) {
        if (args.items[i] && args.items[i]->kind == GW_REFERENCE)
            return (gw_reference *)args.items[i];
    }
    return NULL;
}

gw_value *gw_apply_op(gw_scope *scope, gw_op op, gw_args args, const void *caller)
{
    if (!gw_ok(scope))
        return NULL;
    gw_reference *reference = first_reference(args);
    if (reference)
        return gw_apply_to_reference(scope, reference, op, args);
    gw_application at = {.op = op};
    gw_place place = gw_take_place(scope, caller);
    gw_span span;
    span.traces = 0;
    if (gw_values_present(scope, args)) {
        at.args = gw_all_up_to_date(scope, args);
        gw_span_begin(scope, &span, GW_SPAN_OP);
        at.result = gw_op_run(scope, op, at.args);
        gw_end_op_span(scope, &span, gw_op_name(op), at.args, at.result);
    }
    if (at.result && gw_op_is_view(op))
        mark_view(scope, &at);
    else if (at.result && place.number)
        gw_check_for_nan(scope, at.result, at.args);
    if (at.result && gw_dtype_is_float(LAYOUT(at.result)->dtype) && gw_derivative_of(op)) {
        gw_find_tangent(scope, &at);
        record(scope, &at, place, gw_span_id(&span));
    }
    if (gw_ok(scope))
        return at.result;
    gw_locate_op(&scope->error, gw_op_name(op), place, scope->modes);
    return NULL;
}
