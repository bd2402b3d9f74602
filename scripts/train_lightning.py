"""The digits with Lightning's ddp on two ranks. It keeps the checkpoint with the best global accuracy.

python scripts/train_lightning.py [--epochs N] [--resume checkpoints/last.ckpt]
"""

import argparse
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import fleetmetrics as fm
from fleetmetrics import fleet

#: Neither set of rows divides evenly.
TRAINING_ROWS, TEST_ROWS, BATCH = 1279, 517, 64


class Digits(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
        self.train_rows = TensorDataset(pixels[:TRAINING_ROWS].float() / 16, digits[:TRAINING_ROWS])
        self.test_rows = TensorDataset(pixels[-TEST_ROWS:].float() / 16, digits[-TEST_ROWS:])
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
        self.so_far, self.validation = fm.Accuracy(), fm.Accuracy()

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), lr=0.01)

    def train_dataloader(self) -> Any:
        # Training needs as many batches on every rank, so this sampler repeats rows. The mask leaves those out.
        self.is_real = fleet.shard_mask(len(self.train_rows))
        return DataLoader(self.train_rows, BATCH, sampler=DistributedSampler(self.train_rows))

    def training_step(self, batch: Any, index: int) -> Any:
        pixels, digits = batch
        logits = self.layers(pixels)
        self.so_far.update(logits, digits, weight=self.is_real[index * BATCH :][: len(digits)])
        return torch.nn.functional.cross_entropy(logits, digits)

    def val_dataloader(self) -> Any:
        return DataLoader(self.test_rows, BATCH, sampler=fleet.shard(len(self.test_rows)))

    def validation_step(self, batch: Any, index: int) -> None:
        pixels, digits = batch
        self.validation.update(self.layers(pixels), digits)

    def on_validation_epoch_end(self) -> None:
        figures = fleet.compute(fm.Scope({"val": self.validation}), reset=True)
        logged = {name: float(value) for name, value in figures.items()}
        self.log_dict(logged, sync_dist=True, reduce_fx="max")  # They are equal on all ranks already.
        trained = fleet.compute(self.so_far)["count"]
        if not self.trainer.sanity_checking:
            self.print(f"acc {figures['val/acc']:.6f}  rows {figures['val/count']}  trained {trained}")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["so_far"] = fleet.merged(self.so_far).state_dict(tensors=True)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.global_rank == 0:  # The state holds every rank's rows, so only one rank takes it.
            self.so_far.load_state_dict(checkpoint["so_far"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--resume")
    args = parser.parse_args()
    torch.manual_seed(0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=2,
        use_distributed_sampler=False,  # Or Lightning would share out each rank's shard again.
        max_epochs=args.epochs,
        callbacks=[ModelCheckpoint("checkpoints", "best", monitor="val/acc", mode="max", save_last=True)],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Digits(), ckpt_path=args.resume)


if __name__ == "__main__":
    main()
