/* Reads numpy's arrays, in ways that need no numpy headers for the build. */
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

/* The start of an array and of its dtype, which is the same in numpy 1 and 2. The buffer protocol is slower. */
typedef struct {
    PyObject_HEAD
    char *data;
    int ndim;
    Py_ssize_t *shape, *strides;
    PyObject *base;
    struct {
        PyObject_HEAD
        PyObject *scalar_type;
        char kind, letter, byte_order, flags;
        int number;
    } *dtype;
    int flags;
} Array;

/* Only numpy.ndarray itself: a subclass, such as a masked array, means more than its buffer. */
static const Array *as_array(PyObject *object) {
    static PyTypeObject *known;
    if (Py_TYPE(object) != known && (known || strcmp(Py_TYPE(object)->tp_name, "numpy.ndarray") != 0)) return NULL;
    known = Py_TYPE(object);
    return (const Array *)object;
}

void *own_array(PyObject *object, Py_ssize_t *length) {
    enum { CONTIGUOUS = 1, WRITABLE = 0x400 };
    const Array *array = object ? as_array(object) : NULL;
    if (!array || !(array->flags & CONTIGUOUS) || !(array->flags & WRITABLE)) return NULL;
    *length = 1;
    for (int axis = 0; axis < array->ndim; axis++) *length *= array->shape[axis];
    return array->data;
}

static int view_array(PyObject *object, Table *table) {
    static const Type by_number[] = {U8, I8, U8, I16, U16, I32, U32, sizeof(long) == 8 ? I64 : I32,
                                     sizeof(long) == 8 ? U64 : U32, I64, U64, F32, F64};
    const Array *array = as_array(object);
    if (!array || array->ndim > 2 || array->dtype->byte_order == (PY_LITTLE_ENDIAN ? '>' : '<')) return 0;
    unsigned number = (unsigned)array->dtype->number;
    *table = (Table){array->data, number <= 12 ? by_number[number] : UNSUPPORTED, array->ndim, {1, 1}, {0, 0}};
    for (int axis = 0; axis < array->ndim; axis++) {
        table->shape[axis] = array->shape[axis];
        table->strides[axis] = array->strides[axis];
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
    if (view_array(input, table) || view_tensor(input, table)) return table->type != UNSUPPORTED;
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
