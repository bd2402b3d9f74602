/* Runs a whole update in one call, from a program that _core/direct.py compiles and describes.

   It first reads and checks, and declines what it does not know, having changed nothing. No Python code runs
   between its last check and its last addition, so the update is all or nothing. */
#include "native.h"

enum { MOST_COLUMNS = 32, MOST_ITEMS = 256, MOST_FIELDS = 16 };
enum { TOOLS, NAMES, POSITIONS, READS, FOLDINGS, SLICINGS, ADDS, WINDOWS, SAMPLES };
enum { ACQUIRE, RELEASE, PENDING, RUNNING, NEXT_VERSION, NEW_CELLS, NEW_COUNTS, NEW_UPDATE, NEW_TALLIES };

#define ITEM PyTuple_GET_ITEM
#define LENGTH PyTuple_GET_SIZE
#define NUMBER(tuple, index) PyLong_AsSsize_t(ITEM(tuple, index))
#define EACH(item, index, tuple) \
    for (Py_ssize_t index = 0; index < LENGTH(tuple); index++) for (PyObject *item = ITEM(tuple, index); item; item = NULL)

/* Gives an attribute that its object keeps alive. */
#define ATTRIBUTE(object, text) attribute(object, NAME(text))
#define NAME(text) ({ static PyObject *name; name ? name : (name = PyUnicode_InternFromString(text)); })

static PyObject *attribute(PyObject *object, PyObject *name) {
    PyObject *value = object && name ? PyObject_GetAttr(object, name) : NULL;
    Py_XDECREF(value);
    return value;
}

static Py_ssize_t whole(PyObject *number) { return number && PyLong_Check(number) ? PyLong_AsSsize_t(number) : -1; }

/* Each row's fold, or its key's number. */
typedef struct {
    int64_t *of_rows, *sizes;
    double *label_sums;
    Py_ssize_t rows;
    Digests digests;
    int has_label;
} Places;

/* One histogram of a store with slots: its whole table, or else a new piece for its log. */
typedef struct {
    double *table;
    PyObject *piece, *log_bytes;
} Histogram;

typedef struct {
    int64_t *slots, *own_slots;
    Histogram by_label[2];
} Add;

typedef struct {
    PyObject *program, *tools, *columns[MOST_COLUMNS];
    Tally *tallies[MOST_ITEMS];
    Places folds[MOST_ITEMS], keys[MOST_ITEMS];
    Add adds[MOST_ITEMS];
    /* For each window: its new update, its bytes and its number of updates. */
    PyObject *windows[MOST_ITEMS][3];
} Run;

static int bind(Run *run, PyObject *args, PyObject *kwargs) {
    PyObject *names = ITEM(run->program, NAMES), *positions = ITEM(run->program, POSITIONS), *name, *value;
    Py_ssize_t count = PyDict_GET_SIZE(names), given = args == Py_None ? 0 : LENGTH(args), at = 0;
    if (given > LENGTH(positions)) return 0;
    memset(run->columns, 0, (count + 1) * sizeof *run->columns);
    for (Py_ssize_t i = 0; i < given; i++) run->columns[NUMBER(positions, i)] = ITEM(args, i);
    while (PyDict_Next(kwargs, &at, &name, &value)) {
        if (value == Py_None && args == Py_None) continue;
        Py_ssize_t index = whole(PyDict_GetItemWithError(names, name));
        if (index < 0 || run->columns[index]) return 0;
        run->columns[index] = value;
    }
    if (run->columns[count]) return 0;
    for (Py_ssize_t i = 0; i <= count; i++) run->columns[i] = run->columns[i] ? run->columns[i] : Py_None;
    return 1;
}

static Py_ssize_t columns_of(const Run *run, PyObject *read, PyObject **out) {
    EACH(index, i, ITEM(read, 2)) out[i] = run->columns[PyLong_AsSsize_t(index)];
    return LENGTH(ITEM(read, 2));
}

static int read_tallies(Run *run) {
    EACH(read, r, ITEM(run->program, READS)) {
        PyObject *args[MOST_FIELDS], *options = ITEM(read, 1);
        EACH(option, i, options) args[i] = option;
        PyObject *tally = PyObject_Vectorcall(ITEM(read, 0), args, LENGTH(options) + columns_of(run, read, args + LENGTH(options)), NULL);
        if (!tally || tally == Py_None) return Py_XDECREF(tally), 0;
        run->tallies[r] = (Tally *)tally;
        if (run->tallies[r]->sparse_cells) return 0;
    }
    return 1;
}

