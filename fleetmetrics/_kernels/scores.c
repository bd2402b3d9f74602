/* Reduces each row of class scores to a few numbers, reading any layout and half precision in place. */
#include "native.h"

typedef enum { FLOATS, DOUBLES, HALVES, BFLOATS } Kind;

static const int SIZES[] = {4, 8, 2, 2};
static const int64_t INFINITIES[] = {0x7f800000, 0x7ff0000000000000, 0x7c00, 0x7f80};

/* Copies a row into `spare`, which stays in the cache, as floats or doubles. Gives their kind. */
static Kind widen(Column row, Kind kind, int n, void *spare) {
    if (kind == DOUBLES) loops->load_doubles(row, n, spare);
    else if (kind == FLOATS) loops->load_floats(row, n, spare);
    else loops->load_halves(row, kind == BFLOATS, n, spare);
    return kind == DOUBLES ? DOUBLES : FLOATS;
}

static double score_at(Column row, Kind kind, int place) {
    float widened;
    if (kind <= DOUBLES) return kind == DOUBLES ? ((const double *)row.data)[place] : ((const float *)row.data)[place];
    widen(from_row(row, place), kind, 1, &widened);
    return widened;
}

/* Logits end this within a few classes. */
static double mass_of(const void *row, int is_wide, int classes) {
    double mass = 0;
    for (int i = 0; i < classes; i++) {
        double score = is_wide ? ((const double *)row)[i] : ((const float *)row)[i];
        if (score < 0 || (mass += score) > 2) return 0;
    }
    return mass;
}

/* Gives 0 for a row with a NaN. */
static int reduce_row(Column row, Kind kind, int classes, int label, int wanted, void *spare, double *found) {
    if (row.stride != SIZES[kind] || (uintptr_t)row.data & (SIZES[kind] - 1)) {
        kind = widen(row, kind, classes, spare);
        row.data = spare, row.stride = SIZES[kind];
    }
    if (!loops->scan_row[SIZES[kind] / 4](row.data, classes, label, INFINITIES[kind], wanted, found)) return 0;
    if (wanted < 1 << TOP) return 1;
    found[TOP] = score_at(row, kind, (int)found[BEST]), found[OWN] = score_at(row, kind, label);
    if (wanted < 1 << EXPS) return 1;
    if (kind > DOUBLES) widen(row, kind, classes, spare);
    const void *widened = kind > DOUBLES ? spare : row.data;
    loops->sum_row[kind == DOUBLES](widened, classes, wanted, found);
    if (wanted & 1 << MASS) found[MASS] = found[TOP] > 2 ? 0 : mass_of(widened, kind == DOUBLES, classes);
    return 1;
}

static void reduce_rows(const Py_buffer *scores, Kind kind, const int64_t *labels, Py_ssize_t rows, int wanted,
                        void *spare, double *out) {
    int last = scores->ndim - 1, classes = (int)scores->shape[last], numbers[NUMBERS], count = 0;
    for (int number = 0; number < NUMBERS; number++)
        if (wanted >> number & 1) numbers[count++] = number;
    Py_ssize_t index[PyBUF_MAX_NDIM] = {0}, offset = 0;
    for (Py_ssize_t i = 0; i < rows; i++) {
        double found[NUMBERS], otherwise = 0;
        int is_found = 0;
        if (labels[i] >= 0 && labels[i] < classes) {
            Column row = {(const char *)scores->buf + offset, scores->strides[last], kind == DOUBLES ? F64 : F32};
            is_found = reduce_row(row, kind, classes, (int)labels[i], wanted, spare, found);
            otherwise = NAN;
        }
        for (int j = 0; j < count; j++) *out++ = is_found ? found[numbers[j]] : otherwise;
        for (int axis = last - 1; axis >= 0; axis--) {
            offset += scores->strides[axis];
            if (++index[axis] < scores->shape[axis]) break;
            offset -= scores->strides[axis] * index[axis], index[axis] = 0;
        }
    }
}

/* reduce_scores(scores, labels, wanted, out) -> None */
PyObject *reduce_scores(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 4)) return NULL;
    Held held;
    held.count = 0;
    int wanted = (int)(PyLong_AsLong(args[2]) & ((1 << NUMBERS) - 1));
    Py_buffer *scores = PyErr_Occurred() ? NULL : hold(&held, args[0], PyBUF_RECORDS_RO);
    if (!scores) return finish(&held, NULL);
    const char *code = scores->format + (scores->format[0] == '='), *kinds = "fdeH";
    const char *kind = code[0] && !code[1] ? strchr(kinds, code[0]) : NULL;
    Py_ssize_t classes = scores->ndim ? scores->shape[scores->ndim - 1] : 0;
    if (!kind || classes < 1 || classes > 1 << 30)
        return finish(&held, PyErr_Format(PyExc_TypeError, "expected floats, for 1 to 2**30 classes"));
    Py_ssize_t rows = scores->len / scores->itemsize / classes, numbers = rows * __builtin_popcount(wanted);
    const int64_t *labels = hold_flat(&held, args[1], I64, 0, &rows);
    double *out = hold_flat(&held, args[3], F64, PyBUF_WRITABLE, &numbers);
    if (PyErr_Occurred()) return finish(&held, NULL);
    char *spare = malloc(8 * classes + 64);
    if (!spare) return finish(&held, PyErr_NoMemory());
    PyThreadState *thread = rows * classes >= 8 * RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL;
    reduce_rows(scores, (Kind)(kind - kinds), labels, rows, wanted, spare + -(uintptr_t)spare % 64, out);
    if (thread) PyEval_RestoreThread(thread);
    free(spare);
    return finish(&held, Py_NewRef(Py_None));
}
