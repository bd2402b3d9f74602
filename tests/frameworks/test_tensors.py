"""Real tensors and columns, in every update and every fleet function."""

import sys

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._inputs.arrays import to_numbers

from ..cases import assert_same, every_case, probabilities
from ..launching import run_alone

pytestmark = pytest.mark.frameworks


def from_torch(array, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.as_tensor(np.stack([array, array], -1))
    if array.dtype.kind == "f":
        tensor = tensor.to(getattr(torch, dtype)).requires_grad_() * 1
    return tensor[..., 0]


def from_paddle(array, dtype):
    paddle = pytest.importorskip("paddle")
    tensor = paddle.to_tensor(np.stack([array, array], -1))
    if array.dtype.kind == "f":
        tensor = tensor.astype(dtype)
        tensor.stop_gradient = False
    return tensor[..., 0]


def from_jax(array, dtype):
    jnp = pytest.importorskip("jax.numpy")
    return jnp.asarray(array, getattr(jnp, dtype) if array.dtype.kind == "f" else None)


def from_pandas(array, dtype):
    pandas = pytest.importorskip("pandas")
    if array.ndim == 2:
        return pandas.DataFrame(array)
    column = pandas.Series(array, index=np.arange(len(array))[::-1])
    return {"float32": column, "float16": column.convert_dtypes(), "bfloat16": column.astype("category")}[
        dtype
    ]


every_framework = pytest.mark.parametrize("convert", [from_torch, from_paddle, from_jax, from_pandas])
every_dtype = pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])


@every_dtype
@every_framework
@every_case
def test_every_update(case, convert, dtype):
    if not case.built_in:
        pytest.skip("a user's update reads its own arguments")
    # Every dtype holds these values exactly.
    rows = {n: np.round(v * 8) / 8 if v.dtype.kind == "f" else v for n, v in case.rows(0, 5000).items()}
    if case.draw is probabilities:
        rows["pred"][:, -1] = 1 - rows["pred"][:, :-1].sum(axis=1)
    given = {
        n: v if v.dtype.kind == "U" and convert is not from_pandas else convert(v, dtype)
        for n, v in rows.items()
    }
    assert_same(case.make()(**given), case.make()(**rows))


@every_dtype
@every_framework
def test_every_function(convert, dtype):
    values, other = convert(np.array([1.5, 3.0]), dtype), convert(np.array([2, 1]), dtype)
    for call in (fleet.sum, fleet.max, fleet.min, fleet.util.all_reduce):
        assert call(values).tolist() == [1.5, 3]
    assert fleet.auc(values, other) == 2 / 3
    assert [call(values[:1], other[:1]) for call in (fleet.mae, fleet.mse, fleet.acc)] == [0.75] * 3
    counter = fm.Scope().counter("n", 2)
    counter += values
    assert counter.tolist() == [1.5, 3]


@every_dtype
@pytest.mark.parametrize("convert", [from_torch, from_paddle, from_jax])
def test_batches_of_tokens_and_pixels(convert, dtype):
    rng = np.random.default_rng(0)
    logits, ids = rng.integers(-16, 16, (3, 5, 7)) / 8, rng.integers(0, 7, (3, 5))
    ids[0, 2:], weight = -100, np.array([1, 0.5, 2])
    counted = (ids != -100) * weight[:, None]
    truth = ((logits.argmax(-1) == ids) * counted).sum() / counted.sum()
    for axis, pred in ((-1, logits), (1, logits.transpose(0, 2, 1))):
        tensor = convert(pred, dtype)
        for given in (tensor, tensor * 1):  # Strided, and then contiguous.
            options = {"class_axis": axis, "ignore_index": -100}
            scope = fm.Scope(
                {
                    "a": fm.Accuracy(**options),
                    "c": fm.Sliced(fm.Classification(7, **options)),
                    "p": fm.Perplexity(**options),
                }
            )
            scope.observe(given, convert(ids, dtype), convert(weight, dtype), by=["x", "y", "x"])
            figures = scope.compute_local()
            assert [figures[f"{name}/acc"] for name in scope] == pytest.approx([truth] * 3)
            assert (figures["a/count"], figures["c/x/count"]) == (12, 7)
    assert fm.CTR()(convert(np.array(0.25), dtype), convert(np.array(1), dtype))["mae"] == 0.75


def test_tensors_on_the_cpu_are_not_copied():
    for convert, address in (
        (from_torch, "data_ptr"),
        (from_paddle, "data_ptr"),
        (from_jax, "unsafe_buffer_pointer"),
    ):
        tensor = convert(np.ones(10_000), "float32")
        assert to_numbers(tensor, "x").ctypes.data == getattr(tensor, address)()


