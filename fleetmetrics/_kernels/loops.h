/* Branch-free loops that the compiler vectorises. loops.c includes this once for each instruction set. */

#define STRIDED(T, stride, result) \
    for (Py_ssize_t i = 0; i < n; i++) { T v; memcpy(&v, column.data + i * (Py_ssize_t)(stride), sizeof v); out[i] = result; }
/* A constant stride is what lets a loop vectorise. */
#define LOAD(T, result) \
    if (column.stride == sizeof(T)) STRIDED(T, sizeof(T), result) else STRIDED(T, column.stride, result)
/* Scores are also read as one column of two. */
#define LOAD_SCORES(T) if (column.stride == 2 * sizeof(T)) STRIDED(T, 2 * sizeof(T), v) else LOAD(T, v)

/* Any label but 0 and 1 comes out above 1. */
TARGET static void NAME(load_labels)(Column column, int n, uint32_t *restrict out) {
    uint64_t seen = 0;
    switch (column.type) {
    case F32: LOAD(float, v == 0 ? 0 : v == 1 ? 1 : 2) break;
    case F64: LOAD(double, v == 0 ? 0 : v == 1 ? 1 : 2) break;
    case I8: case U8: LOAD(uint8_t, v) break;
    case I16: case U16: LOAD(uint16_t, v) break;
    case I32: case U32: LOAD(uint32_t, v) break;
    default: LOAD(uint64_t, (seen |= v, (uint32_t)v)) break;
    }
    if (seen >> 32) { LOAD(uint64_t, v < 2 ? (uint32_t)v : 2) } /* Cutting to 32 bits may have hidden one. */
}

TARGET static void NAME(load_doubles)(Column column, int n, double *restrict out) {
    switch (column.type) {
    case F32: LOAD(float, v) break;
    case F64: LOAD_SCORES(double) break;
    case I8: LOAD(int8_t, v) break;
    case U8: LOAD(uint8_t, (int32_t)v) break;
    case I16: LOAD(int16_t, v) break;
    case U16: LOAD(uint16_t, (int32_t)v) break;
    case I32: LOAD(int32_t, v) break;
    case U32: LOAD(uint32_t, v) break;
    case I64: LOAD(int64_t, (double)v) break;
    default: LOAD(uint64_t, (double)v) break;
    }
}

TARGET static void NAME(load_floats)(Column column, int n, float *restrict out) { LOAD_SCORES(float) }

#define PAIRS(T, Bad, first_at, second_at)                                   \
    for (Py_ssize_t i = 0; i < n; i++) {                                     \
        T a, b;                                                              \
        memcpy(&a, first_at, sizeof a), memcpy(&b, second_at, sizeof b);     \
        T gap = (a + b) - 1;                                                 \
        out[i] = b, bad |= -(Bad)!(_Generic(gap, float: fabsf, double: fabs)(gap) <= (T)PAIR_SUM_ROUNDING); \
    }
/* Copies the second of two probabilities a row. Gives 0 unless each pair sums to 1. */
#define LOAD_PAIRS(name, T, Bad)                                                                          \
    TARGET static int NAME(name)(Column first, Column second, int n, void *seconds) {                     \
        T *restrict out = seconds;                                                                        \
        Bad bad = 0;                                                                                      \
        if (first.stride == 2 * sizeof(T) && second.data == first.data + sizeof(T))                       \
            PAIRS(T, Bad, first.data + 2 * i * sizeof(T), first.data + (2 * i + 1) * sizeof(T))           \
        else if (first.stride == sizeof(T))                                                               \
            PAIRS(T, Bad, first.data + i * sizeof(T), second.data + i * sizeof(T))                        \
        else PAIRS(T, Bad, first.data + i * first.stride, second.data + i * first.stride)                 \
        return !bad;                                                                                      \
    }
LOAD_PAIRS(pairs_f32, float, int32_t)
LOAD_PAIRS(pairs_f64, double, int64_t)

