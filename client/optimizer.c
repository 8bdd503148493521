#include "client/optimizer.h"

#include "base/options.h"
#include "client/batch.h"
#include "client/parameter.h"
#include "client/trip.h"
#include "train/hyperparameters.h"
#include "train/messages.h"

typedef struct trainee {
    gw_value *target, *leaf; /* held */
    size_t group;
} trainee;

/* What an optimizer and its groups share. */
typedef struct family {
    gw_object object;
    pthread_mutex_t lock;
    GW_ARRAY(gw_optimizer_options) groups; /* the first is the optimizer's own */
    GW_ARRAY(trainee) trainees;
    gw_dict known; /* by a reference's identity: its group, plus 1 */
} family;

struct gw_optimizer {
    gw_object object;
    family *family; /* held */
    size_t group;
};

static void destroy_family(void *self)
{
    family *all = self;
    for (size_t i = 0; i < all->trainees.count; i++) {
        gw_release(all->trainees.items[i].target);
        gw_release(all->trainees.items[i].leaf);
    }
    GW_CLEAR(all->trainees);
    GW_CLEAR(all->groups);
    gw_dict_clear(&all->known, NULL);
}

static void destroy_optimizer(void *self)
{
    gw_object_release(((gw_optimizer *)self)->family);
}

static gw_optimizer *add_group(gw_scope *scope, family *all, const gw_optimizer_options *options)
{
    gw_optimizer_options settings = {.size = sizeof settings};
    if (!options)
        gw_fail(scope, GW_ERR_INVALID, "it needs options, such as GW_SGD() or GW_ADAM()");
    else if (gw_options_read(&settings, options, "GW_SGD or its like", &scope->error))
        gw_hyperparameters_check(scope, &settings);
    gw_error_locate(&scope->error, "optimizer");
    gw_optimizer *optimizer = gw_scope_create(scope, sizeof *optimizer, destroy_optimizer);
    if (!optimizer)
        return NULL;
    optimizer->family = gw_object_retain(all);
    pthread_mutex_lock(&all->lock);
    optimizer->group = all->groups.count;
    bool is_added = GW_PUSH(all->groups, settings);
    pthread_mutex_unlock(&all->lock);
    return is_added ? optimizer : gw_scope_no_memory(scope);
}

gw_optimizer *gw_optimizer_create(gw_scope *scope, const gw_optimizer_options *options)
{
    family *all = gw_scope_create(scope, sizeof *all, destroy_family);
    return all ? add_group(scope, all, options) : NULL;
}

static family *family_of(gw_scope *scope, gw_optimizer *optimizer)
{
    if (!optimizer)
        gw_fail(scope, GW_ERR_INVALID, "the optimizer is NULL");
    return optimizer && gw_ok(scope) ? optimizer->family : NULL;
}

gw_optimizer *gw_optimizer_group(gw_scope *scope, gw_optimizer *optimizer,
                                 const gw_optimizer_options *options)
{
    if (optimizer && optimizer->group)
        gw_fail(scope, GW_ERR_INVALID, "a group cannot have groups");
    family *all = family_of(scope, optimizer);
    return all ? add_group(scope, all, options) : NULL;
}

static bool covers(const gw_optimizer *optimizer, size_t group)
{
    return !optimizer->group || optimizer->group == group;
}

static gw_trainees collect(gw_scope *scope, gw_optimizer *optimizer, bool with_groups)
{
    gw_row targets = {.scope = scope};
    gw_row leaves = {.scope = scope};
    family *all = optimizer->family;
    pthread_mutex_lock(&all->lock);
    for (size_t i = 0; i < all->trainees.count; i++) {
        const trainee *each = &all->trainees.items[i];
        if (with_groups ? covers(optimizer, each->group) : optimizer->group == each->group) {
            gw_row_add(&targets, gw_keep_in(scope, each->target));
            gw_row_add(&leaves, gw_keep_in(scope, each->leaf));
        }
    }
    pthread_mutex_unlock(&all->lock);
    return gw_ok(scope) ? (gw_trainees){gw_row_args(&targets), gw_row_args(&leaves)}
                        : (gw_trainees){0};
}

