"""Global figures in Lightning, through a callback."""

from __future__ import annotations

import copy
import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import CombinedLoader

from . import InputError, MismatchError, Scope, fleet
from ._base.signals import is_handler
from ._base.types import Figures
from ._core.metric_or_scope import MetricOrScope
from ._core.untraced import untraced
from ._inputs.padding import UnknownPadding, padding_of
from ._jobs.shares import refuse_lost_shares

__all__ = ["MetricsCallback"]

_KEEP = "build the callback with unpad=False, and every row that it is given counts"


class _CurrentBatch(NamedTuple):
    """The batch that the module is working on."""

    #: That of the copy which its rows go to, such as "val/0".
    name: str
    #: The loaders that it comes from. It is empty where there is no padding to look for.
    loaders: list[object]
    #: Its number since those were last started, or None if the step reads them itself.
    number: int | None


class MetricsCallback(Callback):  # type: ignore[misc]
    """Takes rows in a module's steps, and logs their global figures at the end of each epoch.

    It keeps a copy of `x` for each stage and loader, and logs `train/<figure>`, `val/<figure>` and `test/<figure>`.
    With several loaders, their keys or numbers come between, as in `val/0/acc`. The sampler's repeats and the sanity
    check are left out, and a checkpoint holds the training rows of an epoch that is not over.

    Args:
        x: A metric or a scope. It is only a pattern, and is never changed.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows.
        unpad: Whether to leave out the sampler's repeats. Each column then needs the batch's rows as its first axis.

    Attributes:
        figures: The latest figures of every stage, as Python numbers.
        copies: This rank's metric or scope of each stage, such as `copies["val"]`, until that stage next starts.

    Example:
        >>> import lightning, torch
        >>> import fleetmetrics as fm
        >>> class Model(lightning.LightningModule):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.metrics = MetricsCallback(fm.Accuracy())
        ...
        ...     def configure_callbacks(self):
        ...         return [self.metrics]
        ...
        ...     def validation_step(self, batch, index):
        ...         self.metrics.update(*batch)
        >>> rows = torch.utils.data.DataLoader([(0.9, 1), (0.8, 0)])
        >>> lightning.Trainer(logger=False, enable_progress_bar=False).validate(Model(), rows, verbose=False)
        [{'val/acc': 0.5, 'val/count': 2.0}]
    """

    def __init__(
        self,
        x: MetricOrScope,
        *,
        only: str | Iterable[str] | None = None,
        min_count: int = 0,
        unpad: bool = True,
    ) -> None:
        if not isinstance(x, MetricOrScope):
            raise InputError(
                f"MetricsCallback takes a metric or a scope, such as fm.AUC(), and was given {x!r}."
            )
        self._pattern = copy.deepcopy(x)
        self._pattern.reset()
        self._only = only if only is None or isinstance(only, str) else list(only)
        self._min_count, self._unpad = min_count, unpad
        self.figures: Figures = {}
        self.copies: dict[str, Any] = {}
        #: The one that is running.
        self._trainer: Trainer | None = None
        self._is_mid_epoch = False
        self._step: _CurrentBatch | None = None
        #: The evaluation's loaders, by the names of their copies.
        self._loaders: dict[str, object] = {}
        #: Lightning's number for the first batch that the training loader gave in this epoch.
        self._first_batch: int | None = None
        #: For a training loader with a state: the epoch, and how many batches it has given in that.
        self._position: list[int] | None = None

    def __getstate__(self) -> dict[str, object]:
        """The module holds this callback, and its copies and pickles should hold no data set."""
        of_module = ("log", "log_dict")
        own = {name: value for name, value in vars(self).items() if name not in of_module}
        return {**own, "_trainer": None, "_step": None, "_loaders": {}}

    @untraced
    def update(self, *args: object, **kwargs: object) -> None:
        """Add this step's rows, as the metric's own `update` takes them. For a scope, it is `observe`."""
        self._feed("observe" if isinstance(self._pattern, Scope) else "update", args, kwargs)

    @untraced
    def observe(
        self, pred: object = None, label: object = None, weight: object = None, **columns: object
    ) -> None:
        """Add this step's rows, as a scope's `observe` takes them."""
        given = {"pred": pred, "label": label, "weight": weight, **columns}
        method = "observe" if hasattr(self._pattern, "observe") else "update"
        self._feed(method, (), {name: value for name, value in given.items() if value is not None})

    def _feed(self, method: str, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        if self._trainer is None:
            raise InputError(
                "No running Trainer has this MetricsCallback, so its figures would never be logged. Return it from "
                "the module's configure_callbacks(), as in `return [self.metrics]`."
            )
        if self not in self._trainer.callbacks:  # A Tuner takes them all away for its trial steps.
            return
        if (step := self._step) is None:
            raise InputError(
                "MetricsCallback takes rows only in training_step, validation_step and test_step."
            )
        if rows := _size_and_real(step):
            args = tuple(_cut(f"Argument {at + 1}", column, *rows) for at, column in enumerate(args))
            kwargs = {name: _cut(name, column, *rows) for name, column in kwargs.items()}
            if not rows[1]:
                return
        getattr(self._copy(step.name), method)(*args, **kwargs)

    def _copy(self, name: str) -> Any:
        if name not in self.copies:
            self.copies[name] = copy.deepcopy(self._pattern)
        return self.copies[name]

    def _forget(self, stage: str) -> None:
        self.copies = {name: each for name, each in self.copies.items() if name.partition("/")[0] != stage}

    def _fed(self, trainer: Trainer, names: list[str]) -> list[str]:
        """Those of the copies that any rank has fed."""
        own = [name in self.copies for name in names]
        flags = fleet.max(own).tolist() if trainer.world_size > 1 else own
        return [name for name, is_fed in zip(names, flags, strict=True) if is_fed]

    def _log(self, trainer: Trainer, module: LightningModule, stage: str, names: list[str]) -> None:
        figures = {}
        for name in self._fed(trainer, names):
            # A trainer of one device may run on one rank of a larger job, as for a final test.
            rows = self._copy(name)
            compute = partial(fleet.compute, rows) if trainer.world_size > 1 else rows.compute_local
            found = compute(only=self._only, min_count=self._min_count)
            figures.update({f"{name}/{figure}": value for figure, value in found.items()})
        for other in _siblings(trainer):
            if other is not self and (shared := figures.keys() & other.figures.keys()):
                raise InputError(
                    f"Two MetricsCallbacks would both log {min(shared)!r}. Give each a scope with names of its own, "
                    "such as fm.Scope({'click': metric})."
                )
        self.figures = {n: v for n, v in self.figures.items() if n.partition("/")[0] != stage} | figures
        for name, value in figures.items():
            # These two flags together make Lightning neither reduce a global figure again nor warn that it has not.
            exact = torch.tensor(value, dtype=torch.float64)
            module.log(name, exact, reduce_fx="sum", batch_size=1, sync_dist=True, rank_zero_only=True)

    def _begin(
        self, trainer: Trainer, name: str, loaders: list[object], number: int, method: Callable[..., object]
    ) -> None:
        reads_itself = "dataloader_iter" in inspect.signature(method).parameters
        for loader in loaders:
            refuse_lost_shares(loader)
        may_pad = self._unpad and trainer.world_size > 1
        self._step = _CurrentBatch(name, loaders if may_pad else [], None if reads_itself else number)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._trainer, self._step = trainer, None
        if stage == "fit":
            self._position = None
            self._forget("train")

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._trainer, self._step, self._loaders = None, None, {}

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._step = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._first_batch = None

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: object, batch_idx: int
    ) -> None:
        loaders = CombinedLoader(trainer.train_dataloader).flattened
        has_state = hasattr(loaders[0], "load_state_dict")
        if self._first_batch is None or batch_idx == 0:
            # After a resume Lightning's numbers go on, but a loader with no state of its own starts again. One with
            # a state is ahead of them if it was saved within a step, as on a signal.
            epoch, given = self._position or (None, 0)
            given = given if epoch == trainer.current_epoch else batch_idx
            self._first_batch = batch_idx - given if has_state else batch_idx
        number = batch_idx - self._first_batch
        # A checkpoint of an epoch's last batch is resumed in the next epoch, so its rows must go too.
        if batch_idx == number == 0:
            self._forget("train")
        self._is_mid_epoch, self._position = True, [trainer.current_epoch, number + 1] if has_state else None
        self._begin(trainer, "train", loaders, number, pl_module.training_step)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step, self._is_mid_epoch = None, not trainer.is_last_batch  # max_steps may have cut it short.
        self._log(trainer, pl_module, "train", ["train"])

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_evaluation("val", trainer.val_dataloaders)

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_evaluation("test", trainer.test_dataloaders)

    def _start_evaluation(self, stage: str, given: object) -> None:
        self._forget(stage)
        loaders = CombinedLoader(given).flattened
        keys = given if isinstance(given, Mapping) and len(given) == len(loaders) else range(len(loaders))
        names = [f"{stage}/{key}" for key in keys] if len(loaders) > 1 else [stage]
        self._step, self._loaders = None, dict(zip(names, loaders, strict=True))

    def _begin_evaluation(
        self, trainer: Trainer, stage: str, number: int, index: int | None, method: Callable[..., object]
    ) -> None:
        """Lightning gives no index if there is one loader, or if each batch comes from all of them."""
        if index is None:
            self._begin(trainer, stage, list(self._loaders.values()), number, method)
        else:
            name = list(self._loaders)[index]
            self._begin(trainer, name, [self._loaders[name]], number, method)

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: object,
        batch_idx: int,
        dataloader_idx: int | None = None,
    ) -> None:
        self._begin_evaluation(trainer, "val", batch_idx, dataloader_idx, pl_module.validation_step)

    def on_test_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: object,
        batch_idx: int,
        dataloader_idx: int | None = None,
    ) -> None:
        self._begin_evaluation(trainer, "test", batch_idx, dataloader_idx, pl_module.test_step)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = None
        if not trainer.sanity_checking:
            self._log(trainer, pl_module, "val", list(dict.fromkeys(["val", *self._loaders])))

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = None
        self._log(trainer, pl_module, "test", list(dict.fromkeys(["test", *self._loaders])))

    def _checkpoint_key(self, trainer: Trainer, what: str = "train") -> str:
        return f"fleetmetrics/{_siblings(trainer).index(self)}/{what}"

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, object]
    ) -> None:
        if self._position is not None:
            checkpoint[self._checkpoint_key(trainer, "position")] = self._position
        is_alone = trainer.world_size == 1
        # After an exception or a signal, the other ranks may never answer, and the model must still be saved.
        is_urgent = trainer.interrupted or any(
            is_handler(frame) for frame, _ in traceback.walk_stack(inspect.currentframe())
        )
        if self._is_mid_epoch and (is_alone or not is_urgent) and self._fed(trainer, ["train"]):
            rows = self._copy("train") if is_alone else fleet.merged(self._copy("train"))
            checkpoint[self._checkpoint_key(trainer)] = rows.state_dict(tensors=True)

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn != "fit":
            return
        self._forget("train")
        self._position = checkpoint.get(self._checkpoint_key(trainer, "position"))
        state = checkpoint.get(key := self._checkpoint_key(trainer))
        self._is_mid_epoch = state is not None
        if state is None:
            return
        # A loader that starts again feeds another rank the rows that these marks stand for, and that is meant.
        unmarked = {name: array for name, array in state.items() if not name.endswith(":marks")}
        try:
            self._copy("train").load_state_dict(unmarked)
        except MismatchError as error:
            raise MismatchError(
                f"The checkpoint holds the training rows of other metrics than this MetricsCallback's. {error} To go "
                f"on without those rows, `del checkpoint[{key!r}]` in the module's on_load_checkpoint."
            ) from None
        # The state holds every rank's rows, so only the first rank and its replicas keep it.
        if trainer.world_size > 1 and not fleet.shard(1):
            self._forget("train")