TARGET static int NAME(tally_weights)(const double *weights, int n, WeightTally *tally) {
    double total = 0;
    int64_t zeros = 0, ones = 0, negative = 0;
#pragma omp simd reduction(+ : total, zeros, ones, negative)
    for (int i = 0; i < n; i++) {
        total += weights[i];
        zeros += weights[i] == 0;
        ones += weights[i] == 1;
        negative += weights[i] < 0;
    }
    tally->total += total;
    tally->count += n - zeros;
    tally->weighted += n - zeros - ones;
    return !negative && isfinite(total);
}

/* Gives 0 if a score or a label is bad, and the cells then mean nothing. */
#define CELLS(name, T, ABS, BITS, MANTISSA)                                                               \
    TARGET static int NAME(name)(const T *scores, const uint32_t *labels, int n, Grid grid,               \
                                 uint32_t *restrict cells) {                                              \
        uint32_t bad = 0;                                                                                 \
        if (grid.thresholds) {                                                                            \
            T thresholds = (T)grid.thresholds;                                                            \
            for (int i = 0; i < n; i++) {                                                                 \
                T p = scores[i], low = p > 0 ? p : 0, clamped = low < 1 ? low : 1;                        \
                bad |= labels[i] | (clamped != p ? 2 : 0);                                                \
                cells[i] = 2 * (uint32_t)(int32_t)(clamped * thresholds) + labels[i];                     \
            }                                                                                             \
        } else if (grid.from_logits) {                                                                    \
            for (int i = 0; i < n; i++) {                                                                 \
                T x = scores[i], size = ABS(x), capped = size < 20 ? size : 20;                           \
                int32_t steps = (int32_t)((BITS(size) - BITS((T)0x1p-20)) >> (MANTISSA - 6));             \
                bad |= labels[i] | (x != x ? 2 : 0);                                                      \
                cells[i] = 2 * (uint32_t)logit_bucket(steps, (int32_t)(capped * 256), x < 0) + labels[i]; \
            }                                                                                             \
        } else {                                                                                          \
            for (int i = 0; i < n; i++) {                                                                 \
                T p = scores[i], rest = 1 - p, to_end = p < rest ? p : rest, to_half = (T)0.5 - to_end;   \
                T nearest = ABS(to_end < to_half ? to_end : to_half);                                     \
                int32_t steps = (int32_t)((BITS((T)0.25) - BITS(nearest)) >> (MANTISSA - 8));             \
                bad |= labels[i] | (to_end >= 0 ? 0 : 2);                                                 \
                cells[i] = 2 * (uint32_t)probability_bucket(steps, to_end > (T)0.25, p > (T)0.5)          \
                           + labels[i];                                                                   \
            }                                                                                             \
        }                                                                                                 \
        return bad < 2;                                                                                   \
    }
CELLS(cells_f32, float, fabsf, bits32, 23)
CELLS(cells_f64, double, fabs, bits64, 52)

/* If every cell is in one bucket, gives 1 and the weight of each label. */
TARGET static int NAME(one_bucket)(const uint32_t *cells, const double *weights, int n, double by_label[2]) {
    uint32_t differ = 0, positives = 0;
    for (int i = 0; i < n; i++) {
        differ |= cells[i] ^ cells[0];
        positives += cells[i] & 1;
    }
    double neg = n - positives, pos = positives;
    if (weights && differ < 2) {
        neg = pos = 0;
#pragma omp simd reduction(+ : neg, pos)
        for (int i = 0; i < n; i++) {
            double positive = weights[i] * (int32_t)(cells[i] & 1);
            pos += positive;
            neg += weights[i] - positive;
        }
    }
    by_label[0] = neg;
    by_label[1] = pos;
    return differ < 2;
}

