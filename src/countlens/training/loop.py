"""The one training loop, on Lightning."""

import copy
import itertools
import json
import logging
import math
import signal
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from countlens import checkpoint
from countlens.errors import TrainingError, UsageError
from countlens.files import replacing, write_text
from countlens.quiet import quiet_loggers
from countlens.training.recipe import Recipe
from countlens.training.record import STATE, Record, Status
from countlens.training.schedule import Clock, rate_factor
from countlens.training.task import Task, Validation

_SECONDS_BETWEEN_SAVES = 45
_SECONDS_FOR_EXPORT = 10


class Loop(LightningModule):
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        record: Record,
        clock: Clock,
        epochs: float,
        out: Path,
        report: Callable[[Status], None],
    ) -> None:
        super().__init__()
        self.automatic_optimization = False  # a batch may come in chunks
        self.network = task.network.train()
        modules = dict(self.network.named_modules())
        for name in recipe.optimiser.frozen:
            if name not in modules:
                raise UsageError(f"the recipe freezes '{name}', but the network has no such module")
            modules[name].eval().requires_grad_(False)
        self.average = copy.deepcopy(task.network).requires_grad_(False)
        self.task, self.recipe, self.record, self.clock = task, recipe, record, clock
        self.epochs, self.out, self.report = epochs, out, report
        self._term_sums: dict[str, float] = defaultdict(float)
        self._steps_summed = 0
        self._saved_at = time.monotonic()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings, groups = self.recipe.optimiser, defaultdict(list)
        for name, parameter in self.network.named_parameters():
            rate = (name.startswith("backbone.") and settings.backbone_rate) or settings.rate
            groups[rate, settings.weight_decay].append(parameter)
        return torch.optim.AdamW(
            [
                {"params": parameters, "full_rate": rate, "weight_decay": decay}
                for (rate, decay), parameters in groups.items()
            ],
            fused=True,
        )

    def training_step(self, batch: Any) -> None:
        settings, record, optimiser = self.recipe.optimiser, self.record, self.trainer.optimizers[0]
        factor = rate_factor(settings, record.step, record.progress, self.epochs)
        for group in optimiser.param_groups:
            group["lr"] = factor * group["full_rate"]
        optimiser.zero_grad()
        torch.manual_seed(hash((self.recipe.seed, record.step)))  # so dropout resumes too
        self._loss = 0.0
        for terms in self.task.losses(batch):
            loss = torch.stack([term for term in terms.values() if term.requires_grad]).sum()
            with torch.autocast(self.device.type, enabled=False):
                self.manual_backward(loss)
            self._loss += loss.item()
            for name, term in terms.items():
                self._term_sums[name] += term.item()
        norm = torch.nn.utils.clip_grad_norm_(
            self.network.parameters(), settings.clip_norm or math.inf, foreach=True
        )
        if not math.isfinite(self._loss + norm.item()):
            raise TrainingError(
                f"the loss is not finite at step {record.step + 1}; lower the recipe's rate. "
                f"The best weights so far, if any, are in {self.out}"
            )
        optimiser.step()
        self._update_average()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        record, marks = self.record, self.recipe.validations or math.ceil(self.epochs)
        record.step += 1
        self._steps_summed += 1
        before, record.progress = record.progress, self.clock.progress(record.step)
        due = int(record.progress * marks) > int(before * marks)
        row = self.validate_and_keep() if due else None
        if due and record.progress < 1:  # marks that passed meanwhile need no validation
            record.progress = min(self.clock.progress(record.step), 1 - 1e-9)
        if due or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            record.seconds_left = self.clock.seconds_left
            with replacing(self.out / STATE) as scratch:
                self.trainer.save_checkpoint(scratch, weights_only=False)
            self._saved_at = time.monotonic()
        self.report(Status(record.step, record.progress, self._loss, row))
        self.trainer.should_stop = record.progress >= 1

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = asdict(self.record)

    @torch.no_grad()
    def _update_average(self) -> None:
        # A young average forgets faster, or it would hold on to the starting weights.
        step = self.record.step
        decay = min(self.recipe.optimiser.average or 0.0, step / (step + 9))
        pairs = zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        )
        for average, latest in pairs:
            if average.is_floating_point():
                average.lerp_(latest, 1 - decay)

    def validate_and_keep(self) -> dict[str, Any]:
        """Score the weights exactly as they would be stored, and store the best."""
        began, record = time.monotonic(), self.record
        tensors = {name: self._stored(tensor) for name, tensor in self.average.state_dict().items()}
        network = copy.deepcopy(self.average).eval()
        network.load_state_dict(tensors)
        validation = self.task.validate(network)
        kept = validation.error < record.best_error
        if kept:
            record.best_error = validation.error
            self._keep(validation, tensors)
        row = {
            "step": record.step,
            "kept": kept,
            "terms": {name: total / self._steps_summed for name, total in self._term_sums.items()},
            "validation": validation.figures,
        }
        record.history.append(row)
        write_text(self.out / checkpoint.HISTORY, json.dumps(record.history, indent=1))
        self._term_sums.clear()
        self._steps_summed = 0
        self.clock.reserve = time.monotonic() - began + _SECONDS_FOR_EXPORT
        return row

    def _stored(self, tensor: Tensor) -> Tensor:
        halves = self.recipe.half_weights and tensor.is_floating_point()
        return tensor.half() if halves and tensor.half().isfinite().all() else tensor

    def _keep(self, validation: Validation, tensors: dict[str, Tensor]) -> None:
        training = {
            **self.record.provenance,
            "steps": self.record.step,
            "validation": validation.figures,
        }
        checkpoint.write_model(self.out, validation.info.replace(training=training), tensors)


class _Batches(Dataset[Any]):
    def __init__(self, task: Task) -> None:
        self._task = task

    def __getitem__(self, index: int) -> Any:
        return self._task.batch(index)


def run(loop: Loop, device: torch.device, bfloat16: bool, resume: bool) -> None:
    batches = DataLoader(
        _Batches(loop.task),
        batch_size=None,
        sampler=itertools.count(loop.record.step),
        collate_fn=lambda batch: batch,
    )
    with (
        quiet_loggers(logging.ERROR, "lightning.pytorch", "lightning.fabric"),
        warnings.catch_warnings(action="ignore"),
    ):
        trainer = Trainer(
            accelerator=device.type,
            devices=1 if device.index is None else [device.index],
            precision="bf16-mixed" if bfloat16 else "32-true",
            plugins=[LightningEnvironment()],
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            state = loop.out / STATE if resume else None
            trainer.fit(loop, batches, ckpt_path=state, weights_only=True)
        except SystemExit:
            if not trainer.interrupted:
                raise
            # Lightning answers Ctrl-C by ignoring it from then on and ending the process.
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None
