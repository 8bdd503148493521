/* Turns a model's code into a description, by running it on stand-ins that note each op. */
#include "kernels/ops.h"
#include "rref/reference.h"
#include "train/program.h"

#include <stdio.h>

enum { MOST_INPUTS = 1 << 16 };

typedef struct notebook {
    gw_object object;
    pthread_mutex_t lock;
    bool is_open;
    size_t last_number;
    GW_ARRAY(gw_value *) steps; /* held */
} notebook;

/* It is a reference, because that is the kind of value on which an op does not run here. */
typedef struct stand_in {
    gw_reference reference;
    notebook *notes; /* held */
    gw_value *name;  /* held */
} stand_in;

static const gw_reference_type stand_in_type;

static void destroy_notebook(void *self)
{
    notebook *notes = self;
    for (size_t i = 0; i < notes->steps.count; i++)
        gw_release(notes->steps.items[i]);
    GW_CLEAR(notes->steps);
}

static void destroy_stand_in(void *self)
{
    stand_in *symbol = self;
    gw_object_release(symbol->notes);
    gw_release(symbol->name);
    gw_object_release(symbol->reference.extension.node);
}

static gw_value *stand_in_for(gw_scope *scope, notebook *notes, gw_value *name)
{
    stand_in *symbol =
        gw_reference_create(scope, &stand_in_type, 0, sizeof *symbol, destroy_stand_in);
    if (symbol) {
        symbol->notes = gw_object_retain(notes);
        symbol->name = gw_keep(name);
    }
    return (gw_value *)symbol;
}

/* With the labels of the model's scopes, which is how they reach the module's errors. */
static gw_value *next_name(gw_scope *scope, notebook *notes)
{
    const char *label = scope->modes->label;
    char name[sizeof scope->modes->label + 32];
    snprintf(name, sizeof name, "%s%s#%zu", label, *label ? "/" : "", notes->last_number++);
    return gw_string(scope, name);
}

static gw_value *name_of(gw_scope *scope, const notebook *notes, const gw_value *value)
{
    const stand_in *symbol = (const stand_in *)value;
    if (gw_kind_of(value) != GW_REFERENCE ||
        gw_reference_type_of(&symbol->reference) != &stand_in_type || symbol->notes != notes)
        return gw_fail(scope, GW_ERR_INVALID, "%s here does not come from its weights or inputs",
                       gw_value_describe(value));
    return symbol->name;
}

static gw_value *as_operand(gw_scope *scope, const notebook *notes, gw_value *value)
{
    const gw_tensor *tensor = gw_if_tensor(value);
    if (value->kind == GW_REFERENCE)
        return name_of(scope, notes, value);
    if (value->kind == GW_STRING)
        return gw_fail(scope, GW_ERR_INVALID, "no op takes a string");
    if (tensor && (tensor->history.leaf || tensor->history.tape))
        return gw_fail(scope, GW_ERR_INVALID,
                       "%s has a gradient, which a constant cannot: make it a weight",
                       GW_SHOW(&tensor->layout));
    return tensor ? (gw_value *)gw_snapshot(scope, tensor) : value;
}

static gw_value *write_step(gw_scope *scope, notebook *notes, gw_op op, gw_args args)
{
    if (!notes->is_open || !scope->modes || scope->modes->phase != GW_DESCRIBING)
        return gw_fail(scope, GW_ERR_INVALID, "a stand-in is only for the model that got it");
    gw_value *name = next_name(scope, notes);
    gw_row parts = {.scope = scope};
    gw_row_extend(&parts, GW_ARGS(name, gw_string(scope, gw_op_name(op))));
    for (size_t i = 0; i < args.count - (op == GW_OP_dropout); i++) /* without its seed */
        gw_row_add(&parts, as_operand(scope, notes, args.items[i]));
    gw_value *step = gw_list(scope, gw_row_args(&parts));
    if (step && !GW_PUSH(notes->steps, gw_keep(step)))
        gw_scope_no_memory(scope);
    return stand_in_for(scope, notes, name);
}