/* Copies a column of integers, one for each of `rows`, unless it can be read where it lies. */
static const int64_t *integers(Held *held, PyObject *given, Py_ssize_t rows, int64_t *room) {
    Table table;
    if (!hold_table(held, given, &table) || table.ndim != 1 || table.shape[0] != rows) return NULL;
    Column column = {table.data, table.strides[0], table.type};
    if (in_place(column, I64, 8)) return (const int64_t *)column.data;
#define LOAD(TYPE, type) \
    case TYPE: for (Py_ssize_t i = 0; i < rows; i++) { type key; memcpy(&key, column.data + i * column.stride, sizeof key); room[i] = key; } return room;
    switch (column.type) {
    LOAD(I8, int8_t) LOAD(I16, int16_t) LOAD(U16, uint16_t) LOAD(I32, int32_t) LOAD(U32, uint32_t) LOAD(I64, int64_t)
    default: return NULL;
    }
}

/* Padding has no key and no unit, which Python knows how to handle. */
static int make_places(const Tally *tally, Places *places, Py_ssize_t folds) {
    Py_ssize_t rows = places->rows = tally->rows;
    if (!rows || tally->sums[tally->count - 1].value != (double)rows) return 0;
    if (!(places->of_rows = malloc(16 * (rows + folds)))) return 0;
    places->sizes = memset(places->of_rows + 2 * rows, 0, 16 * folds);
    return 1;
}

static int find_folds(Run *run, PyObject *folding, Places *places, Held *held) {
    PyObject *unit = run->columns[NUMBER(folding, 1)], *label = run->columns[NUMBER(folding, 2)], *weight = run->columns[NUMBER(folding, 3)];
    Py_ssize_t folds;
    const int64_t *unnamed = own_array(ITEM(folding, 5), &folds), *numbers;
    if (!make_places(run->tallies[NUMBER(folding, 0)], places, folds)) return 0;
    int64_t *room = places->of_rows + places->rows, first = 0;
    if (unit == Py_None) {
        for (Py_ssize_t fold = 0; fold < folds; fold++) first += unnamed[fold];
        for (Py_ssize_t i = 0; i < places->rows; i++) room[i] = first + i;
        numbers = room, places->label_sums = (double *)places->sizes + folds;
    } else if (!(numbers = integers(held, unit, places->rows, room))) return 0;
    Column labels, weights;
    places->has_label = label != Py_None;
    if ((places->has_label && !hold_column(held, label, places->rows, 0, &labels)) ||
        (weight != Py_None && !hold_column(held, weight, places->rows, 1, &weights))) return 0;
    places->digests = fold_columns(numbers, places->has_label ? &labels : NULL, weight != Py_None ? &weights : NULL,
                                   places->rows, folds, places->of_rows, places->sizes, places->label_sums);
    return 1;
}

static int find_keys(Run *run, PyObject *slicing, Places *places, Held *held) {
    if (!make_places(run->tallies[NUMBER(slicing, 0)], places, 0)) return 0;
    const int64_t *keys = integers(held, run->columns[NUMBER(slicing, 1)], places->rows, places->of_rows + places->rows);
    Py_ssize_t words;
    void *cache = keys ? own_array(ATTRIBUTE(ATTRIBUTE(ITEM(slicing, 2), "keys"), "cache"), &words) : NULL;
    return cache && !recall(cache, words / 2, keys, places->rows, places->of_rows);
}

static int find_places(Run *run, int part, int (*find)(Run *, PyObject *, Places *, Held *), Places *places) {
    Held held;
    held.count = 0;
    EACH(each, i, ITEM(run->program, part)) {
        int is_found = find(run, each, &places[i], &held);
        release(&held);
        if (!is_found) return 0;
    }
    return 1;
}

static PyObject *new_array(PyObject *make, const void *values, Py_ssize_t count, size_t size) {
    PyObject *length = PyLong_FromSsize_t(count), *array = length ? PyObject_CallOneArg(make, length) : NULL;
    Py_XDECREF(length);
    if (array) memcpy(own_array(array, &count), values, count * size);
    return array;
}

