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

/* A contiguous float64 array of the package's own, of *length elements unless that is negative. */
double *hold_doubles(Held *held, PyObject *array, int flags, Py_ssize_t *length) {
    Py_buffer *view = hold(held, array, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    if (!view) return NULL;
    if (type_of(view) != F64 || (uintptr_t)view->buf % 8 || (*length >= 0 && view->len != 8 * *length)) {
        PyErr_SetString(PyExc_TypeError, "expected aligned float64 arrays of one length");
        return NULL;
    }
    *length = view->len / 8;
    return view->buf;
}

/* Gives 0, with no exception, for an array that the careful path in Python must look at. */
int hold_column(Held *held, PyObject *array, Py_ssize_t rows, int may_be_scalar, Column *column) {
    Py_buffer *view = hold(held, array, PyBUF_RECORDS_RO);
    if (!view) {
        PyErr_Clear();
        return 0;
    }
    *column = (Column){view->buf, view->ndim ? view->strides[0] : 0, type_of(view)};
    if (column->type == UNSUPPORTED) return 0;
    if (view->ndim == 0) return may_be_scalar;
    return view->shape[0] == rows && (view->ndim == 1 || (view->ndim == 2 && view->shape[1] == 1));
}

int takes(Py_ssize_t given, Py_ssize_t wanted) {
    if (given != wanted) PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", wanted, given);
    return given == wanted;
}
