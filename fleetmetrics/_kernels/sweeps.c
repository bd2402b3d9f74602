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
    if ((pair->pos = hold_flat(&pair->held, args[0], F64, 0, &pair->buckets)) &&
        (pair->neg = hold_flat(&pair->held, args[1], F64, 0, &pair->buckets)))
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
    double *out = hold_flat(&held, args[1], F64, PyBUF_WRITABLE, &buckets);
    int good = out && hold_column(&held, args[0], buckets, 0, &counts);
    for (Py_ssize_t start = 0; good && start < buckets; start += BLOCK) {
        int n = block_length(buckets, start);
        loops->load_doubles(from_row(counts, start), n, out + start);
        good = loops->tally_weights(out + start, n, &tally);
    }
    release(&held);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(good);
}

typedef struct {
    double positives, negatives, wins, ties;
} Pairs;

static inline Pairs count_pairs(const double *pos, const double *neg, Py_ssize_t n, double pos_unit, double neg_unit) {
    Pairs sums = {0, 0, 0, 0};
    for (Py_ssize_t i = 0; i < n; i++) {
        double positive = pos[i] / pos_unit, negative = neg[i] / neg_unit;
        sums.wins += positive * sums.negatives;
        sums.ties += positive * negative;
        sums.positives += positive;
        sums.negatives += negative;
    }
    return sums;
}

/* Sets the weight of each class, the AUC, and half the share of the pairs that are tied. */
static void share_pairs(const double *pos, const double *neg, Py_ssize_t n, double out[4]) {
    Pairs sums = count_pairs(pos, neg, n, 1, 1);
    double pairs = sums.positives * sums.negatives;
    out[0] = sums.positives, out[1] = sums.negatives, out[2] = out[3] = NAN;
    if (sums.positives == 0 || sums.negatives == 0) return;
    /* Products of such weights leave float64's range. */
    if (!(pairs > 1e-200 && pairs < 1e200)) sums = count_pairs(pos, neg, n, out[0], out[1]), pairs = 1;
    double area = (sums.wins + sums.ties / 2) / pairs;
    out[2] = area > 1 ? 1 : area, out[3] = sums.ties / 2 / pairs;
}

/* sweep_pairs(pos, neg) -> (positives, negatives, auc, bound) */
PyObject *sweep_pairs(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Pair pair;
    double out[4];
    if (!takes(nargs, 2) || !hold_pair(&pair, args)) return NULL;
    share_pairs(pair.pos, pair.neg, pair.buckets, out);
    return finish(&pair.held, Py_BuildValue("dddd", out[0], out[1], out[2], out[3]));
}

static void sweep_one(const double *pos, const double *neg, Py_ssize_t n, double out[7]) {
    share_pairs(pos, neg, n, out);
    double per_positive = 1 / out[0], per_negative = 1 / out[1], auc = out[2];
    double pos_from_top = 0, neg_from_top = 0, pos_spread = 0, neg_spread = 0, precision_sum = 0;
    for (Py_ssize_t i = n; i--;) {
        pos_from_top += pos[i];
        neg_from_top += neg[i];
        double pos_gap = (1 - (neg_from_top - neg[i] / 2) * per_negative) - auc;
        double neg_gap = (pos_from_top - pos[i] / 2) * per_positive - auc;
        pos_spread += pos[i] * (pos_gap * pos_gap);
        neg_spread += neg[i] * (neg_gap * neg_gap);
        precision_sum += pos[i] * (pos_from_top / (pos_from_top + neg_from_top));
    }
    out[4] = pos_spread, out[5] = neg_spread, out[6] = precision_sum;
}

/* The counts of one class in all slots: dense if `at` is NULL, and otherwise sorted cells. */
typedef struct {
    const int64_t *at;
    const double *counts;
    Py_ssize_t length, next;
} Histograms;

/* Lists the buckets below `end` that either class has touched, and gives their number. */
static Py_ssize_t take_slot(Histograms *a, Histograms *b, int64_t end, Py_ssize_t room, double *pos, double *neg) {
    Py_ssize_t n = 0, i = a->next, j = b->next;
    if (!a->at) {
        for (; i < end; j = ++i) {
            double positive = a->counts[i], negative = b->counts[i]; /* Reading pos[n] back would make each step wait. */
            pos[n] = positive, neg[n] = negative;
            n += positive + negative != 0;
        }
    }
    while (a->at && n < room) {
        int64_t left = i < a->length ? a->at[i] : end, right = j < b->length ? b->at[j] : end;
        if (left >= end && right >= end) break;
        double positive = (i < a->length ? a->counts[i] : 0) * (left <= right);
        double negative = (j < b->length ? b->counts[j] : 0) * (right <= left);
        pos[n] = positive, neg[n] = negative;
        n += positive + negative != 0;
        i += left <= right, j += right <= left;
    }
    a->next = i, b->next = j;
    return n;
}

/* sweep_slots(pos_at, pos, neg_at, neg, buckets, out) -> None */
PyObject *sweep_slots(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 6)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t buckets = PyLong_AsSsize_t(args[4]), numbers = -1;
    double *out = hold_flat(&held, args[5], F64, PyBUF_WRITABLE, &numbers);
    Py_ssize_t slots = numbers / 7;
    Histograms sides[2];
    for (int k = 0; k < 2; k++) {
        sides[k] = (Histograms){.length = args[0] == Py_None ? slots * buckets : -1};
        sides[k].at = hold_flat(&held, args[2 * k], I64, 0, &sides[k].length);
        sides[k].counts = hold_flat(&held, args[2 * k + 1], F64, 0, &sides[k].length);
    }
    double *room = PyErr_Occurred() ? NULL : malloc(16 * (size_t)buckets);
    if (!room && !PyErr_Occurred()) PyErr_NoMemory();
    for (Py_ssize_t slot = 0; room && slot < slots; slot++) {
        Py_ssize_t n = take_slot(sides, sides + 1, (slot + 1) * buckets, buckets, room, room + buckets);
        sweep_one(room, room + buckets, n, out + 7 * slot);
    }
    free(room);
    return finish(&held, Py_NewRef(Py_None));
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