def _siblings(trainer: Trainer) -> list[MetricsCallback]:
    return [each for each in trainer.callbacks if isinstance(each, MetricsCallback)]


def _size_and_real(step: _CurrentBatch) -> tuple[int, int] | None:
    """Give the number of this batch's rows, and of its real ones. None means that no rank has repeats."""
    try:
        padded = [padding for padding in map(padding_of, step.loaders) if padding.has_repeats]
        if not padded:
            return None
        if len(step.loaders) > 1:
            raise UnknownPadding("Each batch comes from several loaders, and some repeat rows.")
        if step.number is None:
            raise UnknownPadding("The step reads dataloader_iter itself, and the loader repeats rows.")
        size, real = padded[0].of_batch(step.number)
        if size is None:
            return (0, 0) if real == 0 else None
        return size, size if real is None else real
    except UnknownPadding as error:
        raise InputError(
            f"MetricsCallback cannot leave out the padding. {error} To go on, {_KEEP}."
        ) from None


def _cut(name: str, column: Any, size: int, real: int) -> object:
    """Every batch is checked, so that a column which cannot be cut is refused at once, and on every rank."""
    if isinstance(column, Mapping):
        return {key: _cut(name, each, size, real) for key, each in column.items()}
    shape = (len(column),) if isinstance(column, (list, tuple)) else tuple(getattr(column, "shape", ()))
    serves_all_rows = name == "weight" or column is None or isinstance(column, (str, Integral))
    if not size or (serves_all_rows and not shape):
        return column
    if shape[:1] != (size,):
        raise InputError(
            f"{name} has shape {shape}, and the batch has {size} rows, so the sampler's repeats cannot be left out. "
            "Keep the batch as the first axis: pass each row's loss and not their mean, and a mask as `weight` in "
            f"place of picking rows. Or {_KEEP}."
        )
    return column if real >= size else column[:real]
