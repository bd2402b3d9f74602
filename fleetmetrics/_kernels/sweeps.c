/* Walks over histograms. They add in the twin's order, so both give the same bits. */
#include "native.h"

typedef struct {
    Held held;
    const double *pos, *neg;
    Py_ssize_t buckets;
} Pair;

static int hold_pair(Pair *pair, PyObject *const *args) {
    pair->held.count = 0;
    pair->buckets = -1;
    if ((pair->pos = hold_doubles(&pair->held, args[0], 0, &pair->buckets)) &&
        (pair->neg = hold_doubles(&pair->held, args[1], 0, &pair->buckets)))
        return 1;
    release(&pair->held);
    return 0;
}

/* copy_counts(counts, out) -> bool */
PyObject *copy_counts(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 2)) return NULL;
    Held held;
    held.count = 0;
    Column counts;
    WeightTally tally = {0, 0, 0};
    Py_ssize_t buckets = -1;
    double *out = hold_doubles(&held, args[1], PyBUF_WRITABLE, &buckets);
    int good = out && hold_column(&held, args[0], buckets, 0, &counts);
    for (Py_ssize_t start = 0; good && start < buckets; start += BLOCK) {
        int n = block_length(buckets, start);
        loops->load_doubles(from_row(counts, start), n, out + start);
        good = loops->tally_weights(out + start, n, &tally);
    }
    release(&held);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(good);
}

/* sweep_pairs(pos, neg) -> (positives, negatives, wins, ties) */
PyObject *sweep_pairs(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Pair pair;
    if (!takes(nargs, 2) || !hold_pair(&pair, args)) return NULL;
    double positives = 0, negatives = 0, wins = 0, ties = 0;
    for (Py_ssize_t i = 0; i < pair.buckets; i++) {
        wins += pair.pos[i] * negatives;
        ties += pair.pos[i] * pair.neg[i];
        positives += pair.pos[i];
        negatives += pair.neg[i];
    }
    release(&pair.held);
    return Py_BuildValue("dddd", positives, negatives, wins, ties);
}

/* sweep_spread(pos, neg, positives, negatives, auc) -> (pos_spread, neg_spread, precision_sum) */
PyObject *sweep_spread(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Pair pair;
    if (!takes(nargs, 5)) return NULL;
    double per_positive = 1 / PyFloat_AsDouble(args[2]), per_negative = 1 / PyFloat_AsDouble(args[3]);
    double auc = PyFloat_AsDouble(args[4]);
    if (PyErr_Occurred() || !hold_pair(&pair, args)) return NULL;
    double pos_from_top = 0, neg_from_top = 0, pos_spread = 0, neg_spread = 0, precision_sum = 0;
    for (Py_ssize_t i = pair.buckets; i--;) {
        double pos = pair.pos[i], neg = pair.neg[i];
        pos_from_top += pos;
        neg_from_top += neg;
        double pos_gap = (1 - (neg_from_top - neg / 2) * per_negative) - auc;
        double neg_gap = (pos_from_top - pos / 2) * per_positive - auc;
        pos_spread += pos * (pos_gap * pos_gap);
        neg_spread += neg * (neg_gap * neg_gap);
        if (pos_from_top > 0) precision_sum += pos * (pos_from_top / (pos_from_top + neg_from_top));
    }
    release(&pair.held);
    return Py_BuildValue("ddd", pos_spread, neg_spread, precision_sum);
}

/* bucket_error(pos, neg) -> float */
PyObject *bucket_error(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Pair pair;
    if (!takes(nargs, 2) || !hold_pair(&pair, args)) return NULL;
    double run_start = -1, rows = 0, clicks = 0, score_sum = 0, error_sum = 0, scored_rows = 0;
    for (Py_ssize_t i = 0; i < pair.buckets; i++) {
        double score = (double)i / (double)pair.buckets, shown = pair.pos[i] + pair.neg[i];
        if (score - run_start > 0.01) run_start = score, rows = clicks = score_sum = 0;
        rows += shown;
        clicks += pair.pos[i];
        score_sum += score * shown;
        if (shown == 0 || score_sum == 0) continue;
        double mean = score_sum / rows;
        if (sqrt((1 - mean) / (mean * rows)) < 0.05) {
            error_sum += fabs(clicks / rows / mean - 1) * rows;
            scored_rows += rows;
            run_start = -1;
        }
    }
    release(&pair.held);
    return PyFloat_FromDouble(scored_rows > 0 ? error_sum / scored_rows : 0);
}
