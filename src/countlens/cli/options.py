"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Data = Annotated[Path, Argument(help="A folder of labelled pictures, or an annotation file.")]
Model = Annotated[
    str | None,
    Option(help="crowd, compact, open, a folder or a hub id. By default it follows the prompt."),
]
Compare = Annotated[str | None, Option(metavar="MODEL", help="Draw a second model beside it.")]
Threshold = Annotated[float | None, Option(help="The score that an object needs, from 0 to 1.")]
Tile = Annotated[Literal["auto", "off"] | None, Option(help="Count large pictures in parts.")]
Scale = Annotated[float | None, Option(help="Resize by this factor, not by the model's rule.")]
Protocol = Annotated[
    str | None, Option(help="A paper's fixed rules: iiao, rec8k, grounding-dino, fsc147 or carpk.")
]
Device = Annotated[
    str, Option(help="auto, cpu, cuda, cuda:N or mps; to count in half precision, add +half.")
]
TableOrJson = Annotated[Literal["table", "json"], Option("--format")]
