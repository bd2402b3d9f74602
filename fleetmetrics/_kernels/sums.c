/* The fused updates of Regression, Mean, and binary Accuracy and PrecisionRecall. */
#include "native.h"

typedef struct {
    Held held;
    Column first, second, weights;
    int has_weights;
    Py_ssize_t rows;
    WeightTally weight;
    double first_room[BLOCK] ALIGNED, weight_room[BLOCK] ALIGNED;
} Batch;

/* `second` may be NULL. A lone number is one row, but only if every column is one. */
static int hold_batch(Batch *batch, PyObject *first, PyObject *second, PyObject *weight) {
    Table table;
    batch->held.count = 0, batch->has_weights = weight != Py_None, batch->weight = (WeightTally){0, 0, 0};
    if (!hold_table(&batch->held, first, &table) || table.shape[1] != 1 || (second && !table.ndim)) return 0;
    batch->rows = table.shape[0], batch->first = (Column){table.data, table.strides[0], table.type};
    if (!batch->has_weights) batch->weight = (WeightTally){(double)batch->rows, batch->rows, 0};
    return (!second || hold_column(&batch->held, second, batch->rows, 0, &batch->second)) &&
           (!batch->has_weights || hold_column(&batch->held, weight, batch->rows, 1, &batch->weights));
}

/* Reads a block of the first column and of the weights. Gives 0 if a weight is bad. */
static int read_block(Batch *batch, Py_ssize_t start, int n, const double **first, const double **weights) {
    *first = doubles(from_row(batch->first, start), n, batch->first_room);
    *weights = batch->has_weights ? doubles(from_row(batch->weights, start), n, batch->weight_room) : NULL;
    return !*weights || loops->tally_weights(*weights, n, &batch->weight);
}

/* Runs the statement on each block while `good` holds, with other threads free to run if the batch is large. */
#define EACH_BLOCK(...)                                                                          \
    {                                                                                            \
        PyThreadState *thread = good && batch.rows >= RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL; \
        for (Py_ssize_t start = 0; good && start < batch.rows; start += BLOCK) {                 \
            int n = block_length(batch.rows, start);                                             \
            const double *first, *weights;                                                       \
            if ((good = read_block(&batch, start, n, &first, &weights))) { __VA_ARGS__; }        \
        }                                                                                        \
        if (thread) PyEval_RestoreThread(thread);                                                \
        release(&batch.held);                                                                    \
        if (!good || batch.weight.total >= HUGE_SUM) Py_RETURN_NONE;                             \
    }

static PyObject *with_count(Tally *tally, const Batch *batch) {
    push(tally, ADD_WHOLE, (double)batch->weight.count);
    return (PyObject *)tally;
}

/* tally_differences(pred, label, weight) -> Tally | None. A NaN or an infinity shows in the sums. */
PyObject *tally_differences(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    Batch batch;
    double sums[2] = {0, 0}, room[BLOCK] ALIGNED;
    int good = hold_batch(&batch, args[0], args[1], args[2]);
    EACH_BLOCK(loops->sum_differences(first, doubles(from_row(batch.second, start), n, room), weights, n, sums))
    if (!(sums[0] + sums[1] < HUGE_SUM)) Py_RETURN_NONE;
    Tally *tally = new_tally();
    if (!tally) return NULL;
    push(tally, ADD, sums[0]), push(tally, ADD, sums[1]), push(tally, WEIGHT, batch.weight.total);
    return with_count(tally, &batch);
}

/* tally_values(value, weight) -> Tally | None */
PyObject *tally_values(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 2)) return NULL;
    Batch batch;
    Span span = EMPTY_SPAN;
    int good = hold_batch(&batch, args[0], NULL, args[1]);
    EACH_BLOCK(loops->span_values(first, weights, n, &span))
    if (!batch.weight.count || !(fabs(span.sum) < HUGE_SUM)) Py_RETURN_NONE;
    Tally *tally = new_tally();
    if (!tally) return NULL;
    push(tally, WEIGHT, batch.weight.total), push(tally, ADD, span.sum);
    push(tally, LEAST, span_value(span.least)), push(tally, GREATEST, span_value(span.greatest));
    return with_count(tally, &batch);
}

PyObject *tally_cut(double threshold, int per_class, PyObject *pred, PyObject *label, PyObject *weight) {
    Batch batch;
    uint32_t labels[BLOCK] ALIGNED;
    int good = hold_batch(&batch, pred, label, weight) && batch.first.type <= F64, is_probability = threshold > 0 && threshold < 1;
    double low = is_probability ? 0 : -INFINITY, high = is_probability ? 1 : INFINITY, sums[4] = {0, 0, 0, 0};
    /* float32's 0.7 is below float64's, so the threshold is rounded as the scores were. */
    if (good && batch.first.type == F32) good = fabs(threshold) < 1e38, threshold = good ? (float)threshold : 0;
    EACH_BLOCK(loops->load_labels(from_row(batch.second, start), n, labels),
               good = loops->sum_decisions(first, labels, weights, n, threshold, low, high, sums))
    Tally *tally = new_tally();
    if (!tally) return NULL;
    if (per_class) {
        push_pair(tally, sums[0], sums[3]);
        push_pair(tally, sums[0] + sums[2], sums[1] + sums[3]);
        push_pair(tally, sums[0] + sums[1], sums[2] + sums[3]);
    } else {
        push(tally, ADD, sums[0] + sums[3]), push(tally, WEIGHT, (sums[0] + sums[3]) + (sums[1] + sums[2]));
    }
    return with_count(tally, &batch);
}

/* tally_decisions(threshold, per_class, pred, label, weight) -> Tally | None
   It gives correct and total, or with per_class the hits, the predicted and the actual of both classes. */
PyObject *tally_decisions(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 5)) return NULL;
    double threshold = PyFloat_AsDouble(args[0]);
    return PyErr_Occurred() ? NULL : tally_cut(threshold, args[1] == Py_True, args[2], args[3], args[4]);
}
