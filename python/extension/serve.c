/* Running Python's functions on the node's threads. */
#include "binding.h"

static _Thread_local const scope_object *served_root;
static atomic_bool is_exiting;
static long running; /* under the GIL */

PyObject *stop_serving(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    is_exiting = true;
    return PyLong_FromLong(running);
}

bool is_serving(const scope_object *root)
{
    return served_root == root;
}

/* One that the package's own wrapper could not deal with, such as a result that cannot be sent. */
static void fail_with_exception(gw_scope *scope)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *failure = PyObject_CallFunctionObjArgs(hooks.as_failure, error, NULL);
    int status = GW_ERR_FAILED;
    const char *text = "it raised an exception";
    if (failure)
        PyArg_ParseTuple(failure, "is", &status, &text);
    gw_fail(scope, (gw_status)status, "%s", text);
    PyErr_Clear();
    Py_XDECREF(failure);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

static gw_value *call(gw_scope *scope, gw_args args, scope_object *root, PyObject *function)
{
    PyObject *arguments = to_python(root, gw_list(scope, args));
    PyObject *borrowed = arguments ? wrap_scope(root, scope, true) : NULL;
    PyObject *result =
        borrowed ? PyObject_CallFunctionObjArgs(function, borrowed, arguments, NULL) : NULL;
    if (borrowed)
        ((scope_object *)borrowed)->scope = NULL;
    Py_XDECREF(borrowed);
    Py_XDECREF(arguments); /* first, so that one that comes back has no other reference */
    if (result && Py_TYPE(result) == future_type && !future_in(result)) {
        PyObject *spent = result;
        result = PyObject_CallMethod(spent, "result", "O", Py_None);
        Py_DECREF(spent);
    }
    gw_value *value = !result             ? NULL
                      : future_in(result) ? gw_defer(scope, future_in(result))
                                          : from_python(scope, result, true);
    Py_XDECREF(result);
    if (PyErr_Occurred())
        fail_with_exception(scope);
    return value;
}

gw_value *serve_in_python(gw_scope *scope, gw_args args, void *offer)
{
    static _Thread_local bool has_python_state;
    if (is_exiting)
        return gw_fail(scope, GW_ERR_PEER_LOST, "its interpreter is exiting");
    PyGILState_STATE before = PyGILState_Ensure();
    /* Once more and for good, or each call would make and lose the thread's state and its locals.
     */
    if (!has_python_state)
        PyGILState_Ensure();
    has_python_state = true;
    scope_object *root = (scope_object *)PyTuple_GetItem(offer, 0);
    const scope_object *outer = served_root; /* a function may run a backward pass */
    served_root = root;
    running++;
    gw_value *value = call(scope, args, root, PyTuple_GetItem(offer, 1));
    running--;
    served_root = outer;
    PyGILState_Release(before);
    return value;
}
