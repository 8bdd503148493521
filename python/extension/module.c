#include "binding.h"

#include <pthread.h>

PyTypeObject *scope_type, *handle_type, *future_type;
package_hooks hooks;

static unsigned forks;
static unsigned long main_thread;

bool is_inherited(const holder *object)
{
    return object->forks != forks;
}

void *holder_create(PyTypeObject *type)
{
    holder *object = (holder *)PyType_GenericAlloc(type, 0);
    if (object)
        object->forks = forks;
    return object;
}

void holder_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF(type);
}

static void after_fork_in_child(void)
{
    forks++;
    main_thread = PyThread_get_thread_ident();
    reset_mailbox();
}

/* Once a handler has raised, its exception waits in the thread's state for the call to return. */
static bool has_signal_raised(void *state)
{
    PyEval_RestoreThread(state);
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyEval_SaveThread();
    gw_interrupt_waits(has_signal_raised, state); /* in case a handler has used the library */
    return has_raised;
}

PyThreadState *release_gil(void)
{
    PyThreadState *state = PyEval_SaveThread();
    if (PyThread_get_thread_ident() == main_thread)
        gw_interrupt_waits(has_signal_raised, state);
    return state;
}

void take_gil(PyThreadState *state)
{
    gw_interrupt_waits(NULL, NULL);
    PyEval_RestoreThread(state);
}

PyObject *raise_failure(gw_status status)
{
    PyObject *error = PyErr_Occurred()
                          ? NULL
                          : PyObject_CallFunction(hooks.make_error, "iis", (int)status,
                                                  (int)gw_last_outcome(), gw_last_error());
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

static PyObject *configure(PyObject *module, PyObject *args)
{
    (void)module;
    package_hooks given;
    if (!PyArg_ParseTuple(args, "kOOOOOOO", &main_thread, &given.simplify, &given.make_array,
                          &given.make_reference, &given.array_class, &given.sparse_class,
                          &given.make_error, &given.as_failure))
        return NULL;
    Py_INCREF(args); /* for good, and so they are too */
    hooks = given;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"configure", configure, METH_VARARGS, NULL},
    {"create_node", create_node, METH_VARARGS, NULL},
    {"deliver_letters", deliver_letters, METH_NOARGS, NULL},
    {"await_backlog", await_backlog, METH_NOARGS, NULL},
    {"lend", lend_buffer, METH_O, NULL},
    {"close_mailbox", close_mailbox, METH_NOARGS, NULL},
    {"stop_serving", stop_serving, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC
PyInit__core(void); // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gradwire._core",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && add_type(module, &scope_spec, &scope_type) &&
        add_type(module, &handle_spec, &handle_type) &&
        add_type(module, &future_spec, &future_type) &&
        PyModule_AddStringConstant(module, "version", gw_version()) == 0) {
        pthread_atfork(NULL, NULL, after_fork_in_child);
        return module;
    }
    Py_XDECREF(module);
    return NULL;
}
