#include "train/directory.h"

#include "proto/rpc/call.h"
#include "proto/store/locks.h"

#include <stdio.h>

#define PREFIX "parameter/"

enum { LONGEST_PAUSE_MS = 32 };

typedef struct directory {
    pthread_mutex_t lock;
    gw_dict by_name; /* held */
    _Atomic uint32_t created;
    atomic_bool is_past_restore;
} directory;

static const gw_service directory_service;

static directory *directory_of(const gw_node *node)
{
    return gw_node_service(node, &directory_service);
}

int64_t gw_directory_next_id(gw_node *node)
{
    return (int64_t)node->id << 32 | ++directory_of(node)->created;
}

gw_value *gw_target_of(gw_scope *scope, const gw_terms *terms)
{
    return gw_list(scope, GW_ARGS(gw_string(scope, terms->name), gw_int(scope, terms->id)));
}

static void destroy_known(void *self)
{
    gw_object_release(((gw_known *)self)->terms);
    gw_release(((gw_known *)self)->target);
}

gw_known *gw_directory_enter(gw_scope *scope, gw_terms *terms)
{
    gw_value *target = gw_target_of(scope, terms);
    gw_known *known = gw_scope_create(scope, sizeof *known, destroy_known);
    if (!known)
        return NULL;
    known->terms = gw_object_retain(terms);
    known->target = gw_keep(target);
    directory *state = directory_of(scope->node);
    pthread_mutex_lock(&state->lock);
    gw_known *last = gw_dict_get(&state->by_name, gw_text_key(terms->name));
    if (last && last->terms->id == terms->id) {
        known = gw_scope_own(scope, gw_object_retain(last));
    } else if (gw_dict_put(&state->by_name, gw_text_key(terms->name), known)) {
        gw_object_retain(known);
        gw_object_release(last);
    } else {
        known = gw_scope_no_memory(scope);
    }
    pthread_mutex_unlock(&state->lock);
    return known;
}

gw_known *gw_directory_find(gw_scope *scope, const char *name, int64_t id)
{
    directory *state = directory_of(scope->node);
    pthread_mutex_lock(&state->lock);
    gw_known *known = gw_dict_get(&state->by_name, gw_text_key(name));
    known = known && known->terms->id == id ? gw_object_retain(known) : NULL;
    pthread_mutex_unlock(&state->lock);
    if (known)
        return gw_scope_own(scope, known);
    gw_terms *terms = gw_listing_get(scope, name).terms;
    if (terms && terms->id == id)
        return gw_directory_enter(scope, terms);
    gw_fail(scope, GW_ERR_NOT_FOUND, "the parameter '%s' has been deleted", name);
    return NULL;
}

void gw_directory_forget(gw_node *node, const gw_terms *terms)
{
    directory *state = directory_of(node);
    pthread_mutex_lock(&state->lock);
    gw_known *known = gw_dict_get(&state->by_name, gw_text_key(terms->name));
    if (known && known->terms->id == terms->id)
        gw_object_release(gw_dict_remove(&state->by_name, gw_text_key(terms->name)));
    pthread_mutex_unlock(&state->lock);
}

typedef struct store_key {
    char text[sizeof PREFIX + GW_MAX_PARAMETER_NAME];
} store_key;

static store_key key_for(const char *name)
{
    store_key key;
    snprintf(key.text, sizeof key.text, PREFIX "%s", name);
    return key;
}

static gw_listing read_listing(gw_scope *scope, gw_stored stored)
{
    if (gw_kind_of(stored.value) == GW_NIL)
        return (gw_listing){0};
    gw_args fields = gw_items(scope, stored.value);
    uint32_t maker = (uint32_t)gw_int_arg(scope, fields, 1, 0, UINT32_MAX);
    return (gw_listing){stored.revision, gw_terms_from_map(scope, gw_arg(scope, fields, 0)), maker};
}

void gw_directory_await_restore(gw_scope *scope)
{
    if (!gw_ok(scope) || directory_of(scope->node)->is_past_restore)
        return;
    gw_store_await_unlocked(scope, GW_RESTORE_LOCK);
    directory_of(scope->node)->is_past_restore = gw_ok(scope);
}

gw_listing gw_listing_get(gw_scope *scope, const char *name)
{
    return read_listing(scope, gw_store_get(scope, key_for(name).text));
}

gw_listing gw_listing_await(gw_scope *scope, const char *name)
{
    gw_node *node = scope->node;
    gw_time deadline = gw_call_deadline(scope);
    for (int64_t pause_ms = 1;; pause_ms *= 1 + (pause_ms < LONGEST_PAUSE_MS)) {
        gw_listing found = gw_listing_get(scope, name);
        if (!found.terms || !found.maker || gw_node_is_gone(node, found.maker))
            return found;
        if (gw_deadline_after(2 * pause_ms) >= deadline)
            gw_fail(scope, GW_ERR_TIMEOUT, "the deadline came while %s was still creating it",
                    gw_node_name_of(node, found.maker));
        gw_pool_pause(scope, pause_ms);
    }
}

bool gw_listing_swap(gw_scope *scope, const char *name, gw_listing *next)
{
    gw_value *value = next->terms ? gw_list(scope, GW_ARGS(gw_terms_to_map(scope, next->terms),
                                                           gw_int(scope, next->maker)))
                                  : gw_nil(scope);
    next->revision = gw_store_swap(scope, key_for(name).text, next->revision, value);
    return next->revision != 0;
}

gw_listing *gw_listings(gw_scope *scope, size_t *count)
{
    gw_args records = gw_store_list(scope, PREFIX);
    gw_listing *all = gw_scope_allocate(scope, records.count / 2, sizeof *all);
    for (size_t i = 0; all && i < records.count / 2; i++)
        all[i] = read_listing(scope, (gw_stored){.value = records.items[2 * i + 1]});
    *count = gw_ok(scope) ? records.count / 2 : 0;
    return all;
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)node, (void)error;
    directory *self = state;
    pthread_mutex_lock(&self->lock);
    gw_dict_clear(&self->by_name, gw_object_release);
    pthread_mutex_unlock(&self->lock);
}

static const gw_service directory_service = {.size = sizeof(directory), .on_close = on_close};

bool gw_directory_attach(gw_node *node, gw_error *error)
{
    return gw_node_attach(node, &directory_service, error) != NULL;
}
