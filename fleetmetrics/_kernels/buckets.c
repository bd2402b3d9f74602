/* The update of AUC and CTR. A batch is read whole before the state changes, so a bad row changes nothing. */
#include "native.h"

#define DEFAULT_BUCKETS 16384

/* The order of the state's arrays. AUC's end before TOTAL. */
enum { NEG, POS, COUNT, WEIGHTED, TOTAL, ABSERR, SQRERR, PROB, LOGLOSS, CTR_FIELDS };

typedef struct {
    Column scores, labels, weights;
    int has_weights, wants_errors;
    Py_ssize_t rows, buckets;
    Grid grid;
    WeightTally tally;
    ErrorSums errors;
    /* A batch waits in one of these: a slot for each row if it is small, else a total for each slot. */
    uint32_t *slots, *counts;
    double *sums;
} Batch;

typedef struct {
    double weights[BLOCK], scores[BLOCK], p[BLOCK], one_minus_p[BLOCK];
    float narrow[BLOCK];
    uint32_t labels[BLOCK], slots[BLOCK];
} ALIGNED Block;

static int in_place(Column column, Type type, size_t size) {
    return column.type == type && column.stride == (Py_ssize_t)size && (uintptr_t)column.data % size == 0;
}

static const double *doubles(Column column, int n, double *room) {
    if (in_place(column, F64, 8)) return (const double *)column.data;
    loops->load_doubles(column, n, room);
    return room;
}

static const double *weights_of(const Batch *batch, Py_ssize_t start, int n, double *room) {
    return batch->has_weights ? doubles(from_row(batch->weights, start), n, room) : NULL;
}

/* Finds the slots and adds the errors of one block, or gives 0 and adds nothing. */
static int read_scores(Batch *batch, Block *block, Column scores, const double *weights, int n, uint32_t *slots) {
    Grid grid = batch->grid;
    const double *p = NULL, *one_minus_p = NULL;
    if (scores.type == F32 && !in_place(scores, F32, 4)) {
        loops->load_floats(scores, n, block->narrow);
        scores = (Column){(char *)block->narrow, 4, F32};
    }
    if (scores.type == F64) scores = (Column){(const char *)doubles(scores, n, block->scores), 8, F64};
    if (grid.from_logits && (batch->wants_errors || grid.thresholds)) {
        if (!loops->sigmoid(doubles(scores, n, block->scores), n, block->p, block->one_minus_p)) return 0;
        p = block->p;
        one_minus_p = block->one_minus_p;
        if (grid.thresholds) scores = (Column){(char *)p, 8, F64};
    }
    if (scores.type == F32 ? !loops->slots_f32((const float *)scores.data, block->labels, n, grid, slots)
                           : !loops->slots_f64((const double *)scores.data, block->labels, n, grid, slots))
        return 0;
    if (batch->wants_errors)
        loops->error_sums(p ? p : doubles(scores, n, block->scores), one_minus_p, block->labels, weights, n,
                          &batch->errors);
    return 1;
}

/* Rows of weight 0 may hold anything: gives the scores with those rows made harmless. */
static Column without_padding(Block *block, Column scores, const double *weights, int n) {
    int narrow = scores.type == F32;
    if (narrow) loops->load_floats(scores, n, block->narrow);
    else loops->load_doubles(scores, n, block->scores);
    for (int i = 0; i < n; i++) {
        if (weights[i] != 0) continue;
        block->labels[i] = 0;
        block->scores[i] = block->narrow[i] = (float)i / BLOCK;
    }
    return narrow ? (Column){(char *)block->narrow, 4, F32} : (Column){(char *)block->scores, 8, F64};
}

/* Additions to one address wait for each other, so a block in one bucket is summed in registers. */
static int in_one_bucket(const uint32_t *slots, const double *weights, int n, double by_label[2]) {
    return (slots[0] ^ slots[n - 1]) < 2 && loops->one_bucket(slots, weights, n, by_label);
}

static inline void prefetch(Column column, Py_ssize_t row) {
    __builtin_prefetch((const void *)((uintptr_t)column.data + (uintptr_t)row * (uintptr_t)column.stride), 0, 2);
}

/* The additions read no new memory, so that is when later rows are fetched into the second-level cache. */
#define WHILE_FETCHING(addition)                                      \
    {                                                                 \
        int i = 0;                                                    \
        while (i + 8 <= n) {                                          \
            prefetch(scores, ahead + i), prefetch(labels, ahead + i); \
            if (weights) prefetch(batch->weights, ahead + i);         \
            for (int step = 0; step < 8; step++, i++) addition;       \
        }                                                             \
        for (; i < n; i++) addition;                                  \
    }

static void set_aside(Batch *batch, Py_ssize_t start, const uint32_t *slots, const double *weights, int n) {
    uint32_t *counts = batch->counts;
    double *sums = batch->sums, by_label[2];
    Column scores = batch->scores, labels = batch->labels;
    Py_ssize_t ahead = start + 4 * BLOCK;
    if (in_one_bucket(slots, weights, n, by_label)) {
        for (uint32_t label = 0; label < 2; label++) {
            if (counts) counts[(slots[0] & ~1u) + label] += (uint32_t)by_label[label];
            else sums[(slots[0] & ~1u) + label] += by_label[label];
        }
    } else if (counts) WHILE_FETCHING(counts[slots[i]]++)
    else WHILE_FETCHING(sums[slots[i]] += weights ? weights[i] : 1)
}

