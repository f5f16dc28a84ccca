"""Recipes: TOML files that say everything about a training run. See docs/training.md."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from countlens.config import Config, HubFile
from countlens.errors import UsageError, one_line
from countlens.models.iiao.loss import DensityLoss
from countlens.models.iiao.targets import Kernel

FOLDER = Path(__file__).parent.parent / "recipes"

Share = Annotated[float, Field(ge=0, le=1)]


class Source(Config):
    """One data set of a run, in a folder below DATA."""

    path: str = "."
    # Its weight when pictures are drawn; by default its number of pictures.
    share: PositiveFloat | None = None
    # Label -> phrase. Labels that are not named are left out. By default all keep their names.
    labels: dict[str, str] = {}
    # Whether its validation pictures choose the weights, thresholds and range.
    validates: bool = True
    zoom: tuple[PositiveFloat, PositiveFloat] | None = None


class Optimiser(Config):
    """AdamW, which is Adam when there is no weight decay."""

    rate: PositiveFloat = 1e-4
    backbone_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.0
    batch: PositiveInt = 8
    steps: PositiveInt | None = None
    epochs: PositiveInt = 100  # used when `steps` is absent
    warm_up_steps: NonNegativeInt = 0
    schedule: Literal["constant", "cosine", "step"] = "constant"
    step_epochs: PositiveInt = 100
    step_factor: PositiveFloat = 0.5
    clip_norm: PositiveFloat | None = None
    # Decay of a running average of the weights, which is then what gets validated and saved.
    average: float | None = Field(None, gt=0, lt=1)


class DensityTraining(Config):
    """The defaults are the paper's."""

    backbone_weights: HubFile | None = None
    counts: str | None = None  # the one prompt that the model answers to
    crop: int = Field(400, ge=32, multiple_of=16)
    kernel: Kernel = "fixed"
    zoom: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    grey: Share = 0.0
    colour_jitter: Share = 0.0
    blur: Share = 0.0
    loss: DensityLoss = DensityLoss()


class Recipe(Config):
    description: str = ""
    start: str | None = None  # a model to fine-tune; without one the network is new
    seed: NonNegativeInt = 0
    precision: Literal["auto", "32", "bf16"] = "auto"
    half_weights: bool = False
    validations: PositiveInt = 10
    # Changes to the starting model's, or to the defaults.
    architecture: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    data: tuple[Source, ...] = ()
    optimiser: Optimiser = Optimiser()
    density: DensityTraining = DensityTraining()


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read_recipe(name: str | Path) -> Recipe:
    """A built-in recipe by name, or a file."""
    path = FOLDER / f"{name}.toml" if name in recipe_names() else Path(name)
    if not path.is_file():
        raise UsageError(
            f"unknown recipe '{name}': give a TOML file or one of {', '.join(recipe_names())}"
        )
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: not a valid recipe ({one_line(error)})") from None
