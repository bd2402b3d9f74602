/* More of loops.h: the loops over one row of class scores, one block of values, or one short list. */

/* Subnormal halves are scaled from integers, which works even where the processor flushes tiny floats. */
TARGET INLINE float NAME(from_half)(uint32_t half) {
    int32_t size = half & 0x7fff, moved = (size << 13) + ((size >= 0x7c00 ? 224 : 112) << 23);
    return from_bits32((uint32_t)(size < 0x400 ? bits32(size * 0x1p-24f) : moved) | (half & 0x8000) << 16);
}

TARGET static void NAME(load_halves)(Column column, int is_bfloat, int n, float *restrict out) {
    if (is_bfloat) { LOAD(uint16_t, from_bits32((uint32_t)v << 16)) }
    else { LOAD(uint16_t, NAME(from_half)(v)) }
}

/* Good to about 2e-7, from -40 to 0. */
TARGET INLINE float NAME(short_exp)(float x) {
    const float rounder = 0x1.8p23f;
    float shifted = MULADDF(x, 1.44269504f, rounder), octaves = shifted - rounder;
    float r = MULADDF(octaves, 2.12194440e-4f, MULADDF(octaves, -0.693359375f, x));
    float p = MULADDF(MULADDF(MULADDF(1 / 720.f, r, 1 / 120.f), r, 1 / 24.f), r, 1 / 6.f);
    p = MULADDF(MULADDF(MULADDF(p, r, 0.5f), r, 1.f), r, 1.f);
    return from_bits32((uint32_t)bits32(p) + ((uint32_t)bits32(shifted) << 23));
}

/* Each block is summed in the type `Sum`, and the blocks in double. */
#define SUM_EXPS(Sum, EXP, floor)                                                   \
    for (int start = 0; start < n; start += 4 * BLOCK) {                            \
        Sum sum = 0, squares = 0, low = floor;                                      \
        int end = start + MIN(n - start, 4 * BLOCK);                                \
        _Pragma("omp simd reduction(+ : sum, squares)")                             \
        for (int i = start; i < end; i++) {                                         \
            Sum x = (Sum)row[i] - (Sum)top, e = NAME(EXP)(MAX(x, low));             \
            sum += e, squares += e * e;                                             \
        }                                                                           \
        found[EXPS] += sum, found[SQUARED_EXPS] += squares;                         \
    }

#define SUM_ROW(name, T)                                                                                       \
    TARGET static void NAME(name)(const void *scores, int n, int wanted, double *found) {                      \
        const T *row = scores, top = (T)found[TOP];                                                            \
        if (wanted & (1 << EXPS | 1 << SQUARED_EXPS)) {                                                        \
            found[EXPS] = found[SQUARED_EXPS] = 0;                                                             \
            if (sizeof(T) == 4 && n > 1024) { SUM_EXPS(float, short_exp, short_floor) }                        \
            else { SUM_EXPS(double, exp_of_negative, long_floor) }                                             \
        }                                                                                                      \
        if (wanted & (1 << LEAST_SCORE | 1 << TOTAL | 1 << SQUARES)) {                                         \
            double least = top, total = 0, squares = 0;                                                        \
            _Pragma("omp simd reduction(min : least) reduction(+ : total, squares)")                           \
            for (int i = 0; i < n; i++) {                                                                      \
                double x = row[i];                                                                             \
                least = MIN(least, x), total += x, squares += x * x;                                           \
            }                                                                                                  \
            found[LEAST_SCORE] = least, found[TOTAL] = total, found[SQUARES] = squares;                        \
        }                                                                                                      \
    }
SUM_ROW(sum_f32, float)
SUM_ROW(sum_f64, double)

/* A short row spends most of its time after its last whole vector. Here the last overlaps the one before, which
   changes no maximum, and each lane keeps its own best place. Any NaN has the highest key. */
TARGET INLINE int NAME(best_of_short)(const char *row, int n, double *found) {
    typedef int32_t Lanes __attribute__((vector_size(4 * LANES)));
    Lanes highest = (Lanes){0} + INT32_MIN, at = {0}, bits, lane;
    int32_t keys[LANES], top = INT32_MIN;
    uint32_t best = UINT32_MAX, places[LANES];
    for (int i = 0; i < LANES; i++) lane[i] = i;
    for (int next = 0; next < n; next += LANES) {
        int start = MIN(next, n - LANES);
        memcpy(&bits, row + 4 * start, sizeof bits);
        Lanes size = bits & INT32_MAX, sign = (bits & (size - 0x7f800001)) >> 31;
        Lanes key = (size ^ sign) - sign, is_higher = key > highest;
        highest = (key & is_higher) | (highest & ~is_higher);
        at = (((Lanes){0} + start) & is_higher) | (at & ~is_higher);
    }
    memcpy(keys, &highest, sizeof keys);
#pragma GCC unroll 1
    for (int i = 0; i < LANES; i++) top = MAX(top, keys[i]);
    at = (at + lane) | (highest != top);
    memcpy(places, &at, sizeof places);
#pragma GCC unroll 1
    for (int i = 0; i < LANES; i++) best = MIN(best, places[i]);
    found[BEST] = best;
    return top <= 0x7f800000;
}

/* Floats of any width are compared as integers of the same order, so half precision is never widened for this.
   A block is short enough for its counts to fit in a Key. It finds the rank and the best. Gives 0 on a NaN. */
