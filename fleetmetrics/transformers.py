"""Global figures in Hugging Face's Trainer."""

from __future__ import annotations

import copy
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from accelerate.state import GradientState, PartialState

from . import InputError, fleet
from ._base.types import Figures
from ._core.metric_or_scope import MetricOrScope
from ._inputs.padding import UnknownPadding, padding_of
from ._jobs.shares import refuse_lost_shares, shares_of

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import EvalPrediction

    Outputs: TypeAlias = Tensor | tuple["Outputs", ...] | list["Outputs"]

__all__ = ["TrainerMetrics"]


class TrainerMetrics:
    """A `compute_metrics` for Hugging Face's `Trainer`, with or without `batch_eval_metrics`.

    Give the trainer its `preprocess_logits_for_metrics` too. Each rank then adds its own batch as it comes, and no
    logits are gathered or kept.

    Args:
        x: A metric or a scope. It is only a pattern, and is never changed.
        causal: For a model with logits for each token. True has each position predict the next label, as in a causal
            language model. False pairs them as they are, as in a masked or encoder-decoder one, or in tagging.
        columns: Turns the model's outputs and the labels into a dict of columns. By default the first output is `pred`,
            and the labels are `label`.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows.

    Example:
        >>> import numpy as np, transformers
        >>> import fleetmetrics as fm
        >>> metrics = TrainerMetrics(fm.Accuracy())  # For Trainer(..., compute_metrics=metrics)
        >>> metrics(transformers.EvalPrediction(np.array([[0.2, 1.5], [2.0, -1.0]]), np.array([1, 1])))
        {'acc': 0.5, 'count': 2}
    """

    def __init__(
        self,
        x: MetricOrScope,
        *,
        causal: bool | None = None,
        columns: Callable[[Any, Any], Mapping[str, object]] | None = None,
        only: str | Iterable[str] | None = None,
        min_count: int = 0,
    ) -> None:
        if not isinstance(x, MetricOrScope):
            raise InputError(
                f"TrainerMetrics takes a metric or a scope, such as fm.AUC(), and was given {x!r}."
            )
        if columns is not None and causal is not None:
            raise InputError("columns= pairs the outputs with the labels itself, so leave causal= out.")
        self._rows: Any = copy.deepcopy(x)
        self._rows.reset()
        self._causal, self._columns = causal, columns
        self._only = only if only is None or isinstance(only, str) else list(only)
        self._min_count = min_count
        #: Tells one pass over a loader from the next. It is None between evaluations.
        self._pass: tuple[int, int] | None = None
        #: Whether the rows are this rank's own, and not those that the trainer has gathered.
        self._has_own_rows = False

    def preprocess_logits_for_metrics(self, logits: Outputs, labels: Outputs | None) -> Tensor:
        """Add this rank's batch, less its padding, and give only each row's best class for the trainer to gather."""
        first = _first(logits)
        if labels is not None:
            self._notice_new_pass()
            self._has_own_rows = True
            if real := _real_rows(len(first)):
                self._add(_cut(logits, real), _cut(labels, real))
        has_classes = first.is_floating_point() and first.ndim > 1 and first.shape[-1] > 1
        return first.argmax(-1) if has_classes else first

    def __call__(self, gathered: EvalPrediction, compute_result: bool | None = None) -> Figures:
        """Give the evaluation's figures. With `batch_eval_metrics`, there are none until `compute_result` is true."""
        if not self._has_own_rows:
            _refuse_gathered_repeats()
            self._notice_new_pass()
            outputs, labels = gathered.predictions, gathered.label_ids
            # With eval_do_concat_batches=False, each is a list of batches.
            for batch in (
                zip(outputs, labels, strict=True) if isinstance(labels, list) else [(outputs, labels)]
            ):
                self._add(*batch)
        if compute_result is not None and not compute_result:
            return {}
        is_shared_out = self._has_own_rows and PartialState().num_processes > 1
        self._pass, self._has_own_rows = None, False
        compute = partial(fleet.compute, self._rows) if is_shared_out else self._rows.compute_local
        return dict(compute(only=self._only, min_count=self._min_count))

    def _notice_new_pass(self) -> None:
        """An evaluation that raised has left its rows here, and its loader on Accelerate's list for good."""
        state = GradientState()
        this = (id(state.active_dataloader), len(state.dataloader_references))
        if this != self._pass:
            self._rows.reset()
        self._pass = this

    def _add(self, outputs: Outputs, labels: Outputs) -> None:
        try:
            columns = (self._columns or self._paired)(outputs, labels)
            getattr(self._rows, "observe", self._rows.update)(**columns)
        except BaseException:
            self._pass = None
            raise

    def _paired(self, outputs: Outputs, labels: Outputs) -> dict[str, object]:
        if isinstance(labels, (tuple, list, Mapping)):
            raise InputError(
                f"The model has {len(labels)} labels. Pass columns=, to say which the metric takes."
            )
        logits = _first(outputs)
        if self._causal is None and logits.ndim == 3 and logits.shape[:2] == labels.shape:
            raise InputError(
                "The model has logits for each token. Pass causal=True if each position predicts the next label, as "
                "in a causal language model, and causal=False if it predicts its own."
            )
        if self._causal:
            logits, labels = logits[:, :-1], labels[:, 1:]
        return {"pred": logits, "label": labels}


def _first(outputs: Outputs) -> Tensor:
    return outputs[0] if isinstance(outputs, (tuple, list)) else outputs


def _cut(outputs: Outputs, real: int) -> Outputs:
    if isinstance(outputs, (tuple, list)):
        return tuple(_cut(each, real) for each in outputs)
    return outputs[:real] if getattr(outputs, "ndim", 0) else outputs


def _refuse_gathered_repeats() -> None:
    """The trainer takes each rank's rows for its own, and drops only the padding that Accelerate has counted."""
    if (size := PartialState().num_processes) == 1:
        return
    # After its last batch, only the trainer that makes this call still knows the loader.
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    trainer = next((each for each in callers if hasattr(type(each), "evaluation_loop")), None)
    loader = getattr(getattr(trainer, "callback_handler", None), "eval_dataloader", None)
    if not hasattr(loader, "gradient_state"):  # It is none of Accelerate's.
        return
    if shares_of(loader) < size:
        raise InputError(
            "Several ranks get the same batches, as under tensor parallelism, and the trainer has gathered the rows "
            "of each. Give it this object's preprocess_logits_for_metrics too, and name the ranks that share rows "
            "with fleet.init(replicas=group)."
        )
    with _explained():
        padding_of(loader)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnknownPadding as error:
        raise InputError(f"TrainerMetrics cannot leave out the padding. {error}") from None


def _real_rows(size: int) -> int:
    """How many of the first rows of this rank's batch are no repeats."""
    if PartialState().num_processes == 1:
        return size
    with _explained():
        if (loader := GradientState().active_dataloader) is None:
            raise UnknownPadding("The loader is not one that Accelerate has prepared.")
        refuse_lost_shares(loader)
        expected, real = padding_of(loader).of_batch(0)  # Accelerate's loaders know their own place.
        if expected not in (None, size):
            raise UnknownPadding(f"The loader gave {expected} rows, and the model's output has {size}.")
    return size if real is None else real
