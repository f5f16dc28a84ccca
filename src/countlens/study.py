"""Studies: the arms of an ablation, each trained with several seeds, and their table."""

import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from countlens.backends.devices import resolve_device
from countlens.config import Config
from countlens.errors import UsageError, one_line
from countlens.evaluation import evaluate
from countlens.files import write_text
from countlens.training.cost import measure_cost
from countlens.training.recipe import Recipe, merged, read_recipe, read_toml
from countlens.training.record import STATE, Status
from countlens.training.run import train

FOLDER = Path(__file__).parent / "studies"

# For each arm and column, the value from each seed.
Results = dict[str, dict[str, list[float]]]


class Study(Config):
    description: str = ""
    recipe: str
    seeds: tuple[NonNegativeInt, ...] = (0, 1)
    figures: tuple[str, ...] = ("mae", "rmse")
    # "test" is an arm's own fold, if it has one.
    splits: tuple[str, ...] = ("val",)
    cost_side: PositiveInt | None = None
    average_arms: bool = False
    arms: dict[str, dict[str, Any]]  # name -> changes to the recipe

    def recipe_of(self, arm: str, changes: dict[str, Any]) -> Recipe:
        return read_recipe(self.recipe, merged(self.arms[arm], changes))


def read_study(name: str | Path) -> Study:
    path, content = read_toml(name, FOLDER, "study")
    try:
        return Study.model_validate(content)
    except ValueError as error:
        raise UsageError(f"{path}: not a valid study ({one_line(error)})") from None


def measure_costs(study: Study, changes: dict[str, Any], device: str) -> Results:
    if study.cost_side is None:
        raise UsageError("this study has no cost_side, so it needs data to train on")
    where = resolve_device(device)
    return {
        arm: {
            column: [value]
            for column, value in measure_cost(
                study.recipe_of(arm, changes), study.cost_side, where
            ).items()
        }
        for arm in study.arms
    }


def run_study(
    study: Study,
    data: Path,
    out: Path,
    changes: dict[str, Any],
    device: str = "auto",
    on_run: Callable[[str, int], None] = lambda arm, seed: None,
    on_problem: Callable[[str], None] = lambda problem: None,
    on_status: Callable[[Status], None] = lambda status: None,
) -> Results:
    """Train each arm with each seed. Run it again, and it goes on where it stopped."""
    recipes = {arm: study.recipe_of(arm, changes) for arm in study.arms}  # refuse typos first
    results: Results = {arm: {} for arm in study.arms}
    for seed in study.seeds:
        for number, (arm, recipe) in enumerate(recipes.items(), 1):
            on_run(arm, seed)
            folder = out / re.sub(r"[^\w.]+", "-", f"{number} {arm} seed {seed}")
            info = train(
                data,
                folder,
                recipe=recipe.replace(seed=seed),
                resume=(folder / STATE).exists(),
                device=device,
                on_problem=on_problem,
                on_status=on_status,
            )
            on_problem = _ignore  # the data is the same each time
            for split in study.splits:
                figures = info.training["validation"]
                if split != "val":
                    fold = next((source.fold for source in recipe.data), None)
                    figures = evaluate(
                        data, folder, split=f"fold-{fold}" if fold else split, device=device
                    ).figures
                for name in study.figures:
                    if figures.get(name) is None:
                        raise UsageError(
                            f"the study asks for '{name}', which '{split}' does not give"
                        )
                    results[arm].setdefault(f"{split} {name}", []).append(figures[name])
    if study.cost_side:
        for arm, costs in measure_costs(study, changes, device).items():
            results[arm] |= costs
    if study.average_arms:
        results["mean"] = {
            column: [
                statistics.fmean(v)
                for v in zip(*(results[arm][column] for arm in study.arms), strict=True)
            ]
            for column in next(iter(results.values()))
        }
    write_text(out / "study.json", json.dumps(results, indent=1))
    return results


def _ignore(problem: str) -> None:
    pass


def study_table(results: Results) -> tuple[list[str], list[list[str]]]:
    """Each cell is the mean over seeds, and half the distance from the lowest to the highest."""

    def cell(values: list[float]) -> str:
        digits = 3 if max(values) <= 1 else 2
        spread = (max(values) - min(values)) / 2
        return f"{statistics.fmean(values):.{digits}f}" + (
            f" ± {spread:.{digits}f}" if spread else ""
        )

    columns = list(next(iter(results.values()), {}))
    return ["arm", *columns], [[arm, *map(cell, found.values())] for arm, found in results.items()]
