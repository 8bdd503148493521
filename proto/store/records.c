#include "proto/store/records.h"

#include "proto/rpc/call.h"
#include "proto/rpc/request.h"

#define GET "gw.store.get"
#define SWAP "gw.store.swap"
#define LIST "gw.store.list"

typedef struct records {
    pthread_mutex_t lock;
    gw_dict by_key; /* each held, as the list [revision, value] */
    int64_t last_revision;
} records;

enum { REVISION, VALUE };

static gw_value *serve_get(gw_scope *scope, gw_args args, void *data)
{
    records *state = data;
    gw_key key = gw_text_key(gw_string_arg(scope, args, 0));
    pthread_mutex_lock(&state->lock);
    gw_value *found = gw_dict_get(&state->by_key, key);
    found = found ? gw_keep_in(scope, found) : NULL;
    pthread_mutex_unlock(&state->lock);
    return found ? found : gw_list(scope, GW_ARGS(gw_int(scope, 0), gw_nil(scope)));
}

static gw_value *serve_swap(gw_scope *scope, gw_args args, void *data)
{
    records *state = data;
    gw_key key = gw_text_key(gw_string_arg(scope, args, 0));
    int64_t expected = gw_int_arg(scope, args, 1, 0, INT64_MAX);
    gw_value *value = gw_arg(scope, args, 2);
    gw_value *answer = gw_int(scope, 0);
    gw_value *replaced = NULL;
    pthread_mutex_lock(&state->lock);
    gw_value *last = gw_dict_get(&state->by_key, key);
    if (gw_ok(scope) &&
        expected == (last ? gw_int_arg(scope, gw_items(scope, last), REVISION, 0, INT64_MAX) : 0)) {
        answer = gw_int(scope, ++state->last_revision);
        gw_value *next = gw_list(scope, GW_ARGS(answer, value));
        if (next && value->kind == GW_NIL) {
            replaced = gw_dict_remove(&state->by_key, key);
        } else if (next && gw_dict_put(&state->by_key, key, next)) {
            gw_keep(next);
            replaced = last;
        } else {
            gw_scope_no_memory(scope);
        }
    }
    pthread_mutex_unlock(&state->lock);
    gw_release(replaced);
    return answer;
}

static int by_key(const void *a, const void *b)
{
    return strcmp((*(const gw_dict_entry *const *)a)->key, (*(const gw_dict_entry *const *)b)->key);
}

static gw_value *serve_list(gw_scope *scope, gw_args args, void *data)
{
    records *state = data;
    const char *prefix = gw_string_arg(scope, args, 0);
    size_t length = strlen(prefix);
    size_t count = 0;
    gw_row items = {.scope = scope};
    pthread_mutex_lock(&state->lock);
    gw_dict_entry **found =
        gw_scope_allocate(scope, state->by_key.count + 1, sizeof(gw_dict_entry *));
    gw_dict_walk walk = {.dict = &state->by_key};
    for (gw_dict_entry *entry; found && (entry = gw_dict_next(&walk));) {
        if (strncmp(entry->key, prefix, length) == 0)
            found[count++] = entry;
    }
    if (found)
        qsort(found, count, sizeof(gw_dict_entry *), by_key);
    for (size_t i = 0; i < count; i++)
        gw_row_extend(&items, GW_ARGS(gw_string(scope, found[i]->key + length),
                                      ((gw_sequence *)found[i]->value)->items[VALUE]));
    gw_value *map = gw_map(scope, gw_row_args(&items));
    pthread_mutex_unlock(&state->lock);
    return map;
}

static gw_value *ask(gw_scope *scope, const char *function, gw_args args)
{
    return gw_call_and_wait(scope, GW_FOUNDER, function, args, GW_AS_CONTROL);
}

gw_stored gw_store_get(gw_scope *scope, const char *key)
{
    gw_args record = gw_items(scope, ask(scope, GET, GW_ARGS(gw_string(scope, key))));
    return (gw_stored){gw_int_arg(scope, record, REVISION, 0, INT64_MAX),
                       gw_arg(scope, record, VALUE)};
}

int64_t gw_store_swap(gw_scope *scope, const char *key, int64_t revision, gw_value *value)
{
    return gw_as_int(
        scope, ask(scope, SWAP, GW_ARGS(gw_string(scope, key), gw_int(scope, revision), value)));
}

void gw_store_set(gw_scope *scope, const char *key, gw_value *value)
{
    while (gw_ok(scope) && !gw_store_swap(scope, key, gw_store_get(scope, key).revision, value))
        continue;
}

gw_args gw_store_list(gw_scope *scope, const char *prefix)
{
    return gw_items(scope, ask(scope, LIST, GW_ARGS(gw_string(scope, prefix))));
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    gw_dict_clear(&((records *)state)->by_key, gw_object_release);
}

static const gw_service service = {.size = sizeof(records), .on_close = on_close};

void gw_records_preset(gw_scope *scope, const char *key, gw_value *value)
{
    serve_swap(scope, GW_ARGS(gw_string(scope, key), gw_int(scope, 0), value),
               gw_node_service(scope->node, &service));
}

bool gw_records_attach(gw_node *founder, gw_error *error)
{
    records *state = gw_node_attach(founder, &service, error);
    return state && gw_offer(founder, GET, serve_get, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(founder, SWAP, serve_swap, state, GW_RUN_IN_ORDER, error) &&
           gw_offer(founder, LIST, serve_list, state, GW_RUN_AS_CONTROL, error);
}
