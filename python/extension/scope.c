/* A scope that Python holds. Operations run in children of it, so any number of threads can use it.
 */
#include "binding.h"

#include <math.h>

PyObject *wrap_scope(scope_object *root, gw_scope *scope, bool is_borrowed)
{
    scope_object *self = holder_create(scope_type);
    if (!self) {
        if (!is_borrowed)
            gw_scope_end(scope);
        return NULL;
    }
    self->scope = scope;
    self->root = root ? (scope_object *)Py_NewRef((PyObject *)root) : self;
    self->is_borrowed = is_borrowed;
    return (PyObject *)self;
}

bool check_open(const scope_object *self)
{
    if (self->scope && !is_inherited(&self->base))
        return true;
    gw_scope *failed = gw_scope_begin(NULL, NULL);
    gw_fail(failed, GW_ERR_CLOSED, "%s",
            self->scope ? "a job cannot be used in a process that was forked from its own"
                        : "its group or scope has ended");
    return raise_failure(gw_scope_end(failed));
}

bool read_timeout(PyObject *seconds, int64_t *milliseconds)
{
    double number = seconds == Py_None ? 0 : PyFloat_AsDouble(seconds);
    if (!(number >= 0) && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "a timeout cannot be %R seconds", seconds);
    *milliseconds = seconds == Py_None ? GW_TIMEOUT_DEFAULT
                    : number < 1e12    ? (int64_t)ceil(fmax(number, 0) * 1000)
                                       : GW_TIMEOUT_NONE;
    return number >= 0;
}

gw_scope *begin_operation(scope_object *self, PyObject *timeout)
{
    gw_scope_options options = GW_SCOPE_OPTIONS();
    return read_timeout(timeout, &options.timeout_ms) && check_open(self)
               ? gw_scope_nest(self->scope, &options)
               : NULL;
}

static bool read_subject(PyObject *given, scope_object **subject)
{
    *subject = given == Py_None ? NULL : (scope_object *)given;
    if (*subject && Py_TYPE(given) != scope_type)
        return PyErr_Format(PyExc_TypeError, "the subject must be a scope");
    return !*subject || check_open(*subject);
}

typedef struct outcome {
    gw_value *value;   /* kept */
    gw_future *future; /* kept */
    void *created;
    gw_status status;
} outcome;

/* Ends the scope, unless that now owns something that was created. */
static outcome perform(gw_scope *scope, const operation *asked, gw_args args, void *subject)
{
    outcome done = {0};
    if (asked->run) {
        gw_value *result = asked->run(scope, args, subject);
        done.value = gw_keep(asked->gives_shared ? unshared(scope, result) : result);
    } else if (asked->start) {
        done.future = gw_future_keep(asked->start(scope, args, subject));
    } else {
        done.created = asked->create(scope, args, subject);
    }
    if (!asked->create || gw_scope_status(scope) != GW_OK)
        done.status = gw_scope_end(scope);
    return done;
}

static PyObject *wrap_outcome(scope_object *root, gw_scope *scope, const operation *asked,
                              outcome done)
{
    PyObject *result = NULL;
    if (done.status != GW_OK) {
        raise_failure(done.status);
    } else if (asked->create) {
        if ((result = wrap_scope(root, scope, false)))
            ((scope_object *)result)->subject = done.created;
    } else if (!PyErr_Occurred()) {
        result = asked->start ? wrap_future(root, gw_future_keep(done.future), asked->gives_shared)
                              : to_python(root, done.value);
    }
    gw_release(done.value);
    gw_future_release(done.future);
    if (result && PyErr_Occurred()) /* a signal came, though the operation got through */
        Py_CLEAR(result);
    return result;
}

