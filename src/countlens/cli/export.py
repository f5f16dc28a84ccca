from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from countlens.cli import console


def export(
    model: Annotated[str, Argument(help="Any model.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    int8: Annotated[bool, Option("--int8", help="Faster and smaller, but not exact.")] = False,
    pictures: Annotated[
        Path | None,
        Option(help="Pictures like yours, to calibrate and check on. By default drawn scenes."),
    ] = None,
) -> None:
    """Write a model as ONNX, in a folder that counts without torch."""
    from countlens.export import export_model

    console.say("Exporting; a model for phrases takes a few minutes.")
    console.say(f"Done: {export_model(model, out, int8, pictures)}.")
    console.say_how_to_use(out)
