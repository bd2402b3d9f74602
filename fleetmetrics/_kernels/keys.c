/* Numbers the distinct keys of a batch, and caches the slots of integer keys. Both tables probe linearly. */
#include "native.h"

static inline uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15u;
    return bits ^ bits >> 32;
}

static inline uint64_t hash_bytes(const char *bytes, size_t width) {
    uint64_t hash = 0, word;
    for (; width >= 8; bytes += 8, width -= 8) memcpy(&word, bytes, 8), hash = ((hash << 23 | hash >> 41) ^ word) * 0xD6E8FEB86659FD93u;
    for (word = 0; width; width--) word = word << 8 | (uint8_t)*bytes++;
    return mixed(hash ^ word);
}

typedef struct {
    uint64_t hash;
    int64_t code_after; /* The code plus 1, so that 0 is a free place. */
} Place;

static Place *doubled(Place *table, size_t mask) {
    Place *larger = calloc(2 * mask + 2, sizeof *larger);
    for (size_t i = 0; larger && i <= mask; i++) {
        if (!table[i].code_after) continue;
        size_t at = table[i].hash & (2 * mask + 1);
        while (larger[at].code_after) at = (at + 1) & (2 * mask + 1);
        larger[at] = table[i];
    }
    free(table);
    return larger;
}

/* Gives the number of distinct values, or -1 if memory is short. The hash of 8 bytes is one to one. */
static inline int64_t number(const char *values, size_t width, Py_ssize_t n, int64_t *codes, int64_t *first_rows) {
    size_t mask = n < 1024 ? 255 : 2047;
    int64_t distinct = 0;
    Place *table = calloc(mask + 1, sizeof *table);
    for (Py_ssize_t i = 0; table && i < n; i++) {
        const char *value = values + i * width;
        if (width == 8 && i + 16 < n) __builtin_prefetch(table + (hash_bytes(value + 16 * 8, 8) & mask));
        uint64_t hash = hash_bytes(value, width);
        Place *place = table + (hash & mask);
        while (place->code_after &&
               (place->hash != hash ||
                (width != 8 && memcmp(value, values + first_rows[place->code_after - 1] * width, width))))
            place = table + ((size_t)(place - table + 1) & mask);
        if (!place->code_after) first_rows[distinct++] = i, *place = (Place){hash, distinct};
        codes[i] = place->code_after - 1;
        if (4 * (size_t)distinct > mask) table = doubled(table, mask), mask = 2 * mask + 1;
    }
    if (!table) return -1;
    free(table);
    return distinct;
}

/* number_values(values, codes, first_rows) -> int */
PyObject *number_values(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    Held held;
    held.count = 0;
    Py_buffer *values = hold(&held, args[0], PyBUF_C_CONTIGUOUS);
    Py_ssize_t n = values && values->ndim == 1 ? values->shape[0] : 0;
    int64_t *codes = hold_flat(&held, args[1], I64, PyBUF_WRITABLE, &n);
    int64_t *first_rows = hold_flat(&held, args[2], I64, PyBUF_WRITABLE, &n);
    if (PyErr_Occurred()) return finish(&held, NULL);
    int64_t distinct = values->itemsize == 8 ? number(values->buf, 8, n, codes, first_rows)
                                             : number(values->buf, (size_t)values->itemsize, n, codes, first_rows);
    return finish(&held, distinct < 0 ? PyErr_NoMemory() : PyLong_FromLongLong(distinct));
}

/* number_objects(items, codes) -> list */
PyObject *number_objects(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 2)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t n = -1;
    int64_t *codes = hold_flat(&held, args[1], I64, PyBUF_WRITABLE, &n);
    PyObject *numbers = codes ? PyDict_New() : NULL;
    int good = numbers != NULL;
    for (Py_ssize_t i = 0; good && i < n; i++) {
        PyObject *item = Py_XNewRef(PyList_GetItem(args[0], i));
        PyObject *code = item ? PyDict_GetItemWithError(numbers, item) : NULL;
        if (code) {
            codes[i] = PyLong_AsLong(code);
        } else {
            code = PyErr_Occurred() ? NULL : PyLong_FromSsize_t(codes[i] = PyDict_GET_SIZE(numbers));
            good = code && PyDict_SetItem(numbers, item, code) == 0;
            Py_XDECREF(code);
        }
        Py_XDECREF(item);
    }
    PyObject *distinct = good ? PyDict_Keys(numbers) : NULL;
    Py_XDECREF(numbers);
    return finish(&held, distinct);
}

/* A cache is a power of two of (key, slot) pairs. A slot of -1 is a free place. */
typedef struct {
    int64_t key, slot;
} Entry;

#define MOST_PROBES 32

static inline Entry *entry_of(Entry *cache, size_t mask, int64_t key) {
    size_t at = mixed((uint64_t)key);
    for (int probe = 0; probe < MOST_PROBES; probe++, at++) {
        if (cache[at & mask].key == key || cache[at & mask].slot < 0) return cache + (at & mask);
    }
    return NULL;
}

Py_ssize_t recall(void *cache, Py_ssize_t entries, const int64_t *keys, Py_ssize_t count, int64_t *slots) {
    Py_ssize_t missing = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        Entry *entry = entry_of(cache, (size_t)entries - 1, keys[i]);
        missing += (slots[i] = entry ? entry->slot : -1) < 0;
    }
    return missing;
}

static PyObject *use_cache(PyObject *const *args, Py_ssize_t nargs, int remembers) {
    if (!takes(nargs, 3)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t numbers = -1, n = -1;
    Entry *cache = hold_flat(&held, args[0], I64, PyBUF_WRITABLE, &numbers);
    const int64_t *keys = hold_flat(&held, args[1], I64, 0, &n);
    int64_t *slots = hold_flat(&held, args[2], I64, PyBUF_WRITABLE, &n);
    if (PyErr_Occurred()) return finish(&held, NULL);
    if (!remembers) return finish(&held, PyLong_FromSsize_t(recall(cache, numbers / 2, keys, n, slots)));
    for (Py_ssize_t i = 0; i < n; i++) {
        Entry *entry = entry_of(cache, (size_t)numbers / 2 - 1, keys[i]);
        if (entry) *entry = (Entry){keys[i], slots[i]};
    }
    return finish(&held, Py_NewRef(Py_None));
}

/* recall_keys(cache, keys, slots) -> int */
PyObject *recall_keys(PyObject *module, PyObject *const *args, Py_ssize_t nargs) { return use_cache(args, nargs, 0); }

/* remember_keys(cache, keys, slots) -> None */
PyObject *remember_keys(PyObject *module, PyObject *const *args, Py_ssize_t nargs) { return use_cache(args, nargs, 1); }
