#include "tests/support/parameters.h"

#include "base/value.h"

gw_value *words(gw_scope *scope, const char *const *texts)
{
    gw_row items = {.scope = scope};
    for (; *texts; texts++)
        gw_row_add(&items, gw_string(scope, *texts));
    return gw_list(scope, gw_row_args(&items));
}

gw_value *ids_from(gw_scope *scope, int64_t first, int64_t count)
{
    return gw_add(scope, gw_arange(scope, GW_I64, 0, (double)count, 1), gw_int(scope, first));
}

gw_optimizer *sgd(gw_scope *scope, double rate)
{
    return gw_optimizer_create(scope, &GW_SGD(.learning_rate = rate));
}

gw_value *peek(gw_scope *scope, gw_value *table, gw_value *keys)
{
    return gw_lookup(scope, table, keys, &GW_LOOKUP_OPTIONS(.read_only = true));
}

void push_rows(gw_scope *scope, gw_value *table, gw_value *keys, int64_t width, double gradient)
{
    int64_t count = gw_kind_of(keys) == GW_LIST ? (int64_t)gw_items(scope, keys).count
                                                : gw_size(scope, keys, 0);
    gw_push(scope, table,
            gw_keyed(scope, keys, gw_full(scope, GW_F32, GW_SHAPE(count, width), gradient)));
}

static gw_value *info(gw_scope *scope, gw_value *parameter, const char *key)
{
    gw_value *found = gw_get(scope, gw_parameter_info(scope, parameter), key);
    assert_ok(gw_scope_status(scope));
    return found;
}

int64_t rows_in(gw_scope *scope, gw_value *table)
{
    return gw_as_int(scope, gw_arg(scope, gw_items(scope, info(scope, table, "shape")), 0));
}

int64_t steps_of(gw_scope *scope, gw_value *parameter)
{
    return gw_as_int(scope, info(scope, parameter, "steps"));
}

int64_t bytes_on(gw_scope *scope, gw_value *parameter, const char *server)
{
    return gw_as_int(scope, gw_get(scope, info(scope, parameter, "bytes"), server));
}

command *add_server(gw_scope *scope, const char *name, const char *flags)
{
    command *server = adopt_member(start_command("exec gradwire serve --join %s --name %s %s",
                                                 gw_node_address(scope->node), name, flags));
    assert_eventually(answers(scope, name));
    return server;
}

gw_scope *enter_job_with_servers(int count)
{
    gw_scope *scope = enter_job(GW_NODE_OPTIONS());
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "server%d", i);
        add_server(scope, name, "");
    }
    return scope;
}
