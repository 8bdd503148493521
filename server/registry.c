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

void gw_registry_init(gw_registry *registry, gw_holdings *all, gw_journal *journal)
{
    registry->all = all;
    registry->journal = journal;
    registry->quota.whole = &all->quota;
}

void gw_registry_add(gw_scope *scope, gw_registry *registry, gw_part *part)
{
    gw_holdings *all = registry->all;
    gw_key id = GW_KEY_OF(part->terms->id);
    part->journal = registry->journal;
    pthread_mutex_lock(&all->lock);
    gw_dict *parts = gw_dict_get(&all->by_id, id);
    gw_dict *added = parts ? NULL : (parts = calloc(1, sizeof *parts));
    if (parts && gw_dict_get(parts, GW_KEY_OF(part->number))) {
        gw_fail(scope, GW_ERR_EXISTS, "part %zu is here already", part->number);
    } else if (parts && gw_dict_put(parts, GW_KEY_OF(part->number), part) &&
               gw_dict_put(&all->by_id, id, parts)) {
        gw_object_retain(part);
        all->with_rounds += gw_has_rounds(part->terms);
        added = NULL;
    } else {
        gw_scope_no_memory(scope);
    }
    pthread_mutex_unlock(&all->lock);
    if (added)
        gw_dict_clear(added, NULL);
    free(added);
}

/* With the lock held. The caller gets the hold. */
static void take_out(gw_holdings *all, gw_dict *parts, const gw_part *part)
{
    gw_dict_remove(parts, GW_KEY_OF(part->number));
    all->with_rounds -= gw_has_rounds(part->terms);
    if (parts->count)
        return;
    gw_dict_clear(parts, NULL);
    free(gw_dict_remove(&all->by_id, GW_KEY_OF(part->terms->id)));
}

/* Returns a hold on it, or NULL if there is none left. */
static gw_part *take_any(gw_registry *registry, int64_t id)
{
    gw_holdings *all = registry->all;
    gw_part *found = NULL;
    pthread_mutex_lock(&all->lock);
    gw_dict *parts = gw_dict_get(&all->by_id, GW_KEY_OF(id));
    gw_dict_walk walk = {.dict = parts};
    for (gw_dict_entry *entry; parts && !found && (entry = gw_dict_next(&walk));)
        found = ((gw_part *)entry->value)->journal == registry->journal ? entry->value : NULL;
    if (found)
        take_out(all, parts, found);
    pthread_mutex_unlock(&all->lock);
    return found;
}

void gw_registry_drop(gw_node *node, gw_registry *registry, int64_t id)
{
    bool is_first = true;
    for (gw_part *part; (part = take_any(registry, id)); is_first = false) {
        if (is_first)
            GW_NOTE(part, GW_EFFECT_DROP, GW_NO_ARGS);
        gw_order_end(node, part);
        gw_directory_forget(node, part->terms);
        gw_object_release(part);
    }
}

void gw_registry_discard(gw_node *node, gw_part *part, gw_holdings *all)
{
    pthread_mutex_lock(&all->lock);
    take_out(all, gw_dict_get(&all->by_id, GW_KEY_OF(part->terms->id)), part);
    pthread_mutex_unlock(&all->lock);
    gw_order_end(node, part);
    gw_object_release(part);
}

int64_t gw_target_id(gw_scope *scope, gw_value *target)
{
    return gw_int_arg(scope, gw_items(scope, target), 1, 0, INT64_MAX);
}

static void report_missing(gw_scope *scope, gw_value *target)
{
    const char *name = gw_string_arg(scope, gw_items(scope, target), 0);
    gw_fail(scope, GW_ERR_NOT_FOUND, "the parameter '%s' has been deleted", name);
}

gw_part *gw_registry_look_for(gw_scope *scope, gw_registry *registry, int64_t id, size_t number)
{
    gw_holdings *all = registry->all;
    pthread_mutex_lock(&all->lock);
    gw_dict *parts = gw_dict_get(&all->by_id, GW_KEY_OF(id));
    gw_part *found = parts ? gw_dict_get(parts, GW_KEY_OF(number)) : NULL;
    found = found && found->journal == registry->journal ? gw_object_retain(found) : NULL;
    pthread_mutex_unlock(&all->lock);
    return found ? gw_scope_own(scope, found) : NULL;
}

gw_part *gw_registry_find(gw_scope *scope, gw_registry *registry, gw_value *target, size_t number)
{
    if (gw_kind_of(target) == GW_REFERENCE && !registry->journal)
        return gw_instance_state(scope, target, no_methods);
    gw_part *found = gw_registry_look_for(scope, registry, gw_target_id(scope, target), number);
    if (!found && gw_registry_find_all(scope, registry, target).count)
        gw_fail(scope, GW_ERR_NOT_FOUND, "part %zu is not on this server", number);
    return found;
}

static bool is_selected(const gw_registry *registry, const gw_part *part, gw_selection selection)
{
    if (selection == GW_OWN_PARTS)
        return part->journal == registry->journal;
    return gw_part_is_primary(part) &&
           (selection == GW_PRIMARY_PARTS || gw_has_rounds(part->terms));
}

/* With the lock held, and room in the list. */
static void collect(gw_scope *scope, const gw_registry *registry, const gw_dict *parts,
                    gw_selection selection, gw_part_list *list)
{
    gw_dict_walk walk = {.dict = parts};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        if (is_selected(registry, entry->value, selection) &&
            gw_scope_own(scope, gw_object_retain(entry->value)))
            list->items[list->count++] = entry->value;
    }
}

