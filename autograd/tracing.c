#include "autograd/tracing.h"

#include "base/text.h"
#include "kernels/tensor.h"

typedef struct shapes {
    char text[256];
} shapes;

/* Tensors alone, and those right in a list. Returns their bytes, less those of views. */
static int64_t list_shapes(shapes *listed, gw_args values, bool opens_lists)
{
    int64_t bytes = 0;
    for (size_t i = 0; values.items && i < values.count; i++) {
        const gw_sequence *list = (const gw_sequence *)values.items[i];
        const gw_tensor *tensor = gw_if_tensor(values.items[i]);
        gw_kind kind = gw_kind_of(values.items[i]);
        size_t length = strlen(listed->text);
        if (opens_lists && (kind == GW_LIST || kind == GW_SPARSE))
            bytes += list_shapes(listed, (gw_args){list->count, list->items}, false);
        if (!tensor)
            continue;
        GW_APPEND(listed->text, "%s%s", length && listed->text[length - 1] == ']' ? ", " : "",
                  GW_SHOW(&tensor->layout));
        if (tensor->root == tensor && gw_has_elements(tensor))
            bytes += (int64_t)(tensor->count * gw_dtype_size(tensor->layout.dtype));
    }
    return bytes;
}

/* Its amount is the memory of the result. */
void gw_record_op_span(gw_scope *scope, gw_span *span, const char *name, gw_args args,
                       gw_value *result)
{
    shapes listed;
    *listed.text = '\0';
    span->end = span->end ? span->end : gw_now();
    span->has_failed = !gw_ok(scope);
    if (gw_span_wants_details(scope, span)) {
        list_shapes(&listed, args, true);
        if (*listed.text && result)
            GW_APPEND(listed.text, " -> ");
        span->amount = list_shapes(&listed, GW_ARGS(result), true);
    }
    gw_span_record(scope->spans, span, name, listed.text);
}

/* An entry's span has its id as soon as a gradient is on its way there. */
static void feed(gw_scope *scope, const gw_span *from, gw_entry *to)
{
    if (to->kind == GW_ENTRY_OUTPUT)
        to = to->inputs[0];
    if (!to->backward_span)
        to->backward_span = gw_spans_next_id(scope->spans);
    gw_span edge = {.start = from->end,
                    .end = from->end,
                    .cause = from->id,
                    .origin = to->backward_span,
                    .kind = GW_SPAN_FEED,
                    .traces = from->traces};
    gw_span_record(scope->spans, &edge, "", NULL);
}

static void take_id(gw_span *span, gw_entry *entry)
{
    span->id = entry->backward_span ? entry->backward_span : span->id;
    entry->backward_span = 0;
}

void gw_end_backward_span(gw_scope *scope, gw_span *span, gw_entry *entry, gw_value *gradient)
{
    if (!span->traces)
        return;
    take_id(span, entry);
    span->origin = entry->forward_span;
    gw_record_op_span(scope, span, entry->name, GW_NO_ARGS, gradient);
    for (size_t i = 0; i < entry->input_count; i++) {
        if (entry->inputs[i])
            feed(scope, span, entry->inputs[i]);
    }
}

uint64_t gw_trace_gradient_out(gw_scope *scope, gw_entry *entry, gw_value *gradient)
{
    gw_span span;
    if (!gradient || !gw_span_begin(scope, &span, GW_SPAN_GRADIENT))
        return 0;
    take_id(&span, entry);
    span.end = span.start;
    span.peer = entry->peer;
    const gw_blob *leaf = (const gw_blob *)entry->leaf_name;
    bool has_name = leaf && strlen(leaf->bytes) == leaf->length; /* a reference's has zeros */
    const char *name = entry->kind == GW_ENTRY_RECEIVED ? "gradient sent"
                       : has_name                       ? leaf->bytes
                                                        : "leaf";
    gw_record_op_span(scope, &span, name, GW_NO_ARGS, gradient);
    return span.id;
}

void gw_trace_gradient_in(gw_scope *scope, gw_entry *entry, gw_value *gradient, uint32_t from,
                          uint64_t cause)
{
    gw_span span;
    if (!gw_span_begin(scope, &span, GW_SPAN_GRADIENT))
        return;
    span.end = span.start;
    span.peer = from;
    gw_span_follow(&span, (gw_cause){cause, span.start});
    gw_record_op_span(scope, &span, "gradient received", GW_NO_ARGS, gradient);
    feed(scope, &span, entry);
}
