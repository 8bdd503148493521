/* A future that Python holds. Unlike C's, one that is dropped is cancelled only after Ctrl-C. */
#include "binding.h"

typedef struct future_object {
    holder base;
    scope_object *root; /* held */
    gw_future *future;  /* kept, until there is a result */
    gw_value *value;    /* kept, from then on */
    PyObject *result;   /* held */
    bool gives_shared;
    bool was_interrupted; /* its last wait, by a signal */
} future_object;

PyObject *wrap_future(scope_object *root, gw_future *future, bool gives_shared)
{
    future_object *self = holder_create(future_type);
    if (!self) {
        gw_future_release(future);
        return NULL;
    }
    self->root = (scope_object *)Py_NewRef((PyObject *)root);
    self->future = future;
    self->gives_shared = gives_shared;
    return (PyObject *)self;
}

gw_future *future_in(PyObject *object)
{
    return Py_TYPE(object) == future_type ? ((future_object *)object)->future : NULL;
}

/* The future goes before its value is converted, so that the tensors need no copy. */
static bool await_value(future_object *self, PyObject *timeout)
{
    gw_scope *scope = begin_operation(self->root, timeout);
    if (!scope)
        return false;
    gw_future *future = gw_future_keep(self->future);
    PyThreadState *state = gw_future_done(future) ? NULL : release_gil();
    gw_value *value = gw_wait(scope, future);
    value = gw_keep(self->gives_shared ? unshared(scope, value) : value);
    gw_status status = gw_scope_end(scope);
    if (state)
        take_gil(state);
    gw_future_release(future);
    if (status == GW_OK && self->future) { /* or else another thread has been quicker */
        gw_future_release(self->future);
        self->future = NULL;
        self->value = gw_keep(value);
    }
    gw_release(value);
    self->was_interrupted = PyErr_Occurred();
    return (status == GW_OK && !PyErr_Occurred()) || raise_failure(status);
}

static PyObject *wait_for_result(PyObject *object, PyObject *timeout)
{
    future_object *self = (future_object *)object;
    if (self->future && !await_value(self, timeout))
        return NULL;
    if (!self->result && check_open(self->root)) {
        gw_value *value = gw_keep(self->value);
        PyObject *result = to_python(self->root, value); /* which may let another thread in too */
        gw_release(value);
        if (!result)
            return NULL;
        self->result = self->result ? self->result : Py_NewRef(result);
        Py_DECREF(result);
    }
    return Py_XNewRef(self->result);
}

static PyObject *is_done(PyObject *object, PyObject *unused)
{
    (void)unused;
    future_object *self = (future_object *)object;
    if (!self->result && !check_open(self->root))
        return NULL;
    return PyBool_FromLong(gw_future_done(self->future));
}

static PyObject *cancel(PyObject *object, PyObject *unused)
{
    (void)unused;
    future_object *self = (future_object *)object;
    if (!check_open(self->root))
        return NULL;
    gw_cancel(self->future);
    Py_RETURN_NONE;
}