static int prepare_histograms(Run *run, const Tally *tally, PyObject *accumulators, Add *add) {
    Py_ssize_t rows = tally->rows, length, front = 0, back = rows - 1, log_bytes[2];
    for (int label = 0; label < 2; label++) {
        PyObject *sparse = ITEM(accumulators, 1 - label);
        if ((add->by_label[label].table = own_array(ATTRIBUTE(sparse, "table"), &length))) continue;
        log_bytes[label] = whole(ATTRIBUTE(sparse, "loose_bytes"));
        if (log_bytes[label] >= whole(ATTRIBUTE(sparse, "room_in_log"))) return 0;
    }
    if (add->by_label[0].table && add->by_label[1].table) return 1;
    double *counts = malloc(12 * rows);
    if (!counts) return 0;
    uint32_t *at = (uint32_t *)(counts + rows);
    for (Py_ssize_t row = 0; row < rows; row++) { /* Both ends are written, and one moves on: labels would defeat a branch. */
        Py_ssize_t label = tally->cells[row] & 1;
        at[front] = at[back] = (uint32_t)(add->slots[row] * tally->buckets + (tally->cells[row] >> 1));
        if (tally->weights) counts[front] = counts[back] = tally->weights[row];
        front += label, back -= !label;
    }
    for (int label = 0; label < 2 && !PyErr_Occurred(); label++) {
        Py_ssize_t start = label ? 0 : front, count = label ? front : rows - front;
        if (add->by_label[label].table || !count) continue;
        add->by_label[label].piece = Py_BuildValue(
            "NN", new_array(ITEM(run->tools, NEW_CELLS), at + start, count, 4),
            tally->weights ? new_array(ITEM(run->tools, NEW_COUNTS), counts + start, count, 8) : Py_NewRef(Py_None));
        add->by_label[label].log_bytes = PyLong_FromSsize_t(log_bytes[label] + PIECE_BYTES + count * (tally->weights ? 12 : 4));
    }
    free(counts);
    return !PyErr_Occurred();
}

static int prepare_add(Run *run, PyObject *given, Add *add) {
    const Tally *tally = run->tallies[NUMBER(given, 0)];
    Py_ssize_t folding = NUMBER(given, 1), slicing = NUMBER(given, 2), length;
    if (folding < 0 && slicing < 0) {
        if (LENGTH(ITEM(given, 3)) < fields_of(tally)) return 0;
        for (int field = 0; field < fields_of(tally); field++) {
            if (!own_array(ITEM(ITEM(given, 3), field), &length) || length != length_of_field(tally, field)) return 0;
        }
        return 1;
    }
    const Places *folds = folding < 0 ? NULL : &run->folds[folding], *keys = slicing < 0 ? NULL : &run->keys[slicing];
    if ((folds && folds->rows != tally->rows) || (keys && keys->rows != tally->rows)) return 0;
    if (tally->sums[tally->count - 1].value != (double)tally->rows) return 0;
    add->slots = (keys ? keys : folds)->of_rows;
    if (folds && keys) {
        Py_ssize_t width = NUMBER(given, 4);
        if (!(add->slots = add->own_slots = malloc(8 * tally->rows))) return 0;
        for (Py_ssize_t row = 0; row < tally->rows; row++) add->slots[row] = keys->of_rows[row] * width + folds->of_rows[row];
    }
    return prepare_histograms(run, tally, ITEM(given, 3), add);
}

static PyObject *new_tuple(PyObject *kind, PyObject *first, PyObject *second) {
    PyObject *args = Py_BuildValue("((NN))", first, second);
    PyObject *made = args ? PyTuple_Type.tp_new((PyTypeObject *)kind, args, NULL) : NULL;
    Py_XDECREF(args);
    return made;
}

