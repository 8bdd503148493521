/* A node's life. Python has it as a root scope, which keeps its memory even once it is closed. */
#include "binding.h"

static bool may_wait_for_etcd(const char *address)
{
    const char *join = address ? address : getenv("GRADWIRE_JOIN");
    return join ? strstr(join, "://") != NULL : getenv("GRADWIRE_STORE") != NULL;
}

PyObject *create_node(PyObject *module, PyObject *args)
{
    (void)module;
    gw_node_options options = GW_NODE_OPTIONS(.functions_take_turns = true, .device = "cpu");
    PyObject *job;
    PyObject *timeout;
    int role;
    int encrypts;
    int64_t timeout_ms;
    if (!PyArg_ParseTuple(args, "OzzzzzzziiiiipO", &job, &options.join, &options.listen,
                          &options.advertise, &options.name, &options.key, &options.trace_file,
                          &options.tensorboard, &role, &options.rank, &options.servers,
                          &options.workers, &options.functions_at_once, &encrypts, &timeout) ||
        !read_timeout(timeout, &timeout_ms))
        return NULL;
    options.role = (gw_role)role;
    options.encrypt = encrypts;
    options.timeout_ms = timeout == Py_None ? options.timeout_ms : timeout_ms;
    /* With the GIL if it can, so that no other thread changes the environment that it reads. */
    PyThreadState *state = may_wait_for_etcd(options.join) ? release_gil() : NULL;
    gw_node *node = gw_node_create(&options);
    if (state)
        take_gil(state);
    if (!node)
        return raise_failure(gw_node_join(NULL));
    scope_object *root = (scope_object *)wrap_scope(NULL, gw_scope_begin(node, NULL), false);
    if (!root || !(root->functions = PyList_New(0))) {
        gw_node_close(node);
        Py_XDECREF((PyObject *)root);
        return NULL;
    }
    root->subject = node;
    root->job = Py_NewRef(job);
    return Py_NewRef((PyObject *)root); /* and one that is the node's, until it closes */
}

/* NULL with an exception. */
static gw_node *open_node_of(scope_object *root)
{
    if (!check_open(root))
        return NULL;
    if (root->functions)
        return root->subject;
    gw_scope *failed = gw_scope_begin(NULL, NULL);
    gw_fail(failed, GW_ERR_CLOSED, "the node is closed");
    return (gw_node *)raise_failure(gw_scope_end(failed));
}

static PyObject *none_or_failure(gw_status status)
{
    return status == GW_OK && !PyErr_Occurred() ? Py_NewRef(Py_None) : raise_failure(status);
}

PyObject *register_function(PyObject *object, PyObject *args)
{
    scope_object *root = (scope_object *)object;
    const char *name;
    PyObject *function;
    gw_node *node = PyArg_ParseTuple(args, "sO", &name, &function) ? open_node_of(root) : NULL;
    PyObject *offer = node ? PyTuple_Pack(2, object, function) : NULL;
    bool is_held = offer && PyList_Append(root->functions, offer) == 0;
    Py_XDECREF(offer);
    return is_held ? none_or_failure(gw_register(node, name, serve_in_python, offer)) : NULL;
}

static PyObject *without_gil(gw_status (*work)(gw_node *), PyObject *root)
{
    gw_node *node = open_node_of((scope_object *)root);
    if (!node)
        return NULL;
    PyThreadState *state = release_gil();
    gw_status status = work(node);
    take_gil(state);
    return none_or_failure(status);
}

PyObject *join_job(PyObject *root, PyObject *unused)
{
    (void)unused;
    return without_gil(gw_node_join, root);
}

PyObject *wait_for_end(PyObject *root, PyObject *unused)
{
    (void)unused;
    return without_gil(gw_node_wait, root);
}

/* (whether gracefully, timeout) */
PyObject *close_node(PyObject *object, PyObject *args)
{
    scope_object *root = (scope_object *)object;
    int is_graceful;
    PyObject *timeout;
    int64_t timeout_ms;
    if (!PyArg_ParseTuple(args, "pO", &is_graceful, &timeout) ||
        !read_timeout(timeout, &timeout_ms))
        return NULL;
    if (!root->functions || is_inherited(&root->base))
        Py_RETURN_NONE;
    if (is_serving(root))
        return PyErr_Format(PyExc_RuntimeError,
                            "a job cannot be closed by one of its own functions");
    PyObject *functions = root->functions;
    root->functions = NULL;
    PyThreadState *state = release_gil();
    gw_status status =
        is_graceful ? gw_node_shutdown(root->subject, timeout_ms) : gw_node_close(root->subject);
    take_gil(state);
    PyObject *result = none_or_failure(status);
    PyObject *job = root->job;
    root->job = Py_NewRef(Py_None);
    Py_DECREF(job);
    Py_DECREF(functions);
    Py_DECREF(object);
    return result;
}