static int read_batch(Batch *batch) {
    Block block;
    for (Py_ssize_t start = 0; start < batch->rows; start += BLOCK) {
        int n = block_length(batch->rows, start);
        uint32_t *slots = batch->slots ? batch->slots + start : block.slots;
        Column scores = from_row(batch->scores, start);
        const double *weights = weights_of(batch, start, n, block.weights);
        if (weights && !loops->tally_weights(weights, n, &batch->tally)) return 0;
        loops->load_labels(from_row(batch->labels, start), n, block.labels);
        if (!read_scores(batch, &block, scores, weights, n, slots)) {
            if (!weights) return 0;
            if (!read_scores(batch, &block, without_padding(&block, scores, weights, n), weights, n, slots)) return 0;
        }
        if (!batch->slots) set_aside(batch, start, slots, weights, n);
    }
    if (!batch->has_weights) batch->tally = (WeightTally){(double)batch->rows, batch->rows, 0};
    return 1;
}

static void commit_slots(const Batch *batch, double *const tables[2]) {
    double room[BLOCK] ALIGNED, by_label[2];
    for (Py_ssize_t start = 0; start < batch->rows; start += BLOCK) {
        int n = block_length(batch->rows, start);
        const uint32_t *slots = batch->slots + start;
        const double *weights = weights_of(batch, start, n, room);
        if (in_one_bucket(slots, weights, n, by_label)) {
            tables[NEG][slots[0] >> 1] += by_label[0];
            tables[POS][slots[0] >> 1] += by_label[1];
        } else {
#pragma GCC unroll 8
            for (int i = 0; i < n; i++) tables[slots[i] & 1][slots[i] >> 1] += weights ? weights[i] : 1;
        }
    }
}

static void commit(const Batch *batch, void *const state[]) {
    double *const tables[2] = {state[NEG], state[POS]};
    if (batch->slots) commit_slots(batch, tables);
    for (Py_ssize_t bucket = 0; !batch->slots && bucket < batch->buckets; bucket++) {
        for (int label = 0; label < 2; label++) {
            Py_ssize_t slot = 2 * bucket + label;
            tables[label][bucket] += batch->counts ? batch->counts[slot] : batch->sums[slot];
        }
    }
    *(int64_t *)state[COUNT] += batch->tally.count;
    *(int64_t *)state[WEIGHTED] += batch->tally.weighted;
    if (!batch->wants_errors) return;
    *(double *)state[TOTAL] += batch->tally.total;
    *(double *)state[ABSERR] += batch->errors.abserr;
    *(double *)state[SQRERR] += batch->errors.sqrerr;
    *(double *)state[PROB] += batch->errors.prob;
    *(double *)state[LOGLOSS] += batch->errors.logloss;
}

static int hold_batch(Held *held, PyObject *pred, PyObject *label, PyObject *weight, Batch *batch) {
    Table scores;
    if (!hold_table(held, pred, &scores) || !scores.ndim || scores.type > F64) return 0;
    Py_ssize_t width = scores.shape[1];
    if (width != 1 && (width != 2 || batch->grid.from_logits)) return 0;
    batch->rows = scores.shape[0];
    batch->scores = (Column){scores.data + (width - 1) * scores.strides[1], scores.strides[0], scores.type};
    batch->has_weights = weight != Py_None;
    return hold_column(held, label, batch->rows, 0, &batch->labels) &&
           (!batch->has_weights || hold_column(held, weight, batch->rows, 1, &batch->weights));
}

static int hold_state(Held *held, PyObject *arrays, Batch *batch, void *state[]) {
    Py_ssize_t fields = PyTuple_Check(arrays) ? PyTuple_GET_SIZE(arrays) : 0;
    int fits = fields == TOTAL || fields == CTR_FIELDS;
    batch->wants_errors = fields == CTR_FIELDS;
    for (int field = 0; fits && field < fields; field++) {
        Py_buffer *view = hold(held, PyTuple_GET_ITEM(arrays, field), PyBUF_WRITABLE);
        if (!view) return 0;
        fits = view->len == 8 * (field <= POS ? batch->buckets : 1);
        state[field] = view->buf;
    }
    if (!fits) PyErr_SetString(PyExc_TypeError, "the state does not fit the grid");
    return fits;
}

static int call(PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    Py_XDECREF(result);
    return result != NULL;
}

/* count_buckets(pred, label, weight, thresholds, from_logits, state, acquire, release) -> bool */
PyObject *count_buckets(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 8)) return NULL;
    long thresholds = PyLong_AsLong(args[3]);
    if (thresholds < 0 || thresholds > 1 << 24) return PyErr_Format(PyExc_ValueError, "thresholds out of range");
    Batch batch = {.grid = {(uint32_t)thresholds, args[4] == Py_True}};
    batch.buckets = thresholds ? thresholds + 1 : DEFAULT_BUCKETS;
    Held held;
    held.count = 0;
    uint32_t few_slots[8 * BLOCK] ALIGNED;
    void *state[CTR_FIELDS], *allocated = NULL;
    int counted = hold_state(&held, args[5], &batch, state) && hold_batch(&held, args[0], args[1], args[2], &batch);
    if (counted) {
        size_t slots = 2 * (size_t)batch.buckets;
        if (batch.rows <= 8 * BLOCK) batch.slots = few_slots;
        else if ((size_t)batch.rows < slots) allocated = batch.slots = malloc(4 * (size_t)batch.rows);
        else if (!batch.has_weights && batch.rows < INT32_MAX) allocated = batch.counts = calloc(slots, 4);
        else allocated = batch.sums = calloc(slots, 8);
        if (!batch.slots && !allocated) counted = PyErr_NoMemory() != NULL;
    }
    if (counted) {
        PyThreadState *thread = batch.rows >= RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL;
        counted = read_batch(&batch);
        if (thread) PyEval_RestoreThread(thread);
    }
    if (counted && call(args[6])) {
        commit(&batch, state);
        call(args[7]);
    }
    free(allocated);
    release(&held);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(counted);
}