def test_a_list_of_losses_with_gradients():
    assert fm.Mean()(list(from_torch(np.array([1.0, 2.0]), "bfloat16")))["mean"] == 1.5


def test_torchs_lazy_and_odd_tensors():
    torch = pytest.importorskip("torch")
    negated = torch.complex(torch.zeros(2), torch.tensor([1.0, 2.0])).conj().imag  # Its memory holds 1 and 2.
    assert fm.AUC(from_logits=True)(negated, torch.tensor([1, 0]))["auc"] == 1
    for odd in (
        torch.ones(2, device="meta"),
        torch.ones(2, dtype=torch.complex64),
    ):
        with pytest.raises(fm.InputError, match="pred"):
            fm.AUC().update(odd, torch.tensor([1, 0]))


def test_a_tensor_on_a_device_is_brought_to_the_host():
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available():
        tensor = torch.tensor([0.25, 0.75], device="cuda")
    else:

        class OnDevice(torch.Tensor):
            """Refuses numpy() as a CUDA tensor does."""

            def numpy(self, **options):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")

            def cpu(self):
                return self.as_subclass(torch.Tensor)

        tensor = torch.tensor([0.25, 0.75]).as_subclass(OnDevice)
    assert fm.CTR()(tensor, [0, 1])["mae"] == 0.25


def test_pandas_missing_values():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {"p": [0.1, None, 0.9, 0.5], "y": [False, True, True, None], "k": ["a", "a", None, "a"]}
    )
    for each in (frame, frame.convert_dtypes()):
        figures = fm.GroupedAUC(nan_policy="omit")(each.p, each.y, group=each.k)
        assert (figures["count"], figures["omitted"]) == (1, 3)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("convert", [from_torch, from_paddle, from_jax])
@pytest.mark.parametrize("n", [2, 5000])
def test_float8(convert, dtype, n):
    tensor = convert(np.full(n, 0.5), "float32")
    tensor = (
        tensor.to(getattr(sys.modules["torch"], dtype)) if convert is from_torch else tensor.astype(dtype)
    )
    assert fm.Mean()(tensor)["mean"] == fm.CTR()(tensor, np.ones(n))["predicted_ctr"] == 0.5
    assert fleet.sum(tensor)[0] == 0.5


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sparse_quantized_and_masked_tensors():
    torch, paddle = pytest.importorskip("torch"), pytest.importorskip("paddle")
    from jax.experimental.sparse import BCOO

    scores = np.float32([[0, 0.5, 0], [0.25, 0, 0], [0, 0, 1]])
    dense = torch.from_numpy(scores)
    for tensor in (
        dense.to_sparse().requires_grad_(),
        dense.bfloat16().to_sparse_csr(),
        torch.quantize_per_tensor(dense, 0.25, 3, torch.qint8),
        paddle.to_tensor(scores).to_sparse_coo(2),
        paddle.to_tensor(scores).to_sparse_csr(),
        BCOO.fromdense(scores),
    ):
        assert fm.Accuracy()(tensor, [1, 0, 0])["acc"] == 2 / 3
        assert fm.Mean()(tensor)["mean"] == 1.75 / 9
    assert fm.Mean()(torch.masked.masked_tensor(dense, dense > 0))["mean"] == 1.75 / 3


def test_the_advice_for_a_nested_tensor():
    torch = pytest.importorskip("torch")
    nested = torch.nested.nested_tensor([torch.ones(1), torch.zeros(3)], layout=torch.jagged)
    with pytest.raises(fm.InputError, match=r"\.values\(\)"):
        fm.Mean().update(nested)
    assert fm.Mean()(nested.values())["mean"] == 0.25


def test_a_distributed_tensor_of_paddle_is_refused():
    paddle = pytest.importorskip("paddle")
    mesh = paddle.distributed.ProcessMesh([0], dim_names=["x"])
    tensor = paddle.distributed.shard_tensor(paddle.ones(5000), mesh, [paddle.distributed.Shard(0)])
    with pytest.raises(fm.InputError, match=r"\._local_value\(\)"):
        fm.Mean().update(tensor)
    assert fm.Mean()(tensor._local_value())["total"] == 5000


def test_a_job_that_never_made_a_group_is_not_told_that_it_destroyed_one(tmp_path):
    pytest.importorskip("torch")
    assert run_alone(tmp_path, "say(fleet.sum(torch.tensor(2)))", "import torch").quiet().said(0) == ["2"]
