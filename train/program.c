#include "train/program.h"

#include "autograd/apply.h"
#include "base/dict.h"
#include "base/text.h"
#include "kernels/factories.h"
#include "rref/reference.h"

#include <gradwire/nn.h>
#include <gradwire/parameter.h>

/* The values of a run are numbered: the weights, the inputs, and then each step's result. */
#define LITERAL SIZE_MAX
#define NEVER SIZE_MAX

typedef struct operands {
    gw_args given;
    size_t *sources; /* for each, a value's number or LITERAL */
} operands;

typedef struct step {
    const char *name;
    gw_op op;
    operands args;
} step;

struct gw_program {
    gw_object object;
    gw_scope memory; /* owns all the rest */
    gw_value *description;
    uint64_t seed;
    gw_generator *random;
    size_t weight_count, input_count, step_count;
    step *steps;
    operands outputs;
    bool gives_list;
    size_t *last_uses; /* for each value, the step after which it can go, or NEVER */
};

static const char *const fields[] = {"inputs", "weights", "steps", "output"};
enum { INPUTS, WEIGHTS, STEPS, OUTPUT, FIELD_COUNT };

gw_value *gw_description(gw_scope *scope, gw_value *inputs, gw_value *weights, gw_value *steps,
                         gw_value *output)
{
    gw_value *values[FIELD_COUNT] = {inputs, weights, steps, output};
    gw_row items = {.scope = scope};
    for (size_t i = 0; i < FIELD_COUNT; i++)
        gw_row_extend(&items, GW_ARGS(gw_string(scope, fields[i]), values[i]));
    return gw_map(scope, gw_row_args(&items));
}

gw_value *gw_with_weights(gw_scope *scope, gw_value *description, gw_args weights)
{
    return gw_description(scope, gw_get(scope, description, fields[INPUTS]), gw_map(scope, weights),
                          gw_get(scope, description, fields[STEPS]),
                          gw_get(scope, description, fields[OUTPUT]));
}

/* Gives it the next number. The dict has each number plus 1. */
static void define(gw_scope *scope, gw_dict *numbers, const char *name)
{
    void *number = (void *)(numbers->count + 1); /* NOLINT(performance-no-int-to-ptr) */
    if (!gw_ok(scope) || !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "value", &scope->error))
        return;
    if (gw_dict_get(numbers, gw_text_key(name)))
        gw_fail(scope, GW_ERR_INVALID, "the name '%s' is given twice", name);
    else if (!gw_dict_put(numbers, gw_text_key(name), number))
        gw_scope_no_memory(scope);
}

gw_args gw_weights_in(gw_scope *scope, gw_value *map)
{
    if (gw_kind_of(map) != GW_MAP)
        gw_fail(scope, GW_ERR_INVALID, "the weights must be a map, not %s", gw_value_describe(map));
    gw_args items = gw_items(scope, map);
    gw_dict names = {0};
    for (size_t i = 0; i < items.count && gw_ok(scope); i += 2) {
        const gw_value *weight = items.items[i + 1];
        define(scope, &names, gw_string_arg(scope, items, i));
        if (weight->kind != GW_TENSOR && weight->kind != GW_REFERENCE)
            gw_fail(scope, GW_ERR_INVALID, "the weight '%s' is %s, not a tensor or a reference",
                    gw_string_arg(scope, items, i), gw_value_describe(weight));
    }
    gw_dict_clear(&names, NULL);
    return gw_ok(scope) ? items : GW_NO_ARGS;
}

static operands resolve(gw_program *program, const gw_dict *numbers, gw_args given, size_t user)
{
    gw_scope *scope = &program->memory;
    size_t *sources = gw_scope_allocate(scope, given.count, sizeof *sources);
    for (size_t i = 0; sources && i < given.count && gw_ok(scope); i++) {
        sources[i] = LITERAL;
        if (given.items[i]->kind == GW_REFERENCE)
            gw_fail(scope, GW_ERR_INVALID, "a reference must be one of the weights");
        if (given.items[i]->kind != GW_STRING && user != NEVER)
            continue;
        const char *name = gw_string_arg(scope, given, i);
        uintptr_t known = (uintptr_t)gw_dict_get(numbers, gw_text_key(name));
        if (!known)
            gw_fail(scope, GW_ERR_INVALID, "'%s' is no input, weight or earlier step", name);
        else
            program->last_uses[sources[i] = known - 1] = user;
    }
    return (operands){given, sources};
}

