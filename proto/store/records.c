#include "proto/store/records.h"

#include "io/formats/json.h"
#include "proto/rpc/call.h"
#include "proto/rpc/request.h"
#include "proto/store/archive.h"
#include "proto/store/clerk.h"

#define GET "gw.store.get"
#define SWAP "gw.store.swap"
#define LIST "gw.store.list"

typedef struct records {
    gw_store_change swapping;
    pthread_mutex_t changing; /* held throughout a swap, which may wait for etcd */
    int64_t last_revision;
    pthread_mutex_t lock;
    gw_dict by_key; /* each held, as the list [revision, value] */
} records;

enum { REVISION, VALUE };

static gw_value *serve_get(gw_scope *scope, gw_args args, void *data)
{
    records *state = data;
    gw_key key = gw_text_key(gw_string_arg(scope, args, 0));
    gw_check_is_head(scope);
    pthread_mutex_lock(&state->lock);
    gw_value *found = gw_dict_get(&state->by_key, key);
    found = found ? gw_keep_in(scope, found) : NULL;
    pthread_mutex_unlock(&state->lock);
    return found ? found : gw_list(scope, GW_ARGS(gw_int(scope, 0), gw_nil(scope)));
}

static int64_t revision_of(gw_scope *scope, records *state, const char *key)
{
    pthread_mutex_lock(&state->lock);
    gw_value *record = gw_dict_get(&state->by_key, gw_text_key(key));
    int64_t revision =
        record ? gw_int_arg(scope, gw_items(scope, record), REVISION, 0, INT64_MAX) : 0;
    pthread_mutex_unlock(&state->lock);
    return revision;
}

/* With the lock held. Nil deletes it. */
static void put(gw_scope *scope, records *state, const char *key, gw_value *revision,
                gw_value *value)
{
    gw_value *last = gw_dict_get(&state->by_key, gw_text_key(key));
    gw_value *next = gw_list(scope, GW_ARGS(revision, value));
    if (!next || (last && !gw_keep_in(scope, last))) /* so that it is not freed under the lock */
        return;
    if (value->kind == GW_NIL)
        gw_dict_remove(&state->by_key, gw_text_key(key));
    else if (gw_dict_put(&state->by_key, gw_text_key(key), next))
        gw_keep(next);
    else
        gw_scope_no_memory(scope);
    if (gw_ok(scope))
        gw_release(last);
}

/* With etcd, a record's revision is its key's there. */
static gw_value *serve_swap(gw_scope *scope, gw_args args, void *data)
{
    records *state = data;
    gw_node *node = scope->node;
    const char *key = gw_string_arg(scope, args, 0);
    int64_t expected = gw_int_arg(scope, args, 1, 0, INT64_MAX);
    gw_value *value = gw_arg(scope, args, 2);
    gw_value *answer = gw_int(scope, 0);
    pthread_mutex_lock(&state->changing);
    if (gw_ok(scope) && expected == revision_of(scope, state, key)) {
        int64_t archived =
            node->settings.is_heir
                ? gw_archive_write(scope, gw_scope_print(scope, GW_ARCHIVED_RECORDS "%s", key),
                                   value->kind == GW_NIL ? NULL : value)
                : 0;
        answer = gw_int(scope, archived ? archived : ++state->last_revision);
        pthread_mutex_lock(&state->lock);
        put(scope, state, key, answer, value);
        pthread_mutex_unlock(&state->lock);
        if (archived && !gw_ok(scope)) /* it no longer knows what etcd has, as an heir will */
            gw_node_end(node, &scope->error);
    }
    pthread_mutex_unlock(&state->changing);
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
    gw_check_is_head(scope);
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

gw_stored gw_store_get(gw_scope *scope, const char *key)
{
    gw_args record = gw_items(scope, gw_call_head(scope, GET, GW_ARGS(gw_string(scope, key))));
    return (gw_stored){gw_int_arg(scope, record, REVISION, 0, INT64_MAX),
                       gw_arg(scope, record, VALUE)};
}

/* After a head was lost with the answer: the revision if the record is as the swap would have left
 * it, and otherwise 0. A deletion leaves none, so it gives the next after the last. */
static int64_t find_done(gw_scope *scope, const char *key, int64_t revision, gw_value *value)
{
    gw_stored now = gw_store_get(scope, key);
    const char *has = gw_json_write(scope, now.value, false);
    const char *wanted = gw_json_write(scope, value, false);
    if (!has || !wanted || strcmp(has, wanted) != 0)
        return 0;
    return now.revision ? now.revision : revision + 1;
}

int64_t gw_store_swap(gw_scope *scope, const char *key, int64_t revision, gw_value *value)
{
    if (!gw_node_of(scope))
        return 0;
    gw_scope call;
    gw_scope_init_child(&call, scope);
    gw_time deadline = gw_call_deadline(scope);
    int64_t next = 0;
    for (bool is_repeat = false; !is_repeat || gw_head_may_have_moved(scope, &call, deadline);
         is_repeat = true) {
        gw_args args = GW_ARGS(gw_string(&call, key), gw_int(&call, revision), value);
        next =
            gw_as_int(&call, gw_call_and_wait(&call, call.node->head, SWAP, args, GW_AS_CONTROL));
        if (!next && is_repeat && gw_ok(&call))
            next = find_done(&call, key, revision, value);
    }
    gw_scope_leave_child(&call, scope, NULL);
    return next;
}

void gw_store_set(gw_scope *scope, const char *key, gw_value *value)
{
    while (gw_ok(scope) && !gw_store_swap(scope, key, gw_store_get(scope, key).revision, value))
        continue;
}

gw_args gw_store_list(gw_scope *scope, const char *prefix)
{
    return gw_items(scope, gw_call_head(scope, LIST, GW_ARGS(gw_string(scope, prefix))));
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

void gw_records_inherit(gw_scope *scope, gw_etcd_entries all)
{
    records *state = gw_node_service(scope->node, &service);
    pthread_mutex_lock(&state->lock);
    gw_dict_clear(&state->by_key, gw_object_release); /* of an attempt that another forestalled */
    for (size_t i = 0; i < all.count && gw_ok(scope); i++) {
        const gw_etcd_entry *entry = &all.items[i];
        if (strncmp(entry->key, GW_ARCHIVED_RECORDS, strlen(GW_ARCHIVED_RECORDS)) == 0)
            put(scope, state, entry->key + strlen(GW_ARCHIVED_RECORDS),
                gw_int(scope, entry->revision),
                gw_json_read(scope, entry->value, strlen(entry->value)));
    }
    pthread_mutex_unlock(&state->lock);
}

bool gw_records_attach(gw_node *node, gw_error *error)
{
    records *state = gw_node_attach(node, &service, error);
    if (state)
        state->swapping = (gw_store_change){serve_swap, state};
    return state && gw_offer(node, GET, serve_get, state, GW_RUN_IN_ORDER, error) &&
           gw_offer_change(node, SWAP, &state->swapping, error) &&
           gw_offer(node, LIST, serve_list, state, GW_RUN_AS_CONTROL, error);
}
