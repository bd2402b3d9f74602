/* What the C files share. twin.py is the readable statement of what they compute. */
#ifndef FLEETMETRICS_NATIVE_H
#define FLEETMETRICS_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(hidden)

/* Rows are handled a block at a time, so that a block's temporaries stay in the first-level cache. */
#define BLOCK 512
#define ALIGNED __attribute__((aligned(64)))
/* Below this many elements, dropping and retaking the GIL costs more than it frees. */
#define RELEASE_GIL_FROM 16384

typedef enum { F32, F64, I8, U8, I16, U16, I32, U32, I64, U64, UNSUPPORTED } Type;

/* One value a row, read in place. The data may be strided and unaligned. */
typedef struct {
    const char *data;
    Py_ssize_t stride;
    Type type;
} Column;

/* A user's array or tensor of up to two axes. An absent axis has length 1. */
typedef struct {
    const char *data;
    Type type;
    int ndim;
    Py_ssize_t shape[2], strides[2];
} Table;

typedef struct {
    uint32_t thresholds; /* Paddle's T, or 0 for the default grids */
    int from_logits;
} Grid;

typedef struct {
    double total;
    int64_t count, weighted;
} WeightTally;

typedef struct {
    double abserr, sqrerr, prob, logloss;
} ErrorSums;

/* What can be found of a row of class scores, in the order of NUMBERS in twin_scores.py. */
enum { RANK, BEST, TOP, OWN, EXPS, SQUARED_EXPS, LEAST_SCORE, TOTAL, SQUARES, MASS, NUMBERS };

/* The sum of some values, their extremes as integers of the same order, and the bits of their extreme sizes but 0. */
typedef struct {
    double sum;
    int64_t least, greatest, smallest, largest;
} Span;

#define EMPTY_SPAN {0, INT64_MAX, -INT64_MAX, INT64_MAX, 0}

static inline double span_value(int64_t key) {
    double size;
    int64_t bits = key < 0 ? -key : key;
    memcpy(&size, &bits, 8);
    return key < 0 ? -size : size;
}

/* The rows of one class within a group, and their total weight. */
typedef struct {
    double *scores, *weights, weight;
    Py_ssize_t count;
} Side;

/* Two probabilities of one row may be this far from a sum of 1. _inputs/columns.py has it too. */
#define PAIR_SUM_ROUNDING 0.02

/* The most keys that place_keys takes. It is a multiple of 16. */
#define SHORT_LIST 96

/* The loops that are compiled once for each instruction set. A cell is 2 * bucket + label. */
typedef struct {
    const char *name;
    void (*load_labels)(Column, int n, uint32_t *labels);
    void (*load_doubles)(Column, int n, double *values);
    void (*load_floats)(Column, int n, float *values);
    int (*tally_weights)(const double *weights, int n, WeightTally *);
    int (*cells_f32)(const float *, const uint32_t *labels, int n, Grid, uint32_t *cells);
    int (*cells_f64)(const double *, const uint32_t *labels, int n, Grid, uint32_t *cells);
    int (*one_bucket)(const uint32_t *cells, const double *weights, int n, double by_label[2]);
    int (*sigmoid)(const double *logits, int n, double *p, double *one_minus_p);
    void (*error_sums)(const double *p, const double *one_minus_p, const uint32_t *labels,
                       const double *weights, int n, ErrorSums *);
    void (*error_terms)(const double *p, const double *one_minus_p, const uint32_t *labels, int n,
                        double *abserr, double *sqrerr, double *logloss);
    Py_ssize_t (*ahead_f32)(Column scores, Py_ssize_t classes, Py_ssize_t label);
    Py_ssize_t (*ahead_f64)(Column scores, Py_ssize_t classes, Py_ssize_t label);
    void (*load_halves)(Column, int is_bfloat, int n, float *values);
    /* For scores of 2, 4 and 8 bytes, and of 4 and 8. */
    int (*scan_row[3])(const void *scores, int classes, int label, int64_t infinity, int wanted, double *found);
    void (*sum_row[2])(const void *scores, int classes, int wanted, double *found);
    void (*span_values)(const double *values, const double *weights, int n, Span *);
    void (*place_values)(const double *values, int n, int shift, int64_t first, int64_t depths, uint32_t *places);
    int64_t (*place_keys)(const double *keys, int n, int64_t *places);
    void (*sum_differences)(const double *pred, const double *label, const double *weights, int n, double sums[2]);
    int (*sum_decisions)(const double *scores, const uint32_t *labels, const double *weights, int n, double threshold,
                         double low, double high, double sums[4]);
    double (*pairs_won)(Side pos, Side neg);
    /* For scores of 4 and 8 bytes. */
    int (*load_pairs[2])(Column first, Column second, int n, void *seconds);
} Loops;

extern const Loops *loops;
int supported_loops(const Loops *best_first[3]);

/* The buffers that one call holds, released together. */
typedef struct {
    Py_buffer views[16];
    int count;
    /* Python's own numbers are copied here, each at the index of the view that it would have had. */
    double numbers[16];
} Held;

Py_buffer *hold(Held *, PyObject *array, int flags);
void release(Held *);
Type type_of(const Py_buffer *);
int view_tensor(PyObject *, Table *);
int hold_table(Held *, PyObject *input, Table *);
int hold_column(Held *, PyObject *array, Py_ssize_t rows, int may_be_scalar, Column *);
int takes(Py_ssize_t given, Py_ssize_t wanted);

static inline Column from_row(Column column, Py_ssize_t row) {
    column.data += row * column.stride;
    return column;
}

static inline int in_place(Column column, Type type, size_t size) {
    return column.type == type && column.stride == (Py_ssize_t)size && (uintptr_t)column.data % size == 0;
}

