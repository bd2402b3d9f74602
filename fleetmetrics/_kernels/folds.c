/* Which fold a unit falls in. docs/stat-files.md defines it, and it can never change. */
#include "native.h"

/* fold_numbers(numbers, out, counts) -> None. There are as many folds as counts, which it adds to. */
PyObject *fold_numbers(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    Held held;
    held.count = 0;
    Py_ssize_t n = -1, folds = -1;
    const int64_t *numbers = hold_flat(&held, args[0], I64, 0, &n);
    int64_t *out = hold_flat(&held, args[1], I64, PyBUF_WRITABLE, &n);
    int64_t *counts = hold_flat(&held, args[2], I64, PyBUF_WRITABLE, &folds);
    if (!PyErr_Occurred() && ((n && (!numbers || !out)) || folds < 1)) PyErr_SetString(PyExc_TypeError, "expected three arrays");
    if (PyErr_Occurred()) return finish(&held, NULL);
    for (Py_ssize_t i = 0; i < n; i++) {
        uint64_t x = (uint64_t)numbers[i] + 0x9E3779B97F4A7C15u;
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
        x = (x ^ x >> 27) * 0x94D049BB133111EBu;
        counts[out[i] = (int64_t)(((x ^ x >> 31) >> 32) * (uint64_t)folds >> 32)]++;
    }
    return finish(&held, Py_NewRef(Py_None));
}