#define KEY(Key, SIZE, bits) ((Key)((bits) < 0 ? -(Key)((bits) & SIZE) : (bits)))
#define SCAN_ROW(name, Key, Place, SIZE)                                                                       \
    TARGET static int NAME(name)(const void *scores, int n, int label, int64_t infinity, int wanted, double *found) {\
        if (sizeof(Key) == 4 && n >= LANES && n <= BLOCK && !(wanted & 1 << RANK))                             \
            return NAME(best_of_short)(scores, n, found);                                                      \
        typedef Key __attribute__((may_alias)) Bits;                                                           \
        const Bits *row = scores, own = KEY(Key, SIZE, row[label]);                                            \
        Key top = -SIZE, largest = 0;                                                                          \
        int rank = 0, from = 0, to = 0;                                                                        \
        for (int start = 0, end; start < n; start = end) {                                                     \
            end = MIN(start + 8 * BLOCK, wanted & 1 << RANK && start < label ? label : n);                     \
            Key highest = -SIZE, ahead = 0, to_beat = own - (start < label);                                   \
            if (wanted & 1 << RANK) {                                                                          \
                for (int i = start; i < end; i++) {                                                            \
                    Key size = row[i] & SIZE, key = KEY(Key, SIZE, row[i]);                                    \
                    highest = MAX(highest, key), largest = MAX(largest, size), ahead += key > to_beat;         \
                }                                                                                              \
            } else {                                                                                           \
                for (int i = start; i < end; i++) {                                                            \
                    Key size = row[i] & SIZE, key = KEY(Key, SIZE, row[i]);                                    \
                    highest = MAX(highest, key), largest = MAX(largest, size);                                 \
                }                                                                                              \
            }                                                                                                  \
            if (highest > top) top = highest, from = start, to = end;                                          \
            rank += (int)ahead;                                                                                \
        }                                                                                                      \
        Place best = wanted == 1 << RANK ? 0 : SIZE, length = wanted == 1 << RANK ? 0 : (Place)(to - from);    \
        const Bits *block = row + from;                                                                        \
        for (Place i = 0; i < length; i++) {                                                                   \
            Place place = i | (Place)-(KEY(Key, SIZE, block[i]) != top);                                       \
            best = MIN(best, place);                                                                           \
        }                                                                                                      \
        found[RANK] = rank, found[BEST] = from + (double)best;                                                 \
        return largest <= infinity;                                                                            \
    }
SCAN_ROW(scan_16, int16_t, uint16_t, INT16_MAX)
SCAN_ROW(scan_32, int32_t, uint32_t, INT32_MAX)
SCAN_ROW(scan_64, int64_t, uint64_t, INT64_MAX)

/* A value that weighs 0 may be anything. The sizes are bits, and a NaN has the largest. */
#define SPAN(weight, counts)                                                                             \
    _Pragma("omp simd reduction(+ : sum) reduction(min : least, smallest) reduction(max : greatest, largest)") \
    for (int i = 0; i < n; i++) {                                                                        \
        double x = counts ? values[i] : 0;                                                               \
        int64_t size = bits64(x) & INT64_MAX, key = bits64(x) < 0 ? -size : size;                        \
        int64_t above_zero = size ? size : INT64_MAX, low = counts ? key : INT64_MAX, high = counts ? key : -INT64_MAX; \
        sum += x * weight, least = MIN(least, low), greatest = MAX(greatest, high);                      \
        smallest = MIN(smallest, above_zero), largest = MAX(largest, size);                              \
    }

TARGET static void NAME(span_values)(const double *values, const double *weights, int n, Span *span) {
    double sum = 0;
    int64_t least = span->least, greatest = span->greatest, smallest = span->smallest, largest = span->largest;
    if (weights) { SPAN(weights[i], (weights[i] != 0)) }
    else { SPAN(1, 1) }
    *span = (Span){span->sum + sum, least, greatest, smallest, largest};
}

/* Each value's place in a table that has 0 in its middle, and `depths` buckets of each sign from `first` on. */
TARGET static void NAME(place_values)(const double *values, int n, int shift, int64_t first, int64_t depths,
                                      uint32_t *restrict places) {
    for (int i = 0; i < n; i++) {
        int64_t depth = (int64_t)((uint64_t)(bits64(values[i]) & INT64_MAX) >> shift) - first + 1;
        depth = MIN(MAX(depth, 0), depths);
        places[i] = (uint32_t)(depths + (bits64(values[i]) < 0 ? -depth : depth));
    }
}

/* Counting what is ahead of each key takes no branch, which for a short list beats any sort.
   Sets the keys' places in falling order, and gives the number of pairs whose later key is the higher. */
TARGET static int64_t NAME(place_keys)(const double *keys, int n, int64_t *restrict places) {
    double own[SHORT_LIST] ALIGNED = {0};
    int64_t rises = 0;
    memcpy(own, keys, n * sizeof *keys);
    for (int start = 0; start < n; start += 16) {
        int64_t ahead[16] ALIGNED = {0}, higher[16] ALIGNED = {0};
        for (int64_t j = 0; j < n; j++) {
#pragma omp simd
            for (int64_t i = 0; i < 16; i++) {
                int64_t is_higher = own[j] > own[start + i], is_earlier = j < start + i;
                ahead[i] += is_higher | ((own[j] == own[start + i]) & is_earlier);
                higher[i] += is_higher & ~is_earlier;
            }
        }
        for (int i = 0; i < MIN(16, n - start); i++) places[start + i] = ahead[i], rises += higher[i];
    }
    return rises;
}
