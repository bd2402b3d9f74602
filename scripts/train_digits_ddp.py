"""The digits again, with PyTorch's DistributedDataParallel. MPI is never started.

torchrun --standalone --nproc-per-node 2 scripts/train_digits_ddp.py
"""

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits

import fleetmetrics as fm
from fleetmetrics import fleet

TRAINING_ROWS, BATCH = 1280, 64


def main() -> None:
    dist.init_process_group("gloo")
    rank, size = fleet.worker_index(), fleet.worker_num()
    pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
    pixels = pixels.float() / 16
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scope = fm.Scope({"loss": fm.Mean(), "test": fm.Accuracy(), "eight": fm.AUC()})

    for number in range(1, 6):
        for start in range(0, TRAINING_ROWS, BATCH):
            own = slice(start + rank, start + BATCH, size)
            loss = torch.nn.functional.cross_entropy(model(pixels[own]), digits[own])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scope["loss"].update(loss, weight=len(digits[own]))

        # The shards may be uneven, so no row needs padding or repeating.
        own = slice(TRAINING_ROWS + rank, None, size)
        logits = layers(pixels[own])
        scope["test"].update(logits, digits[own])
        scope["eight"].update(logits.softmax(dim=1)[:, 8], digits[own] == 8)
        figures = fleet.compute(scope, reset=True)
        if fleet.is_first_worker():
            print(
                f"pass {number}: loss {figures['loss/mean']:.4f}  acc {figures['test/acc']:.4f}"
                f"  auc of 8 {figures['eight/auc']:.4f}  rows {figures['test/count']}"
            )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
