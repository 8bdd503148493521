#include "tests/support/ranks.h"

static const char *const names[MOST_RANKS] = {"tester", "twin1", "twin2", "twin3",
                                              "twin4",  "twin5", "twin6", "twin7"};
static command *processes[MOST_RANKS];

gw_scope *start_ranks(int count, int servers, void (*offer)(gw_node *node))
{
    gw_scope *scope = enter_job_with_servers(servers);
    offer(scope->node);
    for (int rank = 1; rank < count; rank++)
        processes[rank] = add_twin(scope, gw_node_address(scope->node), names[rank]);
    return scope;
}

command *process_of_rank(int rank)
{
    return processes[rank];
}

gw_futures begin_on_ranks(gw_scope *scope, int count, const char *function, gw_args args)
{
    gw_row members = {.scope = scope};
    for (int rank = 0; rank < count; rank++)
        gw_row_add(&members, gw_string(scope, names[rank]));
    gw_row all = {.scope = scope};
    gw_row_add(&all, gw_list(scope, gw_row_args(&members)));
    gw_row_extend(&all, args);
    gw_future **calls = gw_scope_allocate(scope, (size_t)count, sizeof(gw_future *));
    for (int rank = 0; calls && rank < count; rank++)
        calls[rank] = gw_call_async(scope, names[rank], function, gw_row_args(&all));
    return (gw_futures){calls ? (size_t)count : 0, calls};
}

gw_args on_ranks(gw_scope *scope, int count, const char *function, gw_args args)
{
    gw_futures calls = begin_on_ranks(scope, count, function, args);
    for (size_t rank = 0; rank < calls.count; rank++) { /* the first to fail may be an innocent */
        gw_scope *waiting = gw_scope_nest(scope, NULL);
        gw_wait(waiting, calls.items[rank]);
        if (gw_scope_end(waiting) != GW_OK)
            print_error("%s\n", gw_last_error());
    }
    gw_args results = gw_items(scope, gw_wait_all(scope, calls));
    assert_ok(gw_scope_status(scope));
    return results;
}

gw_group *group_from(gw_scope *scope, gw_args args)
{
    return gw_group_create(scope, gw_arg(scope, args, 0));
}

int64_t int_at(gw_scope *scope, gw_args args, size_t index)
{
    return gw_as_int(scope, gw_arg(scope, args, index));
}

bool has_same_bits(gw_scope *scope, gw_value *a, gw_value *b)
{
    const gw_tensor *x = gw_as_readable(scope, a);
    const gw_tensor *y = gw_as_readable(scope, b);
    if (!x || !y || x->layout.dtype != y->layout.dtype || !gw_same_shape(&x->layout, &y->layout))
        return false;
    const void *first = gw_tensor_data(scope, a, x->layout.dtype);
    const void *second = gw_tensor_data(scope, b, x->layout.dtype);
    return !x->count || (first && second &&
                         memcmp(first, second, x->count * gw_dtype_size(x->layout.dtype)) == 0);
}

gw_value *outcome_of(gw_scope *nested, gw_scope *parent)
{
    gw_status status = gw_scope_end(nested);
    return LIST(parent, gw_int(parent, status), gw_string(parent, status ? gw_last_error() : ""));
}

void check_outcome(gw_scope *scope, gw_value *outcome, gw_status status, const char *words,
                   const char *file, int line)
{
    gw_args parts = gw_items(scope, outcome);
    check_contains(gw_as_string(scope, gw_arg(scope, parts, 1)), words, file, line);
    _assert_int_equal((uintmax_t)int_at(scope, parts, 0), status, file, line);
}
