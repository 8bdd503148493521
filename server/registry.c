#include "server/registry.h"

#include "rref/instance.h"
#include "server/ordering.h"
#include "server/survey.h"
#include "train/directory.h"

/* A shared part is an object with no methods. */
static const gw_method no_methods[] = {{NULL, NULL}};

gw_value *gw_share_part(gw_scope *scope, gw_part *part)
{
    return gw_ok(scope)
               ? gw_share_object(scope, no_methods, gw_object_retain(part), gw_object_release)
               : NULL;
}

void gw_registry_add(gw_scope *scope, gw_registry *registry, gw_part *part)
{
    gw_key id = GW_KEY_OF(part->terms->id);
    pthread_mutex_lock(&registry->lock);
    gw_dict *parts = gw_dict_get(&registry->by_id, id);
    gw_dict *added = parts ? NULL : (parts = calloc(1, sizeof *parts));
    if (parts && gw_dict_get(parts, GW_KEY_OF(part->number))) {
        gw_fail(scope, GW_ERR_EXISTS, "part %zu is here already", part->number);
    } else if (parts && gw_dict_put(parts, GW_KEY_OF(part->number), part) &&
               gw_dict_put(&registry->by_id, id, parts)) {
        gw_object_retain(part);
        registry->with_rounds += gw_has_rounds(part->terms);
        added = NULL;
    } else {
        gw_scope_no_memory(scope);
    }
    pthread_mutex_unlock(&registry->lock);
    if (added)
        gw_dict_clear(added, NULL);
    free(added);
}

static void end_all(gw_node *node, gw_registry *registry, gw_dict *parts)
{
    gw_dict_walk walk = {.dict = parts};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_part *part = entry->value;
        gw_order_end(node, part);
        gw_directory_forget(node, part->terms);
        pthread_mutex_lock(&registry->lock);
        registry->with_rounds -= gw_has_rounds(part->terms);
        pthread_mutex_unlock(&registry->lock);
    }
    gw_dict_clear(parts, gw_object_release);
    free(parts);
}

static int64_t id_of(gw_scope *scope, gw_value *target)
{
    return gw_int_arg(scope, gw_items(scope, target), 1, 0, INT64_MAX);
}

void gw_registry_drop(gw_scope *scope, gw_registry *registry, gw_value *target)
{
    int64_t id = id_of(scope, target);
    pthread_mutex_lock(&registry->lock);
    gw_dict *parts = gw_dict_remove(&registry->by_id, GW_KEY_OF(id));
    pthread_mutex_unlock(&registry->lock);
    if (parts)
        end_all(scope->node, registry, parts);
}

static void report_missing(gw_scope *scope, gw_value *target)
{
    const char *name = gw_string_arg(scope, gw_items(scope, target), 0);
    gw_fail(scope, GW_ERR_NOT_FOUND, "the parameter '%s' has been deleted", name);
}

gw_part *gw_registry_find(gw_scope *scope, gw_registry *registry, gw_value *target, size_t number)
{
    if (gw_kind_of(target) == GW_REFERENCE)
        return gw_instance_state(scope, target, no_methods);
    int64_t id = id_of(scope, target);
    pthread_mutex_lock(&registry->lock);
    gw_dict *parts = gw_dict_get(&registry->by_id, GW_KEY_OF(id));
    gw_part *found = parts ? gw_object_retain(gw_dict_get(parts, GW_KEY_OF(number))) : NULL;
    pthread_mutex_unlock(&registry->lock);
    if (!parts)
        report_missing(scope, target);
    else if (!found)
        gw_fail(scope, GW_ERR_NOT_FOUND, "part %zu is not on this server", number);
    return gw_scope_own(scope, found);
}

/* With the lock held, and room in the list. */
static void collect(gw_scope *scope, const gw_dict *parts, gw_part_list *list)
{
    gw_dict_walk walk = {.dict = parts};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        if (gw_scope_own(scope, gw_object_retain(entry->value)))
            list->items[list->count++] = entry->value;
    }
}

