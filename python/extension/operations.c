/* The library's functions, with values for arguments. None of this touches Python. */
#include "binding.h"

#include <stddef.h>

#define ARG(index) gw_arg(scope, args, index)
#define TEXT(index) gw_as_string(scope, ARG(index))
#define INTEGER(index) gw_as_int(scope, ARG(index))
#define REAL(index) gw_as_float(scope, ARG(index))
#define FLAG(index) gw_as_bool(scope, ARG(index))
#define ITEMS(index) gw_items(scope, ARG(index))
#define VALUE_OR_NULL(index) (gw_kind_of(ARG(index)) == GW_NIL ? NULL : ARG(index))
#define TEXT_OR_NULL(index) (VALUE_OR_NULL(index) ? TEXT(index) : NULL)
#define REDUCER(index) ((gw_reducer)INTEGER(index))

/* A number that no int holds must not wrap round to one that is right. */
#define RANK(index) (INTEGER(index) == (int)INTEGER(index) ? (int)INTEGER(index) : -1)

static gw_value *clone_tensor(gw_scope *scope, gw_value *tensor, void *unused)
{
    (void)unused;
    return gw_kind_of(tensor) == GW_TENSOR ? gw_clone(scope, tensor) : tensor;
}

gw_value *unshared(gw_scope *scope, gw_value *value)
{
    return gw_map_tensors(scope, value, clone_tensor, NULL);
}

#define SETTING(name)                                                                              \
    {                                                                                              \
#name, offsetof(gw_optimizer_options, name)                                                \
    }

typedef struct setting {
    const char *name;
    size_t offset;
} setting;

static gw_optimizer *create_optimizer(gw_scope *scope, const gw_value *given)
{
    static const setting reals[] = {SETTING(learning_rate),
                                    SETTING(final_learning_rate),
                                    SETTING(weight_decay),
                                    SETTING(epsilon),
                                    SETTING(momentum),
                                    SETTING(dampening),
                                    SETTING(beta1),
                                    SETTING(beta2),
                                    SETTING(alpha),
                                    SETTING(learning_rate_decay),
                                    SETTING(initial_accumulator),
                                    SETTING(learning_rate_power),
                                    SETTING(l1),
                                    SETTING(l2),
                                    SETTING(l2_shrinkage),
                                    SETTING(beta)};
    gw_optimizer_options options = {.size = sizeof options};
    gw_args pairs = gw_items(scope, given);
    for (size_t i = 0; i + 1 < pairs.count; i += 2) {
        const char *name = gw_as_string(scope, pairs.items[i]);
        const gw_value *value = pairs.items[i + 1];
        bool is_set = gw_kind_of(value) == GW_BOOL ? gw_as_bool(scope, value)
                                                   : gw_as_float(scope, value) != 0;
        for (size_t k = 0; k < sizeof reals / sizeof *reals; k++) {
            if (strcmp(name, reals[k].name) == 0)
                *(double *)((char *)&options + reals[k].offset) = gw_as_float(scope, value);
        }
        if (strcmp(name, "algorithm") == 0)
            options.algorithm = (gw_algorithm)gw_as_int(scope, value);
        else if (strcmp(name, "schedule") == 0)
            options.schedule = (gw_schedule)gw_as_int(scope, value);
        else if (strcmp(name, "warmup_steps") == 0)
            options.warmup_steps = gw_as_int(scope, value);
        else if (strcmp(name, "total_steps") == 0)
            options.total_steps = gw_as_int(scope, value);
        options.nesterov |= is_set && strcmp(name, "nesterov") == 0;
        options.amsgrad |= is_set && strcmp(name, "amsgrad") == 0;
        options.centered |= is_set && strcmp(name, "centered") == 0;
    }
    return gw_optimizer_create(scope, &options);
}

/* (name, settings, consistency, staleness, members, server, init) */
static gw_value *open_parameter(gw_scope *scope, gw_args args)
{
    return gw_parameter(scope, TEXT(0),
                        &GW_PARAMETER_OPTIONS(.optimizer = VALUE_OR_NULL(1)
                                                               ? create_optimizer(scope, ARG(1))
                                                               : NULL,
                                              .consistency = (gw_consistency)INTEGER(2),
                                              .staleness = INTEGER(3), .members = VALUE_OR_NULL(4),
                                              .server = TEXT_OR_NULL(5), .init = VALUE_OR_NULL(6)));
}