static gw_op op_named(gw_scope *scope, const char *name)
{
    for (int op = 0; op < GW_PUBLIC_OP_COUNT; op++) {
        if (strcmp(gw_op_name((gw_op)op), name) == 0)
            return (gw_op)op;
    }
    gw_fail(scope, GW_ERR_INVALID, "there is no op '%s'", name);
    return GW_OP_COUNT;
}

static gw_args list_in(gw_scope *scope, gw_value *value)
{
    return gw_value_expect(scope, value, GW_LIST) ? gw_items(scope, value) : GW_NO_ARGS;
}

static void read_step(gw_program *program, gw_dict *numbers, size_t index, gw_value *given)
{
    gw_scope *scope = &program->memory;
    gw_args parts = list_in(scope, given);
    step *each = &program->steps[index];
    each->name = gw_string_arg(scope, parts, 0);
    each->op = op_named(scope, gw_string_arg(scope, parts, 1));
    if (gw_ok(scope) && parts.count >= 2)
        each->args = resolve(program, numbers, (gw_args){parts.count - 2, parts.items + 2}, index);
    if (each->op == GW_OP_dropout && each->args.given.count != 2)
        gw_fail(scope, GW_ERR_INVALID, "dropout takes a tensor and a probability");
    program->last_uses[numbers->count] = index;
    define(scope, numbers, each->name);
    gw_error_locate(&scope->error, "step %zu", index);
}

static void read_all(gw_program *program, gw_dict *numbers)
{
    gw_scope *scope = &program->memory;
    gw_value *values[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++)
        values[i] = gw_get(scope, program->description, fields[i]);
    if (gw_items(scope, program->description).count > 2 * (size_t)FIELD_COUNT)
        gw_fail(scope, GW_ERR_INVALID, "it has a key other than inputs, weights, steps and output");
    gw_args weights = gw_weights_in(scope, values[WEIGHTS]);
    gw_args inputs = list_in(scope, values[INPUTS]);
    gw_args steps = list_in(scope, values[STEPS]);
    program->weight_count = weights.count / 2;
    program->input_count = inputs.count;
    program->step_count = steps.count;
    program->steps = gw_scope_allocate(scope, steps.count, sizeof(step));
    program->last_uses =
        gw_scope_allocate(scope, weights.count / 2 + inputs.count + steps.count, sizeof(size_t));
    for (size_t i = 0; i < weights.count; i += 2)
        define(scope, numbers, gw_string_arg(scope, weights, i));
    for (size_t i = 0; i < inputs.count; i++)
        define(scope, numbers, gw_string_arg(scope, inputs, i));
    for (size_t i = 0; i < steps.count && gw_ok(scope); i++)
        read_step(program, numbers, i, steps.items[i]);
    program->gives_list = gw_kind_of(values[OUTPUT]) == GW_LIST;
    gw_value *outputs =
        program->gives_list ? values[OUTPUT] : gw_list(scope, GW_ARGS(values[OUTPUT]));
    program->outputs = resolve(program, numbers, gw_items(scope, outputs), NEVER);
}

static void destroy_program(void *self)
{
    gw_scope_clear(&((gw_program *)self)->memory);
}

gw_program *gw_program_read(gw_scope *scope, gw_value *description, uint64_t seed)
{
    gw_program *program = gw_scope_create(scope, sizeof *program, destroy_program);
    if (!program)
        return NULL;
    gw_scope_init(&program->memory, NULL, NULL);
    program->description = gw_keep_in(&program->memory, description);
    program->seed = seed;
    program->random = gw_generator_create(&program->memory, seed);
    gw_dict numbers = {0};
    read_all(program, &numbers);
    gw_dict_clear(&numbers, NULL);
    gw_error_locate(&program->memory.error, "its description");
    gw_scope_fail_with(scope, &program->memory.error);
    return gw_ok(scope) ? program : NULL;
}

void gw_program_tell(const gw_program *program, gw_row *state)
{
    gw_row_extend(state,
                  GW_ARGS(program->description, gw_int(state->scope, (int64_t)program->seed),
                          gw_int(state->scope, (int64_t)gw_generator_skip(program->random, 0))));
}

void gw_program_skip_draws(gw_program *program, uint64_t count)
{
    gw_generator_skip(program->random, count);
}

static gw_args look_up(gw_scope *scope, const operands *wanted, gw_value *const *values)
{
    gw_row found = {.scope = scope};
    for (size_t i = 0; i < wanted->given.count; i++) {
        size_t source = wanted->sources[i];
        gw_row_add(&found, source == LITERAL ? wanted->given.items[i] : values[source]);
    }
    return gw_row_args(&found);
}