/* Of a promise. One that has been cancelled, or whose node has closed, stays as it is. */
static PyObject *complete(PyObject *object, PyObject *result)
{
    future_object *self = (future_object *)object;
    gw_scope *scope = begin_operation(self->root, Py_None);
    if (!scope)
        return NULL;
    gw_value *value = from_python(scope, result, false);
    gw_status status = gw_scope_status(scope);
    if (value)
        gw_complete(self->future, value);
    else
        gw_complete_with_error(self->future, status ? status : GW_ERR_FAILED, "%s",
                               status ? gw_last_error() : "its result cannot be sent");
    gw_scope_end(scope);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

typedef struct watch {
    letter notice;
    gw_future *watched, *sequel; /* kept */
    PyObject *callback;          /* held; may be NULL */
} watch;

/* The watcher has had the GIL until both futures were in place. */
static void end_watch(letter *notice)
{
    watch *self = (watch *)notice;
    gw_future_release(self->sequel);
    gw_future_release(self->watched);
    if (self->callback)
        call_back(self->callback);
    Py_XDECREF(self->callback);
}

static gw_value *post_watch(gw_scope *scope, gw_future *done, void *notice)
{
    (void)scope, (void)done;
    post_letter(notice);
    return NULL;
}

/* Keeps the future until it has finished, and then has the messenger call back. */
static bool watch_future(const future_object *self, PyObject *callback)
{
    watch *kept = malloc(sizeof *kept);
    if (!kept)
        return false;
    *kept = (watch){{NULL, end_watch}, gw_future_keep(self->future), NULL, Py_XNewRef(callback)};
    gw_scope *scope =
        gw_scope_nest(self->root->scope, &GW_SCOPE_OPTIONS(.timeout_ms = GW_TIMEOUT_NONE));
    if (self->future)
        kept->sequel = gw_future_keep(gw_then(scope, self->future, post_watch, kept));
    gw_scope_end(scope);
    if (!kept->sequel) /* it has its result, or its node has closed and so failed it */
        post_letter(&kept->notice);
    return true;
}

static PyObject *when_done(PyObject *object, PyObject *callback)
{
    future_object *self = (future_object *)object;
    if (!check_open(self->root))
        return NULL;
    return watch_future(self, callback) ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

enum { MOMENT_MS = 5 };

typedef struct late_watch {
    letter notice;
    future_object *future; /* held */
    PyObject *callback;    /* held */
} late_watch;

/* After one that takes longer than a moment, it does not wait until another is found done. */
static bool is_done_in_a_moment(const future_object *self)
{
    static bool is_worth_waiting = true; /* under the GIL */
    gw_future *future = gw_future_keep(self->future);
    if (is_worth_waiting && !gw_future_done(future)) {
        gw_scope *scope =
            gw_scope_nest(self->root->scope, &GW_SCOPE_OPTIONS(.timeout_ms = MOMENT_MS));
        PyThreadState *state = PyEval_SaveThread();
        gw_wait(scope, future);
        gw_scope_end(scope);
        PyEval_RestoreThread(state);
    }
    is_worth_waiting = gw_future_done(future);
    gw_future_release(future);
    return is_worth_waiting;
}

static void begin_late_watch(letter *notice)
{
    late_watch *self = (late_watch *)notice;
    if (is_done_in_a_moment(self->future) || !watch_future(self->future, self->callback))
        call_back(self->callback);
    Py_DECREF(self->callback);
    Py_DECREF(self->future);
}

/* A burst's calls are mostly done by its end, and then no thread need wake for each of them. */
static PyObject *when_done_in_bulk(PyObject *object, PyObject *callback)
{
    late_watch *late = continues_burst() ? malloc(sizeof *late) : NULL;
    if (!late)
        return when_done(object, callback);
    *late = (late_watch){
        {NULL, begin_late_watch}, (future_object *)Py_NewRef(object), Py_NewRef(callback)};
    post_letter(&late->notice);
    Py_RETURN_NONE;
}

static void free_future(PyObject *object)
{
    future_object *self = (future_object *)object;
    if (!is_inherited(&self->base)) {
        if (!gw_future_done(self->future) && !self->was_interrupted)
            watch_future(self, NULL);
        gw_future_release(self->future);
        gw_release(self->value);
    }
    Py_XDECREF(self->result);
    Py_DECREF(self->root);
    holder_free(self);
}

static PyMethodDef methods[] = {
    {"result", wait_for_result, METH_O, NULL},
    {"done", is_done, METH_NOARGS, NULL},
    {"cancel", cancel, METH_NOARGS, NULL},
    {"complete", complete, METH_O, NULL},
    {"when_done", when_done, METH_O, NULL},
    {"when_done_in_bulk", when_done_in_bulk, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

PyType_Spec future_spec = {
    "gradwire._core.Future", sizeof(future_object), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){{Py_tp_dealloc, free_future}, {Py_tp_methods, methods}, {0, NULL}}};
