"""An update inside torch.compile works, and is not traced."""

import pytest

import fleetmetrics as fm

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "make",
    [fm.Perplexity, lambda: fm.Classification(5), lambda: fm.Scope({"acc": fm.Accuracy()}), fm.Quantiles],
)
def test_an_update_within_a_compiled_step(make):
    torch.manual_seed(0)
    logits, label, graphs = torch.randn(32, 5), torch.randint(5, (32,)), []

    def step(metric, logits):
        columns = (logits * 2,) if isinstance(metric, fm.Quantiles) else (logits * 2, label)
        (metric.observe if isinstance(metric, fm.Scope) else metric.update)(*columns)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch._dynamo.reset()
    compiled, plain = make(), make()
    torch.compile(step, backend=backend)(compiled, logits)
    step(plain, logits)
    assert compiled.compute_local() == plain.compute_local()
    assert len(graphs) == 1  # That of the product alone.


@pytest.mark.filterwarnings("error")
def test_an_update_outside_it_says_nothing():
    pytest.importorskip("torch._dynamo")
    metric = fm.Mean()
    metric.update(torch.ones(2))
    assert metric.compute_local()["count"] == 2