/* (operation, subject, timeout, arguments) */
static PyObject *run(PyObject *object, PyObject *const *given, Py_ssize_t count)
{
    scope_object *self = (scope_object *)object;
    scope_object *subject;
    const char *name = count == 4 ? PyUnicode_AsUTF8AndSize(given[0], NULL) : NULL;
    const operation *asked = name ? operation_named(name) : NULL;
    if (!asked || !PyTuple_Check(given[3]))
        return PyErr_Format(PyExc_TypeError,
                            "it takes an operation, a subject, a timeout and a tuple");
    gw_scope *scope = begin_operation(self, given[2]);
    if (!scope)
        return NULL;
    gw_args args = gw_items(scope, from_python(scope, given[3], false));
    if (gw_scope_status(scope) != GW_OK || !read_subject(given[1], &subject))
        return raise_failure(gw_scope_end(scope));
    void *used = subject ? subject->subject : NULL;
    if (subject)
        subject->users++;
    PyThreadState *state = release_gil();
    outcome done = perform(scope, asked, args, used);
    take_gil(state);
    if (subject)
        subject->users--;
    return wrap_outcome(self->root, scope, asked, done);
}

static PyObject *nest(PyObject *object, PyObject *args)
{
    scope_object *self = (scope_object *)object;
    gw_scope_options options = GW_SCOPE_OPTIONS();
    PyObject *timeout;
    int is_step;
    if (!PyArg_ParseTuple(args, "Ozp", &timeout, &options.label, &is_step) ||
        !read_timeout(timeout, &options.timeout_ms) || !check_open(self))
        return NULL;
    options.step = is_step;
    return wrap_scope(self->root, gw_scope_nest(self->scope, &options), false);
}

static gw_status finish(scope_object *self, bool is_interruptible)
{
    gw_scope *scope = self->scope;
    self->scope = NULL;
    if (!scope || self->is_borrowed || is_inherited(&self->base))
        return GW_OK;
    PyThreadState *state = is_interruptible ? release_gil() : PyEval_SaveThread();
    gw_status status = gw_scope_end(scope);
    take_gil(state);
    return status;
}

static PyObject *end(PyObject *object, PyObject *unused)
{
    (void)unused;
    scope_object *self = (scope_object *)object;
    if (self->users || self->root == self)
        return PyErr_Format(PyExc_RuntimeError, "it cannot end while another thread is using it");
    gw_status status = finish(self, true);
    return status == GW_OK && !PyErr_Occurred() ? Py_NewRef(Py_None) : raise_failure(status);
}

static PyObject *fail(PyObject *object, PyObject *args)
{
    scope_object *self = (scope_object *)object;
    int status;
    const char *text;
    if (!PyArg_ParseTuple(args, "is", &status, &text) || !check_open(self))
        return NULL;
    gw_fail(self->scope, (gw_status)status, "%s", text);
    Py_RETURN_NONE;
}

static PyObject *wants_details(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(gw_trace_wants_details(((scope_object *)object)->scope));
}

static PyObject *ask_if_serving(PyObject *root, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(is_serving((scope_object *)root));
}

static void free_scope(PyObject *object)
{
    scope_object *self = (scope_object *)object;
    finish(self, false);
    if (self->root != self)
        Py_DECREF(self->root);
    Py_XDECREF(self->job);
    holder_free(self);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"nest", nest, METH_VARARGS, NULL},
    {"end", end, METH_NOARGS, NULL},
    {"wants_details", wants_details, METH_NOARGS, NULL},
    {"fail", fail, METH_VARARGS, NULL},
    {"open_context", open_context, METH_NOARGS, NULL},
    {"context", identify_context, METH_NOARGS, NULL},
    {"at_context_end", call_at_context_end, METH_O, NULL},
    {"record", record_op, METH_VARARGS, NULL},
    {"register", register_function, METH_VARARGS, NULL},
    {"join", join_job, METH_NOARGS, NULL},
    {"is_serving", ask_if_serving, METH_NOARGS, NULL},
    {"wait", wait_for_end, METH_NOARGS, NULL},
    {"close", close_node, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyType_Spec scope_spec = {
    "gradwire._core.Scope", sizeof(scope_object), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){{Py_tp_dealloc, free_scope}, {Py_tp_methods, methods}, {0, NULL}}};
