#include "client/assignment.h"

#include "client/batch.h"
#include "train/directory.h"
#include "train/messages.h"
#include "train/parts.h"

#include <gradwire/factories.h>
#include <gradwire/ops.h>

static void send_all(gw_batch *calls)
{
    gw_batch_start(calls, GW_PARAMETER_ASSIGN, GW_WITHOUT_CONTEXT);
    gw_batch_finish(calls);
}

void gw_assign_dense(gw_scope *scope, const gw_terms *terms, gw_value *weights)
{
    gw_batch calls = {.scope = scope, .first = GW_ARGS(gw_target_of(scope, terms))};
    for (size_t part = 0; part < gw_part_count(terms) && gw_ok(scope); part++)
        gw_batch_add_alone(
            &calls, gw_server_of(terms, part),
            GW_ARGS(gw_int(scope, (int64_t)part), gw_block_of(scope, terms, weights, part)), NULL);
    send_all(&calls);
}

static void add_call(gw_batch *calls, const gw_terms *terms, size_t part,
                     const gw_assigned_rows *rows)
{
    gw_scope *scope = calls->scope;
    gw_row fields = {.scope = scope};
    gw_row_extend(&fields,
                  GW_ARGS(gw_int(scope, (int64_t)part), gw_bool(scope, rows->are_candidates)));
    for (size_t i = 0; i < GW_COLUMNS; i++)
        gw_row_add(&fields, rows->columns[i] ? rows->columns[i] : gw_nil(scope));
    gw_batch_add_alone(calls, gw_server_of(terms, part), gw_row_args(&fields), NULL);
}

static gw_assigned_rows share_of(gw_scope *scope, const gw_assigned_rows *all,
                                 const gw_route *route, size_t part)
{
    size_t count = gw_route_count(route, part, part + 1);
    gw_assigned_rows some = {{gw_route_pack(scope, route, part, part + 1)},
                             .are_candidates = all->are_candidates};
    gw_value *positions = gw_empty(scope, GW_I64, GW_SHAPE((int64_t)count));
    for (size_t i = 0; positions && i < count; i++)
        ((int64_t *)gw_elements((gw_tensor *)positions))[i] = route->order[route->starts[part] + i];
    for (size_t i = GW_COLUMN_VALUES; i < GW_COLUMN_CURSORS; i++)
        some.columns[i] =
            all->columns[i] ? gw_index_select(scope, all->columns[i], 0, positions) : NULL;
    return some;
}

void gw_assign_rows(gw_scope *parent, const gw_terms *terms, const gw_assigned_rows *rows)
{
    gw_scope scope;
    gw_scope_init_child(&scope, parent);
    gw_batch calls = {.scope = &scope, .first = GW_ARGS(gw_target_of(&scope, terms))};
    gw_keys keys;
    gw_route route;
    bool has_keys = gw_keys_read(&scope, rows->columns[GW_COLUMN_KEYS], &keys) && keys.count;
    if (has_keys && rows->is_one_shard) {
        add_call(&calls, terms, gw_shard_of(terms, gw_keys_hash(&keys, 0)) % gw_part_count(terms),
                 rows);
    } else if (has_keys && gw_route_keys(&scope, terms, &keys, &route)) {
        for (size_t part = 0; part < gw_part_count(terms); part++) {
            gw_assigned_rows some = share_of(&scope, rows, &route, part);
            if (gw_route_count(&route, part, part + 1))
                add_call(&calls, terms, part, &some);
        }
    }
    send_all(&calls);
    gw_scope_leave_child(&scope, parent, NULL);
}
