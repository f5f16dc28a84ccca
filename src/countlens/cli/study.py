import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from countlens.cli import console, options
from countlens.cli.train import training_display
from countlens.errors import UsageError


def study(
    name: Annotated[str, Argument(help="A built-in study, or a TOML file.")],
    data: Annotated[
        Path | None, Argument(help="The data set. Without it: only parameters, GFLOPs and time.")
    ] = None,
    out: Annotated[Path | None, Option(help="The folder for all runs; reuse it to go on.")] = None,
    recipe: Annotated[str | None, Option(help="Use this recipe in place of the study's.")] = None,
    model: Annotated[str | None, Option(help="Start every arm from this model.")] = None,
    seeds: Annotated[int | None, Option(min=1, help="How many seeds for each arm.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Train each run for this many steps.")] = None,
    device: options.Device = "auto",
    form: options.TableOrJson = "table",
) -> None:
    """Run an ablation over seeds, and print its table."""
    from countlens.study import measure_costs, read_study, run_study, study_table

    chosen = read_study(name).override(recipe=recipe, seeds=seeds and tuple(range(seeds)))
    changes: dict[str, Any] = {"start": model} if model else {}
    if steps:
        changes["optimiser"] = {"steps": steps}
    if data is None:
        results = measure_costs(chosen, changes, device)
    elif out is None:
        raise UsageError("give --out, a folder for the study's runs")
    else:
        with training_display() as show:
            results = run_study(
                chosen,
                data,
                out,
                changes,
                device,
                on_run=lambda arm, seed: console.say(f"{arm}, seed {seed}"),
                on_problem=console.problem_reporter(),
                on_status=show,
            )
    if form == "json":
        print(json.dumps(results, indent=1))
    else:
        console.print_table(*study_table(results))
