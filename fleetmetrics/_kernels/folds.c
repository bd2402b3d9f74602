/* Which fold a unit falls in, and the digests of its rows. docs/stat-files.md defines both, and they can never change. */
#include "native.h"
#include <float.h>

#define INLINE static inline __attribute__((always_inline))

/* Sums a hash of each row's unit and value, but for rows that have the usual value. */
INLINE uint32_t digest(const uint32_t *units, const double *values, int n, float usual) {
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) {
        float value = (float)values[i];
        uint32_t x;
        memcpy(&x, &value, 4);
        x = units[i] + (value == value ? x : 0x7FC00000u);
        x = (x ^ x >> 16) * 0x85EBCA6Bu;
        x = (x ^ x >> 13) * 0xC2B2AE35u;
        sum += (x ^ x >> 16) & -(uint32_t)(value != usual);
    }
    return sum;
}

/* The labels and the weights may be NULL. */
INLINE void hash_block(const int64_t *numbers, const double *labels, const double *weights, int n, uint32_t folds,
                       int64_t *restrict out, Digests *digests) {
    uint32_t units[BLOCK] ALIGNED, sum = 0;
    for (int i = 0; i < n; i++) {
        uint64_t x = (uint64_t)numbers[i] + 0x9E3779B97F4A7C15u;
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
        x = (x ^ x >> 27) * 0x94D049BB133111EBu;
        x ^= x >> 31;
        sum += units[i] = (uint32_t)x;
        out[i] = (int64_t)((x >> 32) * folds >> 32);
    }
    digests->units += sum;
    if (labels) digests->labels += digest(units, labels, n, 0);
    if (weights) digests->weights += digest(units, weights, n, 1);
}

#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2")))
#define HAS_WIDE __builtin_cpu_supports("avx2")
#else
#define WIDE
#define HAS_WIDE 0
#endif

WIDE static void hash_block_wide(const int64_t *numbers, const double *labels, const double *weights, int n, uint32_t folds,
                                 int64_t *restrict out, Digests *digests) {
    hash_block(numbers, labels, weights, n, folds, out, digests);
}

Digests fold_columns(const int64_t *numbers, const Column *label, const Column *weight, Py_ssize_t n, Py_ssize_t folds,
                     int64_t *out, int64_t *sizes, double *sums) {
    Digests digests = {0, 0, 0};
    double room[2][BLOCK] ALIGNED;
    for (Py_ssize_t start = 0; start < n; start += BLOCK) {
        int length = block_length(n, start);
        const double *labels = label ? doubles(from_row(*label, start), length, room[0]) : NULL;
        const double *weights = weight ? doubles(from_row(*weight, start), length, room[1]) : NULL;
        if (HAS_WIDE) hash_block_wide(numbers + start, labels, weights, length, (uint32_t)folds, out + start, &digests);
        else hash_block(numbers + start, labels, weights, length, (uint32_t)folds, out + start, &digests);
        for (int i = 0; i < length; i++) sizes[out[start + i]]++;
        for (int i = 0; sums && labels && i < length; i++) {
            float value = (float)labels[i];
            sums[out[start + i]] += fabsf(value) <= FLT_MAX ? value : value == value ? copysignf(FLT_MAX, value) : 0;
        }
    }
    return digests;
}

/* fold_rows(numbers, label, weight, out, sizes, label_sums) -> the digests of the units, the labels and the weights.
   There are as many folds as sizes. It adds to those and to label_sums. The label, weight and sums may be None. */
PyObject *fold_rows(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 6)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t n = -1, folds = -1;
    const int64_t *numbers = hold_flat(&held, args[0], I64, 0, &n);
    int64_t *out = hold_flat(&held, args[3], I64, PyBUF_WRITABLE, &n);
    int64_t *sizes = hold_flat(&held, args[4], I64, PyBUF_WRITABLE, &folds);
    double *sums = hold_flat(&held, args[5], F64, PyBUF_WRITABLE, &folds);
    if (PyErr_Occurred()) return finish(&held, NULL);
    Column label, weight;
    int has_label = args[1] != Py_None, has_weight = args[2] != Py_None;
    if ((n && (!numbers || !out)) || !sizes || folds < 1 || (has_label && !hold_column(&held, args[1], n, 0, &label)) ||
        (has_weight && !hold_column(&held, args[2], n, 0, &weight))) {
        PyErr_SetString(PyExc_TypeError, "expected columns of numbers, all of one length");
        return finish(&held, NULL);
    }
    Digests digests = fold_columns(numbers, has_label ? &label : NULL, has_weight ? &weight : NULL, n, folds, out, sizes, sums);
    return finish(&held, Py_BuildValue("III", digests.units, digests.labels, digests.weights));
}
