/* The fused update of AUC and CTR, and the same work row by row, for slices. */
#include "native.h"

#define DEFAULT_BUCKETS 16384

typedef struct {
    Column scores, labels, weights;
    /* Of two probabilities a row, the first, which is only checked. */
    Column others;
    int has_weights, wants_errors;
    Py_ssize_t rows;
    Grid grid;
    WeightTally weight;
    ErrorSums errors;
    /* If set, the errors go here row by row: abserr, sqrerr, prob and logloss, each `rows` long. */
    double *terms;
    /* If set, the probabilities go here, as a tally keeps them for slots. */
    double *kept;
} Batch;

typedef struct {
    double weights[BLOCK], scores[BLOCK], p[BLOCK], one_minus_p[BLOCK], seconds[BLOCK];
    float narrow[BLOCK], narrow_seconds[BLOCK];
    uint32_t labels[BLOCK], cells[BLOCK];
} ALIGNED Block;

/* Finds the cells and adds the errors of one block, or gives 0 and adds nothing. */
static int read_scores(Batch *batch, Block *block, Column scores, const double *weights, int n, uint32_t *cells) {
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
    if (scores.type == F32 ? !loops->cells_f32((const float *)scores.data, block->labels, n, grid, cells)
                           : !loops->cells_f64((const double *)scores.data, block->labels, n, grid, cells))
        return 0;
    if (!batch->wants_errors) return 1;
    if (!p) p = doubles(scores, n, block->scores);
    if (batch->kept) {
        memcpy(batch->kept, p, 8 * (size_t)n);
        if (one_minus_p) memcpy(batch->kept + batch->rows, one_minus_p, 8 * (size_t)n);
        batch->kept += n;
    }
    double *terms = batch->terms;
    if (terms) {
        loops->error_terms(p, one_minus_p, block->labels, n, terms, terms + batch->rows, terms + 3 * batch->rows);
        memcpy(terms + 2 * batch->rows, p, 8 * (size_t)n);
        batch->terms += n;
    } else {
        loops->error_sums(p, one_minus_p, block->labels, weights, n, &batch->errors);
    }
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

static void set_aside(const Batch *batch, Tally *tally, Py_ssize_t start, const uint32_t *cells, const double *weights, int n) {
    uint32_t *counts = tally->cell_counts;
    double *sums = tally->cell_weights, by_label[2];
    Column scores = batch->scores, labels = batch->labels;
    Py_ssize_t ahead = start + 4 * BLOCK;
    if (in_one_bucket(cells, weights, n, by_label)) {
        for (uint32_t label = 0; label < 2; label++) {
            if (counts) counts[(cells[0] & ~1u) + label] += (uint32_t)by_label[label];
            else sums[(cells[0] & ~1u) + label] += by_label[label];
        }
    } else if (counts) WHILE_FETCHING(counts[cells[i]]++)
    else WHILE_FETCHING(sums[cells[i]] += weights ? weights[i] : 1)
}

/* Puts the second of two probabilities in the block, and `scores` there. Gives 0 if a row that counts does not sum to 1. */
static int read_pairs(Block *block, Column first, Column *scores, const double *weights, int n) {
    int is_wide = scores->type == F64;
    Column second = *scores;
    char *room = is_wide ? (char *)block->seconds : (char *)block->narrow_seconds;
    *scores = (Column){room, is_wide ? 8 : 4, second.type};
    if (loops->load_pairs[is_wide](first, second, n, room)) return 1;
    if (!weights) return 0;
    /* Padding may hold anything, so each run of rows between it is checked alone. */
    for (int start = 0, end; start < n; start = end + 1) {
        for (end = start; end < n && weights[end] != 0;) end++;
        if (end > start && !loops->load_pairs[is_wide](from_row(first, start), from_row(second, start), end - start,
                                                       room + start * scores->stride))
            return 0;
    }
    return 1;
}

static int read_batch(Batch *batch, Tally *tally) {
    Block block;
    for (Py_ssize_t start = 0; start < batch->rows; start += BLOCK) {
        int n = block_length(batch->rows, start);
        uint32_t *cells = tally->cells ? tally->cells + start : block.cells;
        Column scores = from_row(batch->scores, start);
        const double *weights = NULL;
        if (tally->weights) {
            loops->load_doubles(from_row(batch->weights, start), n, tally->weights + start);
            weights = tally->weights + start;
        } else if (batch->has_weights) {
            weights = doubles(from_row(batch->weights, start), n, block.weights);
        }
        if (weights && !loops->tally_weights(weights, n, &batch->weight)) return 0;
        if (batch->others.data && !read_pairs(&block, from_row(batch->others, start), &scores, weights, n)) return 0;
        loops->load_labels(from_row(batch->labels, start), n, block.labels);
        if (!read_scores(batch, &block, scores, weights, n, cells)) {
            if (!weights) return 0;
            if (!read_scores(batch, &block, without_padding(&block, scores, weights, n), weights, n, cells)) return 0;
        }
        if (!tally->cells) set_aside(batch, tally, start, cells, weights, n);
    }
    if (!batch->has_weights) batch->weight = (WeightTally){(double)batch->rows, batch->rows, 0};
    return batch->weight.total < HUGE_SUM;
}

static int hold_batch(Held *held, PyObject *pred, PyObject *label, PyObject *weight, Batch *batch) {
    Table scores;
    if (!hold_table(held, pred, &scores) || !scores.ndim || scores.type > F64) return 0;
    Py_ssize_t width = scores.shape[1];
    if (width != 1 && (width != 2 || batch->grid.from_logits)) return 0;
    batch->rows = scores.shape[0];
    batch->scores = (Column){scores.data + (width - 1) * scores.strides[1], scores.strides[0], scores.type};
    if (width == 2) batch->others = (Column){scores.data, scores.strides[0], scores.type};
    batch->has_weights = weight != Py_None;
    return hold_column(held, label, batch->rows, 0, &batch->labels) &&
           (!batch->has_weights || hold_column(held, weight, batch->rows, 1, &batch->weights));
}

static int read_grid(PyObject *thresholds, PyObject *from_logits, Grid *grid) {
    long count = PyLong_AsLong(thresholds);
    if (count < 0 || count > 1 << 24) return PyErr_Format(PyExc_ValueError, "thresholds out of range") != NULL;
    *grid = (Grid){(uint32_t)count, from_logits == Py_True};
    return 1;
}

static int make_room(Batch *batch, Tally *tally, int by_row) {
    tally->buckets = batch->grid.thresholds ? batch->grid.thresholds + 1 : DEFAULT_BUCKETS;
    size_t rows = (size_t)(tally->rows = batch->rows), cells = 2 * (size_t)tally->buckets;
    if (by_row && batch->wants_errors) {
        size_t bytes = (batch->grid.from_logits ? 16 : 8) * rows;
        if (!(batch->kept = tally->p = malloc(bytes + 1))) return 0;
        if (batch->grid.from_logits) tally->one_minus_p = tally->p + rows;
        tally->nbytes += bytes;
    }
    if (by_row || rows < cells) {
        tally->cells = malloc(4 * rows + 1);
        if (batch->has_weights) tally->weights = malloc(8 * rows + 1);
        tally->nbytes += (batch->has_weights ? 12 : 4) * rows;
        return tally->cells && (tally->weights || !batch->has_weights);
    }
    if (!batch->has_weights && rows < INT32_MAX) tally->cell_counts = calloc(cells, 4);
    else tally->cell_weights = calloc(cells, 8);
    tally->nbytes += (tally->cell_counts ? 4 : 8) * cells;
    return tally->cell_counts || tally->cell_weights;
}

static void push_sums(const Batch *batch, Tally *tally) {
    push(tally, WEIGHTED_ROWS, (double)batch->weight.weighted);
    if (batch->wants_errors) {
        push(tally, WEIGHT, batch->weight.total);
        push(tally, ADD, batch->errors.abserr);
        push(tally, ADD, batch->errors.sqrerr);
        push(tally, ADD, batch->errors.prob);
        push(tally, ADD, batch->errors.logloss);
    }
    push(tally, ADD_WHOLE, (double)batch->weight.count);
}

static PyObject *tally_batch(PyObject *const *args, Py_ssize_t nargs, int by_row) {
    Batch batch = {0};
    if (!takes(nargs, 6) || !read_grid(args[0], args[1], &batch.grid)) return NULL;
    batch.wants_errors = args[2] == Py_True;
    Held held;
    held.count = 0;
    Tally *tally = hold_batch(&held, args[3], args[4], args[5], &batch) ? new_tally() : NULL;
    int taken = tally && (make_room(&batch, tally, by_row) || PyErr_NoMemory());
    if (taken) {
        PyThreadState *thread = batch.rows >= RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL;
        taken = read_batch(&batch, tally);
        if (thread) PyEval_RestoreThread(thread);
    }
    if (taken) push_sums(&batch, tally);
    else Py_XDECREF(tally);
    return finish(&held, taken ? (PyObject *)tally : Py_NewRef(Py_None));
}

/* tally_buckets(thresholds, from_logits, wants_errors, pred, label, weight) -> Tally | None */
PyObject *tally_buckets(PyObject *module, PyObject *const *args, Py_ssize_t nargs) { return tally_batch(args, nargs, 0); }

/* The same, for a tally that can also be added to slots. */
PyObject *tally_bucket_rows(PyObject *module, PyObject *const *args, Py_ssize_t nargs) { return tally_batch(args, nargs, 1); }

/* score_terms(thresholds, from_logits, pred, positive, buckets, errors) -> None */
PyObject *score_terms(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Batch batch = {0};
    if (!takes(nargs, 6) || !read_grid(args[0], args[1], &batch.grid)) return NULL;
    Held held;
    held.count = 0;
    int good = hold_batch(&held, args[2], args[3], Py_None, &batch);
    Py_ssize_t terms = 4 * batch.rows;
    int64_t *buckets = hold_flat(&held, args[4], I64, PyBUF_WRITABLE, &batch.rows);
    batch.terms = hold_flat(&held, args[5], F64, PyBUF_WRITABLE, &terms);
    batch.wants_errors = batch.terms != NULL;
    good = good && buckets && !PyErr_Occurred();
    Block block;
    for (Py_ssize_t start = 0; good && start < batch.rows; start += BLOCK) {
        int n = block_length(batch.rows, start);
        loops->load_labels(from_row(batch.labels, start), n, block.labels);
        good = read_scores(&batch, &block, from_row(batch.scores, start), NULL, n, block.cells);
        for (int i = 0; good && i < n; i++) buckets[start + i] = block.cells[i] >> 1;
    }
    if (!good && !PyErr_Occurred()) PyErr_SetString(PyExc_TypeError, "expected checked scores and labels");
    return finish(&held, Py_NewRef(Py_None));
}