static int prepare_window(Run *run, PyObject *given, PyObject *prepared[3]) {
    PyObject *window = ITEM(given, 0), *reads = ITEM(given, 2), *updates = ATTRIBUTE(window, "updates");
    Py_ssize_t size = NUMBER(given, 3), appended = whole(ATTRIBUTE(window, "appended")), nbytes = UPDATE_BYTES;
    if (!updates || appended % size == 0) return 0; /* Python then starts the sample anew. */
    EACH(read, i, reads) nbytes += run->tallies[PyLong_AsSsize_t(read)]->nbytes;
    Py_ssize_t held = whole(ATTRIBUTE(window, "held_bytes")) + nbytes;
    if (PySequence_Size(updates) == size) {
        PyObject *oldest = PySequence_GetItem(updates, 0);
        if (!oldest) return 0;
        held -= NUMBER(oldest, 1), Py_DECREF(oldest);
    }
    if (nbytes > NUMBER(given, 4) || held > NUMBER(given, 5)) return 0;
    PyObject *tallies = PyTuple_New(LENGTH(reads));
    if (!tallies) return 0;
    EACH(read, i, reads) PyTuple_SET_ITEM(tallies, i, Py_NewRef((PyObject *)run->tallies[PyLong_AsSsize_t(read)]));
    PyObject *rows = new_tuple(ITEM(run->tools, NEW_TALLIES), Py_NewRef(ITEM(given, 1)), tallies);
    prepared[0] = new_tuple(ITEM(run->tools, NEW_UPDATE), rows, PyLong_FromSsize_t(nbytes));
    prepared[1] = PyLong_FromSsize_t(held), prepared[2] = PyLong_FromSsize_t(appended + 1);
    return prepared[0] && prepared[1] && prepared[2];
}

static void renew_version(const Run *run, PyObject *owner) {
    PyObject *version = ATTRIBUTE(owner, "version"), *number = PyObject_CallNoArgs(ITEM(run->tools, NEXT_VERSION));
    if (version && number) PyList_SetItem(version, 0, number);
}

/* The tables are larger than the cache, so a block's cells are all asked for before any is added to. */
static void add_to_tables(const Tally *tally, const Add *add) {
    double *const tables[2] = {add->by_label[0].table, add->by_label[1].table}, *places[BLOCK], unused = 0;
    for (Py_ssize_t start = 0; start < tally->rows; start += BLOCK) {
        int n = block_length(tally->rows, start);
        for (int i = 0; i < n; i++) {
            uint32_t cell = tally->cells[start + i];
            places[i] = tables[cell & 1] ? tables[cell & 1] + add->slots[start + i] * tally->buckets + (cell >> 1) : &unused;
            __builtin_prefetch(places[i], 1);
        }
        if (tally->weights) for (int i = 0; i < n; i++) *places[i] += tally->weights[start + i];
        else for (int i = 0; i < n; i++) *places[i] += 1;
    }
}

static void commit_add(const Run *run, PyObject *given, const Add *add) {
    const Tally *tally = run->tallies[NUMBER(given, 0)];
    PyObject *held = ITEM(given, 3);
    void *fields[MOST_FIELDS];
    Py_ssize_t length;
    for (int field = add->slots ? 2 : 0; field < fields_of(tally); field++) {
        fields[field] = own_array(add->slots ? ATTRIBUTE(ITEM(held, field), "array") : ITEM(held, field), &length);
    }
    if (!add->slots) return add_tally(tally, fields);
    add_sums_to_slots(tally, (SlotPairs){add->slots, NULL, tally->rows, length}, fields + 2);
    if (add->by_label[0].table || add->by_label[1].table) add_to_tables(tally, add);
    for (int label = 0; label < 2; label++) {
        PyObject *sparse = ITEM(held, 1 - label);
        if (add->by_label[label].piece) {
            PyList_Append(ATTRIBUTE(sparse, "loose"), add->by_label[label].piece);
            PyObject_SetAttr(sparse, NAME("loose_bytes"), add->by_label[label].log_bytes);
        }
        renew_version(run, sparse);
    }
}

static void commit_folding(PyObject *folding, const Places *places) {
    Py_ssize_t folds, count;
    int64_t *rows = own_array(ITEM(folding, 4), &folds), *unnamed = own_array(ITEM(folding, 5), &folds);
    double *labels = own_array(ITEM(folding, 6), &folds);
    int64_t *digests = own_array(ITEM(folding, 7), &count);
    for (Py_ssize_t fold = 0; fold < folds; fold++) {
        rows[fold] += places->sizes[fold];
        if (places->label_sums) unnamed[fold] += places->sizes[fold], labels[fold] += places->label_sums[fold];
    }
    digests[0] += places->rows, digests[1] += places->has_label ? places->rows : 0;
    digests[2] += places->digests.units, digests[3] += places->digests.labels, digests[4] += places->digests.weights;
}

