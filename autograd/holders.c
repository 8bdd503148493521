#include "autograd/holders.h"

#include "proto/rpc/request.h"

typedef struct operation {
    const char *name;
    /* With the context's lock held. */
    gw_value *(*apply)(gw_scope *scope, gw_dict *holders, gw_args args);
} operation;

static gw_value *note(gw_scope *scope, gw_dict *holders, gw_args names_and_nodes)
{
    for (size_t i = 0; i < names_and_nodes.count; i += 2) {
        gw_key name = gw_text_key(gw_string_arg(scope, names_and_nodes, i));
        uint32_t node = (uint32_t)gw_int_arg(scope, names_and_nodes, i + 1, 1, UINT32_MAX);
        if (!gw_ok(scope))
            return NULL;
        gw_node_set *nodes = gw_dict_get(holders, name);
        if (!nodes && (!(nodes = calloc(1, sizeof *nodes)) || !gw_dict_put(holders, name, nodes))) {
            free(nodes);
            return gw_scope_no_memory(scope);
        }
        if (!gw_node_set_add(nodes, node))
            return gw_scope_no_memory(scope);
    }
    return NULL;
}

static gw_value *list(gw_scope *scope, gw_dict *holders, gw_args names)
{
    gw_row lists = {.scope = scope};
    for (size_t i = 0; i < names.count; i++) {
        const gw_node_set *nodes =
            gw_dict_get(holders, gw_text_key(gw_string_arg(scope, names, i)));
        gw_row ids = {.scope = scope};
        for (size_t k = 0; nodes && k < nodes->count; k++)
            gw_row_add(&ids, gw_int(scope, nodes->items[k]));
        gw_row_add(&lists, gw_list(scope, gw_row_args(&ids)));
    }
    return gw_list(scope, gw_row_args(&lists));
}

static gw_value *forget(gw_scope *scope, gw_dict *holders, gw_args names)
{
    for (size_t i = 0; i < names.count; i++)
        gw_node_set_destroy(gw_dict_remove(holders, gw_text_key(gw_string_arg(scope, names, i))));
    return NULL;
}

enum { NOTE, LIST, FORGET, OPERATION_COUNT };
static const operation operations[OPERATION_COUNT] = {
    [NOTE] = {"gw.holders.note", note},
    [LIST] = {"gw.holders.list", list},
    [FORGET] = {"gw.holders.forget", forget},
};

static gw_value *perform(gw_scope *scope, gw_args args, void *data)
{
    const operation *chosen = data;
    gw_context *context = gw_context_of(scope);
    if (!context || !args.count)
        return gw_list(scope, GW_NO_ARGS);
    if (context->node && context->id.node != context->node->id)
        return gw_call_and_wait(scope, (uint32_t)context->id.node, chosen->name, args,
                                GW_WITH_CONTEXT);
    pthread_mutex_lock(&context->lock);
    gw_value *result = chosen->apply(scope, &context->holders, args);
    pthread_mutex_unlock(&context->lock);
    return result;
}

void gw_note_holders(gw_scope *scope, gw_args names_and_nodes)
{
    perform(scope, names_and_nodes, (void *)&operations[NOTE]);
}

gw_args gw_holders_of(gw_scope *scope, gw_args names)
{
    return gw_items(scope, perform(scope, names, (void *)&operations[LIST]));
}

void gw_forget_holders(gw_scope *scope, gw_args names)
{
    perform(scope, names, (void *)&operations[FORGET]);
}

bool gw_holders_attach(gw_node *node, gw_error *error)
{
    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        if (!gw_offer(node, operations[i].name, perform, (void *)&operations[i], GW_RUN_ON_POOL,
                      error))
            return false;
    }
    return true;
}
