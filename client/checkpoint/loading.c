/* A server's share of a restore: it reads a file, and sends each piece to where it now belongs. */
#include "client/checkpoint/checkpoint.h"

#include "client/assignment.h"
#include "client/batch.h"
#include "client/checkpoint/files.h"
#include "proto/rpc/request.h"
#include "train/messages.h"
#include "train/parts.h"

enum { TERMS, OPTIMIZER, FIRST_OPTIMIZER, SAVED_SHARDS };

static void add_block(gw_batch *blocks, const gw_terms *terms, gw_args parameter,
                      const gw_saved_piece *piece, gw_value *tensors)
{
    gw_scope *scope = blocks->scope;
    gw_row past = {.scope = scope};
    gw_row_put(&past, "first_optimizer", gw_arg(scope, parameter, FIRST_OPTIMIZER));
    gw_row_put(&past, "steps", gw_get(scope, piece->entry, "steps"));
    gw_row_put(&past, "has_momentum", gw_get(scope, piece->entry, "has_momentum"));
    for (size_t kind = 0; kind < GW_STATE_KINDS; kind++) {
        gw_value *state = gw_get_if_there(tensors, gw_state_names[kind]);
        if (state)
            gw_row_put(&past, gw_state_names[kind], state);
    }
    gw_batch_add_alone(blocks, gw_server_of(terms, piece->number),
                       GW_ARGS(parameter.items[TERMS], gw_int(scope, (int64_t)piece->number),
                               gw_get(scope, tensors, GW_PIECE_WEIGHTS),
                               gw_arg(scope, parameter, OPTIMIZER), gw_list(scope, GW_NO_ARGS),
                               gw_map(scope, gw_row_args(&past))),
                       NULL);
}

static void send_shard(gw_scope *scope, const gw_terms *terms, gw_args parameter, gw_value *tensors)
{
    for (size_t set = 0; set < GW_COUNT_OF(gw_column_names); set++) {
        gw_assigned_rows rows = {.are_candidates = set == 1,
                                 .is_one_shard = gw_int_arg(scope, parameter, SAVED_SHARDS, 1,
                                                            INT64_MAX) == terms->shards};
        for (size_t i = 0; i < GW_COLUMNS; i++)
            rows.columns[i] = gw_get_if_there(tensors, gw_column_names[set][i]);
        if (rows.columns[GW_COLUMN_KEYS])
            gw_assign_rows(scope, terms, &rows);
    }
}

static gw_value *serve_load(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_saved_file saved = gw_saved_file_from(scope, gw_arg(scope, args, 1));
    gw_opened_file file = gw_saved_file_open(scope, gw_string_arg(scope, args, 0), &saved);
    gw_batch blocks = {.scope = scope};
    bool was_read = gw_ok(scope);
    for (size_t i = 2; i < args.count && gw_ok(scope); i += 2) {
        gw_args parameter = gw_list_arg(scope, args, i);
        const gw_terms *terms = gw_terms_from_map(scope, gw_arg(scope, parameter, TERMS));
        if (!terms)
            break;
        gw_saved_piece piece = gw_saved_piece_from(scope, gw_arg(scope, args, i + 1), terms);
        gw_value *tensors = gw_saved_piece_read(scope, &file, terms, &piece);
        was_read = tensors != NULL;
        if (tensors && gw_is_table(terms))
            send_shard(scope, terms, parameter, tensors);
        else if (tensors)
            add_block(&blocks, terms, parameter, &piece, tensors);
    }
    gw_batch_start(&blocks, GW_PARAMETER_OPEN, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&blocks);
    if (was_read)
        gw_error_locate(&scope->error, "%s", file.uri);
    return NULL;
}

bool gw_loading_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, GW_CHECKPOINT_LOAD, serve_load, NULL, GW_RUN_ON_POOL, error);
}
