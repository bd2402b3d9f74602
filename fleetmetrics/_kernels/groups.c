/* Brings the rows of each group together, and finds the AUC within each. */
#include "native.h"

/* place_by_code(codes, starts) -> None. The first half of a stable counting sort. */
PyObject *place_by_code(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 2)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t rows = -1, groups = -1;
    int64_t *codes = hold_flat(&held, args[0], I64, PyBUF_WRITABLE, &rows);
    int64_t *starts = hold_flat(&held, args[1], I64, PyBUF_WRITABLE, &groups);
    if (PyErr_Occurred()) return finish(&held, NULL);
    memset(starts, 0, 8 * (size_t)groups);
    for (Py_ssize_t i = 0; i < rows; i++) {
        if ((uint64_t)codes[i] >= (uint64_t)groups) return finish(&held, PyErr_Format(PyExc_TypeError, "a code is out of range"));
        starts[codes[i]]++;
    }
    for (Py_ssize_t group = 1; group < groups; group++) starts[group] += starts[group - 1];
    for (Py_ssize_t i = rows; i--;) codes[i] = --starts[codes[i]];
    return finish(&held, Py_NewRef(Py_None));
}

/* Comparing every pair takes no branch, and beats sorting up to about this many pairs a row. */
#define MOST_PAIRS_A_ROW 200

/* Gives -1 if memory is short. */
static double auc_of(Side pos, Side neg) {
    double auc = 0, below = 0, up_to = 0;
    if ((double)pos.count * (double)neg.count <= MOST_PAIRS_A_ROW * (double)(pos.count + neg.count)) {
        for (int k = 0; k < 8; k++) neg.scores[neg.count + k] = neg.weights[neg.count + k] = 0;
        return loops->pairs_won(pos, neg);
    }
    if (!sort_doubles(pos.scores, pos.weights, pos.count) || !sort_doubles(neg.scores, neg.weights, neg.count)) return -1;
    for (Py_ssize_t i = 0, lower = 0, upper = 0; i < pos.count; i++) {
        while (lower < neg.count && neg.scores[lower] < pos.scores[i]) below += neg.weights[lower++];
        while (upper < neg.count && neg.scores[upper] <= pos.scores[i]) up_to += neg.weights[upper++];
        auc += pos.weights[i] / pos.weight * ((below / 2 + up_to / 2) / neg.weight);
    }
    return auc;
}

/* group_aucs(score, positive, weight, starts, out) -> None */
PyObject *group_aucs(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 5)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t rows = -1, groups = -1, longest = 0;
    const uint8_t *positive = hold_flat(&held, args[1], U8, 0, &rows);
    const double *weights = hold_flat(&held, args[2], F64, 0, &rows);
    const int64_t *starts = hold_flat(&held, args[3], I64, 0, &groups);
    Py_ssize_t size = 2 * groups;
    double *aucs = hold_flat(&held, args[4], F64, PyBUF_WRITABLE, &size), *totals = aucs + groups;
    if (PyErr_Occurred()) return finish(&held, NULL);
    Column score;
    int fits = hold_column(&held, args[0], rows, 0, &score);
    for (Py_ssize_t group = 0; fits && group < groups; group++) {
        Py_ssize_t length = (group + 1 < groups ? starts[group + 1] : rows) - starts[group];
        fits = starts[group] >= 0 && length > 0 && length <= INT32_MAX;
        longest = length > longest ? length : longest;
    }
    if (!fits) return finish(&held, PyErr_Format(PyExc_TypeError, "expected a score for each label, and rising starts"));
    double *room = malloc(32 * (size_t)(longest + 8));
    for (Py_ssize_t group = 0; room && group < groups; group++) {
        Py_ssize_t start = starts[group], n = (group + 1 < groups ? starts[group + 1] : rows) - start;
        Side neg = {room, room + n + 8, 0, 0}, pos = {room + 2 * (n + 8), room + 3 * (n + 8), 0, 0};
        loops->load_doubles(from_row(score, start), (int)n, neg.scores);
        /* Each row is written to both sides, and only its own moves on: labels would defeat a branch. */
        for (Py_ssize_t i = 0; i < n; i++) {
            int label = positive[start + i] != 0;
            double value = neg.scores[i], weight = weights ? weights[start + i] : 1;
            pos.scores[pos.count] = neg.scores[neg.count] = value, pos.weights[pos.count] = neg.weights[neg.count] = weight;
            pos.weight += weight * label, neg.weight += weight * !label;
            pos.count += label, neg.count += !label;
        }
        double auc = pos.count && neg.count ? auc_of(pos, neg) : 0;
        if (auc < 0) free(room), room = NULL;
        aucs[group] = auc < 1 ? auc : 1, totals[group] = pos.count && neg.count ? pos.weight + neg.weight : 0;
    }
    if (!room) PyErr_NoMemory();
    free(room);
    return finish(&held, Py_NewRef(Py_None));
}
