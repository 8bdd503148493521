#include "rref/instance.h"

#include "base/text.h"
#include "proto/rpc/request.h"
#include "rref/remote.h"

#define METHOD "gw.method"

enum { LONGEST_CHAIN = 16 }; /* of references to references, which may be a cycle */

/* The last reference may end on the thread that drives the link, where no code of the program's
 * may run. This is made in advance so that its end needs no memory. */
typedef struct disposal {
    gw_task task;
    void *state;
    void (*destroy)(void *state);
} disposal;

typedef struct instance {
    gw_extension extension;
    const gw_method *methods;
    disposal *end;
} instance;

static void refuse_to_travel(gw_scope *scope, gw_writer *writer, gw_extension *value, uint32_t to)
{
    (void)writer, (void)value, (void)to;
    gw_fail(scope, GW_ERR_INVALID, "an object cannot be fetched; call its methods");
}

static const gw_extension_type instance_type = {.write = refuse_to_travel};

bool gw_is_instance(const gw_value *value)
{
    return value && value->kind == GW_REFERENCE &&
           ((const gw_extension *)value)->type == &instance_type;
}

static gw_value *dispose(gw_task *task)
{
    disposal *self = (disposal *)task;
    if (self->destroy)
        self->destroy(self->state);
    return NULL;
}

static void destroy_instance(void *self)
{
    gw_task *end = &((instance *)self)->end->task;
    gw_node *node = gw_object_retain(end->scope.node);
    pthread_mutex_lock(&node->lock);
    bool has_threads = node->self && node->stage != GW_NODE_OVER;
    if (has_threads) {
        gw_task_count(end);
        gw_task_release_hold(end);
    }
    pthread_mutex_unlock(&node->lock);
    if (!has_threads)
        gw_task_run(end);
    gw_object_release(node);
}

gw_value *gw_share_object(gw_scope *scope, const gw_method *methods, void *state,
                          void (*destroy)(void *state))
{
    static const gw_task_type disposal_type = {.work = dispose, .goes_first = true};
    if (!methods)
        gw_fail(scope, GW_ERR_INVALID, "the object's methods are NULL");
    for (const gw_method *each = methods; each && each->name; each++) {
        if (!each->function)
            gw_fail(scope, GW_ERR_INVALID, "the function for the method '%s' is NULL", each->name);
    }
    gw_node *node = gw_node_of(scope);
    gw_scope parent = {.node = node, .deadline = GW_NEVER};
    disposal *end = node ? gw_task_create(&parent, &disposal_type, sizeof *end) : NULL;
    instance *object = end ? gw_object_create(sizeof *object, destroy_instance) : NULL;
    if (!object) {
        gw_object_release(end);
        if (destroy)
            destroy(state);
        return gw_scope_no_memory(scope);
    }
    end->state = state;
    end->destroy = destroy;
    object->extension.value.kind = GW_REFERENCE;
    object->extension.type = &instance_type;
    object->extension.node = node; /* which the disposal holds */
    object->methods = methods;
    object->end = end;
    gw_value *reference = gw_share(scope, &object->extension.value);
    gw_object_release(object);
    return reference;
}

void *gw_instance_state(gw_scope *scope, gw_value *reference, const gw_method *methods)
{
    gw_reference *checked = gw_as_reference(scope, reference);
    const gw_value *found = checked ? gw_peek(scope, checked) : NULL;
    if (gw_is_instance(found) && ((const instance *)found)->methods == methods)
        return ((const instance *)found)->end->state;
    return gw_fail(scope, GW_ERR_INVALID, "the reference is to no object of the right kind here");
}

static gw_value *run_method(gw_scope *scope, const instance *object, const char *name, gw_args args)
{
    gw_scope_take_node_device(scope);
    for (const gw_method *each = object->methods; each->name; each++) {
        if (strcmp(each->name, name) == 0)
            return each->function(scope, args, object->end->state);
    }
    return gw_fail(scope, GW_ERR_NOT_FOUND, "the object has no method '%s'", name);
}

/* (reference, method, arguments...). What gw_remote gives for a constructor is a reference to the
 * object's reference, and that object may even be on a third node. */
static gw_value *serve_method(gw_scope *scope, gw_args args, void *unused)
{
    (void)unused;
    gw_value *target = gw_arg(scope, args, 0);
    const char *name = gw_string_arg(scope, args, 1);
    for (int links = 0; gw_ok(scope) && links < LONGEST_CHAIN; links++) {
        gw_args rest = {args.count - 2, args.items + 2};
        if (gw_is_instance(target))
            return run_method(scope, (const instance *)target, name, rest);
        if (gw_kind_of(target) != GW_REFERENCE)
            break;
        gw_reference *reference = (gw_reference *)target;
        if (gw_reference_node(scope, reference) != scope->node->id)
            return gw_defer(scope, gw_call_method_async(scope, target, name, rest));
        gw_value *at_hand = gw_peek(scope, reference);
        target = at_hand ? at_hand : gw_fetch(scope, target);
    }
    return gw_fail(scope, GW_ERR_INVALID, "'%s' was called on %s, which is not an object", name,
                   gw_value_describe(target));
}

/* Returns the owner. */
static uint32_t prepare(gw_row *all, gw_value *object, const char *method, gw_args args)
{
    gw_scope *scope = all->scope;
    const gw_reference *reference = gw_as_reference(scope, object);
    if (!reference || !gw_values_present(scope, args) ||
        !gw_text_check_name(method, GW_MAX_FUNCTION_NAME, "method", &scope->error))
        return 0;
    gw_row_extend(all, GW_ARGS(object, gw_string(scope, method)));
    gw_row_extend(all, args);
    return gw_reference_node(scope, reference);
}

gw_future *gw_call_method_async(gw_scope *scope, gw_value *object, const char *method, gw_args args)
{
    gw_row all = {.scope = scope};
    uint32_t owner = prepare(&all, object, method, args);
    return gw_call_known_as(scope, owner, METHOD, gw_row_args(&all), method);
}

gw_value *gw_call_method(gw_scope *scope, gw_value *object, const char *method, gw_args args)
{
    if (!gw_ok(scope))
        return NULL;
    gw_scope call;
    gw_scope_init_child(&call, scope);
    gw_value *result = gw_wait(&call, gw_call_method_async(&call, object, method, args));
    return gw_scope_leave_child(&call, scope, result);
}

gw_value *gw_remote_method(gw_scope *scope, gw_value *object, const char *method, gw_args args)
{
    gw_row all = {.scope = scope};
    uint32_t owner = prepare(&all, object, method, args);
    return gw_remote_on(scope, owner, METHOD, gw_row_args(&all));
}

bool gw_instances_attach(gw_node *node, gw_error *error)
{
    return gw_offer(node, METHOD, serve_method, NULL, GW_RUN_ON_POOL, error);
}
