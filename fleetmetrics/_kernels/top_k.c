/* Top-k accuracy without a sort: a row is right when fewer than k classes rank ahead of its label. */
#include "native.h"

static int read_rows(const Table *scores, Column labels, const Column *weight_column, Py_ssize_t k,
                     WeightTally *tally, double *correct) {
    Py_ssize_t rows = scores->shape[0], classes = scores->shape[1];
    Column row = {NULL, scores->strides[1], scores->type};
    double label[BLOCK], weights[BLOCK], one = 1;
    for (Py_ssize_t start = 0; start < rows; start += BLOCK) {
        int n = block_length(rows, start);
        loops->load_doubles(from_row(labels, start), n, label);
        loops->load_doubles(weight_column ? from_row(*weight_column, start) : (Column){(char *)&one, 0, F64}, n, weights);
        if (!loops->tally_weights(weights, n, tally)) return 0;
        for (int i = 0; i < n; i++) {
            if (weights[i] == 0) continue;
            if (!(label[i] >= 0 && label[i] < classes) || label[i] != (Py_ssize_t)label[i]) return 0;
            row.data = scores->data + (start + i) * scores->strides[0];
            Py_ssize_t ahead = (row.type == F32 ? loops->ahead_f32 : loops->ahead_f64)(row, classes, (Py_ssize_t)label[i]);
            if (ahead < 0) return 0;
            *correct += weights[i] * (ahead < k);
        }
    }
    return 1;
}

/* tally_top_k(k, threshold, pred, label, weight) -> Tally | None */
PyObject *tally_top_k(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 5)) return NULL;
    Py_ssize_t k = PyLong_AsSsize_t(args[0]);
    double threshold = PyFloat_AsDouble(args[1]);
    if (PyErr_Occurred()) return NULL;
    if (k == 1) {
        PyObject *of_binary_scores = tally_cut(threshold, 0, args[2], args[3], args[4]);
        if (of_binary_scores != Py_None) return of_binary_scores;
        Py_DECREF(of_binary_scores);
    }
    Held held;
    held.count = 0;
    Column labels, weights;
    WeightTally tally = {0};
    double correct = 0;
    Table table, *scores = &table;
    int counted = hold_table(&held, args[2], scores) && scores->type <= F64 && scores->shape[1] > 1 &&
                  scores->shape[1] >= k && scores->shape[1] < INT32_MAX &&
                  hold_column(&held, args[3], scores->shape[0], 0, &labels) &&
                  (args[4] == Py_None || hold_column(&held, args[4], scores->shape[0], 1, &weights));
    if (counted) {
        PyThreadState *thread = scores->shape[0] * scores->shape[1] >= 8 * RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL;
        counted = read_rows(scores, labels, args[4] == Py_None ? NULL : &weights, k, &tally, &correct);
        if (thread) PyEval_RestoreThread(thread);
    }
    release(&held);
    if (!counted || tally.total >= HUGE_SUM) Py_RETURN_NONE;
    Tally *sums = new_tally();
    if (!sums) return NULL;
    push(sums, ADD, correct);
    push(sums, ADD, tally.total);
    push(sums, ADD_WHOLE, (double)tally.count);
    return (PyObject *)sums;
}
