"""The digits with Accelerate, whose loaders repeat rows until every rank's last batch is full.

ACCELERATE_USE_CPU=true torchrun --standalone --nproc-per-node 2 scripts/train_accelerate.py
"""

import torch
from accelerate import Accelerator
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import fleetmetrics as fm
from fleetmetrics import fleet

TRAINING_ROWS, BATCH = 1280, 64


def main() -> None:
    accelerator = Accelerator()
    pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
    train_rows = TensorDataset(pixels[:TRAINING_ROWS].float() / 16, digits[:TRAINING_ROWS])
    test_rows = TensorDataset(pixels[TRAINING_ROWS:].float() / 16, digits[TRAINING_ROWS:])
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    model, optimizer, train_loader, test_loader = accelerator.prepare(
        layers,
        torch.optim.Adam(layers.parameters(), lr=0.01),
        DataLoader(train_rows, BATCH, shuffle=True),
        DataLoader(test_rows, BATCH),
    )
    for _ in range(3):
        for x, y in train_loader:
            optimizer.zero_grad()
            accelerator.backward(torch.nn.functional.cross_entropy(model(x), y))
            optimizer.step()

    metric = fm.Accuracy()
    with torch.no_grad():
        for (x, y), is_real in fleet.unpadded(test_loader):
            metric.update(model(x), y, weight=is_real)
    figures = fleet.compute(metric)
    accelerator.print(f"acc {figures['acc']:.6f}  rows {figures['count']}")
    accelerator.save(layers.state_dict(), "digits.pt")
    accelerator.end_training()


if __name__ == "__main__":
    main()