static gw_part_list find_selected(gw_scope *scope, gw_registry *registry, gw_value *target,
                                  gw_selection selection)
{
    gw_part_list list = {0};
    int64_t id = gw_target_id(scope, target);
    pthread_mutex_lock(&registry->all->lock);
    const gw_dict *parts = gw_dict_get(&registry->all->by_id, GW_KEY_OF(id));
    if (parts && (list.items = gw_scope_allocate(scope, parts->count, sizeof(gw_part *))))
        collect(scope, registry, parts, selection, &list);
    pthread_mutex_unlock(&registry->all->lock);
    if (!list.count)
        report_missing(scope, target);
    return gw_ok(scope) ? list : (gw_part_list){0};
}

gw_part_list gw_registry_find_all(gw_scope *scope, gw_registry *registry, gw_value *target)
{
    if (gw_kind_of(target) != GW_REFERENCE || registry->journal)
        return find_selected(scope, registry, target, GW_OWN_PARTS);
    gw_part_list list = {.items = gw_scope_allocate(scope, 1, sizeof(gw_part *))};
    if (list.items)
        list.count = (*list.items = gw_instance_state(scope, target, no_methods)) != NULL;
    return list;
}

gw_part_list gw_registry_find_primary(gw_scope *scope, gw_registry *registry, gw_value *target)
{
    return find_selected(scope, registry, target, GW_PRIMARY_PARTS);
}

gw_part_list gw_registry_list(gw_scope *scope, gw_registry *registry, gw_selection selection)
{
    gw_holdings *all = registry->all;
    pthread_mutex_lock(&all->lock);
    size_t count = 0;
    gw_dict_walk walk = {.dict = &all->by_id};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));)
        count += ((const gw_dict *)entry->value)->count;
    gw_part_list list = {.items = gw_scope_allocate(scope, count, sizeof(gw_part *))};
    walk = (gw_dict_walk){.dict = &all->by_id};
    for (gw_dict_entry *entry; list.items && (entry = gw_dict_next(&walk));) {
        const gw_part *any = gw_dict_next(&(gw_dict_walk){.dict = entry->value})->value;
        if (selection != GW_PARTS_WITH_ROUNDS || gw_has_rounds(any->terms))
            collect(scope, registry, entry->value, selection, &list);
    }
    pthread_mutex_unlock(&all->lock);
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
    bool seeks_dead = atomic_exchange(&registry->all->has_heard_of_death, false);
    gw_part_list list = gw_registry_list(scope, registry, GW_PARTS_WITH_ROUNDS);
    for (size_t i = 0; list.items && i < list.count; i++)
        gw_order_review(scope->node, list.items[i], seeks_dead);
    if (seeks_dead && !gw_ok(scope))
        registry->all->has_heard_of_death = true;
    registry->all->is_reviewing = false;
    return NULL;
}

void gw_registry_review(gw_node *node, gw_registry *registry)
{
    static const gw_task_type type = {.work = review, .goes_first = true};
    pthread_mutex_lock(&registry->all->lock);
    bool is_needed =
        registry->all->with_rounds && !atomic_exchange(&registry->all->is_reviewing, true);
    pthread_mutex_unlock(&registry->all->lock);
    if (!is_needed)
        return;
    gw_scope parent = {.node = node, .spans = &node->spans, .deadline = GW_NEVER};
    reviewer *started = gw_task_create(&parent, &type, sizeof *started);
    if (!started) {
        registry->all->is_reviewing = false;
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

typedef struct service_state {
    gw_registry registry; /* first, so that the hooks can take it for the whole */
    gw_holdings all;
} service_state;

static void on_tick(gw_node *node, void *state)
{
    gw_registry_review(node, state);
}

static void on_gone(gw_node *node, void *state, uint32_t peer)
{
    (void)peer;
    ((gw_registry *)state)->all->has_heard_of_death = true;
    on_tick(node, state);
}

static void on_close(gw_node *node, void *state, gw_error *error)
{
    (void)error;
    gw_registry *registry = state;
    gw_dict_walk walk = {.dict = &registry->all->by_id};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        gw_dict_walk parts = {.dict = entry->value};
        for (gw_dict_entry *each; (each = gw_dict_next(&parts));)
            gw_order_end(node, each->value);
        gw_dict_clear(entry->value, gw_object_release);
    }
    gw_dict_clear(&registry->all->by_id, free);
}

static void count(gw_node *node, void *state, gw_row *counters)
{
    (void)node;
    gw_registry *registry = state;
    pthread_mutex_lock(&registry->all->lock);
    gw_add_counter(counters, "parameters", registry->all->by_id.count);
    pthread_mutex_unlock(&registry->all->lock);
    gw_add_counter(counters, "parameter_bytes", registry->all->quota.used);
}

static void report_rounds(gw_node *node, void *state, gw_report *report)
{
    (void)node;
    gw_survey_rounds(state, report);
}

gw_registry *gw_registry_attach(gw_node *node, gw_error *error)
{
    static const gw_service service = {.size = sizeof(service_state),
                                       .on_tick = on_tick,
                                       .on_gone = on_gone,
                                       .on_close = on_close,
                                       .count = count,
                                       .report = report_rounds};
    service_state *state = gw_node_attach(node, &service, error);
    if (!state)
        return NULL;
    gw_registry_init(&state->registry, &state->all, NULL);
    state->all.quota.limit = node->settings.memory_bytes;
    return &state->registry;
}
