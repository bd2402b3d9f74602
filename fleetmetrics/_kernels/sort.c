/* A stable radix sort and a search of its result, for the metrics that keep rows. */
#include "native.h"

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

/* A pass writes to more places at once than the processor's own prefetcher can follow. */
static inline void prepare_next_line(const void *written) {
    __builtin_prefetch((const void *)((uintptr_t)written + 64), 1, 2);
}

/* Sorts by the bits, once they are mapped to unsigned keys of the same order. Gives 0 if memory is short. */
#define RADIX_SORT(name, Key, WIDTH)                                                                       \
    static int name(Key *values, int64_t *carried, size_t n, Type type) {                                  \
        enum { PASSES = (WIDTH + DIGIT_BITS - 1) / DIGIT_BITS };                                           \
        const Key sign = (Key)(type != U32) << (WIDTH - 1), magnitude = type <= F64 ? sign - 1 : 0;        \
        size_t(*next)[DIGITS] = calloc(PASSES, sizeof *next);                                              \
        Key *spare = malloc(n * sizeof(Key)), *from = values, *to = spare;                                 \
        int64_t *spare_carried = carried ? malloc(n * 8) : NULL, *carry_from = carried, *carry_to = spare_carried; \
        int has_room = next && spare && (!carried || spare_carried);                                       \
        for (size_t i = 0; has_room && i < n; i++) {                                                       \
            Key key = values[i] ^= sign | (magnitude & -(values[i] >> (WIDTH - 1)));                       \
            for (int pass = 0; pass < PASSES; pass++) next[pass][key >> pass * DIGIT_BITS & (DIGITS - 1)]++; \
        }                                                                                                  \
        for (int pass = 0; has_room && pass < PASSES; pass++) {                                            \
            int shift = pass * DIGIT_BITS;                                                                 \
            size_t *place = next[pass], start = 0;                                                         \
            if (place[from[0] >> shift & (DIGITS - 1)] == n) continue;                                     \
            for (int digit = 0; digit < DIGITS; digit++) {                                                 \
                start += place[digit];                                                                     \
                place[digit] = start - place[digit];                                                       \
            }                                                                                              \
            for (size_t i = 0; i < n; i++) {                                                               \
                size_t at = place[from[i] >> shift & (DIGITS - 1)]++;                                      \
                to[at] = from[i], prepare_next_line(to + at);                                              \
                if (carried) carry_to[at] = carry_from[i], prepare_next_line(carry_to + at);               \
            }                                                                                              \
            Key *filled = to;                                                                              \
            int64_t *carry_filled = carry_to;                                                              \
            to = from, from = filled, carry_to = carry_from, carry_from = carry_filled;                    \
        }                                                                                                  \
        for (size_t i = 0; has_room && (sign || from != values) && i < n; i++)                             \
            values[i] = from[i] ^ (sign | (magnitude & -(~from[i] >> (WIDTH - 1))));                       \
        if (carry_from != carried) memcpy(carried, carry_from, n * 8);                                     \
        free(next), free(spare), free(spare_carried);                                                      \
        return has_room;                                                                                   \
    }
RADIX_SORT(sort32, uint32_t, 32)
RADIX_SORT(sort64, uint64_t, 64)

int sort_doubles(double *values, double *carried, Py_ssize_t n) {
    return sort64((uint64_t *)values, (int64_t *)carried, (size_t)n, F64);
}

/* sort_in_place(values, carried) -> None */
PyObject *sort_in_place(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 2)) return NULL;
    Held held;
    held.count = 0;
    int flags = PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT;
    Py_buffer *values = hold(&held, args[0], flags);
    Py_buffer *carried = values && args[1] != Py_None ? hold(&held, args[1], flags) : NULL;
    if (!PyErr_Occurred()) {
        Type type = type_of(values);
        size_t n = (size_t)(values->len / values->itemsize);
        if ((type > F64 && type != I64 && type != U32) || (carried && (size_t)carried->len != 8 * n)) {
            PyErr_SetString(PyExc_TypeError, "expected floats, int64 or uint32, and 8 bytes to carry for each");
        } else if (n) {
            int sorted;
            Py_BEGIN_ALLOW_THREADS
            sorted = values->itemsize == 4 ? sort32(values->buf, carried ? carried->buf : NULL, n, type)
                                           : sort64(values->buf, carried ? carried->buf : NULL, n, type);
            Py_END_ALLOW_THREADS
            if (!sorted) PyErr_NoMemory();
        }
    }
    release(&held);
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

#define WALK(T)                                                    \
    {                                                              \
        const T *all = views[0]->buf, *keys = views[1]->buf;       \
        for (Py_ssize_t i = 0, below = 0, up_to = 0; i < n; i++) { \
            while (below < size && all[below] < keys[i]) below++;  \
            if (up_to < below) up_to = below;                      \
            while (up_to < size && all[up_to] <= keys[i]) up_to++; \
            places[i] = below, places[n + i] = up_to;              \
        }                                                          \
    }

/* locate(values, keys, places) -> None */
PyObject *locate(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    Held held;
    held.count = 0;
    Py_buffer *views[3];
    for (int i = 0; i < 3 && !PyErr_Occurred(); i++)
        views[i] = hold(&held, args[i], PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (i == 2 ? PyBUF_WRITABLE : 0));
    if (!PyErr_Occurred()) {
        Type type = type_of(views[0]);
        Py_ssize_t size = views[0]->len / views[0]->itemsize, n = views[1]->len / views[1]->itemsize;
        int64_t *places = views[2]->buf;
        if (type > F64 || type_of(views[1]) != type || type_of(views[2]) != I64 || views[2]->len != 16 * n)
            PyErr_SetString(PyExc_TypeError, "expected floats of one type, and two int64 for each key");
        else if (type == F32) WALK(float)
        else WALK(double)
    }
    release(&held);
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}