/* The same six, and then the rest of its options. */
static gw_value *open_table(gw_scope *scope, gw_args args)
{
    return gw_table(
        scope, TEXT(0),
        &GW_TABLE_OPTIONS(.optimizer = VALUE_OR_NULL(1) ? create_optimizer(scope, ARG(1)) : NULL,
                          .consistency = (gw_consistency)INTEGER(2), .staleness = INTEGER(3),
                          .members = VALUE_OR_NULL(4), .server = TEXT_OR_NULL(5),
                          .width = INTEGER(6), .string_keys = FLAG(7), .normal = FLAG(8),
                          .mean = REAL(9), .spread = REAL(10), .seed = (uint64_t)INTEGER(11),
                          .admit_after = INTEGER(12), .max_age = INTEGER(13),
                          .max_bytes = INTEGER(14), .wire = (gw_dtype)INTEGER(15)));
}

/* (parameter, its settings now) */
static gw_optimizer *optimizer_of(gw_scope *scope, gw_args args)
{
    gw_optimizer *optimizer = create_optimizer(scope, ARG(1));
    gw_optimizer_add(scope, optimizer, ARG(0));
    return optimizer;
}

/* (table, keys, pooling, offsets, weights, read_only) */
static gw_future *start_lookup(gw_scope *scope, gw_args args)
{
    return gw_lookup_async(scope, ARG(0), ARG(1),
                           &GW_LOOKUP_OPTIONS(.pooling = (gw_reduction)INTEGER(2),
                                              .offsets = VALUE_OR_NULL(3),
                                              .weights = VALUE_OR_NULL(4), .read_only = FLAG(5)));
}

static gw_value *describe_node(gw_scope *scope, gw_node *node)
{
    return gw_list(
        scope, GW_ARGS(gw_string(scope, gw_node_name(node)), gw_int(scope, gw_node_role(node)),
                       gw_int(scope, gw_node_rank(node)), gw_string(scope, gw_node_address(node))));
}

static gw_value *describe_peer(gw_scope *scope, const gw_peer *peer)
{
    return gw_list(scope, GW_ARGS(gw_string(scope, peer->name), gw_int(scope, peer->rank)));
}

#define FILE_OPTIONS &GW_FILE_OPTIONS(.vocabulary = VALUE_OR_NULL(2), .tensor = TEXT_OR_NULL(3))
#define THEN_NIL(work) ((work), gw_nil(scope))

