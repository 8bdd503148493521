#include "autograd/tape.h"

/* Also numbers the edges, so that one is never mistaken for an edge of a tape that has closed. */
static _Atomic uint64_t last_serial;

void gw_tape_init(gw_tape *tape)
{
    *tape = (gw_tape){.serial = ++last_serial};
}

void gw_tape_clear(gw_tape *tape)
{
    for (size_t i = 0; i < tape->entries.count; i++)
        gw_entry_destroy(tape->entries.items[i]);
    GW_CLEAR(tape->entries);
    GW_CLEAR(tape->sent);
    gw_dict_clear(&tape->leaves, NULL);
    gw_dict_clear(&tape->named_leaves, NULL);
}

gw_entry *gw_entry_create(gw_scope *scope, gw_entry_kind kind, size_t input_count,
                          size_t saved_count)
{
    size_t size =
        sizeof(gw_entry) + saved_count * sizeof(gw_saved) + input_count * sizeof(gw_entry *);
    gw_entry *entry = gw_ok(scope) ? gw_allocate(size) : NULL;
    if (!entry)
        return gw_scope_no_memory(scope);
    memset(entry, 0, size);
    entry->kind = kind;
    entry->input_count = input_count;
    entry->saved_count = saved_count;
    entry->saved = (gw_saved *)(entry + 1);
    entry->inputs = (gw_entry **)(entry->saved + saved_count);
    return entry;
}

void gw_entry_destroy(gw_entry *entry)
{
    for (size_t i = 0; i < entry->saved_count; i++)
        gw_release(entry->saved[i].value);
    GW_CLEAR(entry->hooks);
    gw_object_release(entry->custom);
    gw_object_release(entry->modes);
    gw_release(entry->leaf_name);
    gw_release(entry->gradient);
    gw_free(entry);
}

static void set_history(const gw_tape *tape, gw_tensor *tensor, const gw_entry *entry)
{
    tensor->history.tape = tape->serial;
    tensor->history.entry = entry->index;
}

bool gw_tape_add(gw_scope *scope, gw_tape *tape, gw_entry *entry, gw_tensor *tensor)
{
    if (!gw_ok(scope) || tape->entries.count >= UINT32_MAX || !GW_PUSH(tape->entries, entry))
        return gw_scope_no_memory(scope);
    entry->index = (uint32_t)(tape->entries.count - 1);
    if (tensor) {
        entry->layout = tensor->layout;
        set_history(tape, tensor, entry);
    }
    return true;
}

/* An entry with no inputs. */
static gw_entry *add_source(gw_scope *scope, gw_tape *tape, gw_entry_kind kind,
                            const gw_layout *layout)
{
    gw_entry *entry = gw_entry_create(scope, kind, 0, 0);
    if (!entry || !gw_tape_add(scope, tape, entry, NULL)) {
        gw_free(entry);
        return NULL;
    }
    entry->layout = *layout;
    return entry;
}

static gw_entry *add_leaf(gw_scope *scope, gw_tape *tape, gw_dict *index, gw_key key,
                          const gw_layout *layout, gw_value *name)
{
    gw_entry *leaf = add_source(scope, tape, GW_ENTRY_LEAF, layout);
    if (!leaf || !gw_dict_put(index, key, leaf))
        return gw_scope_no_memory(scope);
    leaf->leaf_name = gw_keep(name);
    return leaf;
}

gw_entry *gw_tape_find(const gw_tape *tape, const gw_tensor *tensor)
{
    if (tensor->history.leaf)
        return gw_dict_get(&tape->leaves, GW_KEY_OF(tensor->history.leaf));
    return tensor->history.tape == tape->serial ? tape->entries.items[tensor->history.entry] : NULL;
}

gw_entry *gw_tape_track(gw_scope *scope, gw_tape *tape, gw_tensor *tensor)
{
    gw_entry *entry = gw_tape_find(tape, tensor);
    if (entry || !tensor->history.leaf)
        return entry;
    return add_leaf(scope, tape, &tape->leaves, GW_KEY_OF(tensor->history.leaf), &tensor->layout,
                    NULL);
}

gw_entry *gw_tape_named_leaf(gw_scope *scope, gw_tape *tape, const gw_layout *layout,
                             const char *name)
{
    gw_key key = gw_text_key(name);
    gw_entry *leaf = gw_dict_get(&tape->named_leaves, key);
    if (leaf && !gw_layout_equal(&leaf->layout, layout)) {
        gw_fail(scope, GW_ERR_INVALID, "this context has used '%s' as %s, and now it is %s", name,
                GW_SHOW(&leaf->layout), GW_SHOW(layout));
        return NULL;
    }
    return leaf ? leaf
                : add_leaf(scope, tape, &tape->named_leaves, key, layout, gw_string(scope, name));
}

void gw_tape_record_received(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t from,
                             uint64_t edge)
{
    gw_entry *entry = add_source(scope, tape, GW_ENTRY_RECEIVED, &tensor->layout);
    if (!entry)
        return;
    entry->peer = from;
    entry->edge = edge;
    set_history(tape, tensor, entry);
}

void gw_tape_record_named(gw_scope *scope, gw_tape *tape, gw_tensor *tensor,
                          const gw_layout *layout, const char *name)
{
    const gw_entry *leaf = gw_tape_named_leaf(scope, tape, layout, name);
    if (leaf)
        set_history(tape, tensor, leaf);
}

uint64_t gw_tape_record_sent(gw_scope *scope, gw_tape *tape, gw_tensor *tensor, uint32_t to)
{
    gw_entry *entry = gw_tape_track(scope, tape, tensor);
    if (!entry)
        return 0;
    gw_sent sent = {.peer = to, .edge = ++last_serial, .entry = entry};
    if (!GW_PUSH(tape->sent, sent))
        gw_scope_no_memory(scope);
    return sent.edge;
}
