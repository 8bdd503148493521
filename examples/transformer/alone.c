#include "alone.h"

#include <stdlib.h>

/* The map with each value made a parameter on `node`, or without a node fetched. */
static gw_value *convert(gw_scope *scope, gw_value *map, gw_node *node, gw_optimizer *optimizer)
{
    gw_args given = gw_items(scope, map);
    gw_value **items = calloc(given.count + 1, sizeof(gw_value *));
    if (!items)
        return gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < given.count; i += 2) {
        gw_value *name = items[i] = given.items[i];
        gw_value *value = given.items[i + 1];
        items[i + 1] =
            node ? gw_parameter(scope, gw_as_string(scope, name),
                                &GW_PARAMETER_OPTIONS(.init = value, .optimizer = optimizer,
                                                      .server = gw_node_name(node)))
                 : gw_fetch(scope, value);
    }
    map = gw_map(scope, (gw_args){given.count, items});
    free(items);
    return map;
}

gw_value *as_parameters(gw_scope *scope, gw_node *node, gw_value *weights, gw_optimizer *optimizer)
{
    return convert(scope, weights, node, optimizer);
}

gw_value *fetch_all(gw_scope *scope, gw_value *parameters)
{
    return convert(scope, parameters, NULL, NULL);
}

gw_value *loss_on(gw_scope *scope, sizes shape, gw_value *weights, gw_value *text)
{
    return loss_of(scope, run_stage(scope, weights, GW_ARGS(tokens_of(scope, text)), &WHOLE(shape)),
                   text);
}
