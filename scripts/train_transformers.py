"""The digits with Hugging Face's Trainer. Each rank scores its own rows, and no logits are gathered.

torchrun --standalone --nproc-per-node 2 scripts/train_transformers.py
"""

from typing import Any

import torch
from sklearn.datasets import load_digits
from transformers import Trainer, TrainingArguments

import fleetmetrics as fm
from fleetmetrics.transformers import TrainerMetrics

TRAINING_ROWS = 1280


class Digits(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))

    def forward(self, pixels: Any, labels: Any) -> dict[str, Any]:
        logits = self.layers(pixels)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def main() -> None:
    pixels, digits = map(torch.as_tensor, load_digits(return_X_y=True))
    rows = [{"pixels": x.float() / 16, "labels": y} for x, y in zip(pixels, digits, strict=True)]
    torch.manual_seed(0)
    model, train_rows, test_rows = Digits(), rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
    arguments = TrainingArguments(
        "trainer",
        use_cpu=True,
        learning_rate=0.02,
        per_device_train_batch_size=64,
        per_device_eval_batch_size=64,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    metrics = TrainerMetrics(fm.Accuracy())
    trainer = Trainer(
        model,
        arguments,
        train_dataset=train_rows,
        eval_dataset=test_rows,
        compute_metrics=metrics,
        preprocess_logits_for_metrics=metrics.preprocess_logits_for_metrics,
    )
    trainer.train()
    figures = trainer.evaluate()
    trainer.accelerator.print(f"acc {figures['eval_acc']:.6f}  rows {figures['eval_count']}")
    trainer.accelerator.save(trainer.model.layers.state_dict(), "digits.pt")
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
