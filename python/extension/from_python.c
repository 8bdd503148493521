/* Python's objects as values. What this does not know, the package's simplify() makes into
 * something that it does. */
#include "binding.h"

enum { LEAST_LENT_BYTES = 64 << 10, LEAST_UNLOCKED_BYTES = 1 << 20, FEW_ITEMS = 16 };

/* By the letter of the struct module that a buffer has for its format, and its item's size. */
static bool dtype_of(const Py_buffer *view, gw_dtype *dtype)
{
    static const struct {
        const char *letters;
        gw_dtype dtype;
    } types[] = {{"f", GW_F32}, {"d", GW_F64}, {"lq", GW_I64},   {"il", GW_I32},
                 {"B", GW_U8},  {"e", GW_F16}, {"?", GW_BOOLEAN}};
    const char *format = view->format ? view->format : "B";
    format += *format && strchr("@=<", *format);
    for (size_t i = 0; i < sizeof types / sizeof *types && format[0] && !format[1]; i++) {
        *dtype = types[i].dtype;
        if (strchr(types[i].letters, *format) && gw_dtype_size(*dtype) == (size_t)view->itemsize)
            return true;
    }
    return false;
}

/* For an array whose one reference is the caller's: whether its memory is its alone too. */
static bool has_memory_to_itself(PyObject *array)
{
    PyObject *flags = PyObject_GetAttrString(array, "flags");
    PyObject *owns = flags ? PyObject_GetAttrString(flags, "owndata") : NULL;
    PyObject *base = owns ? PyObject_GetAttrString(array, "base") : NULL;
    bool is_alone =
        owns == Py_True || (base && Py_TYPE(base) == handle_type && Py_REFCNT(base) == 2);
    PyErr_Clear();
    Py_XDECREF(base);
    Py_XDECREF(owns);
    Py_XDECREF(flags);
    return is_alone;
}

static gw_value *from_view(gw_scope *scope, PyObject *array, const Py_buffer *view, gw_dtype dtype,
                           bool lends)
{
    int64_t dims[PyBUF_MAX_NDIM];
    for (int i = 0; i < view->ndim; i++)
        dims[i] = view->shape[i];
    gw_shape shape = {(size_t)view->ndim, dims};
    if (lends && !((uintptr_t)view->buf % sizeof(double))) {
        void *loan = parcel_create(array, false);
        return loan ? gw_tensor_lend(scope, dtype, shape, view->buf, post_parcel, loan)
                    : gw_fail(scope, GW_ERR_NO_MEMORY, "out of memory");
    }
    PyThreadState *state = view->len >= LEAST_UNLOCKED_BYTES ? PyEval_SaveThread() : NULL;
    gw_value *tensor = gw_tensor_from(scope, dtype, shape, view->buf);
    if (state)
        PyEval_RestoreThread(state);
    return tensor;
}

static gw_value *convert(gw_scope *scope, PyObject *object, bool may_lend, int depth);

/* It takes over the reference to a tuple of them. One of those then has two. */
static gw_value *from_items(gw_scope *scope, PyObject *tuple, bool is_map, bool may_lend, int depth)
{
    gw_value *few[FEW_ITEMS];
    size_t count = tuple ? (size_t)PyTuple_Size(tuple) : 0;
    gw_value **items = count > FEW_ITEMS ? calloc(count, sizeof(gw_value *)) : few;
    size_t done = 0;
    for (; items && done < count; done++) {
        PyObject *item = PyTuple_GetItem(tuple, (Py_ssize_t)done);
        if (!(items[done] = convert(scope, item, may_lend && Py_REFCNT(item) == 2, depth + 1)))
            break;
    }
    if (!items)
        PyErr_NoMemory();
    gw_value *value =
        tuple && done == count ? (is_map ? gw_map : gw_list)(scope, (gw_args){count, items}) : NULL;
    if (items != few)
        free(items);
    Py_XDECREF(tuple);
    return value;
}

/* A copy, since converting an item may run code that changes the original. */
static PyObject *items_of(PyObject *sequence)
{
    bool is_dict = PyDict_Check(sequence);
    Py_ssize_t count = is_dict                  ? 2 * PyDict_Size(sequence)
                       : PyList_Check(sequence) ? PyList_Size(sequence)
                                                : PyTuple_Size(sequence);
    PyObject *tuple = PyTuple_New(count);
    PyObject *pair[2];
    for (Py_ssize_t i = 0, place = 0; tuple && i < count; i++) {
        PyObject *item =
            !is_dict ? (PyList_Check(sequence) ? PyList_GetItem : PyTuple_GetItem)(sequence, i)
            : i % 2 || PyDict_Next(sequence, &place, &pair[0], &pair[1]) ? pair[i % 2]
                                                                         : Py_None;
        PyTuple_SetItem(tuple, i, Py_NewRef(item ? item : Py_None));
    }
    return tuple;
}

