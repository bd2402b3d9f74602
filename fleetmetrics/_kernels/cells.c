/* Adds rows' terms to their slots, and keeps sparse counts as sorted lists of cells. */
#include "native.h"

#define SCATTER(T, amount)                                                   \
    for (Py_ssize_t i = 0; i < n; i++) {                                     \
        if ((uint64_t)at[i] < (uint64_t)size) ((T *)totals)[at[i]] += amount; \
    }

/* scatter_add(totals, at, values, weights) -> None. Absent factors are 1. Integer totals take no factor. */
PyObject *scatter_add(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 4)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t n = -1;
    Py_buffer *view = hold(&held, args[0], PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    const int64_t *at = hold_flat(&held, args[1], I64, 0, &n);
    const double *values = hold_flat(&held, args[2], F64, 0, &n), *weights = hold_flat(&held, args[3], F64, 0, &n);
    if (PyErr_Occurred()) return finish(&held, NULL);
    void *totals = view->buf;
    Py_ssize_t size = view->len / 8;
    if (!values) values = weights, weights = NULL;
    if (type_of(view) == I64 && !values) SCATTER(int64_t, 1)
    else if (type_of(view) != F64) PyErr_SetString(PyExc_TypeError, "expected float64 totals");
    else if (weights) SCATTER(double, values[i] * weights[i])
    else if (values) SCATTER(double, values[i])
    else SCATTER(double, 1)
    return finish(&held, Py_NewRef(Py_None));
}

#define SCATTER_LINES(length, term) \
    for (Py_ssize_t i = 0; lines && i < n; i++) { \
        uint64_t cell = (uint64_t)head[i] * stride + (uint64_t)tail[i]; \
        uint64_t line = cell < (uint64_t)cells ? (uint64_t)slots[cell] + (uint64_t)(fold ? fold[i] : 0) : lines; \
        if (line >= lines) continue; \
        double *to = totals + line * (uint64_t)(length); \
        _Pragma("omp simd") for (Py_ssize_t j = 0; j < (length); j++) to[j] += (term); \
    }

/* scatter_crossed(totals, slots, head, stride, tail, fold, terms) -> None. Row i adds its line of terms to the line
   slots[head[i] * stride + tail[i]] + fold[i] of totals. With no folds they are 0, and with no terms each is one 1. */
PyObject *scatter_crossed(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 7)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t size = -1, cells = -1, n = -1, length = -1;
    uint64_t stride = (uint64_t)PyLong_AsSsize_t(args[3]);
    double *totals = hold_flat(&held, args[0], F64, PyBUF_WRITABLE, &size);
    const int64_t *slots = hold_flat(&held, args[1], I64, 0, &cells), *head = hold_flat(&held, args[2], I64, 0, &n);
    const int64_t *tail = hold_flat(&held, args[4], I64, 0, &n), *fold = hold_flat(&held, args[5], I64, 0, &n);
    const double *terms = hold_flat(&held, args[6], F64, 0, &length);
    if (PyErr_Occurred()) return finish(&held, NULL);
    Py_ssize_t width = terms && n > 0 ? length / n : 1;
    uint64_t lines = totals && slots && head && tail && width ? (uint64_t)(size / width) : 0;
    if (!terms) SCATTER_LINES(1, 1)
    else if (width == 3) SCATTER_LINES(3, terms[i * 3 + j]) /* Known widths are unrolled. */
    else if (width == 4) SCATTER_LINES(4, terms[i * 4 + j])
    else if (width == 7) SCATTER_LINES(7, terms[i * 7 + j])
    else SCATTER_LINES(width, terms[i * width + j])
    return finish(&held, Py_NewRef(Py_None));
}

