/* The inside of gradwire._core, which uses the public C API alone. _core.pyi has its outside.
 *
 * Whatever can block is done without the GIL. The library's own threads take the GIL only to run a
 * function or a step of a backward pass, which they may do at leisure. All else that they have for
 * Python goes by the mailbox.
 */
#pragma once

#include <Python.h>
#include <gradwire/gradwire.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The start of every object that holds something of the library's. */
typedef struct holder {
    PyObject ob_base;
    unsigned forks; /* before it was made */
} holder;

/* A forked child has none of the library's threads, and perhaps has its locks held, so it must
 * leave what it has inherited alone. */
bool is_inherited(const holder *object);
void *holder_create(PyTypeObject *type);
void holder_free(void *object);

typedef struct scope_object {
    holder base;
    gw_scope *scope; /* NULL once it has ended */
    struct scope_object
        *root;        /* held, unless it is this one: the scope that lasts as the node does */
    void *subject;    /* what it owns for others to use: a root's node, an optimizer or a group */
    size_t users;     /* of that, now */
    bool is_borrowed; /* from a function that is running */
    /* A root's, held until its node closes. Then they are None and NULL. */
    PyObject *job, *functions;
} scope_object;

/* Any value, and for a tensor perhaps its elements. */
typedef struct handle_object {
    holder base;
    gw_value *value;
    void *elements;
    Py_ssize_t size;
} handle_object;

extern PyTypeObject *scope_type, *handle_type, *future_type;
extern PyType_Spec scope_spec, handle_spec, future_spec;

/* The package's own functions, from configure(). */
typedef struct package_hooks {
    PyObject *simplify, *make_array, *make_reference, *array_class, *sparse_class, *make_error,
        *as_failure;
} package_hooks;

extern package_hooks hooks;

/* Around what may block. Meanwhile the main thread answers signals. */
PyThreadState *release_gil(void);
void take_gil(PyThreadState *state);

/* Raises gw_last_error, unless a signal's handler has raised something. Returns NULL. */
PyObject *raise_failure(gw_status status);

/* With `may_lend`, a large array that nothing else can reach is not copied. On failure
 * either the scope has failed or an exception is set. */
gw_value *from_python(gw_scope *scope, PyObject *object, bool may_lend);
/* A handle of a tensor over a buffer, which is held until the library has done with it. */
PyObject *lend_buffer(PyObject *module, PyObject *buffer);
/* Ends the scope, and gives a handle of the value or else raises. */
PyObject *end_with_handle(gw_scope *scope, gw_value *value);
/* Tensors become the arrays' own, and so must be nobody else's. */
PyObject *to_python(scope_object *root, gw_value *value);

/* scope.c. False, with an exception, if it cannot be used. */
bool check_open(const scope_object *self);
/* From seconds, or None for the node's. False with an exception. */
bool read_timeout(PyObject *seconds, int64_t *milliseconds);
/* A child for one operation. NULL with an exception. */
gw_scope *begin_operation(scope_object *self, PyObject *timeout);
PyObject *wrap_scope(scope_object *root, gw_scope *scope, bool is_borrowed);

/* operations.c. Each reads its arguments as values, and has one of the three functions. */
typedef struct operation {
    const char *name;
    gw_value *(*run)(gw_scope *scope, gw_args args, void *subject);
    gw_future *(*start)(gw_scope *scope, gw_args args, void *subject);
    void *(*create)(gw_scope *scope, gw_args args, void *subject);
    bool gives_shared; /* its result may have tensors that others hold */
} operation;

/* NULL if there is none. */
const operation *operation_named(const char *name);
/* The value with tensors that only it holds, which costs no copy until one is written. */
gw_value *unshared(gw_scope *scope, gw_value *value);

/* future.c. It takes over one keep. */
PyObject *wrap_future(scope_object *root, gw_future *future, bool gives_shared);
/* NULL if it is no future, or has been waited for. */
gw_future *future_in(PyObject *object);

/* mailbox.c. Any thread may post a letter, and one of Python's messenger threads then opens and
 * frees it.
 */
typedef struct letter {
    struct letter *next;
    void (*open)(struct letter *self);
} letter;

void post_letter(letter *posted);
void reset_mailbox(void);
/* Notes a call. True if several have just gone before it, and the messenger is then holding back.
 */
bool continues_burst(void);
PyObject *deliver_letters(PyObject *module, PyObject *unused);
/* True when letters wait because every messenger is held up, and false once the box is closed. */
PyObject *await_backlog(PyObject *module, PyObject *unused);
PyObject *close_mailbox(PyObject *module, PyObject *unused);
/* For a letter, which has nobody to raise an exception to. */
void call_back(PyObject *callback);
/* A letter that holds an object, and perhaps calls it when opened. NULL when out of memory. */
void *parcel_create(PyObject *object, bool is_called);
void post_parcel(void *made);

/* contexts.c */
PyObject *open_context(PyObject *object, PyObject *unused);
PyObject *identify_context(PyObject *object, PyObject *unused);
PyObject *call_at_context_end(PyObject *object, PyObject *callback);
PyObject *record_op(PyObject *object, PyObject *args);

/* serve.c. The offer is a tuple: the root, and a Python function of a scope and a list. */
gw_value *serve_in_python(gw_scope *scope, gw_args args, void *offer);
/* Refuses all calls from now on, and gives how many are still running. */
PyObject *stop_serving(PyObject *module, PyObject *unused);
/* Whether this thread is in one of that node's functions. */
bool is_serving(const scope_object *root);

/* node.c. But for the first, these are methods of a root. */
PyObject *create_node(PyObject *module, PyObject *args);
PyObject *register_function(PyObject *object, PyObject *args);
PyObject *join_job(PyObject *root, PyObject *unused);
PyObject *wait_for_end(PyObject *root, PyObject *unused);
PyObject *close_node(PyObject *object, PyObject *args);
