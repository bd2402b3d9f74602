"""Runs on 4 ranks of torch, as a mesh of 2 x 2. Every rank can make the whole of each batch, to see what is right."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh

import fleetmetrics as fm
from fleetmetrics import fleet
from tests.cases import Spread, assert_same

dist.init_process_group("gloo")
fleet.init(timeout=120)
rank = dist.get_rank()
MESH = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "other"))
LINE = init_device_mesh("cpu", (4,))
ALONE = dist.new_subgroups(1)[0]
dp, other = MESH.get_coordinate()
WHOLE = [Replicate(), Replicate()]


def batch(seed, sequences=21, vocabulary=11):
    """No axis divides evenly. Some logits tie, the last class is masked, and some tokens are padding."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (sequences, 7, vocabulary)).round(1)
    logits[..., -1] = -np.inf
    label = np.where(rng.random((sequences, 7)) < 0.2, -100, rng.integers(0, vocabulary - 1, (sequences, 7)))
    return torch.tensor(logits, dtype=torch.float32), torch.tensor(label), rng.integers(0, 9, sequences)


def new_scope():
    text = fm.Perplexity(ignore_index=-100)
    return fm.Scope(
        {
            "text": fm.ErrorBars(text, folds=4),
            "top1": fm.Windowed(fm.Accuracy(ignore_index=-100), 1),
            "top3": fm.Sliced(fm.Accuracy(k=3, ignore_index=-100)),
        }
    )


def observe(scope, logits, label, user):
    scope.observe(logits, label, unit=user, by=user % 2)


def expected(*batches):
    scope = new_scope()
    for each in batches:
        observe(scope, *each)
    return scope.compute_local()


def same(figures, wanted):
    assert_same(figures, wanted, rel=2e-5)


def spread(tensor, placements, mesh=MESH):
    return distribute_tensor(tensor, mesh, placements, src_data_rank=None)


def survives_files(scope, wanted, name):
    """The figures are right live, from a dump, and once they are resumed on other meshes."""
    same(fleet.compute(scope), wanted)
    fleet.dump(scope, f"{name}-dump")
    fleet.checkpoint(scope, f"{name}-saved", step=1)
    fleet.barrier_worker()
    same(fm.aggregate(f"{name}-dump"), wanted)
    for replicas in (MESH["dp"], LINE, ALONE):
        fleet.init(replicas=replicas)
        resumed = new_scope()
        assert fleet.resume(resumed, f"{name}-saved") == 1
        same(fleet.compute(resumed), wanted)


def the_reference_is_torchs():
    logits, label, user = batch(0)
    figures, is_real = expected((logits, label, user)), label >= 0
    loss = torch.nn.functional.cross_entropy(logits[is_real], label[is_real])
    assert figures["text/logloss"] == pytest.approx(loss.item(), rel=1e-5)
    assert figures["top1/acc"] == pytest.approx((logits.argmax(-1) == label)[is_real].double().mean().item())
    assert figures["text/count"] == is_real.sum()
    assert figures["text/logloss_low"] < figures["text/logloss"]


def data_by_tensor():
    logits, label, user = batch(0)
    observe(scope := new_scope(), logits[dp::2], label[dp::2], user[dp::2])
    with pytest.raises(fm.MismatchError, match=r"ranks 0, 1 were fed the same rows.*replicas=group"):
        fleet.compute(scope)
    with pytest.raises(fm.InputError, match=r'replicas is a DeviceMesh of 2 dimensions.*mesh\["tp"\]'):
        fleet.init(replicas=MESH)
    fleet.init(replicas=MESH["other"])
    assert fleet.shard(21) == range(dp, 21, 2)
    same(fleet.compute(scope, comm=MESH["dp"]), expected(batch(0)))
    survives_files(scope, expected(batch(0)), "tensor")


def data_by_context():
    (logits, label, user), own = batch(1), (slice(dp, None, 2), slice(other, None, 2))
    observe(scope := new_scope(), logits[own], label[own], user[dp::2])
    wanted = expected(batch(1))
    survives_files(scope, wanted, "context")


def data_by_pipeline():
    (logits, label, user), own, scope = batch(2), fleet.shard(21, comm=MESH["dp"]), new_scope()
    if other == 1:  # Only the last stage has logits.
        observe(scope, logits[own], label[own], user[own])
    fleet.init(replicas=MESH["other"])
    with pytest.raises(fm.MismatchError, match="Rank 1 has rows that rank 0 lacks"):
        fleet.compute(scope)
    fleet.init(replicas=ALONE)
    survives_files(scope, expected(batch(2)), "pipeline")


def every_placement():
    choices = [Replicate(), Shard(0), Shard(1), Shard(2)]
    batches = batch(3), batch(4, sequences=1, vocabulary=3)  # The second leaves some shards empty.
    wanted = expected(*batches)
    for replicas in (ALONE, MESH["other"]):
        fleet.init(replicas=replicas)
        for index, placements in enumerate([first, second] for first in choices for second in choices):
            scope = fm.Background(new_scope()) if index % 3 == 0 else new_scope()
            for logits, label, user in batches:
                of_rows = [Replicate() if each == Shard(2) else each for each in placements]
                observe(
                    scope, spread(logits, placements), spread(label, of_rows) if index % 2 else label, user
                )
            same(fleet.compute(scope), wanted)
    observe(scope := new_scope(), spread(batch(3)[0], [Shard(0), Shard(2)]), *batch(3)[1:])
    survives_files(scope, expected(batch(3)), "dtensor")


