import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from countlens.cli import console, options
from countlens.cli.check import Complete
from countlens.training.record import STATE, Status

if TYPE_CHECKING:
    from countlens.config import ModelInfo


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="A new folder for the model.")],
    model: Annotated[
        str | None, Option(help="The model to start from. By default it follows the labels.")
    ] = None,
    recipe: Annotated[str | None, Option(help="A built-in recipe, or a TOML file.")] = None,
    minutes: Annotated[float | None, Option(help="Fit the run into this time.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    complete: Complete = False,
    device: options.Device = "auto",
) -> None:
    """Train a model on labelled pictures."""
    began = time.monotonic()
    from countlens.training import run
    from countlens.training.team import Team

    if minutes is not None and minutes > 0:  # loading torch is part of the command
        minutes = max(minutes - (time.monotonic() - began) / 60, minutes / 2)
    try:
        with training_display() as show:
            info = run.train(
                data,
                out,
                model=model,
                recipe=recipe,
                minutes=minutes,
                resume=resume,
                device=device,
                complete=complete,
                on_problem=console.problem_reporter(),
                on_status=show,
            )
    except KeyboardInterrupt:
        if (out / STATE).exists():
            console.say("Stopped. The same command with --resume goes on from here")
        raise
    if Team.from_environment().leads:
        _conclude(info, data, out, complete)


def _conclude(info: ModelInfo, data: Path, out: Path, complete: bool) -> None:
    from countlens.checkpoint import model_name
    from countlens.ranges import LEAST_PICTURES
    from countlens.report.tables import training_tables

    training = info.training
    print(f"Validation of the weights that were kept, from step {training['steps']}:")
    for table in training_tables(training):
        console.print_table(*table)
        print()
    if not training["steps"]:
        console.say("warning: training did not beat the starting weights, so those were kept")
    if not info.calibration:
        console.say(f"Counts get no 90% range: that takes {LEAST_PICTURES} validation pictures")
    console.say(f"The report is {out / 'training' / 'report.html'}")
    if len(training["data"]) == 1:
        again = f'countlens evaluate "{data}" --model "{model_name(out)}" --split val'
        console.say(f"Measure it again: {again}{' --complete' * complete}")
    console.say_how_to_use(out)


@contextmanager
def training_display() -> Iterator[Callable[[Status], None]]:
    with console.progress_bar() as bar:

        def show(status: Status) -> None:
            step = f"step {status.step}" if status.step else "before training"
            bar(status.progress, f"{step}, loss {status.loss:.3g}" if status.step else step)
            if row := status.validation:
                figures = row["validation"]
                f1 = f", F1 {figures['f1']:.3f}" if "f1" in figures else ""
                kept = " (best so far)" if row["kept"] and status.step else ""
                seconds = status.seconds_left if status.progress < 1 else None
                left = f"; about {max(1, round(seconds / 60))} min left" if seconds else ""
                console.say(f"{step}: validation MAE {figures['mae']:.2f}{f1}{kept}{left}")

        yield show