gw_trainees gw_optimizer_trainees(gw_scope *scope, gw_optimizer *optimizer)
{
    gw_trainees all =
        family_of(scope, optimizer) ? collect(scope, optimizer, true) : (gw_trainees){0};
    if (!all.targets.count)
        gw_fail(scope, GW_ERR_INVALID, "the optimizer has no weights: see gw_optimizer_add");
    return all;
}

/* With the lock held. */
static bool is_new(gw_scope *scope, const gw_optimizer *optimizer, gw_value *weights)
{
    uintptr_t known = (uintptr_t)gw_dict_get(&optimizer->family->known,
                                             gw_reference_identity((gw_reference *)weights));
    if (known && known != optimizer->group + 1)
        gw_fail(scope, GW_ERR_INVALID, "the weights are in another of the optimizer's groups");
    return !known;
}

gw_value *gw_optimizer_terms(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights)
{
    family *all = gw_as_reference(scope, weights) ? family_of(scope, optimizer) : NULL;
    if (!all)
        return NULL;
    pthread_mutex_lock(&all->lock);
    gw_optimizer_options settings = all->groups.items[optimizer->group];
    is_new(scope, optimizer, weights);
    pthread_mutex_unlock(&all->lock);
    return gw_hyperparameters_to_map(scope, &settings);
}

/* With the lock held. A parameter may have been deleted and created anew under its name. */
static void renew(family *all, gw_value *target)
{
    for (size_t i = 0; gw_is_parameter(target) && i < all->trainees.count; i++) {
        trainee *each = &all->trainees.items[i];
        if (gw_is_parameter(each->target) && strcmp(((gw_parameter_handle *)each->target)->name,
                                                    ((gw_parameter_handle *)target)->name) == 0) {
            gw_keep(target);
            gw_release(each->target);
            each->target = target;
        }
    }
}

void gw_optimizer_enrol(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights,
                        gw_value *target)
{
    gw_value *leaf = gw_leaf_of(scope, weights);
    family *all = family_of(scope, optimizer);
    if (!all)
        return;
    void *group = (void *)(optimizer->group + 1); /* NOLINT(performance-no-int-to-ptr) */
    pthread_mutex_lock(&all->lock);
    if (!is_new(scope, optimizer, weights))
        renew(all, target);
    else if (!(GW_RESERVE(all->trainees, 1) &&
               gw_dict_put(&all->known, gw_reference_identity((gw_reference *)weights), group) &&
               GW_PUSH(all->trainees, (trainee){gw_keep(target), gw_keep(leaf), optimizer->group})))
        gw_scope_no_memory(scope);
    pthread_mutex_unlock(&all->lock);
}

static void add_one(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights)
{
    gw_value *terms = gw_optimizer_terms(scope, optimizer, weights);
    if (!terms)
        return;
    gw_value *target = weights;
    if (gw_is_parameter(weights)) {
        gw_batch calls = {.scope = scope};
        gw_batch_add_owners(&calls, weights, GW_ARGS(terms, gw_bool(scope, true)));
        gw_batch_start(&calls, GW_PARAMETER_EQUIP, GW_WITHOUT_CONTEXT);
        gw_batch_finish(&calls);
    } else {
        target = gw_call_and_wait(scope, ((gw_reference *)weights)->owner, GW_PARAMETER_ADOPT,
                                  GW_ARGS(weights, terms), GW_WITHOUT_CONTEXT);
    }
    gw_optimizer_enrol(scope, optimizer, weights, target);
}

static void add_all(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights)
{
    gw_kind kind = gw_kind_of(weights);
    if (kind != GW_LIST && kind != GW_MAP) {
        add_one(scope, optimizer, weights);
        return;
    }
    gw_args items = gw_items(scope, weights);
    for (size_t i = kind == GW_MAP; i < items.count; i += kind == GW_MAP ? 2 : 1)
        add_all(scope, optimizer, items.items[i]);
}