static gw_value *from_text(gw_scope *scope, PyObject *object)
{
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    if (text && strlen(text) != (size_t)length)
        return gw_fail(scope, GW_ERR_INVALID, "a string cannot have a NUL: send bytes");
    return text ? gw_string(scope, text) : NULL;
}

static gw_value *from_handle(gw_scope *scope, const handle_object *handle)
{
    return is_inherited(&handle->base)
               ? gw_fail(scope, GW_ERR_CLOSED, "a reference is of no use in a forked process")
               : gw_keep_in(scope, handle->value);
}

static gw_value *from_sparse(gw_scope *scope, PyObject *sparse, int depth)
{
    PyObject *fields = PyObject_CallMethod(sparse, "_fields", NULL);
    gw_args parts = gw_items(scope, fields ? convert(scope, fields, false, depth) : NULL);
    Py_XDECREF(fields);
    gw_value *value = gw_sparse(scope, gw_as_int(scope, gw_arg(scope, parts, 0)),
                                gw_arg(scope, parts, 1), gw_arg(scope, parts, 2));
    return gw_sparse_indices(scope, value) ? value : NULL; /* which checks them */
}

static gw_value *from_other(gw_scope *scope, PyObject *object, bool may_lend, int depth)
{
    Py_buffer view;
    gw_dtype dtype;
    if ((PyObject *)Py_TYPE(object) == hooks.array_class &&
        PyObject_GetBuffer(object, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0) {
        bool fits = dtype_of(&view, &dtype);
        bool lends = may_lend && view.len >= LEAST_LENT_BYTES && has_memory_to_itself(object);
        gw_value *tensor = fits ? from_view(scope, object, &view, dtype, lends) : NULL;
        PyBuffer_Release(&view);
        if (fits)
            return tensor;
    }
    PyErr_Clear();
    PyObject *simpler = PyObject_CallFunctionObjArgs(hooks.simplify, object, NULL);
    gw_value *value = simpler ? convert(scope, simpler, Py_REFCNT(simpler) == 1, depth + 1) : NULL;
    Py_XDECREF(simpler);
    return value;
}

static gw_value *convert(gw_scope *scope, PyObject *object, bool may_lend, int depth)
{
    if (depth > GW_MAX_NESTING + 3) /* the arguments themselves, and two to simplify the last */
        return gw_fail(scope, GW_ERR_LIMIT, "lists and maps may nest at most %d deep",
                       GW_MAX_NESTING);
    if (object == Py_None)
        return gw_nil(scope);
    if (PyBool_Check(object))
        return gw_bool(scope, object == Py_True);
    if (PyLong_Check(object)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
        return overflow
                   ? gw_fail(scope, GW_ERR_INVALID, "an integer must fit in 64 bits with its sign")
                   : gw_int(scope, number);
    }
    if (PyFloat_Check(object))
        return gw_float(scope, PyFloat_AsDouble(object));
    if (PyUnicode_Check(object))
        return from_text(scope, object);
    if (PyBytes_Check(object))
        return gw_bytes(scope, PyBytes_AsString(object), (size_t)PyBytes_Size(object));
    if (PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object))
        return from_items(scope, items_of(object), PyDict_Check(object), may_lend, depth);
    if (Py_TYPE(object) == handle_type)
        return from_handle(scope, (handle_object *)object);
    if ((PyObject *)Py_TYPE(object) == hooks.sparse_class)
        return from_sparse(scope, object, depth);
    return from_other(scope, object, may_lend, depth);
}

PyObject *lend_buffer(PyObject *module, PyObject *buffer)
{
    (void)module;
    Py_buffer view;
    gw_dtype dtype;
    if (PyObject_GetBuffer(buffer, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0)
        return NULL;
    gw_scope *scope = gw_scope_begin(NULL, NULL);
    gw_value *tensor = dtype_of(&view, &dtype)
                           ? from_view(scope, buffer, &view, dtype, true)
                           : gw_fail(scope, GW_ERR_INVALID, "no tensor has that type of element");
    PyBuffer_Release(&view);
    return end_with_handle(scope, tensor);
}

gw_value *from_python(gw_scope *scope, PyObject *object, bool may_lend)
{
    return convert(scope, object, may_lend && Py_REFCNT(object) == 1, 0);
}
