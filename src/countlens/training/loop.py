"""The one training loop, on Lightning."""

import copy
import itertools
import json
import logging
import math
import signal
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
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
from countlens.training.team import Team

_SECONDS_BETWEEN_SAVES = 45
_SECONDS_TO_FINISH = {"iiao": 25, "w2net": 6}  # the report, and for IIAO the ONNX file
_BUSIEST = 4
_TRAINING_PER_VALIDATION = 3
_STEPS_TO_FIND_SOMETHING = 100
_LONGEST_VALIDATION = timedelta(hours=6)  # the team waits for its leader meanwhile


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
        for module in modules.values():
            if recipe.optimiser.frozen_statistics and isinstance(module, torch.nn.BatchNorm2d):
                module.eval()
        self.average = copy.deepcopy(task.network).requires_grad_(False)
        self.task, self.recipe, self.record, self.clock = task, recipe, record, clock
        self.epochs, self.out, self.report = epochs, out, report
        self._term_sums: dict[str, float] = defaultdict(float)
        self._steps_summed = 0
        self._saved_at = self._validated_at = time.monotonic()
        self._validation_seconds = 0.0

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

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # the task moves what it needs

    def training_step(self, batch: Any) -> None:
        settings, record, optimiser = self.recipe.optimiser, self.record, self.trainer.optimizers[0]
        factor = rate_factor(settings, record.step, record.progress, self.epochs)
        for group in optimiser.param_groups:
            group["lr"] = factor * group["full_rate"]
        optimiser.zero_grad()
        # So that dropout resumes too.
        torch.manual_seed(hash((self.recipe.seed, record.step)) + self.global_rank)
        self._loss = 0.0
        for terms in self.task.losses(batch):
            loss = torch.stack([term for term in terms.values() if term.requires_grad]).sum()
            with torch.autocast(self.device.type, enabled=False), self._unshared():
                self.manual_backward(loss)
            total, *values = torch.stack([loss, *terms.values()]).tolist()
            self._loss += total
            for name, value in zip(terms, values, strict=True):
                self._term_sums[name] += value
        self._average_gradients()
        norm = torch.nn.utils.clip_grad_norm_(
            self.network.parameters(), settings.clip_norm or math.inf, foreach=True
        )
        if not math.isfinite(self._loss + norm.item()):
            raise self._failure(f"the loss is not finite at step {record.step + 1}")
        optimiser.step()
        self._update_average()

    def _unshared(self) -> AbstractContextManager[None]:
        strategy = self.trainer.strategy
        return (
            strategy.block_backward_sync() if isinstance(strategy, DDPStrategy) else nullcontext()
        )

    def _average_gradients(self) -> None:
        """Once a step, since the processes of a team have different numbers of chunks."""
        if self.trainer.world_size > 1:
            trained = (p for p in self.network.parameters() if p.requires_grad)
            self.manual_backward(0 * torch.stack([p.sum() for p in trained]).sum())

    def on_train_start(self) -> None:
        if self.recipe.fine_tuning and not self.record.history:
            row = self._validate()
            self._save()
            self.report(Status(0, 0.0, math.nan, row, self.clock.seconds_left))
            self.clock.started = time.monotonic()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        record = self.record
        record.step += 1
        self._steps_summed += 1
        progress, due, save = self._agreed(self._next_move())
        if save:
            self._save()  # before the progress moves, so that a resumed run still validates
        record.progress, row = progress, None
        if due:
            row = self._validate()
            if record.progress < 1:  # marks that passed meanwhile need no validation
                record.progress = self._agreed(min(self.clock.progress(record.step), 1 - 1e-9))
            self._save()
        left = self.clock.estimate_left(record.progress)
        self.report(Status(record.step, record.progress, self._loss, row, left))
        self.trainer.should_stop = record.progress >= 1 or record.stopped_early

    def _next_move(self) -> tuple[float, bool, bool]:
        """The progress, whether to validate, and whether to save first."""
        record, now = self.record, time.monotonic()
        progress = self.clock.progress(record.step)
        marks = self.recipe.validations or math.ceil(self.epochs)
        due = int(progress * marks) > int(record.progress * marks)
        if self.recipe.fine_tuning and self.clock.deadline and progress < 1:
            # Large pictures are slow to validate, and must not eat the budget.
            wait = _TRAINING_PER_VALIDATION * self._validation_seconds
            affordable = self.clock.deadline - now > self.clock.reserve + wait
            due = due and affordable and now - self._validated_at > wait
        at_risk = now - self._saved_at + due * self._validation_seconds
        return progress, due, at_risk > _SECONDS_BETWEEN_SAVES and record.step < self.clock.steps

    def _agreed[Value](self, value: Value) -> Value:
        """The leader's value, since clocks differ and only the leader validates."""
        return self.trainer.strategy.broadcast(value)

    def _save(self) -> None:
        self.record.seconds_left = self.clock.seconds_left
        self.record.seconds_reserved = self.clock.reserve
        path = self.out / STATE
        with replacing(path) if self.trainer.is_global_zero else nullcontext(path) as scratch:
            self.trainer.save_checkpoint(scratch, weights_only=False)
        self._saved_at = time.monotonic()

    def _validate(self) -> dict[str, Any]:
        record = self.record
        if self.trainer.is_global_zero:
            self.validate_and_keep()
        history = record.history = self._agreed(record.history)
        if self.recipe.fine_tuning and _has_collapsed(history, record.progress):
            raise self._failure(
                f"the model has collapsed, and counts nothing at step {record.step}"
            )
        patience = self.recipe.patience or len(history)
        stale = not any(row["kept"] for row in history[-patience:])
        record.stopped_early = stale and record.progress < 1
        return history[-1]

    def _failure(self, cause: str) -> TrainingError:
        return TrainingError(
            f"{cause}; look at the labels with 'countlens check', or lower the recipe's rate. "
            f"The best weights so far, if any, are in {self.out}"
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = asdict(self.record)

    @torch.no_grad()
    def _update_average(self) -> None:
        # A young average forgets faster, or it would hold on to the starting weights.
        step = self.record.step
        decay = min(self.recipe.optimiser.average or 0.0, step / (step + 9))
        average, latest = (
            [t for t in (*network.parameters(), *network.buffers()) if t.is_floating_point()]
            for network in (self.average, self.network)
        )
        torch._foreach_lerp_(average, latest, 1 - decay)

    def validate_and_keep(self) -> None:
        """Score the weights exactly as they would be stored, and store the best."""
        began, worked, record = time.monotonic(), time.thread_time(), self.record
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
        self._validated_at = time.monotonic()
        self._validation_seconds = self._validated_at - began
        # On a busy machine this thread gets only a part of each second.
        busy = self._validation_seconds / max(time.thread_time() - worked, 1e-3)
        finish = _SECONDS_TO_FINISH[validation.info.architecture.method]
        self.clock.reserve = self._validation_seconds + finish * min(max(busy, 1), _BUSIEST)

    def _stored(self, tensor: Tensor) -> Tensor:
        halves = self.recipe.half_weights and tensor.is_floating_point()
        return tensor.half() if halves and tensor.half().isfinite().all() else tensor

    def _keep(self, validation: Validation, tensors: dict[str, Tensor]) -> None:
        training = {
            **self.record.provenance,
            "steps": self.record.step,
            "validation": validation.figures,
        }
        if self.recipe.fine_tuning:
            history = self.record.history
            training["start_validation"] = (
                history[0]["validation"] if history else validation.figures
            )
        checkpoint.write_model(self.out, validation.info.replace(training=training), tensors)


def _has_collapsed(history: list[dict[str, Any]], progress: float) -> bool:
    """It finds next to nothing, after it has found something or has had time to."""
    if not history[-1]["validation"]["mean_true"] or not history[-1]["step"]:
        return False
    trained = [row["validation"] for row in history if row["step"]]
    found = [1 + figures["bias"] / figures["mean_true"] for figures in trained]
    had_time = progress > 0.3 and history[-1]["step"] >= _STEPS_TO_FIND_SOMETHING
    return found[-1] < 0.01 and (max(found) > 0.2 or had_time)


class _Batches(Dataset[Any]):
    def __init__(self, task: Task) -> None:
        self._task = task

    def __getitem__(self, index: int) -> Any:
        return self._task.batch(index)


def _placement(device: torch.device, team: Team) -> dict[str, Any]:
    if team.size == 1:
        devices = 1 if device.index is None else [device.index]
        return {"devices": devices, "plugins": [LightningEnvironment()]}
    return {
        "devices": team.local_size,
        "num_nodes": team.size // team.local_size,
        "plugins": [TorchElasticEnvironment()],
        "strategy": DDPStrategy(timeout=_LONGEST_VALIDATION),
        "use_distributed_sampler": False,
    }


def run(loop: Loop, device: torch.device, team: Team, bfloat16: bool, resume: bool) -> None:
    # Forked, since a task holds networks that another process could not be sent.
    loaders = loop.recipe.loaders if device.type == "cuda" and sys.platform == "linux" else 0
    batches = DataLoader(
        _Batches(loop.task),
        num_workers=loaders,
        multiprocessing_context="fork" if loaders else None,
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
            **_placement(device, team),
            precision="bf16-mixed" if bfloat16 else "32-true",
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
            if not (trainer.interrupted or trainer.received_sigterm):
                raise
            # Lightning answers Ctrl-C by ignoring it from then on and ending the process.
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None
