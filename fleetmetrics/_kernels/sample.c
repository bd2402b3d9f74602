/* Hashes a metric's first batches, for its mark. twin_sample.py says how, and why. */
#include "native.h"

enum { ENOUGH_BITS = 48, MOST_ROWS = 8192, MOST_COLUMNS = 16, FEWEST_LONE_VALUES = 8, MOST_TABLES = 8, STRIDE = 16 };

static inline uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15u;
    return bits ^ bits >> 29;
}

static inline uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    return bits;
}

static int is_new(Sample *sample, uint64_t key) {
    uint64_t place = mixed(key) >> 54, *word = &sample->seen[place / 64], bit = (uint64_t)1 << place % 64, was = *word;
    *word |= bit;
    return !(was & bit);
}

static void turn_over(Table *table) {
    table->data += (table->shape[0] - 1) * table->strides[0];
    table->strides[0] = -table->strides[0];
}

static void one_number_a_row(const Table *table, Py_ssize_t start, int n, double *values) {
    double each[STRIDE] ALIGNED;
    memset(values, 0, STRIDE * sizeof *values);
    for (int index = 0; index < table->shape[1] && index < MOST_COLUMNS; index++) {
        Column column = {table->data + index * table->strides[1], table->strides[0], table->type};
        loops->load_doubles(from_row(column, start), n, each);
        for (int i = 0; i < n; i++) values[i] += (index + 1) * (fabs(each[i]) < 1e300 ? each[i] : 0);
    }
}

static void take_row(Sample *sample, double values[][STRIDE], int count, int i) {
    for (int column = 0; column < count; column++) sample->hash = mixed(sample->hash + bits_of(values[column][i]) + 1);
    double value = values[0][i], step = value - sample->last;
    int is_foreseen = step == 0 || (count > 1 && values[1][i] == value) || (sample->last_step == 0 && value != rint(value)) ||
                      fabs(step - sample->last_step) <= 1e-5 * (fabs(value) + fabs(step));
    sample->rows++, sample->run = (sample->run << 5) + mixed(bits_of(value));
    sample->last = value, sample->last_step = step;
    if (is_foreseen || !is_new(sample, sample->run)) return;
    int is_round = fabs(value * 1000 - rint(value * 1000)) < 1e-3;
    sample->bits += !is_round && is_new(sample, ~bits_of(value)) ? 3 : 1;
    double surprises = (double)++sample->surprises, rows = (double)sample->rows;
    if (sample->bits + (rows > surprises ? surprises * log2(rows / surprises) : 0) >= ENOUGH_BITS) sample->mark = sample->hash | 1;
}

void add_to_sample(Sample *sample, PyObject *const *columns, Py_ssize_t given) {
    if (sample->is_done || given < 2) return;
    Held held;
    held.count = 0;
    Table tables[MOST_TABLES + 1] = {0}, *weight = columns[given - 1] == Py_None ? NULL : &tables[MOST_TABLES];
    int count = 0, fits = !weight || hold_table(&held, columns[given - 1], weight);
    for (; fits && count < given - 1 && count < MOST_TABLES; count++) {
        fits = hold_table(&held, columns[count], &tables[count]) && tables[count].shape[0] == tables[0].shape[0];
    }
    Py_ssize_t rows = fits && (!weight || !weight->ndim || weight->shape[0] == tables[0].shape[0]) ? tables[0].shape[0] : 0;
    if (count == 1 && rows && rows * tables[0].shape[1] < FEWEST_LONE_VALUES) sample->rows++, rows = 0;
    if (rows > MOST_ROWS) rows = MOST_ROWS;
    for (int column = 0; rows && column < count; column++) turn_over(&tables[column]);
    if (rows && weight) turn_over(weight);
    double values[MOST_TABLES + 1][STRIDE] ALIGNED;
    for (Py_ssize_t start = 0; start < rows && !sample->mark && sample->rows < MOST_ROWS; start += STRIDE) {
        int n = rows - start < STRIDE ? (int)(rows - start) : STRIDE;
        for (int column = 0; column < count; column++) one_number_a_row(&tables[column], start, n, values[column]);
        if (weight) one_number_a_row(weight, start, n, values[MOST_TABLES]);
        for (int i = 0; i < n && !sample->mark && sample->rows < MOST_ROWS; i++) {
            if (!weight || values[MOST_TABLES][i] != 0) take_row(sample, values, count, i);
        }
    }
    sample->is_done = sample->mark || sample->rows >= MOST_ROWS;
    release(&held);
}

/* sample_rows(sample, *columns, weight) -> None */
PyObject *sample_rows(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (nargs < 2) return PyErr_Format(PyExc_TypeError, "expected a sample, columns and a weight");
    Held held;
    held.count = 0;
    Py_ssize_t words = sizeof(Sample) / 8;
    Sample *sample = hold_flat(&held, args[0], U64, PyBUF_WRITABLE, &words);
    if (sample) add_to_sample(sample, args + 1, nargs - 1);
    return finish(&held, Py_NewRef(Py_None));
}