static void commit(Run *run) {
    EACH(add, i, ITEM(run->program, ADDS)) commit_add(run, add, &run->adds[i]);
    EACH(folding, i, ITEM(run->program, FOLDINGS)) commit_folding(folding, &run->folds[i]);
    EACH(slicing, i, ITEM(run->program, SLICINGS)) renew_version(run, ITEM(slicing, 2));
    EACH(given, i, ITEM(run->program, WINDOWS)) {
        PyObject *window = ITEM(given, 0);
        Py_XDECREF(PyObject_CallMethodOneArg(ATTRIBUTE(window, "updates"), NAME("append"), run->windows[i][0]));
        PyObject_SetAttr(window, NAME("held_bytes"), run->windows[i][1]);
        PyObject_SetAttr(window, NAME("appended"), run->windows[i][2]);
        renew_version(run, window);
    }
    EACH(given, i, ITEM(run->program, SAMPLES)) {
        Py_ssize_t words;
        Sample *sample = own_array(ITEM(given, 0), &words);
        PyObject *columns[MOST_FIELDS];
        if (!sample->is_done) add_to_sample(sample, columns, columns_of(run, ITEM(ITEM(run->program, READS), NUMBER(given, 1)), columns));
    }
}

static int is_free(const Run *run) {
    return !PyDict_GET_SIZE(ITEM(run->tools, PENDING)) && !PyList_GET_SIZE(ITEM(run->tools, RUNNING));
}

static int prepare(Run *run) {
    if (!is_free(run) || !find_places(run, FOLDINGS, find_folds, run->folds) || !find_places(run, SLICINGS, find_keys, run->keys)) return 0;
    EACH(add, i, ITEM(run->program, ADDS)) if (!prepare_add(run, add, &run->adds[i])) return 0;
    EACH(window, i, ITEM(run->program, WINDOWS)) if (!prepare_window(run, window, run->windows[i])) return 0;
    return !PyErr_Occurred();
}

static int add_under_lock(Run *run) {
    PyObject *acquired = PyObject_CallNoArgs(ITEM(run->tools, ACQUIRE)), *kind, *error, *trace;
    if (!acquired) return 0;
    Py_DECREF(acquired);
    int collected = PyGC_Disable(), is_added = prepare(run); /* A collection could run any Python code. */
    if (is_added) commit(run);
    if (collected) PyGC_Enable();
    PyErr_Fetch(&kind, &error, &trace);
    Py_XDECREF(PyObject_CallNoArgs(ITEM(run->tools, RELEASE)));
    if (kind) PyErr_Restore(kind, error, trace);
    return is_added;
}

#define CLEAR(array, part) memset(run.array, 0, LENGTH(ITEM(run.program, part)) * sizeof *run.array)

/* add_directly(program, args, kwargs) -> whether the batch was added. With args None, a column of None is not given. */
PyObject *add_directly(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (!takes(nargs, 3)) return NULL;
    Run run;
    run.program = args[0], run.tools = ITEM(args[0], TOOLS);
    CLEAR(tallies, READS), CLEAR(folds, FOLDINGS), CLEAR(keys, SLICINGS), CLEAR(adds, ADDS), CLEAR(windows, WINDOWS);
    int is_added = is_free(&run) && bind(&run, args[1], args[2]) && read_tallies(&run) && add_under_lock(&run);
    EACH(read, i, ITEM(run.program, READS)) Py_XDECREF(run.tallies[i]);
    EACH(folding, i, ITEM(run.program, FOLDINGS)) free(run.folds[i].of_rows);
    EACH(slicing, i, ITEM(run.program, SLICINGS)) free(run.keys[i].of_rows);
    EACH(window, i, ITEM(run.program, WINDOWS)) for (int k = 0; k < 3; k++) Py_XDECREF(run.windows[i][k]);
    EACH(add, i, ITEM(run.program, ADDS)) {
        free(run.adds[i].own_slots);
        for (int label = 0; label < 2; label++) Py_XDECREF(run.adds[i].by_label[label].piece), Py_XDECREF(run.adds[i].by_label[label].log_bytes);
    }
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_added);
}
