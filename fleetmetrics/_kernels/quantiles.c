/* Counts a batch of values in the grid of quantiles, which grids.py defines, in a table as wide as they span. */
#include "native.h"

#define OCTAVES 2100

typedef struct {
    Column values, weights;
    Py_ssize_t rows;
} Batch;

static const double *block_of(Column column, Py_ssize_t start, int n, double *spare) {
    return column.data ? doubles(from_row(column, start), n, spare) : NULL;
}

/* Gives 0 for a bad weight, and for a NaN, an infinity or a subnormal value. */
static int find_span(const Batch *batch, WeightTally *weight, Span *span) {
    double spare[2][BLOCK] ALIGNED;
    for (Py_ssize_t start = 0; start < batch->rows; start += BLOCK) {
        int n = block_length(batch->rows, start);
        const double *weights = block_of(batch->weights, start, n, spare[1]);
        if (!weights) weight->count += n;
        else if (!loops->tally_weights(weights, n, weight)) return 0;
        loops->span_values(block_of(batch->values, start, n, spare[0]), weights, n, span);
    }
    return weight->count && weight->total < HUGE_SUM && span->largest >> 52 < 2047 && span->smallest >> 52 > 0;
}

static void fill(const Batch *batch, int shift, int64_t first, int64_t depths, double *table) {
    double spare[2][BLOCK] ALIGNED;
    uint32_t places[BLOCK] ALIGNED;
    for (Py_ssize_t start = 0; start < batch->rows; start += BLOCK) {
        int n = block_length(batch->rows, start);
        const double *weights = block_of(batch->weights, start, n, spare[1]);
        loops->place_values(block_of(batch->values, start, n, spare[0]), n, shift, first, depths, places);
        if (weights) for (int i = 0; i < n; i++) table[places[i]] += weights[i];
        else for (int i = 0; i < n; i++) table[places[i]] += 1;
    }
}

/* Gives bytes that hold the touched cells as int64, and then their weights. */
static PyObject *touched(const double *table, int bits, int64_t first, int64_t depths) {
    int64_t count = 0, used = 0;
    for (int64_t place = 0; place <= 2 * depths; place++) count += table[place] != 0;
    PyObject *cells = PyBytes_FromStringAndSize(NULL, 16 * count);
    for (int64_t depth = -depths; cells && depth <= depths; depth++) {
        if (table[depths + depth] == 0) continue;
        int64_t skipped = first - 1 + ((int64_t)52 << bits);
        int64_t cell = ((int64_t)OCTAVES << bits) + depth + (depth < 0 ? -skipped : depth > 0 ? skipped : 0);
        memcpy(PyBytes_AS_STRING(cells) + 8 * used, &cell, 8);
        memcpy(PyBytes_AS_STRING(cells) + 8 * (count + used++), table + depths + depth, 8);
    }
    return cells;
}

/* tally_quantiles(bits, value, weight) -> Tally | None */
PyObject *tally_quantiles(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    long bits = PyLong_AsLong(args[0]);
    if (PyErr_Occurred()) return NULL;
    Held held;
    held.count = 0;
    Table given;
    Batch batch = {0};
    int fits = bits >= 0 && bits <= 20 && hold_table(&held, args[1], &given) && given.shape[1] == 1 &&
               (args[2] == Py_None || hold_column(&held, args[2], given.shape[0], 1, &batch.weights));
    if (!fits) return finish(&held, Py_NewRef(Py_None));
    batch.values = (Column){given.data, given.strides[0], given.type}, batch.rows = given.shape[0];
    WeightTally weight = {0};
    Span span = EMPTY_SPAN;
    PyThreadState *thread = batch.rows >= RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL;
    fits = find_span(&batch, &weight, &span) && fabs(span.sum) < HUGE_SUM;
    int shift = 52 - (int)bits;
    int64_t first = span.smallest >> shift, depths = span.largest ? (span.largest >> shift) - first + 1 : 0;
    /* A few values that lie far apart are cheaper to list than to tabulate. */
    double *table = fits && depths < 8192 + batch.rows && depths < INT32_MAX ? calloc(2 * depths + 1, 8) : NULL;
    if (table) fill(&batch, shift, first, depths, table);
    if (thread) PyEval_RestoreThread(thread);
    release(&held);
    if (!table) Py_RETURN_NONE;
    PyObject *cells = touched(table, (int)bits, first, depths);
    free(table);
    Tally *tally = cells ? new_tally() : NULL;
    if (!tally) {
        Py_XDECREF(cells);
        return NULL;
    }
    tally->sparse_cells = cells, tally->nbytes += PyBytes_GET_SIZE(cells);
    push(tally, ADD, span.sum);
    push(tally, LEAST, span_value(span.least));
    push(tally, GREATEST, span_value(span.greatest));
    push(tally, ADD_WHOLE, (double)weight.count);
    return (PyObject *)tally;
}
