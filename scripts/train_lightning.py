"""The digits with Lightning's ddp on two ranks. It keeps the checkpoint with the best global accuracy.

python scripts/train_lightning.py
"""

from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import fleetmetrics as fm
from fleetmetrics.lightning import MetricsCallback

#: Neither set of rows divides evenly.
TRAINING_ROWS, TEST_ROWS, BATCH = 1279, 517, 64


class Digits(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
        self.metrics = MetricsCallback(fm.Accuracy())

    def configure_callbacks(self) -> Any:
        return [self.metrics]

    def validation_step(self, batch: Any, index: int) -> None:
        pixels, digits = batch
        self.metrics.update(self.layers(pixels), digits)

    def training_step(self, batch: Any, index: int) -> Any:
        pixels, digits = batch
        logits = self.layers(pixels)
        self.metrics.update(logits, digits)
        return torch.nn.functional.cross_entropy(logits, digits)

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), lr=0.01)

    def on_train_epoch_end(self) -> None:
        acc, rows, trained = (self.metrics.figures[name] for name in ("val/acc", "val/count", "train/count"))
        self.print(f"acc {acc:.6f}  rows {rows}  trained {trained}")


def main() -> None:
    pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
    train_rows = TensorDataset(pixels[:TRAINING_ROWS].float() / 16, digits[:TRAINING_ROWS])
    test_rows = TensorDataset(pixels[-TEST_ROWS:].float() / 16, digits[-TEST_ROWS:])
    torch.manual_seed(0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=2,
        max_epochs=3,
        callbacks=[ModelCheckpoint("checkpoints", "best", monitor="val/acc", mode="max")],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Digits(), DataLoader(train_rows, BATCH, shuffle=True), DataLoader(test_rows, BATCH))


if __name__ == "__main__":
    main()
