/* Reads numpy arrays through the buffer protocol, so that the build needs no numpy headers. */
#include "native.h"

Py_buffer *hold(Held *held, PyObject *array, int flags) {
    Py_buffer *view = &held->views[held->count];
    if (PyObject_GetBuffer(array, view, flags) < 0) return NULL;
    held->count++;
    return view;
}

void release(Held *held) {
    while (held->count) PyBuffer_Release(&held->views[--held->count]);
}

Type type_of(const Py_buffer *view) {
    const char *code = view->format + (view->format[0] == '=');
    if (!code[0] || code[1]) return UNSUPPORTED;
    Py_ssize_t size = view->itemsize;
    switch (code[0]) {
    case 'f': return F32;
    case 'd': return F64;
    case 'b': case 'h': case 'i': case 'l': case 'q':
        return size == 1 ? I8 : size == 2 ? I16 : size == 4 ? I32 : I64;
    case '?': case 'B': case 'H': case 'I': case 'L': case 'Q':
        return size == 1 ? U8 : size == 2 ? U16 : size == 4 ? U32 : U64;
    default: return UNSUPPORTED;
    }
}

void *hold_flat(Held *held, PyObject *array, Type type, int flags, Py_ssize_t *length) {
    if (array == Py_None || PyErr_Occurred()) return NULL;
    Py_buffer *view = hold(held, array, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    if (!view) return NULL;
    Py_ssize_t size = view->itemsize;
    if (type_of(view) != type || (view->len && (uintptr_t)view->buf % size) ||
        (*length >= 0 && view->len != size * *length)) {
        PyErr_SetString(PyExc_TypeError, "an array has the wrong type, alignment or length");
        return NULL;
    }
    *length = view->len / size;
    return view->buf;
}

PyObject *finish(Held *held, PyObject *result) {
    release(held);
    if (PyErr_Occurred()) Py_CLEAR(result);
    return result;
}

/* Only numpy.ndarray itself: a subclass, such as a masked array, means more than its buffer. */
static int view_array(Held *held, PyObject *array, Table *table) {
    if (strcmp(Py_TYPE(array)->tp_name, "numpy.ndarray") != 0) return 0;
    Py_buffer *view = hold(held, array, PyBUF_RECORDS_RO);
    if (!view || view->ndim > 2) return 0;
    *table = (Table){view->buf, type_of(view), view->ndim, {1, 1}, {0, 0}};
    for (int axis = 0; axis < view->ndim; axis++) {
        table->shape[axis] = view->shape[axis];
        table->strides[axis] = view->strides[axis];
    }
    return 1;
}

/* Gives 0, with no exception, for an input that Python must look at first. */
int hold_table(Held *held, PyObject *input, Table *table) {
    if (PyFloat_Check(input) || PyLong_CheckExact(input)) {
        double *number = &held->numbers[held->count];
        held->views[held->count++].obj = NULL;
        *number = PyFloat_Check(input) ? PyFloat_AS_DOUBLE(input) : PyLong_AsDouble(input);
        PyErr_Clear();
        *table = (Table){(const char *)number, F64, 0, {1, 1}, {0, 0}};
        return PyFloat_Check(input) || (*number >= 0 && *number < 0x1p53);
    }
    if (view_array(held, input, table) || view_tensor(input, table)) return table->type != UNSUPPORTED;
    PyErr_Clear();
    return 0;
}

int hold_column(Held *held, PyObject *input, Py_ssize_t rows, int may_be_scalar, Column *column) {
    Table table;
    if (!hold_table(held, input, &table)) return 0;
    *column = (Column){table.data, table.strides[0], table.type};
    return table.ndim ? table.shape[0] == rows && table.shape[1] == 1 : may_be_scalar;
}

int takes(Py_ssize_t given, Py_ssize_t wanted) {
    if (given != wanted) PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", wanted, given);
    return given == wanted;
}
