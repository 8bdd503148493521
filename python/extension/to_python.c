/* Values as Python's objects, and the handles that keep those of them that stay the library's. */
#include "binding.h"

static handle_object *wrap_value(gw_value *value)
{
    handle_object *handle = holder_create(handle_type);
    if (handle)
        handle->value = gw_keep(value);
    return handle;
}

PyObject *end_with_handle(gw_scope *scope, gw_value *value)
{
    PyObject *handle = value ? (PyObject *)wrap_value(value) : NULL;
    gw_status status = gw_scope_end(scope);
    return handle ? handle : raise_failure(status);
}

/* Letting go of a reference sends a message, but never waits. */
static void free_handle(PyObject *object)
{
    handle_object *self = (handle_object *)object;
    if (!is_inherited(&self->base))
        gw_release(self->value);
    holder_free(self);
}

static int get_elements(PyObject *object, Py_buffer *view, int flags)
{
    handle_object *self = (handle_object *)object;
    return PyBuffer_FillInfo(view, object, self->elements ? self->elements : self, self->size, 0,
                             flags);
}

PyType_Spec handle_spec = {
    "gradwire._core.Handle", sizeof(handle_object), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){{Py_tp_dealloc, free_handle}, {Py_bf_getbuffer, get_elements}, {0, NULL}}};

static PyObject *convert(gw_scope *scope, scope_object *root, gw_value *value);

static bool is_row_major(gw_shape shape, gw_shape strides)
{
    uint64_t expected = 1;
    for (size_t i = shape.rank; i > 0 && (uint64_t)strides.dims[i - 1] == expected; i--) {
        expected *= (uint64_t)shape.dims[i - 1];
        if (i == 1)
            return true;
    }
    return !shape.rank;
}

/* NumPy has no bf16, and f32 holds every one of them. */
static PyObject *to_array(gw_scope *scope, gw_value *tensor)
{
    if (gw_dtype_of(scope, tensor) == GW_BF16)
        tensor = gw_cast(scope, tensor, GW_F32);
    if (!is_row_major(gw_shape_of(scope, tensor), gw_strides_of(scope, tensor)))
        tensor = gw_clone(scope, tensor);
    gw_dtype dtype = gw_dtype_of(scope, tensor);
    gw_shape shape = gw_shape_of(scope, tensor);
    void *elements = gw_tensor_writable(scope, tensor, dtype);
    PyObject *dims = elements ? PyTuple_New((Py_ssize_t)shape.rank) : NULL;
    handle_object *handle = dims ? wrap_value(tensor) : NULL;
    if (!handle) {
        Py_XDECREF(dims);
        return NULL;
    }
    handle->elements = elements;
    handle->size = (Py_ssize_t)gw_dtype_size(dtype);
    for (size_t i = 0; i < shape.rank; i++) {
        PyTuple_SetItem(dims, (Py_ssize_t)i, PyLong_FromLongLong(shape.dims[i]));
        handle->size = (Py_ssize_t)((size_t)handle->size * (size_t)shape.dims[i]);
    }
    return PyObject_CallFunction(hooks.make_array, "NiN", dims, (int)dtype, handle);
}

static PyObject *to_list(gw_scope *scope, scope_object *root, gw_args items)
{
    PyObject *list = PyList_New((Py_ssize_t)items.count);
    for (size_t i = 0; list && i < items.count; i++) {
        PyObject *item = convert(scope, root, items.items[i]);
        if (item)
            PyList_SetItem(list, (Py_ssize_t)i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

/* A list cannot be a key, and was a tuple if it came from Python. */
static PyObject *to_key(gw_scope *scope, scope_object *root, gw_value *value)
{
    if (gw_kind_of(value) != GW_LIST)
        return convert(scope, root, value);
    gw_args items = gw_items(scope, value);
    PyObject *tuple = PyTuple_New((Py_ssize_t)items.count);
    for (size_t i = 0; tuple && i < items.count; i++) {
        PyObject *item = to_key(scope, root, items.items[i]);
        if (item)
            PyTuple_SetItem(tuple, (Py_ssize_t)i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *to_dict(gw_scope *scope, scope_object *root, gw_args items)
{
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i + 1 < items.count; i += 2) {
        PyObject *key = to_key(scope, root, items.items[i]);
        PyObject *item = key ? convert(scope, root, items.items[i + 1]) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) != 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *to_sparse(gw_scope *scope, gw_value *sparse)
{
    PyObject *indices = to_array(scope, gw_clone(scope, gw_sparse_indices(scope, sparse)));
    PyObject *values =
        indices ? to_array(scope, gw_clone(scope, gw_sparse_values(scope, sparse))) : NULL;
    if (!values) {
        Py_XDECREF(indices);
        return NULL;
    }
    return PyObject_CallFunction(hooks.sparse_class, "LNN",
                                 (long long)gw_sparse_height(scope, sparse), indices, values);
}

static PyObject *convert(gw_scope *scope, scope_object *root, gw_value *value)
{
    size_t length;
    const char *bytes;
    switch (gw_kind_of(value)) {
    case GW_NIL:
        Py_RETURN_NONE;
    case GW_BOOL:
        return PyBool_FromLong(gw_as_bool(scope, value));
    case GW_INT:
        return PyLong_FromLongLong(gw_as_int(scope, value));
    case GW_FLOAT:
        return PyFloat_FromDouble(gw_as_float(scope, value));
    case GW_STRING:
    case GW_BYTES:
        bytes = gw_as_bytes(scope, value, &length);
        return bytes ? (gw_kind_of(value) == GW_BYTES
                            ? PyBytes_FromStringAndSize
                            : PyUnicode_FromStringAndSize)(bytes, (Py_ssize_t)length)
                     : NULL;
    case GW_LIST:
        return to_list(scope, root, gw_items(scope, value));
    case GW_MAP:
        return to_dict(scope, root, gw_items(scope, value));
    case GW_TENSOR:
        return to_array(scope, value);
    case GW_SPARSE:
        return to_sparse(scope, value);
    case GW_REFERENCE:
        break;
    }
    return PyObject_CallFunction(hooks.make_reference, "ON", root->job, wrap_value(value));
}

PyObject *to_python(scope_object *root, gw_value *value)
{
    bool is_plain =
        gw_kind_of(value) <= GW_BYTES; /* reading which cannot fail, or change the scope */
    gw_scope *scope = is_plain ? root->scope : gw_scope_nest(root->scope, NULL);
    PyObject *object = convert(scope, root, value);
    gw_status status = is_plain ? GW_OK : gw_scope_end(scope);
    if (status == GW_OK)
        return object;
    Py_XDECREF(object);
    return raise_failure(status);
}
