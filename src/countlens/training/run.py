"""`train`: from a folder of labels to a model folder."""

import math
import os
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from countlens import checkpoint, hub
from countlens.backends.devices import has_fast_bfloat16, resolve_device
from countlens.config import IIAOConfig, ModelInfo
from countlens.errors import TrainingError, UsageError, one_line, require_extra
from countlens.export import export_density
from countlens.fetch import copy_frozen_parts
from countlens.files import require_empty, require_writable
from countlens.models.loading import load_iiao
from countlens.training import defaults
from countlens.training.recipe import Recipe, read_recipe
from countlens.training.record import STATE, Record, Status
from countlens.training.schedule import Clock
from countlens.training.sources import Order, Part, read_parts
from countlens.training.start import build_task
from countlens.training.team import Team


def train(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    recipe: str | Path | Recipe | None = None,
    minutes: float | None = None,
    resume: bool = False,
    device: str = "auto",
    complete: bool = False,
    on_problem: Callable[[str], None] = lambda problem: None,
    on_status: Callable[[Status], None] = lambda status: None,
    **custom: Any,
) -> ModelInfo:
    """Train, keep the weights that do best on validation in `out`, and describe them.

    `custom` may hold a `loss` and, for W2-Net, a `matcher` to use in place of the recipe's.
    """
    began, out = time.monotonic(), Path(out)
    require_extra("train", "lightning", "onnxscript", "matplotlib")
    from countlens.training import loop

    if unknown := custom.keys() - {"loss", "matcher"}:
        raise UsageError(f"unknown option '{min(unknown)}'; such settings belong in a recipe")
    if minutes is not None and not 0 < minutes < math.inf:
        raise UsageError("minutes must be a number above 0")
    earlier = _read_record(out) if resume else None
    if not resume:
        require_empty(out, "choose a new folder, or resume the run in it")
    require_writable(out)
    team = Team.from_environment()
    if not team.leads:
        on_problem, on_status = lambda problem: None, lambda status: None
    where = team.own_device(resolve_device(device))
    chosen, parts = _plan(Path(data), recipe, model, earlier, complete, on_problem)
    provenance: dict[str, Any] = {
        "recipe": chosen.model_dump(mode="json", exclude_defaults=True),
        "data": [_describe(part) for part in parts],
    }
    if chosen.fine_tuning and chosen.start:
        by_label = checkpoint.method_of(checkpoint.locate(chosen.start)) == "w2net"
        provenance["mae_of_guessing"] = round(defaults.mae_of_guessing(parts, by_label), 6)
    if earlier and earlier.provenance != provenance:
        raise UsageError(f"{out}: was started with other data or settings; use a new folder")
    record = earlier or Record(provenance)
    order = Order(parts, chosen.optimiser.batch, chosen.seed, team)
    steps = chosen.optimiser.steps or math.ceil(chosen.optimiser.epochs * order.steps_per_epoch)
    if record.progress >= 1:  # the time ran out, not the steps: go on from there
        record.progress, record.seconds_left = record.step / steps, None
    seconds = record.seconds_left if minutes is None else 60 * minutes
    bfloat16 = (
        has_fast_bfloat16(where) if chosen.precision == "auto" else chosen.precision == "bf16"
    )
    with torch.random.fork_rng():
        torch.manual_seed(chosen.seed)
        if record.step < steps and not record.stopped_early:
            task = build_task(chosen, order, where, bfloat16, **custom)
            deadline = None if seconds is None else began + seconds
            clock = Clock(steps, deadline, record.step, record.progress, record.seconds_reserved)
            epochs = steps / order.steps_per_epoch
            module = loop.Loop(task, chosen, record, clock, epochs, out, on_status)
            try:
                loop.run(module, where, team, bfloat16, resume)
            except TrainingError:
                if team.leads and (out / checkpoint.INFO).exists():
                    _finish(out, chosen)
                raise
        return _finish(out, chosen) if team.leads else checkpoint.read_info(out)


def _plan(
    data: Path,
    recipe: str | Path | Recipe | None,
    model: str | os.PathLike[str] | None,
    earlier: Record | None,
    complete: bool,
    say: Callable[[str], None],
) -> tuple[Recipe, list[Part]]:
    """The recipe and its data. Without a recipe, the starting model or the labels choose one."""
    start = None if model is None else checkpoint.model_name(model)
    if recipe is None and earlier:
        recipe = Recipe.model_validate(earlier.provenance["recipe"])
    if recipe is None:
        parts = read_parts(data, (), fine_tuning=True, complete=complete)
        chosen = defaults.default_recipe(start, named=bool(parts[0].dataset.labels))
    else:
        chosen = (recipe if isinstance(recipe, Recipe) else read_recipe(recipe)).override(
            start=start
        )
        parts = read_parts(data, chosen.data, chosen.fine_tuning, complete)
    chosen = defaults.fitted(chosen, parts, recipe is None and start is None, say)
    for problem in (problem for part in parts for problem in part.dataset.problems):
        say(problem)
    return chosen, parts


def _describe(part: Part) -> dict[str, Any]:
    return {
        "path": part.source.path,
        "kind": part.dataset.kind,
        "training_pictures": len(part.training),
        "validation_pictures": len(part.validation),
        "objects": sum(len(sample.all_objects) for sample in part.training),
    }


def _read_record(out: Path) -> Record:
    path = out / STATE
    if not path.is_file():
        raise UsageError(f"{out}: holds no run to resume; start one without resuming")
    try:
        return Record(**torch.load(path, "cpu", weights_only=True)["record"])
    except (OSError, RuntimeError, EOFError, KeyError, TypeError, pickle.UnpicklingError) as error:
        raise TrainingError(f"{path}: cannot be resumed ({one_line(error)})") from None


def _finish(out: Path, recipe: Recipe) -> ModelInfo:
    from countlens.report.pages import save_training_report

    info = checkpoint.read_info(out)
    if recipe.start and ((source := checkpoint.locate(recipe.start)) / hub.FROZEN_FOLDER).is_dir():
        # Whoever starts from a self-contained folder may have no network.
        copy_frozen_parts(info.architecture, source, out)
    if isinstance(info.architecture, IIAOConfig):
        export_density(load_iiao(out, info), out / checkpoint.ONNX)
    save_training_report(info, out)
    return info
