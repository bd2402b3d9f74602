"""Background on real GPUs. These tests skip without one."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

import fleetmetrics as fm

from ..launching import run_alone, write_job
from .test_torch_jobs import torchrun

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.frameworks, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]

ABOUT_A_SECOND = 2 * 10**9  # in the GPU's cycles


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("own_stream", [False, True])
def test_observe_returns_while_the_device_is_busy_and_the_tensors_may_be_overwritten(dtype, own_stream):
    behind = fm.Background(fm.Scope({"text": fm.Perplexity(), "top": fm.Accuracy()}))
    torch.manual_seed(0)
    scores = torch.randn(4, 64, 5000).to(dtype)
    label = scores.argmax(-1).where(torch.rand(4, 64) < 0.5, 7)
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for _ in range(2):  # The first round loads the kernels and pins the memory, either of which may wait.
            behind.reset()
            given, busy = (scores.cuda(), label.cuda()), torch.cuda.Event()
            torch.cuda._sleep(ABOUT_A_SECOND)
            busy.record()
            behind.observe(*given)
            has_waited = busy.query()
            given[0].zero_(), given[1].zero_()
    assert not has_waited
    figures = behind.compute_local()
    loss = torch.nn.functional.cross_entropy(scores.double().flatten(0, 1), label.flatten()).item()
    assert figures["text/logloss"] == pytest.approx(loss, rel=1e-5)
    assert figures["top/acc"] == accuracy_score(label.flatten(), scores.argmax(-1).flatten())


def test_a_loaders_forked_workers_start_while_batches_are_pending():
    behind = fm.Background(fm.Mean())
    for _ in range(2):
        for batch in torch.utils.data.DataLoader(np.arange(64.0), 8, num_workers=2, timeout=60):
            behind.update(batch.cuda())
    assert behind.compute_local(only=["mean", "count"]) == {"mean": 31.5, "count": 128}


def test_a_graph_is_captured_while_the_thread_waits_and_gpu_0_gets_no_context(tmp_path):
    source = """
    import torch
    torch.cuda.set_device(last := torch.cuda.device_count() - 1)
    behind, values, graph = fm.Background(fm.Mean()), torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    for _ in range(50):
        behind.update(values)
    with torch.cuda.graph(graph):
        values += 1
        time.sleep(0.5)
    graph.replay()
    say(behind.compute_local()["count"], values[0].item(), last and torch._C._cuda_hasPrimaryContext(0) or 0)
    """
    assert run_alone(tmp_path, source).ok().said(0) == ["400 2.0 0"]


def test_beside_nccl(tmp_path):
    ranks = min(torch.cuda.device_count(), 2)
    join = """
    import os, torch, torch.distributed as dist
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    """
    source = """
    behind, futures = fm.Background(fm.Mean(), max_pending=4), []
    for step in range(40):
        values = torch.full((1000,), float(step), device="cuda")
        dist.all_reduce(values)
        behind.update(values)
        values.zero_()
        if step % 20 == 19:
            futures.append(fleet.compute_async(behind, reset=True))
    say([(each.result()["mean"], each.result()["count"]) for each in futures])
    dist.destroy_process_group()
    """
    outcome = torchrun(ranks, write_job(tmp_path, source, join)).ok()
    for rank in range(ranks):
        assert outcome.said(rank) == [str([(mean * ranks, 20_000 * ranks) for mean in (9.5, 29.5)])]
