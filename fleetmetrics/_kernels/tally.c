/* What a fused kernel makes of a batch. Adding it to the state is one call that allocates nothing. */
#include "native.h"

#include <structmember.h>

Tally *new_tally(void) {
    Tally *tally = PyObject_New(Tally, &TallyType);
    if (!tally) return NULL;
    tally->count = 0, tally->buckets = tally->rows = 0, tally->nbytes = sizeof *tally;
    tally->cells = tally->cell_counts = NULL, tally->weights = tally->cell_weights = tally->p = tally->one_minus_p = NULL;
    tally->sparse_cells = NULL;
    return tally;
}

static void free_tally(PyObject *self) {
    Tally *tally = (Tally *)self;
    free(tally->cells), free(tally->cell_counts), free(tally->weights), free(tally->cell_weights), free(tally->p);
    Py_XDECREF(tally->sparse_cells);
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

void add_tally(const Tally *tally, void *const *fields) {
    if (tally->buckets) add_histograms(tally, fields[0], fields[1]), fields += 2;
    for (int i = 0; i < tally->count; i++) {
        double value = tally->sums[i].value, *total = fields[i];
        switch (tally->sums[i].rule) {
        case ADD: case WEIGHT: *total += value; break;
        case ADD_WHOLE: case WEIGHTED_ROWS: *(int64_t *)fields[i] += (int64_t)value; break;
        case ADD_PAIR: total[0] += value, total[1] += tally->sums[i].second; break;
        case LEAST: *total = value < *total ? value : *total; break;
        case GREATEST: *total = value > *total ? value : *total; break;
        }
    }
}

static PyObject *add_to(PyObject *self, PyObject *arrays) {
    const Tally *tally = (Tally *)self;
    int fits = PyTuple_Check(arrays) && PyTuple_GET_SIZE(arrays) >= fields_of(tally);
    void *fields[16];
    Py_ssize_t length;
    for (int field = 0; fits && field < fields_of(tally); field++) {
        fits = (fields[field] = own_array(PyTuple_GET_ITEM(arrays, field), &length)) && length == length_of_field(tally, field);
    }
    if (!fits) return PyErr_Format(PyExc_TypeError, "the state does not fit the kernel");
    add_tally(tally, fields);
    Py_RETURN_NONE;
}

/* Gives 0, with an exception, unless every pair has a row of the tally and one of `slots`. */
static int hold_pairs(Held *held, const Tally *tally, PyObject *slot, PyObject *row, Py_ssize_t slots, SlotPairs *pairs) {
    pairs->count = row == Py_None ? tally->rows : -1, pairs->slots = slots;
    pairs->slot = hold_flat(held, slot, I64, 0, &pairs->count);
    pairs->row = hold_flat(held, row, I64, 0, &pairs->count);
    if (PyErr_Occurred()) return 0;
    int64_t outside = !tally->cells || !pairs->slot ? -1 : 0; /* Its sign bit is set by any index out of range. */
    for (Py_ssize_t i = 0; pairs->slot && i < pairs->count; i++) outside |= pairs->slot[i] | (slots - 1 - pairs->slot[i]);
    for (Py_ssize_t i = 0; pairs->row && i < pairs->count; i++) outside |= pairs->row[i] | (tally->rows - 1 - pairs->row[i]);
    if (outside < 0) PyErr_SetString(PyExc_TypeError, "the slots do not fit the tally");
    return outside >= 0;
}

#define EACH_PAIR(...)                                                                           \
    if (pairs.row) for (Py_ssize_t i = 0; i < pairs.count; i++) {                                \
        int64_t slot = pairs.slot[i], row = pairs.row[i];                                        \
        __VA_ARGS__;                                                                             \
    } else for (Py_ssize_t row = 0; row < pairs.count; row++) {                                  \
        int64_t slot = pairs.slot[row];                                                          \
        __VA_ARGS__;                                                                             \
    }

/* Gives a block of a column's values for these pairs: in place, or gathered into `room`. */
static const double *of_pairs(const double *column, SlotPairs pairs, Py_ssize_t start, int n, double *room) {
    if (!column || !pairs.row) return column ? column + start : NULL;
    for (int i = 0; i < n; i++) room[i] = column[pairs.row[start + i]];
    return room;
}

/* `sums` are the slots' total, abserr, sqrerr, prob, logloss and count. The terms never leave the cache. */
static void add_errors(const Tally *tally, SlotPairs pairs, void *const *sums) {
    double room[3][BLOCK] ALIGNED, terms[3][BLOCK] ALIGNED;
    uint32_t labels[BLOCK] ALIGNED;
    double *total = sums[0], *abserr = sums[1], *sqrerr = sums[2], *prob = sums[3], *logloss = sums[4];
    int64_t *count = sums[5];
    /* With many rows to a slot, its sums are gathered side by side first, where one instruction adds to two. */
    typedef double Two __attribute__((vector_size(16)));
    Two (*near)[4] = pairs.slots * 8 <= pairs.count ? calloc(pairs.slots, sizeof *near) : NULL;
    for (Py_ssize_t start = 0; start < pairs.count; start += BLOCK) {
        int n = block_length(pairs.count, start);
        const double *p = of_pairs(tally->p, pairs, start, n, room[0]), *weights = of_pairs(tally->weights, pairs, start, n, room[1]);
        if (pairs.row) for (int i = 0; i < n; i++) labels[i] = tally->cells[pairs.row[start + i]] & 1;
        else for (int i = 0; i < n; i++) labels[i] = tally->cells[start + i] & 1;
        loops->error_terms(p, of_pairs(tally->one_minus_p, pairs, start, n, room[2]), labels, n, terms[0], terms[1], terms[2]);
        for (int i = 0; near && !weights && i < n; i++) {
            Two *own = near[pairs.slot[start + i]];
            own[0] += (Two){terms[0][i], terms[1][i]}, own[1] += (Two){p[i], terms[2][i]}, own[2] += (Two){1, 1};
        }
        for (int i = 0; near && weights && i < n; i++) {
            Two *own = near[pairs.slot[start + i]];
            own[0] += weights[i] * (Two){terms[0][i], terms[1][i]}, own[1] += weights[i] * (Two){p[i], terms[2][i]};
            own[2] += (Two){weights[i], weights[i] != 0};
        }
        for (int i = 0; !near && i < n; i++) {
            int64_t slot = pairs.slot[start + i];
            double weight = weights ? weights[i] : 1;
            total[slot] += weight, count[slot] += weight != 0, prob[slot] += weight * p[i];
            abserr[slot] += weight * terms[0][i], sqrerr[slot] += weight * terms[1][i], logloss[slot] += weight * terms[2][i];
        }
    }
    for (Py_ssize_t slot = 0; near && slot < pairs.slots; slot++) {
        const Two *own = near[slot];
        abserr[slot] += own[0][0], sqrerr[slot] += own[0][1], prob[slot] += own[1][0], logloss[slot] += own[1][1];
        total[slot] += own[2][0], count[slot] += (int64_t)own[2][1];
    }
    free(near);
}

void add_sums_to_slots(const Tally *tally, SlotPairs pairs, void *const *sums) {
    const double *weights = tally->weights;
    int64_t *weighted = sums[0], *counts = sums[tally->count - 1];
    if (tally->sums[0].value) { EACH_PAIR(weighted[slot] += (weights[row] != 0) & (weights[row] != 1)) }
    if (tally->p) add_errors(tally, pairs, sums + 1);
    else { EACH_PAIR(counts[slot] += !weights || weights[row] != 0) }
}

/* add_to_slots(arrays, slot, row) -> None. It adds the sums, and leaves the histograms to `cells`. */
static PyObject *add_to_slots(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    const Tally *tally = (Tally *)self;
    int fits = tally->buckets && tally->count == (tally->p ? 7 : 2) && PyTuple_Check(args[0]) && PyTuple_GET_SIZE(args[0]) >= 2 + tally->count;
    Held held;
    held.count = 0;
    for (int k = 0; fits && k < tally->count; k++) {
        Py_buffer *view = hold(&held, PyTuple_GET_ITEM(args[0], 2 + k), PyBUF_WRITABLE);
        fits = view && view->len == held.views[0].len;
    }
    SlotPairs pairs;
    if (!fits) return finish(&held, PyErr_Format(PyExc_TypeError, "the state does not fit the kernel"));
    if (!hold_pairs(&held, tally, args[1], args[2], held.views[0].len / 8, &pairs)) return finish(&held, NULL);
    void *sums[16];
    for (int k = 0; k < tally->count; k++) sums[k] = held.views[k].buf;
    add_sums_to_slots(tally, pairs, sums);
    return finish(&held, Py_NewRef(Py_None));
}

/* cells(slot, row, slots, at, counts) -> (positives, first_negative)
   Lists each pair's cell in `at`: the positives' from the start, and the negatives' back from the end. */
static PyObject *cells(PyObject *self, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 5)) return NULL;
    const Tally *tally = (Tally *)self;
    Held held;
    held.count = 0;
    SlotPairs pairs;
    if (!hold_pairs(&held, tally, args[0], args[1], PyLong_AsSsize_t(args[2]), &pairs)) return finish(&held, NULL);
    Py_ssize_t front = 0, back = pairs.count - 1, buckets = tally->buckets;
    int64_t *at = hold_flat(&held, args[3], I64, PyBUF_WRITABLE, &pairs.count);
    double *counts = hold_flat(&held, args[4], F64, PyBUF_WRITABLE, &pairs.count);
    const double *weights = tally->weights;
    const uint32_t *own = tally->cells;
    if (!PyErr_Occurred() && (!at || !counts != !weights)) PyErr_SetString(PyExc_TypeError, "expected room for the cells");
    if (PyErr_Occurred()) return finish(&held, NULL);
    /* Both ends are written, and only one moves on: labels would defeat a branch. */
    EACH_PAIR({
        Py_ssize_t label = own[row] & 1, is_kept = 1;
        at[front] = at[back] = slot * buckets + (own[row] >> 1);
        if (weights) is_kept = (counts[front] = counts[back] = weights[row]) != 0;
        front += label & is_kept, back -= ~label & is_kept;
    })
    return finish(&held, Py_BuildValue("nn", front, back + 1));
}

static PyObject *weights(PyObject *self, PyObject *unused) {
    const Tally *tally = (Tally *)self;
    if (!tally->weights) Py_RETURN_NONE;
    return PyMemoryView_FromMemory((char *)tally->weights, 8 * tally->rows, PyBUF_READ);
}

#define FAST(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {{"add_to", add_to, METH_O, NULL}, FAST(add_to_slots), FAST(cells),
                                {"weights", weights, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyMemberDef members[] = {{"sparse_cells", T_OBJECT, offsetof(Tally, sparse_cells), READONLY, NULL},
                                {"nbytes", T_PYSSIZET, offsetof(Tally, nbytes), READONLY, NULL}, {NULL, 0, 0, 0, NULL}};

PyTypeObject TallyType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "native.Tally", .tp_basicsize = sizeof(Tally),
                          .tp_flags = Py_TPFLAGS_DEFAULT, .tp_dealloc = free_tally, .tp_methods = methods,
                          .tp_members = members};
