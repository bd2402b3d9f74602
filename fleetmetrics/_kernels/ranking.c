/* Scores ranked lists. twin_ranking.py says what each number is. */
#include "native.h"

enum { SCORED, MRR, MAP, RIGHT, WRONG, AT_K };

/* Each has room for the longest list. By place, `share` is the chance of a relevant item, and `first` of the first. */
typedef struct {
    double *score, *gain, *spare_keys, *spare_carried, *share, *mean_gain, *first, *discount;
} Room;

/* Sorts into falling order, and moves `carried` along if there is one. Counts the pairs that rose before. */
static double sort_falling(double *keys, double *carried, Py_ssize_t n, const Room *room) {
    double *sorted = room->spare_keys, *moved = room->spare_carried, rises;
    if (n <= SHORT_LIST) {
        int64_t places[SHORT_LIST];
        rises = (double)loops->place_keys(keys, (int)n, places);
        for (int i = 0; i < n; i++) sorted[places[i]] = keys[i];
        for (int i = 0; carried && i < n; i++) moved[places[i]] = carried[i];
    } else {
        Py_ssize_t half = n / 2, left = 0, right = half;
        rises = sort_falling(keys, carried, half, room);
        rises += sort_falling(keys + half, carried ? carried + half : NULL, n - half, room);
        for (Py_ssize_t i = 0; i < n; i++) {
            int from_right = left == half || (right < n && keys[right] > keys[left]);
            Py_ssize_t from = from_right ? right : left;
            sorted[i] = keys[from];
            if (carried) moved[i] = carried[from];
            rises += (double)(from_right * (half - left));
            right += from_right, left += !from_right;
        }
    }
    memcpy(keys, sorted, n * sizeof *keys);
    if (carried) memcpy(carried, moved, n * sizeof *keys);
    return rises;
}

static double unequal_pairs(const double *sorted, Py_ssize_t n) {
    double pairs = 0;
    for (Py_ssize_t i = 1, before_run = 0; i < n; i++) {
        before_run = sorted[i] != sorted[i - 1] ? i : before_run;
        pairs += (double)before_run;
    }
    return pairs;
}

/* Fills the places from `start` to `end`, whose scores are equal, and gives how many of them are relevant. */
static double spread_tie(const Room *room, Py_ssize_t start, Py_ssize_t end, double earlier, double *out) {
    double tied = (double)(end - start), relevant = 0, gains = 0, none_yet = earlier == 0;
    for (Py_ssize_t i = start; i < end; i++) relevant += room->gain[i] > 0, gains += room->gain[i];
    for (Py_ssize_t i = start; i < end; i++) {
        double step = (double)(i - start), chance = relevant < tied - step ? relevant / (tied - step) : 1;
        room->share[i] = relevant / tied, room->mean_gain[i] = gains / tied, room->first[i] = none_yet * chance;
        none_yet *= 1 - chance;
        out[MRR] += room->first[i] / (double)(i + 1);
        out[MAP] += room->share[i] * (earlier + 1 + step * (relevant - 1) / (tied - 1)) / (double)(i + 1);
    }
    return relevant;
}

static void score_list(const Room *room, Py_ssize_t n, const int64_t *ks, Py_ssize_t count, double *out) {
    double relevant = 0, tied_pairs = 0, mrr = 0, precisions = 0;
    sort_falling(room->score, room->gain, n, room);
    for (Py_ssize_t start = 0, end; start < n; start = end) {
        for (end = start + 1; end < n && room->score[end] == room->score[start];) end++;
        if (end - start > 1) {
            sort_falling(room->gain + start, NULL, end - start, room);
            tied_pairs += unequal_pairs(room->gain + start, end - start);
            relevant += spread_tie(room, start, end, relevant, out);
            continue;
        }
        double share = room->gain[start] > 0, first = share * (relevant == 0), reciprocal = 1 / (double)end;
        room->share[start] = share, room->mean_gain[start] = room->gain[start], room->first[start] = first;
        relevant += share, mrr += first * reciprocal, precisions += share * relevant * reciprocal;
    }
    out[SCORED] = 1, out[MRR] += mrr, out[MAP] = (out[MAP] + precisions) / relevant;
    out[WRONG] = sort_falling(room->gain, NULL, n, room) + tied_pairs / 2;
    out[RIGHT] = unequal_pairs(room->gain, n) - out[WRONG];
    double dcg = 0, ideal = 0, hits = 0, hit = 0;
    for (Py_ssize_t which = 0, i = 0; which < count; which++) {
        for (; i < n && i < ks[which]; i++) {
            dcg += room->mean_gain[i] * room->discount[i], ideal += room->gain[i] * room->discount[i];
            hits += room->share[i], hit += room->first[i];
        }
        double *at_k = out + AT_K + 4 * which;
        at_k[0] = dcg < ideal ? dcg / ideal : 1, at_k[1] = hits / (double)ks[which];
        at_k[2] = hits / relevant, at_k[3] = hit < 1 ? hit : 1;
    }
}

/* rank_lists(score, gain, starts, ks, out) -> None. The ks rise. */
PyObject *rank_lists(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 5)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t rows = -1, lists = -1, count = -1, longest = 0;
    const double *gain = hold_flat(&held, args[1], F64, 0, &rows);
    const int64_t *starts = hold_flat(&held, args[2], I64, 0, &lists), *ks = hold_flat(&held, args[3], I64, 0, &count);
    Py_ssize_t width = AT_K + 4 * count, size = lists * width;
    double *out = hold_flat(&held, args[4], F64, PyBUF_WRITABLE, &size);
    if (PyErr_Occurred()) return finish(&held, NULL);
    Column score;
    int fits = hold_column(&held, args[0], rows, 0, &score) && count;
    for (Py_ssize_t list = 0; fits && list < lists; list++) {
        Py_ssize_t end = list + 1 < lists ? starts[list + 1] : rows;
        fits = starts[list] >= 0 && starts[list] < end && end - starts[list] <= INT32_MAX;
        if (fits && end - starts[list] > longest) longest = end - starts[list];
    }
    if (!fits) return finish(&held, PyErr_Format(PyExc_TypeError, "expected a score for each gain, and rising starts"));
    /* Zeroed, so that even a NaN, which leaves places out of a sort, reads nothing unwritten. */
    double *all = calloc(8 * longest + 1, sizeof *all);
    if (!all) return finish(&held, PyErr_NoMemory());
    Room room = {all, all + longest, all + 2 * longest, all + 3 * longest,
                 all + 4 * longest, all + 5 * longest, all + 6 * longest, all + 7 * longest};
    PyThreadState *thread = rows >= RELEASE_GIL_FROM ? PyEval_SaveThread() : NULL;
    for (Py_ssize_t i = 0; i < longest && i < ks[count - 1]; i++) room.discount[i] = 1 / log2((double)i + 2);
    memset(out, 0, size * sizeof *out);
    for (Py_ssize_t list = 0; list < lists; list++) {
        Py_ssize_t start = starts[list], n = (list + 1 < lists ? starts[list + 1] : rows) - start, relevant = 0;
        for (Py_ssize_t i = 0; i < n; i++) relevant += (room.gain[i] = gain[start + i]) > 0;
        if (!relevant) continue;
        loops->load_doubles(from_row(score, start), (int)n, room.score);
        score_list(&room, n, ks, count, out + list * width);
    }
    if (thread) PyEval_RestoreThread(thread);
    free(all);
    return finish(&held, Py_NewRef(Py_None));
}