/* Returns a hold on its result. */
static gw_value *run_step(gw_scope *parent, const gw_program *program, const step *each,
                          gw_value *const *values)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    gw_modes *modes = gw_scope_own_modes(&scope);
    if (modes)
        gw_modes_add_label(modes, each->name);
    gw_args args = look_up(&scope, &each->args, values);
    gw_value *result = gw_keep(each->op == GW_OP_dropout
                                   ? gw_dropout(&scope, program->random, gw_arg(&scope, args, 0),
                                                gw_as_float(&scope, gw_arg(&scope, args, 1)))
                                   : gw_apply_op(&scope, each->op, args, NULL));
    gw_scope_leave_child(&scope, parent, NULL);
    return result;
}

static void drop_if_done(const gw_program *program, gw_value **values, size_t number, size_t index)
{
    if (number != LITERAL && program->last_uses[number] == index) {
        gw_release(values[number]);
        values[number] = NULL;
    }
}

gw_value *gw_program_run(gw_scope *scope, gw_value *weights, gw_args inputs, void *data)
{
    const gw_program *program = data;
    if (inputs.count != program->input_count)
        return gw_fail(scope, GW_ERR_INVALID, "the module takes %zu input%s, not %zu",
                       program->input_count, program->input_count == 1 ? "" : "s", inputs.count);
    size_t count = 0;
    gw_args named = gw_items(scope, weights);
    gw_value **values = gw_scope_allocate(
        scope, program->weight_count + inputs.count + program->step_count, sizeof(gw_value *));
    if (!values)
        return NULL;
    for (size_t i = 0; i < program->weight_count; i++)
        values[count++] = gw_keep(gw_arg(scope, named, 2 * i + 1));
    for (size_t i = 0; i < inputs.count; i++)
        values[count++] = gw_keep(inputs.items[i]);
    for (size_t i = 0; i < program->step_count && gw_ok(scope); i++, count++) {
        const step *each = &program->steps[i];
        values[count] = run_step(scope, program, each, values);
        drop_if_done(program, values, count, i);
        for (size_t k = 0; k < each->args.given.count; k++)
            drop_if_done(program, values, each->args.sources[k], i);
    }
    gw_args outputs = look_up(scope, &program->outputs, values);
    gw_value *result = program->gives_list ? gw_list(scope, outputs)
                                           : gw_keep_in(scope, gw_arg(scope, outputs, 0));
    for (size_t i = 0; i < count; i++)
        gw_release(values[i]);
    return result;
}

static bool same_bytes(gw_key a, gw_key b)
{
    return a.length == b.length && (!a.length || memcmp(a.bytes, b.bytes, a.length) == 0);
}

/* A tensor that came in a message is contiguous. */
static gw_key contents_of(const gw_value *value)
{
    const gw_scalar *scalar = (const gw_scalar *)value;
    const gw_tensor *tensor = (const gw_tensor *)value;
    switch (value->kind) {
    case GW_BOOL:
        return GW_KEY_OF(scalar->flag);
    case GW_INT:
    case GW_FLOAT:
        return GW_KEY_OF(scalar->integer);
    case GW_STRING:
    case GW_BYTES:
        return (gw_key){((const gw_blob *)value)->bytes, ((const gw_blob *)value)->length};
    case GW_REFERENCE:
        return gw_reference_identity((const gw_reference *)value);
    case GW_TENSOR:
        return gw_has_elements(tensor) ? (gw_key){gw_elements(tensor), tensor->buffer->size}
                                       : (gw_key){0};
    default:
        return (gw_key){0};
    }
}

static bool are_equal(const gw_value *a, const gw_value *b)
{
    if (a->kind != b->kind || (a->kind == GW_TENSOR && !gw_layout_equal(LAYOUT(a), LAYOUT(b))))
        return false;
    if (a->kind != GW_LIST && a->kind != GW_MAP && a->kind != GW_SPARSE)
        return same_bytes(contents_of(a), contents_of(b));
    const gw_sequence *these = (const gw_sequence *)a;
    const gw_sequence *those = (const gw_sequence *)b;
    bool equal = these->count == those->count;
    for (size_t i = 0; equal && i < these->count; i++)
        equal = are_equal(these->items[i], those->items[i]);
    return equal;
}

bool gw_program_matches(gw_scope *scope, const gw_program *program, gw_value *description)
{
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        const gw_value *existing = gw_get(scope, program->description, fields[i]);
        const gw_value *given = gw_get(scope, description, fields[i]);
        if (existing && given && !are_equal(existing, given))
            gw_fail(scope, GW_ERR_INVALID, "it exists with %s %s",
                    i == OUTPUT ? "another" : "other", fields[i]);
    }
    return gw_ok(scope);
}
