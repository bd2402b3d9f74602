"""A training step on a GPU: with no metrics, with ours in the background, with ours directly, and with torchmetrics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from sklearn.metrics import roc_auc_score
from torchmetrics.classification import BinaryAUROC
from torchmetrics.text import Perplexity

import fleetmetrics as fm

from .harness import Work, duration, head, in_turn, marked, require_close, row

STEPS, TARGET = 50, 0.01


class Job(NamedTuple):
    name: str
    #: Trains on one batch, and gives its predictions and labels.
    step: Callable[[], tuple[Any, Any]]
    ours: Callable[[], fm.Metric]
    peer: Any
    figure: str
    truth: Callable[[Any, Any], float]


def training(model: Any, rows: Any, label: Any, loss: Any, pred: Any) -> Callable[[], tuple[Any, Any]]:
    optimizer = torch.optim.SGD(model.to(rows.device).parameters(), lr=1e-3)

    def step() -> tuple[Any, Any]:
        optimizer.zero_grad()
        logits = model(rows)
        loss(logits, label).backward()
        optimizer.step()
        return pred(logits.detach()), label

    return step


def layers(width: int) -> list[Any]:
    return [each for _ in range(6) for each in (torch.nn.Linear(width, width), torch.nn.ReLU())]


def click_model(device: str, rows: int = 4096, width: int = 2048) -> Job:
    step = training(
        torch.nn.Sequential(*layers(width), torch.nn.Linear(width, 1), torch.nn.Flatten(0)),
        torch.randn(rows, width, device=device) * 100,
        (torch.rand(rows, device=device) < 0.15).long(),
        lambda logits, label: torch.nn.functional.binary_cross_entropy_with_logits(logits, label.float()),
        torch.sigmoid,
    )
    peer = BinaryAUROC(thresholds=1000, validate_args=False).to(device)
    name = f"AUC of {rows:,} rows"
    return Job(name, step, fm.AUC, peer, "auc", lambda pred, label: roc_auc_score(label.cpu(), pred.cpu()))


def language_model(device: str, length: int = 512, width: int = 1024, vocabulary: int = 32_000) -> Job:
    def loss(logits: Any, label: Any) -> Any:
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), label.flatten())

    ends = torch.nn.Embedding(vocabulary, width), torch.nn.Linear(width, vocabulary)
    tokens = torch.randint(vocabulary, (8, length), device=device)
    model = torch.nn.Sequential(ends[0], *layers(width), ends[1])
    step = training(model, tokens, tokens.roll(-1, 1), loss, lambda logits: logits)
    name = f"perplexity of (8, {length}, {vocabulary:,}) logits"
    return Job(
        name, step, fm.Perplexity, Perplexity().to(device), "logloss", lambda *both: float(loss(*both))
    )


def race(job: Job, synchronize: Work) -> None:
    behind, direct = fm.Background(job.ours()), job.ours()
    pred, label = job.step()
    for metric in (behind, direct):
        metric.update(pred, label)
        figures = metric.compute_local()
        require_close(figures[job.figure], job.truth(pred, label), 1e-3 + figures.get("auc_error_bound", 0))

    def steps(update: Callable[[Any, Any], object], read: Work) -> Work:
        def work() -> None:
            for _ in range(STEPS):
                update(*job.step())
            read()  # What is pending is paid for too.
            synchronize()

        return work

    none, *others = in_turn(
        steps(lambda pred, label: None, lambda: None),
        steps(behind.update, behind.compute_local),
        steps(direct.update, direct.compute_local),
        steps(job.peer.update, lambda: (float(job.peer.compute()), job.peer.reset())),
        rounds=5,
    )
    added = [seconds / none - 1 for seconds in others]
    verdict = marked(f"{TARGET:.0%}", added[0] <= TARGET)
    row(
        job.name, duration(none / STEPS), f"{added[0]:+.2%}", verdict, *(f"{each:+.2%}" for each in added[1:])
    )


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no GPU here, so nothing was measured.")
        return
    print(f"On {torch.cuda.get_device_name()}, with the figures read every {STEPS} steps.\n")
    head("work", "step with no metrics", "Background", "target", "direct update", "torchmetrics")
    for job in (click_model, language_model):
        race(job("cuda"), torch.cuda.synchronize)


if __name__ == "__main__":
    main()