/* pack_cells(slot, size, cell, wanted, weight, out_at, out_weight) -> int */
PyObject *pack_cells(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 7)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t n = -1, kept = 0, size = PyLong_AsSsize_t(args[1]);
    const int64_t *slot = hold_flat(&held, args[0], I64, 0, &n), *cell = hold_flat(&held, args[2], I64, 0, &n);
    const uint8_t *wanted = hold_flat(&held, args[3], U8, 0, &n);
    const double *weight = hold_flat(&held, args[4], F64, 0, &n);
    int64_t *out_at = hold_flat(&held, args[5], I64, PyBUF_WRITABLE, &n);
    double *out_weight = hold_flat(&held, args[6], F64, PyBUF_WRITABLE, &n);
    if (PyErr_Occurred()) return finish(&held, NULL);
    /* Every row is written, and only a wanted one moves the place on: labels would defeat a branch. */
    for (Py_ssize_t i = 0; i < n; i++) {
        out_at[kept] = (slot ? slot[i] * size : 0) + cell[i];
        if (weight && out_weight) out_weight[kept] = weight[i];
        kept += !wanted || wanted[i];
    }
    return finish(&held, PyLong_FromSsize_t(kept));
}

/* merge_cells(at, counts, more_at, more_counts, out_at, out_counts) -> int */
PyObject *merge_cells(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 6)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t n = -1, more = -1, last = -1;
    Py_buffer *view = hold(&held, args[2], PyBUF_SIMPLE | PyBUF_FORMAT);
    int is_narrow = view && type_of(view) == U32;
    const int64_t *at = hold_flat(&held, args[0], I64, 0, &n);
    const void *more_at = hold_flat(&held, args[2], is_narrow ? U32 : I64, 0, &more);
#define MORE_AT(j) (is_narrow ? ((const uint32_t *)more_at)[j] : ((const int64_t *)more_at)[j])
    const double *counts = hold_flat(&held, args[1], F64, 0, &n), one = 1;
    const double *more_counts = hold_flat(&held, args[3], F64, 0, &more);
    Py_ssize_t room = n + more, i = 0, j = 0;
    int64_t *out_at = hold_flat(&held, args[4], I64, PyBUF_WRITABLE, &room), previous = -1;
    double *out_counts = hold_flat(&held, args[5], F64, PyBUF_WRITABLE, &room), sum = 0;
    if (PyErr_Occurred()) return finish(&held, NULL);
    /* The choices are unpredictable, so they are made with masks and indices, and not with branches. */
#define EMIT(cell, count)                       \
    {                                           \
        uint64_t is_same = (cell) == previous, bits; \
        memcpy(&bits, &sum, 8);                 \
        bits &= -is_same;                       \
        memcpy(&sum, &bits, 8);                 \
        last += !is_same;                       \
        out_at[last] = previous = (cell);       \
        out_counts[last] = sum += (count);      \
    }
    /* A read after a few updates brings few new cells, and the long runs between them are copied whole. */
    for (; n > 8 * more && j < more; j++) {
        int64_t right = MORE_AT(j);
        Py_ssize_t start = i;
        while (i + 8 <= n && at[i + 7] <= right) i += 8;
        while (i < n && at[i] <= right) i++;
        if (i > start) {
            memcpy(out_at + last + 1, at + start, 8 * (size_t)(i - start));
            memcpy(out_counts + last + 1, counts + start, 8 * (size_t)(i - start));
            last += i - start, previous = at[i - 1], sum = counts[i - 1];
        }
        EMIT(right, more_counts ? more_counts[j] : 1)
    }
    while (i < n && j < more) {
        int64_t left = at[i], right = MORE_AT(j), from_more = right < left, cell = from_more ? right : left;
        const double *sources[2] = {counts + i, more_counts ? more_counts + j : &one};
        EMIT(cell, *sources[from_more])
        i += 1 - from_more, j += from_more;
    }
    for (; i < n; i++) EMIT(at[i], counts[i])
    for (; j < more; j++) EMIT(MORE_AT(j), more_counts ? more_counts[j] : 1)
    return finish(&held, PyLong_FromSsize_t(last + 1));
}
