#include "autograd/tape.h"

/* Also numbers the edges, so that one is never mistaken for an edge of a tape that has closed. */
static _Atomic uint64_t last_serial;

void gw_tape_init(gw_tape *tape)
{
    *tape = (gw_tape){.serial = ++last_serial};
}

void gw_tape_clear(gw_tape *tape)
{
    for (size_t i = 0; i < tape->entries.count; i++) {
        gw_entry *entry = tape->entries.items[i];
        for (size_t k = 0; k < entry->arg_count; k++)
            gw_release(entry->args[k]);
        gw_release(entry->subject);
        gw_release(entry->gradient);
        free(entry);
    }
    GW_CLEAR(tape->entries);
    GW_CLEAR(tape->sent);
    gw_dict_clear(&tape->leaves, NULL);
    gw_dict_clear(&tape->named_leaves, NULL);
}

static gw_entry *add_entry(gw_scope *scope, gw_tape *tape, gw_entry_kind kind)
{
    gw_entry *entry = tape->entries.count < UINT32_MAX ? calloc(1, sizeof *entry) : NULL;
    if (!entry || !GW_PUSH(tape->entries, entry)) {
        free(entry);
        return gw_scope_no_memory(scope);
    }
    entry->kind = kind;
    entry->index = (uint32_t)(tape->entries.count - 1);
    return entry;
}

static gw_entry *add_leaf(gw_scope *scope, gw_tape *tape, gw_dict *index, gw_key key,
                          gw_value *subject)
{
    gw_entry *leaf = subject ? add_entry(scope, tape, GW_ENTRY_LEAF) : NULL;
    if (!leaf || !gw_dict_put(index, key, leaf))
        return gw_scope_no_memory(scope);
    leaf->subject = gw_keep(subject);
    return leaf;
}

static void set_origin(const gw_tape *tape, gw_tensor *tensor, const gw_entry *entry)
{
    if (entry)
        tensor->origin = (gw_origin){.tape = tape->serial, .entry = entry->index};
}

gw_entry *gw_tape_find(const gw_tape *tape, const gw_tensor *tensor)
{
    uintptr_t address = (uintptr_t)tensor;
    if (tensor->origin.is_leaf)
        return gw_dict_get(&tape->leaves, GW_KEY_OF(address));
    return tensor->origin.tape == tape->serial ? tape->entries.items[tensor->origin.entry] : NULL;
}

gw_entry *gw_tape_track(gw_scope *scope, gw_tape *tape, gw_tensor *tensor)
{
    gw_entry *entry = gw_tape_find(tape, tensor);
    uintptr_t address = (uintptr_t)tensor;
    if (entry || !tensor->origin.is_leaf)
        return entry;
    return add_leaf(scope, tape, &tape->leaves, GW_KEY_OF(address), &tensor->value);
}

void gw_tape_record_op(gw_scope *scope, gw_tape *tape, gw_op op, gw_args args, gw_tensor *result)
{
    gw_entry *inputs[GW_MAX_OP_ARGS] = {0};
    bool has_gradient = false;
    for (size_t i = 0; i < args.count; i++) {
        if (args.items[i]->kind == GW_TENSOR)
            inputs[i] = gw_tape_track(scope, tape, (gw_tensor *)args.items[i]);
        has_gradient |= inputs[i] != NULL;
    }
    gw_entry *entry = has_gradient ? add_entry(scope, tape, GW_ENTRY_OP) : NULL;
    if (!entry)
        return;
    entry->op = op;
    entry->arg_count = args.count;
    for (size_t i = 0; i < args.count; i++) {
        entry->args[i] = gw_keep(args.items[i]);
        entry->inputs[i] = inputs[i];
    }
    set_origin(tape, result, entry);
}

void gw_tape_record_received(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t from,
                             uint64_t edge)
{
    gw_entry *entry = add_entry(scope, tape, GW_ENTRY_RECEIVED);
    if (entry) {
        entry->peer = from;
        entry->edge = edge;
    }
    set_origin(tape, tensor, entry);
}

void gw_tape_record_named(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, const char *name)
{
    gw_entry *leaf = gw_dict_get(&tape->named_leaves, gw_text_key(name));
    if (!leaf)
        leaf =
            add_leaf(scope, tape, &tape->named_leaves, gw_text_key(name), gw_string(scope, name));
    set_origin(tape, tensor, leaf);
}

uint64_t gw_tape_record_sent(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t to)
{
    gw_entry *entry = gw_tape_track(scope, tape, tensor);
    if (!entry)
        return 0;
    gw_sent sent = {.peer = to, .edge = ++last_serial, .entry = entry, .layout = tensor->layout};
    if (!GW_PUSH(tape->sent, sent))
        gw_scope_no_memory(scope);
    return sent.edge;
}
