/* The program's own scopes. They are opened in this layer because one may open a context. */
#include "autograd/recording.h"
#include "base/options.h"
#include "base/text.h"
#include "kernels/device.h"

#include <inttypes.h>

typedef struct program_scope {
    gw_scope scope;
    gw_time began; /* if it is a step */
    gw_span span;
    char name[128];
} program_scope;

/* Nothing writes to a scope that has failed, so all threads can share this one. */
static gw_scope out_of_memory = {.error = {.status = GW_ERR_NO_MEMORY, .text = "out of memory"}};

static void set_modes(gw_scope *scope, const gw_scope_options *given)
{
    gw_modes *modes = gw_scope_own_modes(scope);
    if (!modes)
        return;
    if (given->meta)
        gw_start_tally(scope, &modes->meta_bytes);
    if (given->detect_anomalies)
        gw_start_tally(scope, &modes->checked_ops);
    if (given->label)
        gw_modes_add_label(modes, given->label);
}

static void begin_span(program_scope *self, const char *label)
{
    gw_scope *scope = &self->scope;
    int64_t step = 0;
    if (scope->is_step && scope->node) {
        self->began = gw_now();
        step = ++scope->node->steps_begun;
        scope->traces |= gw_spans_sample(&scope->node->spans, step);
    }
    if ((scope->is_step || label) &&
        gw_span_begin(scope, &self->span, scope->is_step ? GW_SPAN_STEP : GW_SPAN_LABEL)) {
        self->span.amount = step;
        gw_text_copy(self->name, sizeof self->name, label ? label : "step");
    }
}

/* All but its error is gone after this. */
static void finish(gw_scope *scope)
{
    program_scope *self = (program_scope *)scope;
    gw_node *node = scope->is_step || self->span.traces ? gw_object_retain(scope->node) : NULL;
    gw_scope_clear(scope);
    if (!node)
        return;
    gw_span_end(scope, &self->span, self->name);
    if (scope->is_step) {
        gw_time duration = gw_now() - self->began;
        pthread_mutex_lock(&node->lock);
        gw_histogram_add(&node->step_times, duration);
        pthread_mutex_unlock(&node->lock);
    }
    gw_object_release(node);
}

static gw_scope *apply(gw_scope *scope, const gw_scope_options *options)
{
    ((program_scope *)scope)->span.traces = 0;
    gw_scope_options given = GW_SCOPE_OPTIONS();
    gw_options_read(&given, options, "GW_SCOPE_OPTIONS", &scope->error);
    if (given.timeout_ms < GW_TIMEOUT_DEFAULT) {
        gw_fail(scope, GW_ERR_INVALID, "a timeout cannot be %" PRId64 " ms", given.timeout_ms);
    } else if (given.timeout_ms != GW_TIMEOUT_DEFAULT) {
        scope->has_deadline = true;
        scope->deadline = gw_earlier(scope->deadline, gw_deadline_after(given.timeout_ms));
    }
    gw_device device;
    if (given.device && gw_ok(scope) && gw_device_open(given.device, &device, &scope->error))
        scope->device = (uint8_t)device;
    if (given.record_gradients && given.no_grad)
        gw_fail(scope, GW_ERR_INVALID, "a scope cannot have both .record_gradients and .no_grad");
    if (given.no_grad && scope->modes && scope->modes->phase == GW_DESCRIBING)
        gw_fail(scope, GW_ERR_INVALID, ".no_grad cannot be described: use gw_detach");
    if (given.record_gradients)
        gw_context_resume(scope);
    bool opens_context = given.record_gradients && !scope->context && gw_ok(scope);
    scope->is_step = given.step || (opens_context && !scope->is_in_step);
    scope->is_in_step |= scope->is_step;
    begin_span((program_scope *)scope, given.label);
    if (opens_context)
        gw_context_open(scope);
    if (given.no_grad)
        gw_context_pause(scope);
    if (given.meta || given.detect_anomalies || given.label)
        set_modes(scope, &given);
    return scope;
}

static gw_scope *allocate(void)
{
    program_scope *made = malloc(sizeof *made);
    return made ? &made->scope : NULL;
}

gw_scope *gw_scope_begin(gw_node *node, const gw_scope_options *options)
{
    gw_scope *scope = allocate();
    if (!scope)
        return &out_of_memory;
    gw_scope_init(scope, node, node ? &node->spans : NULL);
    gw_scope_take_node_device(scope);
    return apply(scope, options);
}

gw_scope *gw_scope_nest(gw_scope *parent, const gw_scope_options *options)
{
    gw_scope *scope = parent ? allocate() : gw_scope_begin(NULL, NULL);
    if (!scope)
        return &out_of_memory;
    if (parent)
        gw_scope_init_child(scope, parent);
    else
        gw_fail(scope, GW_ERR_INVALID, "the parent scope is NULL");
    return apply(scope, options);
}

gw_status gw_scope_end(gw_scope *scope)
{
    if (!scope || scope == &out_of_memory)
        return gw_scope_status(scope);
    finish(scope);
    gw_status status = gw_scope_status(scope);
    free(scope);
    return status;
}

gw_value *gw_scope_return(gw_scope *scope, gw_scope *to, gw_value *result)
{
    if (!scope || scope == to)
        return gw_fail(to, GW_ERR_INVALID, "the scope to end is %s",
                       scope ? "the one to return to" : "NULL");
    result = gw_ok(scope) ? gw_keep_in(to, result) : NULL;
    if (scope != &out_of_memory)
        finish(scope);
    gw_scope_fail_with(to, &scope->error);
    if (scope != &out_of_memory)
        free(scope);
    return gw_ok(to) ? result : NULL;
}
