/* Views a PyTorch tensor through DLPack's C interface. For a small batch, numpy() costs more than the update. */
#include "native.h"

/* The layouts of DLPack 1.x. */
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

typedef struct {
    uint32_t major, minor;
    void *earlier, *unused[3];
    int (*view)(PyObject *, Tensor *);
} Exchange;

enum { ON_CPU = 1, INT = 0, UINT = 1, FLOAT = 2, BOOL = 6 };

static PyObject *tensor_type, *is_neg;
static const Exchange *exchange;

/* Only torch.Tensor itself: a subclass may keep its values anywhere. */
static void look_for_torch(void) {
    PyObject *torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!torch || !(tensor_type = PyObject_GetAttrString(torch, "Tensor"))) return;
    if (!(is_neg = PyObject_GetAttrString(tensor_type, "is_neg"))) return;
    PyObject *capsule = PyObject_GetAttrString(tensor_type, "__dlpack_c_exchange_api__");
    const Exchange *found = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    if (found && found->major == 1 && found->view) exchange = found;
    Py_XDECREF(capsule);
}

static Type tensor_type_of(const Tensor *tensor) {
    int wide = tensor->bits == 64 ? 3 : tensor->bits == 32 ? 2 : tensor->bits == 16 ? 1 : tensor->bits == 8 ? 0 : -1;
    if (tensor->lanes != 1 || wide < 0) return UNSUPPORTED;
    if (tensor->code == FLOAT) return wide == 2 ? F32 : wide == 3 ? F64 : UNSUPPORTED;
    if (tensor->code == INT) return I8 + 2 * wide;
    return tensor->code == UINT || tensor->code == BOOL ? U8 + 2 * wide : UNSUPPORTED;
}

int view_tensor(PyObject *object, Table *table) {
    if (!tensor_type && strcmp(Py_TYPE(object)->tp_name, "Tensor") == 0) look_for_torch();
    if (!exchange || (PyObject *)Py_TYPE(object) != tensor_type) return 0;
    PyObject *negated = PyObject_CallOneArg(is_neg, object); /* A lazy sign, which DLPack does not carry. */
    Py_XDECREF(negated);
    Tensor tensor;
    if (negated != Py_False || exchange->view(object, &tensor) != 0) return 0;
    if (tensor.device_type != ON_CPU || !tensor.data || tensor.ndim > 2 || (tensor.ndim && !tensor.strides)) return 0;
    *table = (Table){tensor.data + tensor.byte_offset, tensor_type_of(&tensor), tensor.ndim, {1, 1}, {0, 0}};
    for (int axis = 0; axis < tensor.ndim; axis++) {
        table->shape[axis] = tensor.shape[axis];
        table->strides[axis] = tensor.strides[axis] * (tensor.bits / 8);
    }
    return 1;
}