/* Gives a block of a column as doubles: where it lies if it can, and otherwise in `room`. */
static inline const double *doubles(Column column, int n, double *room) {
    if (in_place(column, F64, 8)) return (const double *)column.data;
    loops->load_doubles(column, n, room);
    return room;
}

static inline int block_length(Py_ssize_t rows, Py_ssize_t start) {
    return rows - start < BLOCK ? (int)(rows - start) : BLOCK;
}

/* A contiguous array of the package's own, of *length elements unless that is negative. None gives NULL. */
void *hold_flat(Held *, PyObject *array, Type, int flags, Py_ssize_t *length);
/* The same with no check of its type and no hold on it, for code that runs no Python. Anything but an array gives NULL. */
void *own_array(PyObject *array, Py_ssize_t *length);
/* Releases the buffers, and gives `result` unless an exception is set. */
PyObject *finish(Held *, PyObject *result);

/* A kernel declines a batch whose sums reach this. Adding less can never overflow a finite total. */
#define HUGE_SUM 1e280

/* The last three count rows, rows that weigh neither 0 nor 1, and weight. */
typedef enum { ADD, ADD_PAIR, LEAST, GREATEST, ADD_WHOLE, WEIGHTED_ROWS, WEIGHT } Rule;

/* One batch, summed and ready to be added to the arrays of a metric's fields, in the order of the fields. */
typedef struct {
    PyObject_HEAD
    int count;
    struct { Rule rule; double value, second; } sums[12];
    /* With buckets, the first two fields are the histograms of the positives and of the negatives. A small
       batch waits as a cell (2 * bucket + label) and a weight for each row, and a large one as totals. */
    Py_ssize_t buckets, rows, nbytes;
    uint32_t *cells, *cell_counts;
    double *weights, *cell_weights;
    /* For slots: each row's probability, from which its errors follow. For logits, 1 - p is in the same allocation. */
    double *p, *one_minus_p;
    /* Or the first field is sparse, and Python adds these bytes to it: its cells as int64, and then their weights. */
    PyObject *sparse_cells;
} Tally;

extern PyTypeObject TallyType;
Tally *new_tally(void);

static inline int fields_of(const Tally *tally) { return (tally->buckets ? 2 : 0) + tally->count; }

static inline Py_ssize_t length_of_field(const Tally *tally, int field) {
    int histograms = tally->buckets ? 2 : 0;
    return field < histograms ? tally->buckets : 1 + (tally->sums[field - histograms].rule == ADD_PAIR);
}

/* Pairs of a slot and a row. With no rows given, slot i goes with row i. */
typedef struct {
    const int64_t *slot, *row;
    Py_ssize_t count, slots;
} SlotPairs;

void add_tally(const Tally *, void *const *fields);
void add_sums_to_slots(const Tally *, SlotPairs, void *const *sums);

typedef struct {
    uint32_t units, labels, weights;
} Digests;

/* Gives each row's fold, and adds to the folds' sizes and sums of labels. The label, weight and sums may be NULL. */
Digests fold_columns(const int64_t *numbers, const Column *label, const Column *weight, Py_ssize_t rows, Py_ssize_t folds,
                     int64_t *out, int64_t *sizes, double *label_sums);
/* Looks keys up in a cache of so many entries, and gives the number of those that it lacks. */
Py_ssize_t recall(void *cache, Py_ssize_t entries, const int64_t *keys, Py_ssize_t count, int64_t *slots);

static inline void push(Tally *tally, Rule rule, double value) {
    tally->sums[tally->count].rule = rule;
    tally->sums[tally->count++].value = value;
}

/* For a field of two elements. */
static inline void push_pair(Tally *tally, double first, double second) {
    tally->sums[tally->count].second = second;
    push(tally, ADD_PAIR, first);
}

/* Additions to one address wait for each other, so a block in one bucket is summed in registers. */
static inline int in_one_bucket(const uint32_t *cells, const double *weights, int n, double by_label[2]) {
    return (cells[0] ^ cells[n - 1]) < 2 && loops->one_bucket(cells, weights, n, by_label);
}

/* The running hash of a metric's first rows. twin_sample.py names the same words. */
typedef struct {
    uint64_t mark, is_done, hash, rows, surprises, bits, run;
    double last, last_step;
    uint64_t seen[16];
} Sample;

/* The columns end with the weight. A batch that is not plain arrays is passed over. */
void add_to_sample(Sample *, PyObject *const *columns, Py_ssize_t count);

/* What Python needs to hold a piece of a histogram's log, and an update of a window. */
enum { PIECE_BYTES = 300, UPDATE_BYTES = 100 };

PyObject *add_directly(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *sample_rows(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *tally_buckets(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *tally_bucket_rows(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *score_terms(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *tally_top_k(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *tally_quantiles(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *reduce_scores(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *rank_lists(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *scatter_add(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *scatter_crossed(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *pack_cells(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *merge_cells(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *number_values(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *number_objects(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *fold_rows(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *recall_keys(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *remember_keys(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *copy_counts(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *sweep_pairs(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *sweep_slots(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *bucket_error(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *sort_in_place(PyObject *, PyObject *const *, Py_ssize_t);
int sort_doubles(double *values, double *carried, Py_ssize_t n);
PyObject *tally_cut(double threshold, int per_class, PyObject *pred, PyObject *label, PyObject *weight);
PyObject *tally_decisions(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *tally_differences(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *tally_values(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *place_by_code(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *group_aucs(PyObject *, PyObject *const *, Py_ssize_t);
PyObject *locate(PyObject *, PyObject *const *, Py_ssize_t);

#pragma GCC visibility pop
#endif