/* The C library's exp and log do not vectorise. These series are good to about 1e-15. */
TARGET INLINE double NAME(exp_of_negative)(double x) {
    const double rounder = 0x1.8p52;
    double shifted = MULADD(x, 1.4426950408889634, rounder), octaves = shifted - rounder;
    double r = MULADD(octaves, -1.9082149292705877e-10, MULADD(octaves, -0.6931471803691238, x));
    double r2 = r * r, even = 1 / 479001600., odd = 1 / 39916800.;
    even = MULADD(even, r2, 1 / 3628800.), odd = MULADD(odd, r2, 1 / 362880.);
    even = MULADD(even, r2, 1 / 40320.), odd = MULADD(odd, r2, 1 / 5040.);
    even = MULADD(even, r2, 1 / 720.), odd = MULADD(odd, r2, 1 / 120.);
    even = MULADD(even, r2, 1 / 24.), odd = MULADD(odd, r2, 1 / 6.);
    even = MULADD(even, r2, 1 / 2.), odd = MULADD(odd, r2, 1.);
    return MULADD(odd, r, MULADD(even, r2, 1.)) * from_bits(((uint64_t)bits64(shifted) + 1023) << 52);
}

/* Splits each x into octaves and a rest near 1, which it leaves in x as the argument of log_series. */
TARGET INLINE void NAME(reduce_logs)(double *restrict x, double *restrict octaves, int n) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000, fraction = (1ull << 52) - 1;
    for (int i = 0; i < n; i++) {
        uint64_t moved = (uint64_t)bits64(x[i]) + (one - root_half);
        double mantissa = from_bits((moved & fraction) + root_half);
        octaves[i] = from_bits(0x4330000000000000 | moved >> 52) - (0x1p52 + 1023);
        x[i] = (mantissa - 1) / (mantissa + 1);
    }
}

TARGET INLINE double NAME(log_series)(double s, double octaves) {
    double s2 = s * s, s4 = s2 * s2, even = 2 / 17., odd = 2 / 15.;
    even = MULADD(even, s4, 2 / 13.), odd = MULADD(odd, s4, 2 / 11.);
    even = MULADD(even, s4, 2 / 9.), odd = MULADD(odd, s4, 2 / 7.);
    even = MULADD(even, s4, 2 / 5.), odd = MULADD(odd, s4, 2 / 3.);
    return MULADD(octaves, 0.6931471805599453, s * MULADD(odd, s2, MULADD(even, s4, 2.)));
}

/* The weighted sum of the logs of `x`, which it overwrites. Short loops overlap better than one long one. */
TARGET INLINE double NAME(sum_of_logs)(double *restrict x, int weighted, const double *weights, int n) {
    double octaves[BLOCK] ALIGNED, total = 0;
    /* Without weights, one log serves a product of up to 8 rows, which is at least 1e-96. */
    for (int fold = 0; !weighted && fold < 3; fold++) {
        int pairs = n / 2;
        n -= pairs;
#pragma omp simd
        for (int i = 0; i < pairs; i++) x[i] *= x[n + i];
    }
    NAME(reduce_logs)(x, octaves, n);
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < n; i++) total = MULADD(weighted ? weights[i] : 1, NAME(log_series)(x[i], octaves[i]), total);
    return total;
}

/* 1 - p is given apart, because subtracting would lose its digits when p is near 1. Gives 0 on a NaN. */
TARGET static int NAME(sigmoid)(const double *logits, int n, double *restrict p, double *restrict one_minus_p) {
    int64_t nans = 0;
    for (int i = 0; i < n; i++) p[i] = NAME(exp_of_negative)(fabs(logits[i]) < 700 ? -fabs(logits[i]) : -700);
    for (int i = 0; i < n; i++) {
        double x = logits[i], odds = p[i], large = 1 / (1 + odds), small = odds * large;
        nans += x != x;
        p[i] = x < 0 ? small : large;
        one_minus_p[i] = x < 0 ? large : small;
    }
    return !nans;
}

#define ERROR_SUMS(weight, clipped_rest)                            \
    _Pragma("omp simd reduction(+ : abserr, sqrerr, prob)")         \
    for (int i = 0; i < n; i++) {                                   \
        double w = weight, error = fabs(p[i] - (int32_t)labels[i]); \
        double clipped = CLIP(p[i]), rest = clipped_rest;           \
        abserr = MULADD(w, error, abserr);                          \
        sqrerr = MULADD(w * error, error, sqrerr);                  \
        prob = MULADD(w, p[i], prob);                               \
        likelihoods[i] = labels[i] ? clipped : rest;                \
    }
#define CLIP(x) MIN(MAX(x, low), high)

