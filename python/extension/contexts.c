/* What gradwire.torch needs of autograd contexts, beyond operations. These are methods of a scope.
 */
#include "binding.h"

PyObject *open_context(PyObject *object, PyObject *unused)
{
    (void)unused;
    scope_object *self = (scope_object *)object;
    return check_open(self)
               ? wrap_scope(self->root,
                            gw_scope_nest(self->scope, &GW_SCOPE_OPTIONS(.record_gradients = true)),
                            false)
               : NULL;
}

PyObject *identify_context(PyObject *object, PyObject *unused)
{
    (void)unused;
    gw_context_id id = gw_current_context(((scope_object *)object)->scope);
    return id.number ? Py_BuildValue("kK", (unsigned long)id.node, (unsigned long long)id.number)
                     : Py_NewRef(Py_None);
}

static void post_at_context_end(gw_scope *scope, PyObject *object, bool is_called)
{
    void *parcel = parcel_create(object, is_called);
    if (parcel)
        gw_at_context_end(scope, post_parcel, parcel);
    else
        gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory");
}

PyObject *call_at_context_end(PyObject *object, PyObject *callback)
{
    gw_scope *scope = begin_operation((scope_object *)object, Py_None);
    if (!scope)
        return NULL;
    post_at_context_end(scope, callback, true);
    gw_status status = gw_scope_end(scope);
    return status == GW_OK ? Py_NewRef(Py_None) : raise_failure(status);
}

static gw_value *give_first(gw_scope *scope, gw_args args, gw_value **saved, void *offer)
{
    (void)saved, (void)offer;
    return gw_arg(scope, args, 0);
}

static gw_value *go_back_in_python(gw_scope *scope, gw_value *saved, gw_value *gradient,
                                   void *offer)
{
    (void)saved;
    return serve_in_python(scope, GW_ARGS(gradient, gw_bool(scope, gw_retains_graph(scope))),
                           offer);
}

/* (name, backward, arguments) */
PyObject *record_op(PyObject *object, PyObject *args)
{
    scope_object *self = (scope_object *)object;
    gw_custom_op op = GW_CUSTOM_OP(.forward = give_first, .backward = go_back_in_python);
    PyObject *backward;
    PyObject *arguments;
    if (!PyArg_ParseTuple(args, "sOO", &op.name, &backward, &arguments) ||
        !(op.data = PyTuple_Pack(2, self->root, backward)))
        return NULL;
    gw_scope *scope = begin_operation(self, Py_None);
    if (scope)
        post_at_context_end(scope, op.data, false);
    Py_DECREF(op.data);
    if (!scope)
        return NULL;
    gw_args values = gw_items(scope, from_python(scope, arguments, false));
    return end_with_handle(scope, gw_apply(scope, &op, values));
}
