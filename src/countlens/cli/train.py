from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from countlens.cli import console, options
from countlens.training.record import Status


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="A new folder for the model.")],
    model: Annotated[
        str | None, Option(help="The model to start from. By default it follows the labels.")
    ] = None,
    recipe: Annotated[str | None, Option(help="A built-in recipe, or a TOML file.")] = None,
    minutes: Annotated[float | None, Option(help="Fit the run into this time.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    device: options.Device = "auto",
) -> None:
    """Train a model on labelled pictures."""
    from countlens.report.tables import figure_table
    from countlens.training import run

    with training_display() as show:
        info = run.train(
            data,
            out,
            model=model,
            recipe=recipe,
            minutes=minutes,
            resume=resume,
            device=device,
            on_problem=console.problem_reporter(),
            on_status=show,
        )
    print(f"Validation of the weights that were kept, from step {info.training['steps']}:")
    console.print_table(*figure_table(info.training["validation"]))
    console.say_how_to_use(out)


@contextmanager
def training_display() -> Iterator[Callable[[Status], None]]:
    with console.progress_bar() as bar:

        def show(status: Status) -> None:
            bar(status.progress, f"step {status.step}, loss {status.loss:.3g}")
            if row := status.validation:
                figures = row["validation"]
                f1 = f", F1 {figures['f1']:.3f}" if "f1" in figures else ""
                kept = " (best so far)" if row["kept"] else ""
                console.say(f"step {status.step}: validation MAE {figures['mae']:.2f}{f1}{kept}")

        yield show
