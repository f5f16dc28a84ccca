from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from countlens.cli import console


def export(
    model: Annotated[str, Argument(help="Any model.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
) -> None:
    """Write a model as ONNX, in a folder that counts without torch."""
    from countlens.export import export_model

    export_model(model, out)
    console.say_how_to_use(out)
