/* What a fused kernel makes of a batch. Adding it to the state is one call that allocates nothing. */
#include "native.h"

#include <structmember.h>

Tally *new_tally(void) {
    Tally *tally = PyObject_New(Tally, &TallyType);
    if (!tally) return NULL;
    tally->count = 0, tally->buckets = tally->rows = 0, tally->nbytes = sizeof *tally;
    tally->cells = tally->cell_counts = NULL, tally->weights = tally->cell_weights = NULL;
    return tally;
}

static void free_tally(PyObject *self) {
    Tally *tally = (Tally *)self;
    free(tally->cells), free(tally->cell_counts), free(tally->weights), free(tally->cell_weights);
    PyObject_Free(self);
}

static void add_rows(const Tally *tally, double *const by_label[2]) {
    double sums[2];
    for (Py_ssize_t start = 0; start < tally->rows; start += BLOCK) {
        int n = block_length(tally->rows, start);
        const uint32_t *cells = tally->cells + start;
        const double *weights = tally->weights ? tally->weights + start : NULL;
        if (in_one_bucket(cells, weights, n, sums)) {
            by_label[0][cells[0] >> 1] += sums[0];
            by_label[1][cells[0] >> 1] += sums[1];
        } else {
#pragma GCC unroll 8
            for (int i = 0; i < n; i++) by_label[cells[i] & 1][cells[i] >> 1] += weights ? weights[i] : 1;
        }
    }
}

static void add_histograms(const Tally *tally, double *pos, double *neg) {
    double *const by_label[2] = {neg, pos};
    if (tally->cells) add_rows(tally, by_label);
    for (Py_ssize_t bucket = 0; !tally->cells && bucket < tally->buckets; bucket++) {
        for (int label = 0; label < 2; label++) {
            Py_ssize_t cell = 2 * bucket + label;
            by_label[label][bucket] += tally->cell_counts ? tally->cell_counts[cell] : tally->cell_weights[cell];
        }
    }
}

static PyObject *add_to(PyObject *self, PyObject *arrays) {
    const Tally *tally = (Tally *)self;
    int histograms = tally->buckets ? 2 : 0, fields = histograms + tally->count;
    int fits = PyTuple_Check(arrays) && PyTuple_GET_SIZE(arrays) >= fields;
    Held held;
    held.count = 0;
    for (int field = 0; fits && field < fields; field++) {
        Py_buffer *view = hold(&held, PyTuple_GET_ITEM(arrays, field), PyBUF_WRITABLE);
        fits = view && view->len == 8 * (field < histograms ? tally->buckets : 1);
    }
    if (!fits) return finish(&held, PyErr_Format(PyExc_TypeError, "the state does not fit the kernel"));
    if (histograms) add_histograms(tally, held.views[0].buf, held.views[1].buf);
    for (int i = 0; i < tally->count; i++) {
        double value = tally->sums[i].value, *total = held.views[histograms + i].buf;
        switch (tally->sums[i].rule) {
        case ADD: *total += value; break;
        case ADD_WHOLE: *(int64_t *)held.views[histograms + i].buf += (int64_t)value; break;
        case LEAST: *total = value < *total ? value : *total; break;
        case GREATEST: *total = value > *total ? value : *total; break;
        }
    }
    release(&held);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"add_to", add_to, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyMemberDef members[] = {{"nbytes", T_PYSSIZET, offsetof(Tally, nbytes), READONLY, NULL}, {NULL, 0, 0, 0, NULL}};

PyTypeObject TallyType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "native.Tally", .tp_basicsize = sizeof(Tally),
                          .tp_flags = Py_TPFLAGS_DEFAULT, .tp_dealloc = free_tally, .tp_methods = methods,
                          .tp_members = members};
