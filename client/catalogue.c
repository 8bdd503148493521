/* Listing, describing and deleting parameters. */
#include "base/text.h"
#include "client/creation.h"
#include "client/parameter.h"
#include "client/trip.h"
#include "train/atlas.h"
#include "train/messages.h"

gw_value *gw_list_parameters(gw_scope *scope)
{
    if (!gw_node_of(scope))
        return NULL;
    gw_scope listing;
    gw_scope_init_child(&listing, scope);
    gw_row items = {.scope = &listing};
    size_t count;
    gw_directory_await_restore(&listing);
    const gw_listing *all = gw_listings(&listing, &count);
    for (size_t i = 0; i < count; i++) {
        if (!all[i].maker)
            gw_row_extend(&items, GW_ARGS(gw_string(&listing, all[i].terms->name),
                                          gw_handle_of(&listing, all[i].terms)));
    }
    return gw_scope_leave_child(&listing, scope, gw_map(&listing, gw_row_args(&items)));
}

/* A server may be the primary of several tablets. */
static void add_bytes(gw_row *by_server, const char *server, int64_t bytes)
{
    gw_scope *scope = by_server->scope;
    for (size_t i = 0; i < by_server->count && gw_ok(scope); i += 2) {
        if (strcmp(gw_as_string(scope, by_server->items[i]), server) == 0) {
            gw_value **sum = &by_server->items[i + 1];
            *sum = gw_int(scope, gw_as_int(scope, *sum) + bytes);
            return;
        }
    }
    gw_row_put(by_server, server, gw_int(scope, bytes));
}

static gw_value *describe(gw_scope *scope, const gw_terms *terms, gw_args answers)
{
    enum { STEPS, ROWS, BYTES, SETTINGS };
    gw_row bytes = {.scope = scope};
    int64_t steps = 0;
    uint64_t rows = 0;
    for (size_t i = 0; i < answers.count; i++) {
        gw_args answer = gw_list_arg(scope, answers, i);
        int64_t own_steps = gw_int_arg(scope, answer, STEPS, 0, INT64_MAX);
        steps = own_steps > steps ? own_steps : steps;
        rows += (uint64_t)gw_int_arg(scope, answer, ROWS, 0, INT64_MAX);
        uint32_t server = gw_keeper_node(scope, terms->servers.items[i]);
        add_bytes(&bytes, gw_node_name_of(scope->node, server),
                  gw_int_arg(scope, answer, BYTES, 0, INT64_MAX / GW_MOST_TABLETS));
    }
    gw_layout layout = terms->layout;
    if (gw_is_table(terms))
        layout.dims[0] = (int64_t)rows;
    return gw_map(
        scope,
        GW_ARGS(gw_string(scope, "dtype"), gw_string(scope, gw_dtype_name(layout.dtype)),
                gw_string(scope, "shape"), gw_shape_to_list(scope, gw_layout_shape(&layout)),
                gw_string(scope, "is_table"), gw_bool(scope, gw_is_table(terms)),
                gw_string(scope, "string_keys"), gw_bool(scope, terms->string_keys),
                gw_string(scope, "consistency"), gw_int(scope, terms->consistency),
                gw_string(scope, "steps"), gw_int(scope, steps), gw_string(scope, "optimizer"),
                gw_arg(scope, gw_list_arg(scope, answers, 0), SETTINGS), gw_string(scope, "bytes"),
                gw_map(scope, gw_row_args(&bytes))));
}

gw_value *gw_parameter_info(gw_scope *scope, gw_value *parameter)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    gw_known *known = gw_known_of(&asking, parameter);
    gw_trips_await(&asking, known);
    gw_row answers = {.scope = &asking};
    gw_batch calls = {.scope = &asking, .results = &answers};
    gw_batch_add_owners(&calls, parameter, GW_NO_ARGS);
    gw_batch_start(&calls, GW_PARAMETER_MEASURE, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
    gw_value *info = known ? describe(&asking, known->terms, gw_row_args(&answers)) : NULL;
    return gw_scope_leave_child(&asking, scope, info);
}

static void delete_named(gw_scope *scope, const char *name)
{
    gw_listing found;
    gw_directory_await_restore(scope);
    do {
        found = gw_listing_await(scope, name);
        if (!found.terms) {
            gw_fail(scope, GW_ERR_NOT_FOUND, "it does not exist");
            return;
        }
    } while (!gw_listing_swap(scope, name, &(gw_listing){.revision = found.revision}));
    gw_directory_forget(scope->node, found.terms);
    gw_drop_parts(scope, found.terms);
}

void gw_delete_parameter(gw_scope *scope, const char *name)
{
    if (!gw_node_of(scope) ||
        !gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "parameter", &scope->error))
        return;
    gw_scope deleting;
    gw_scope_init_child(&deleting, scope);
    delete_named(&deleting, name);
    gw_error_locate(&deleting.error, "deleting '%s'", name);
    gw_scope_leave_child(&deleting, scope, NULL);
}