/* Each is its name, its kind of function, whether it gives what others hold, and its expression. */
/* clang-format off */
#define OPERATIONS(X)                                                                              \
    X(call, run, false, gw_call(scope, TEXT(0), TEXT(1), ITEMS(2)))                                \
    X(call_async, start, false, gw_call_async(scope, TEXT(0), TEXT(1), ITEMS(2)))                  \
    X(send, run, false, THEN_NIL(gw_send(scope, TEXT(0), TEXT(1), ITEMS(2))))                      \
    X(remote, run, false, gw_remote(scope, TEXT(0), TEXT(1), ITEMS(2)))                            \
    X(cancelled, run, false, gw_bool(scope, gw_cancelled(scope)))                                  \
    X(caller, run, false, gw_string(scope, gw_caller(scope)->name))                                \
    X(share, run, false, gw_share(scope, ARG(0)))                                                  \
    X(fetch, run, true, gw_fetch(scope, ARG(0)))                                                   \
    X(fetch_async, start, true, gw_fetch_async(scope, ARG(0)))                                     \
    X(owner, run, false, gw_string(scope, gw_owner(scope, ARG(0))))                                \
    X(call_method, run, false, gw_call_method(scope, ARG(0), TEXT(1), ITEMS(2)))                   \
    X(local, run, true, gw_local(scope, ARG(0)))                                                   \
    X(promise, start, false, gw_promise(scope))                                                    \
    X(require_grad, run, false, gw_require_grad(scope, ARG(0)))                                    \
    X(backward, run, false, THEN_NIL(gw_backward_from(scope, ITEMS(0),                             \
        &GW_BACKWARD_OPTIONS(.retain_graph = FLAG(1)))))                                           \
    X(peer_named, run, false, describe_peer(scope, gw_peer_named(scope, TEXT(0))))                 \
    X(worker_at, run, false, describe_peer(scope, gw_peer_at(scope, GW_ROLE_WORKER, RANK(0))))     \
    X(describe, run, false, describe_node(scope, subject))                                         \
    X(count, run, false, gw_int(scope, gw_node_count(subject, (gw_role)INTEGER(0))))               \
    X(barrier, run, false, THEN_NIL(gw_barrier(scope, ARG(0))))                                    \
    X(exchange, run, true, gw_exchange(scope, ARG(0), ARG(1)))                                     \
    X(parameter, run, false, open_parameter(scope, args))                                          \
    X(table, run, false, open_table(scope, args))                                                  \
    X(list_parameters, run, false, gw_list_parameters(scope))                                      \
    X(parameter_info, run, false, gw_parameter_info(scope, ARG(0)))                                \
    X(delete_parameter, run, false, THEN_NIL(gw_delete_parameter(scope, TEXT(0))))                 \
    X(push, run, false, THEN_NIL(gw_push(scope, ARG(0), gradient_in(scope, args))))                \
    X(push_async, start, false, gw_push_async(scope, ARG(0), gradient_in(scope, args)))            \
    X(push_pull, run, true, gw_push_pull(scope, ARG(0), gradient_in(scope, args)))                 \
    X(lookup, run, true, gw_wait(scope, start_lookup(scope, args)))                                \
    X(lookup_async, start, true, start_lookup(scope, args))                                        \
    X(join_rounds, run, false, THEN_NIL(gw_join_rounds(scope, ARG(0))))                            \
    X(leave_rounds, run, false, THEN_NIL(gw_leave_rounds(scope, ARG(0))))                          \
    X(optimizer, create, false, optimizer_of(scope, args))                                         \
    X(get_setting, run, false, gw_float(scope, gw_optimizer_get(scope, subject, TEXT(0))))         \
    X(set_setting, run, false, THEN_NIL(gw_optimizer_set(scope, subject, TEXT(0), REAL(1))))       \
    X(save, run, false, gw_save_checkpoint(scope, TEXT(0), &GW_SAVE_OPTIONS(.keep = INTEGER(1))))  \
    X(restore, run, false, THEN_NIL(gw_restore_checkpoint(scope, TEXT(0))))                        \
    X(metadata, run, true, gw_metadata(scope))                                                     \
    X(set_metadata, run, false, THEN_NIL(gw_set_metadata(scope, ARG(0))))                          \
    X(import_file, run, false, gw_import(scope, TEXT(0), TEXT(1), FILE_OPTIONS))                   \
    X(export_file, run, false, gw_export(scope, TEXT(0), TEXT(1), FILE_OPTIONS))                   \
    X(group, create, false, gw_group_create(scope, ARG(0)))                                        \
    X(reform, create, false, gw_group_reform(scope, subject))                                      \
    X(members, run, false, gw_group_members(scope, subject))                                       \
    X(all_reduce, run, false, gw_group_all_reduce(scope, subject, ARG(0), REDUCER(1)))             \
    X(reduce, run, false, gw_group_reduce(scope, subject, ARG(0), REDUCER(1), RANK(2)))            \
    X(broadcast, run, false, gw_group_broadcast(scope, subject, ARG(0), RANK(1)))                  \
    X(all_gather, run, false, gw_group_all_gather(scope, subject, ARG(0)))                         \
    X(gather, run, false, gw_group_gather(scope, subject, ARG(0), RANK(1)))                        \
    X(scatter, run, false, gw_group_scatter(scope, subject, ITEMS(0), RANK(1)))                    \
    X(all_to_all, run, false, gw_group_all_to_all(scope, subject, ITEMS(0)))                       \
    X(reduce_scatter, run, false, gw_group_reduce_scatter(scope, subject, ITEMS(0), REDUCER(1)))   \
    X(group_barrier, run, false, THEN_NIL(gw_group_barrier(scope, subject)))                       \
    X(all_reduce_async, start, false, gw_group_all_reduce_async(scope, subject, ARG(0), REDUCER(1)))\
    X(trace, create, false, (gw_trace(scope, TEXT(0), &GW_TRACE_OPTIONS(                           \
        .whole_job = FLAG(1), .every = INTEGER(2), .details = FLAG(3))), NULL))                    \
    X(record_scalar, run, false, THEN_NIL(gw_record_scalar(scope, TEXT(0), INTEGER(1), REAL(2))))
/* clang-format on */

/* (parameter, gradient), or (table, rows, keys) */
static gw_value *gradient_in(gw_scope *scope, gw_args args)
{
    return args.count > 2 ? gw_keyed(scope, ARG(2), ARG(1)) : ARG(1);
}

#define RESULT_OF_run gw_value
#define RESULT_OF_start gw_future
#define RESULT_OF_create void
#define DEFINE(name, kind, is_shared, expression)                                                  \
    static RESULT_OF_##kind *do_##name(gw_scope *scope, gw_args args, void *subject)               \
    {                                                                                              \
        (void)args, (void)subject;                                                                 \
        return expression;                                                                         \
    }
#define ROW(name, kind, is_shared, expression)                                                     \
    {#name, .kind = do_##name, .gives_shared = (is_shared)},

OPERATIONS(DEFINE)

const operation *operation_named(const char *name)
{
    static const operation all[] = {OPERATIONS(ROW)};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (strcmp(name, all[i].name) == 0)
            return &all[i];
    }
    return NULL;
}