TARGET static void NAME(error_sums)(const double *p, const double *one_minus_p, const uint32_t *labels,
                                    const double *weights, int n, ErrorSums *sums) {
    double likelihoods[BLOCK] ALIGNED, low = margin, high = 1 - low, abserr = 0, sqrerr = 0, prob = 0;
    if (one_minus_p && weights) { ERROR_SUMS(weights[i], CLIP(one_minus_p[i])) }
    else if (one_minus_p) { ERROR_SUMS(1, CLIP(one_minus_p[i])) }
    else if (weights) { ERROR_SUMS(weights[i], 1 - clipped) }
    else { ERROR_SUMS(1, 1 - clipped) }
    sums->abserr += abserr;
    sums->sqrerr += sqrerr;
    sums->prob += prob;
    if (weights) sums->logloss -= NAME(sum_of_logs)(likelihoods, 1, weights, n);
    else sums->logloss -= NAME(sum_of_logs)(likelihoods, 0, NULL, n);
}

#define ERROR_TERMS(clipped_rest)                                   \
    for (int i = 0; i < n; i++) {                                   \
        double error = fabs(p[i] - (int32_t)labels[i]);             \
        double clipped = CLIP(p[i]), rest = clipped_rest;           \
        abserr[i] = error, sqrerr[i] = error * error;               \
        logloss[i] = labels[i] ? clipped : rest;                    \
    }

TARGET static void NAME(error_terms)(const double *p, const double *one_minus_p, const uint32_t *labels, int n,
                                     double *restrict abserr, double *restrict sqrerr, double *restrict logloss) {
    double octaves[BLOCK] ALIGNED, low = margin, high = 1 - low;
    if (one_minus_p) { ERROR_TERMS(CLIP(one_minus_p[i])) }
    else { ERROR_TERMS(1 - clipped) }
    NAME(reduce_logs)(logloss, octaves, n);
    for (int i = 0; i < n; i++) logloss[i] = -NAME(log_series)(logloss[i], octaves[i]);
}

/* How many classes rank ahead of the label's, ties going to the lower class. Gives -1 on a NaN. */
#define COUNT_AHEAD(T, Count, stride)                                  \
    {                                                                  \
        Count ahead = 0, nans = 0;                                     \
        for (Count i = 0; i < (Count)classes; i++) {                   \
            T v;                                                       \
            memcpy(&v, scores.data + i * (Py_ssize_t)(stride), sizeof v); \
            ahead += (v > own) | ((v == own) & (i < (Count)label));    \
            nans |= v != v;                                            \
        }                                                              \
        return nans ? -1 : ahead;                                      \
    }
#define AHEAD(name, T, Count)                                                                  \
    TARGET static Py_ssize_t NAME(name)(Column scores, Py_ssize_t classes, Py_ssize_t label) { \
        T own;                                                                                 \
        memcpy(&own, from_row(scores, label).data, sizeof own);                                \
        if (scores.stride == sizeof(T)) COUNT_AHEAD(T, Count, sizeof(T))                       \
        COUNT_AHEAD(T, Count, scores.stride)                                                   \
    }
AHEAD(ahead_f32, float, int32_t)
AHEAD(ahead_f64, double, int64_t)

#include "row_loops.h"
#include "sum_loops.h"

static const Loops NAME(table) = {
    LABEL, NAME(load_labels), NAME(load_doubles), NAME(load_floats), NAME(tally_weights), NAME(cells_f32),
    NAME(cells_f64), NAME(one_bucket), NAME(sigmoid), NAME(error_sums), NAME(error_terms),
    NAME(ahead_f32), NAME(ahead_f64),
    NAME(load_halves), {NAME(scan_16), NAME(scan_32), NAME(scan_64)}, {NAME(sum_f32), NAME(sum_f64)},
    NAME(span_values), NAME(place_values), NAME(place_keys),
    NAME(sum_differences), NAME(sum_decisions), NAME(pairs_won),
    {NAME(pairs_f32), NAME(pairs_f64)},
};

#undef NAME
#undef LABEL
#undef LANES
#undef TARGET
#undef MULADD
#undef MULADDF
