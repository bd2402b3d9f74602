#include "native.h"

const Loops *loops;

static PyObject *instruction_sets(PyObject *module, PyObject *unused) {
    const Loops *supported[3];
    int count = supported_loops(supported);
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(supported[i]->name);
        if (name) PyTuple_SET_ITEM(names, i, name);
        else Py_CLEAR(names);
    }
    return names;
}

static PyObject *use(PyObject *module, PyObject *name) {
    const Loops *supported[3];
    const char *wanted = PyUnicode_AsUTF8(name);
    if (!wanted) return NULL;
    for (int i = supported_loops(supported); i--;) {
        if (strcmp(supported[i]->name, wanted) == 0) {
            loops = supported[i];
            Py_RETURN_NONE;
        }
    }
    return PyErr_Format(PyExc_ValueError, "this processor cannot run %R", name);
}

#define FASTCALL(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    FASTCALL(tally_buckets),
    FASTCALL(tally_bucket_rows),
    FASTCALL(score_terms),
    FASTCALL(tally_top_k),
    FASTCALL(tally_quantiles),
    FASTCALL(reduce_scores),
    FASTCALL(rank_lists),
    FASTCALL(scatter_add),
    FASTCALL(scatter_crossed),
    FASTCALL(pack_cells),
    FASTCALL(merge_cells),
    FASTCALL(number_values),
    FASTCALL(number_objects),
    FASTCALL(fold_rows),
    FASTCALL(recall_keys),
    FASTCALL(remember_keys),
    FASTCALL(copy_counts),
    FASTCALL(sweep_pairs),
    FASTCALL(sweep_slots),
    FASTCALL(bucket_error),
    FASTCALL(sort_in_place),
    FASTCALL(locate),
    FASTCALL(tally_decisions),
    FASTCALL(tally_differences),
    FASTCALL(tally_values),
    FASTCALL(place_by_code),
    FASTCALL(group_aucs),
    FASTCALL(sample_rows),
    FASTCALL(add_directly),
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"use", use, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "native", .m_size = -1,
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit_native(void) {
    const Loops *supported[3];
    supported_loops(supported);
    loops = supported[0];
    if (PyType_Ready(&TallyType) < 0) return NULL;
    return PyModule_Create(&definition);
}