def logits_are_never_gathered():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Sent(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if DTensor in types:
                return NotImplemented
            if "c10d" in function.namespace and "all_" in function.__name__:
                sent.append(args[0].numel())
            return function(*args, **(kwargs or {}))

    logits, label, _ = batch(5, vocabulary=400)
    logits, sent = logits.bfloat16(), []
    for axis, scores in ((-1, logits), (1, logits.movedim(-1, 1))):
        options = {"ignore_index": -100, "class_axis": axis}
        makers = {"text": fm.Perplexity, "top": fm.Accuracy}
        scope, whole = (fm.Scope({name: make(**options) for name, make in makers.items()}) for _ in range(2))
        sharded = spread(scores, [Shard(axis % 3)], LINE).requires_grad_()
        with Sent():
            scope.observe(sharded, label)
        whole.observe(scores, label)
        same(fleet.compute(scope), whole.compute_local())
    assert 0 < max(sent) <= 6 * label.numel()


def other_metrics():
    rng = np.random.default_rng(6)
    pred, label = torch.tensor(rng.random((9, 5))), torch.tensor(rng.integers(0, 2, (9, 5)))
    for placements in ([Shard(0), Replicate()], [Shard(0), Shard(1)], WHOLE):
        scope, whole = (
            fm.Scope({"auc": fm.AUC(), "lists": fm.Ranking(k=2), "tags": fm.MultiLabel(5), "loss": fm.Mean()})
            for _ in range(2)
        )
        for value in (pred, 0.25):  # A lone number is one row of the whole mesh.
            scope.observe(spread(pred, placements), label.numpy(), value=value, weight=2)
            whole.observe(pred, label, value=value, weight=2)
        same(fleet.compute(scope), whole.compute_local())
        own, bars = Spread(), fm.ErrorBars(fm.Mean())
        own.update(spread(pred, placements))
        bars(spread(pred, placements))
        same(fleet.compute(own), Spread()(pred))
        assert fleet.compute(bars, expect_count=45)["mean"] == pytest.approx(pred.mean().item())
    loss = fm.Mean()
    loss.update(spread(torch.tensor(1.0 + dp), [Replicate()], MESH["other"]))
    assert fleet.compute(loss, expect_count=2)["mean"] == 1.5


def other_metrics_of_classes():
    logits, label, _ = batch(8)
    makers = {"macro": fm.PrecisionRecall, "table": fm.Classification}
    scope, whole = (
        fm.Scope(
            {name: make(num_classes=11, ignore_index=-100) for name, make in makers.items()}
            | {"sure": fm.Calibration(from_logits=True, ignore_index=-100)}
        )
        for _ in range(2)
    )
    scope.observe(spread(logits, [Shard(1), Shard(2)]), label.tolist())
    whole.observe(logits, label)
    same(fleet.compute(scope), whole.compute_local())


def bad_batches_are_refused():
    logits, label, _ = batch(7)
    by_class, metric = spread(logits, [Shard(0), Shard(2)]), fm.Perplexity(ignore_index=-100)
    with_nan = logits.clone()
    with_nan[:, :, 8] = np.nan
    for pattern, pred, own in (
        (
            r"Replicate\(\) in the place of Partial",
            DTensor.from_local(logits, MESH, [Partial(), Replicate()]),
            label,
        ),
        ("do not fit.*from_local", by_class, label.chunk(2)[dp]),
        ("different meshes", by_class, spread(label, [Replicate()], LINE)),
    ):
        with pytest.raises(fm.InputError, match=pattern):
            metric.update(pred, own)
    with pytest.raises(fm.InputError, match=r"weight has 1[01] rows.*from_local"):
        metric.update(by_class, label, torch.ones(21).chunk(2)[dp])
    with pytest.raises(fm.InputError, match="sharded by class"):
        fm.MulticlassAUC(11, from_logits=True).update(by_class, label)
    fleet.init(replicas=LINE)
    for pattern, pred, own in (
        ("holds nan", with_nan, label),
        ("are probabilities", logits.softmax(-1), label),
        ("a class id", logits, label + 111),
    ):
        with pytest.raises(fm.InputError, match=pattern):
            metric.update(spread(pred, [Shard(0), Shard(2)]), own)
    fleet.compute(metric, expect_count=0)


for step in (
    the_reference_is_torchs,
    data_by_tensor,
    data_by_context,
    data_by_pipeline,
    every_placement,
    logits_are_never_gathered,
    other_metrics,
    other_metrics_of_classes,
    bad_batches_are_refused,
):
    step()
    if rank == 0:
        print(step.__name__, flush=True)
dist.destroy_process_group()