void gw_optimizer_add(gw_scope *scope, gw_optimizer *optimizer, gw_value *weights)
{
    if (!family_of(scope, optimizer))
        return;
    gw_scope adding;
    gw_scope_init_child(&adding, scope);
    add_all(&adding, optimizer, weights);
    gw_error_locate(&adding.error, "adding to the optimizer");
    gw_scope_leave_child(&adding, scope, NULL);
}

/* Calls each owner with `first` and then its targets. */
static gw_args call_owners(gw_scope *scope, const char *function, gw_args first, gw_args targets)
{
    gw_row results = {.scope = scope};
    gw_batch calls = {.scope = scope, .first = first, .results = &results};
    for (size_t i = 0; i < targets.count; i++) {
        if (gw_is_parameter(targets.items[i])) /* so that it comes after this node's pushes */
            gw_trips_await(scope, gw_known_of(scope, targets.items[i]));
        gw_batch_add_owners(&calls, targets.items[i], GW_NO_ARGS);
    }
    gw_batch_start(&calls, function, GW_WITHOUT_CONTEXT);
    gw_batch_finish(&calls);
    return gw_row_args(&results);
}

static double get(gw_scope *scope, gw_optimizer *optimizer, const char *setting)
{
    family *all = optimizer->family;
    pthread_mutex_lock(&all->lock);
    gw_optimizer_options settings = all->groups.items[optimizer->group];
    pthread_mutex_unlock(&all->lock);
    gw_args targets = collect(scope, optimizer, false).targets;
    targets = targets.count ? targets : collect(scope, optimizer, true).targets;
    gw_args replies = call_owners(scope, GW_PARAMETER_SETTINGS, GW_NO_ARGS, targets);
    int64_t most = 0;
    for (size_t i = 0; i < replies.count && gw_ok(scope); i++) {
        gw_args reply = gw_items(scope, replies.items[i]);
        int64_t steps = gw_int_arg(scope, reply, 0, 0, INT64_MAX - 1);
        if (i == 0 || steps > most) {
            most = steps;
            gw_hyperparameters_from_map(scope, gw_arg(scope, reply, 1), &settings);
        }
    }
    return gw_ok(scope) ? gw_hyperparameters_read(scope, &settings, most, setting) : 0;
}

double gw_optimizer_get(gw_scope *scope, gw_optimizer *optimizer, const char *setting)
{
    if (!setting)
        gw_fail(scope, GW_ERR_INVALID, "the setting's name is NULL");
    if (!family_of(scope, optimizer) || !setting)
        return 0;
    gw_scope asking;
    gw_scope_init_child(&asking, scope);
    double value = get(&asking, optimizer, setting);
    gw_error_locate(&asking.error, "reading the optimizer");
    gw_scope_leave_child(&asking, scope, NULL);
    return value;
}

/* These are the settings for weights that are added later. */
static void change_groups(gw_scope *scope, gw_optimizer *optimizer, const char *setting,
                          double value, bool is_trial)
{
    family *all = optimizer->family;
    pthread_mutex_lock(&all->lock);
    for (size_t i = 0; i < all->groups.count; i++) {
        gw_optimizer_options trial = all->groups.items[i];
        if (covers(optimizer, i))
            gw_hyperparameters_change(scope, is_trial ? &trial : &all->groups.items[i], setting,
                                      value);
    }
    pthread_mutex_unlock(&all->lock);
}

void gw_optimizer_set(gw_scope *scope, gw_optimizer *optimizer, const char *setting, double value)
{
    if (!setting)
        gw_fail(scope, GW_ERR_INVALID, "the setting's name is NULL");
    if (!family_of(scope, optimizer) || !setting)
        return;
    gw_scope changing;
    gw_scope_init_child(&changing, scope);
    change_groups(&changing, optimizer, setting, value, true);
    call_owners(&changing, GW_PARAMETER_SET,
                GW_ARGS(gw_string(&changing, setting), gw_float(&changing, value)),
                collect(&changing, optimizer, true).targets);
    change_groups(&changing, optimizer, setting, value, false);
    gw_error_locate(&changing.error, "changing the optimizer");
    gw_scope_leave_child(&changing, scope, NULL);
}