static gw_value *note_op(gw_scope *scope, gw_reference *first, int op, gw_args args)
{
    notebook *notes = ((stand_in *)first)->notes;
    pthread_mutex_lock(&notes->lock);
    gw_value *result = write_step(scope, notes, (gw_op)op, args);
    pthread_mutex_unlock(&notes->lock);
    return result;
}

static void refuse_to_travel(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to)
{
    (void)writer, (void)value, (void)to;
    gw_fail(scope, GW_ERR_INVALID, "a stand-in cannot be sent");
}

static gw_future *refuse_to_fetch(gw_scope *scope, gw_reference *reference)
{
    (void)reference;
    gw_fail(scope, GW_ERR_INVALID, "a stand-in has no value to fetch");
    return NULL;
}

static gw_key identify(const gw_reference *reference)
{
    return GW_KEY_OF(((const stand_in *)reference)->name);
}

static const gw_reference_type stand_in_type = {.wire = {.write = refuse_to_travel},
                                                .fetch = refuse_to_fetch,
                                                .identify = identify,
                                                .apply = note_op};

static gw_value *name_output(gw_scope *scope, const notebook *notes, gw_value *output)
{
    if (gw_kind_of(output) != GW_LIST)
        return name_of(scope, notes, output);
    gw_args each = gw_items(scope, output);
    gw_row names = {.scope = scope};
    for (size_t i = 0; i < each.count; i++)
        gw_row_add(&names, name_of(scope, notes, each.items[i]));
    return gw_list(scope, gw_row_args(&names));
}

static gw_value *describe(gw_scope *scope, notebook *notes, gw_model *model, gw_value *weights,
                          size_t input_count, void *data)
{
    gw_args named = gw_weights_in(scope, weights);
    gw_row symbols = {.scope = scope};
    gw_row inputs = {.scope = scope};
    gw_row input_names = {.scope = scope};
    for (size_t i = 0; i < named.count; i += 2)
        gw_row_extend(&symbols,
                      GW_ARGS(named.items[i], stand_in_for(scope, notes, named.items[i])));
    for (size_t i = 0; i < input_count; i++) {
        gw_value *name = next_name(scope, notes);
        gw_row_add(&input_names, name);
        gw_row_add(&inputs, stand_in_for(scope, notes, name));
    }
    gw_value *map = gw_map(scope, gw_row_args(&symbols));
    if (!map)
        return NULL;
    notes->is_open = true;
    gw_value *output = model(scope, map, gw_row_args(&inputs), data);
    notes->is_open = false;
    gw_error_locate(&scope->error, "on stand-ins, which have no shapes or elements");
    if (gw_ok(scope) && !(output = name_output(scope, notes, output)))
        gw_error_locate(&scope->error, "its output");
    return gw_description(scope, gw_list(scope, gw_row_args(&input_names)), weights,
                          gw_list(scope, (gw_args){notes->steps.count, notes->steps.items}),
                          output);
}

gw_value *gw_describe(gw_scope *scope, gw_model *model, gw_value *weights, size_t input_count,
                      void *data)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope work;
    gw_scope_init_child(&work, scope);
    if (!model)
        gw_fail(&work, GW_ERR_INVALID, "the model is NULL");
    if (input_count > MOST_INPUTS)
        gw_fail(&work, GW_ERR_LIMIT, "%zu inputs are more than %d", input_count, MOST_INPUTS);
    notebook *notes = gw_scope_create(&work, sizeof *notes, destroy_notebook);
    gw_modes *modes = gw_scope_own_modes(&work);
    gw_value *description = NULL;
    if (model && modes) {
        modes->phase = GW_DESCRIBING;
        *modes->label = '\0';
        description = describe(&work, notes, model, weights ? weights : gw_map(&work, GW_NO_ARGS),
                               input_count, data);
    }
    gw_error_locate(&work.error, "describing a model");
    return gw_scope_leave_child(&work, scope, description);
}