gw_part_list gw_registry_find_all(gw_scope *scope, gw_registry *registry, gw_value *target)
{
    gw_part_list list = {0};
    if (gw_kind_of(target) == GW_REFERENCE) {
        if ((list.items = gw_scope_allocate(scope, 1, sizeof(gw_part *))))
            list.count = (*list.items = gw_instance_state(scope, target, no_methods)) != NULL;
        return list;
    }
    int64_t id = id_of(scope, target);
    pthread_mutex_lock(&registry->lock);
    const gw_dict *parts = gw_dict_get(&registry->by_id, GW_KEY_OF(id));
    if (parts && (list.items = gw_scope_allocate(scope, parts->count, sizeof(gw_part *))))
        collect(scope, parts, &list);
    pthread_mutex_unlock(&registry->lock);
    if (!parts)
        report_missing(scope, target);
    return gw_ok(scope) ? list : (gw_part_list){0};
}

gw_part_list gw_registry_list(gw_scope *scope, gw_registry *registry, bool only_with_rounds)
{
    pthread_mutex_lock(&registry->lock);
    size_t count = 0;
    gw_dict_walk walk = {.dict = &registry->by_id};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        count += ((const gw_dict *)entry->value)->count;
    gw_part_list list = {.items = gw_scope_allocate(scope, count, sizeof(gw_part *))};
    walk = (gw_dict_walk){.dict = &registry->by_id};
    for (gw_dict_entry *entry; list.items && (entry = gw_dict_next(&walk));) {
        const gw_part *any = gw_dict_next(&(gw_dict_walk){.dict = entry->value})->value;
        if (!only_with_rounds || gw_has_rounds(any->terms))
            collect(scope, entry->value, &list);
    }
    pthread_mutex_unlock(&registry->lock);
    return list;
}

typedef struct reviewer {
    gw_task task;
    gw_registry *registry;
} reviewer;

/* A task, since a death can close a round, which is too much work for the link's thread. */
static gw_value *review(gw_task *task)
{
    gw_scope *scope = &task->scope;
    gw_registry *registry = ((reviewer *)task)->registry;
    bool seeks_dead = atomic_exchange(&registry->has_heard_of_death, false);
    gw_part_list list = gw_registry_list(scope, registry, true);
    for (size_t i = 0; list.items && i < list.count; i++)
        gw_order_review(scope->node, list.items[i], seeks_dead);
    if (seeks_dead && !gw_ok(scope))
        registry->has_heard_of_death = true;
    registry->is_reviewing = false;
    return NULL;
}

void gw_registry_review(gw_node *node, gw_registry *registry)
{
    static const gw_task_type type = {.work = review, .goes_first = true};
    pthread_mutex_lock(&registry->lock);
    bool is_needed = registry->with_rounds && !atomic_exchange(&registry->is_reviewing, true);
    pthread_mutex_unlock(&registry->lock);
    if (!is_needed)
        return;
    gw_scope parent = {.node = node, .spans = &node->spans, .deadline = GW_NEVER};
    reviewer *started = gw_task_create(&parent, &type, sizeof *started);
    if (!started) {
        registry->is_reviewing = false;
        return;
    }
    started->registry = registry;
    pthread_mutex_lock(&node->lock);
    bool can_run = node->stage != GW_NODE_OVER;
    if (can_run)
        gw_task_release_hold(&started->task);
    pthread_mutex_unlock(&node->lock);
    if (!can_run)
        gw_object_release(started);
}

static void on_tick(gw_node *node, void *state)
{
    gw_registry_review(node, state);
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    (void)peer;
    ((gw_registry *)state)->has_heard_of_death = true;
    on_tick(node, state);
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)error;
    gw_registry *registry = state;
    gw_dict_walk walk = {.dict = &registry->by_id};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        end_all(node, registry, entry->value);
    gw_dict_clear(&registry->by_id, NULL);
}

static void count(gw_node *node, void *state, gw_row *counters)
{
    (void)node;
    gw_registry *registry = state;
    pthread_mutex_lock(&registry->lock);
    gw_add_counter(counters, "parameters", registry->by_id.count);
    pthread_mutex_unlock(&registry->lock);
    gw_add_counter(counters, "parameter_bytes", registry->quota.used);
}

static void report_rounds(gw_node *node, void *state, gw_report *report)
{
    (void)node;
    gw_survey_rounds(state, report);
}

gw_registry *gw_registry_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = sizeof(gw_registry),
                                       .on_tick = on_tick,
                                       .on_gone = on_gone,
                                       .on_close = on_close,
                                       .count = count,
                                       .report = report_rounds};
    gw_registry *registry = gw_node_attach(node, &service, error);
    if (registry)
        registry->quota.limit = node->settings.memory_bytes;
    return registry;
}
