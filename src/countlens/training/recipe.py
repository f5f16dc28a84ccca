"""Recipes: TOML files that say everything about a training run. See docs/training.md."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from countlens.config import Config, HubFile
from countlens.errors import UsageError, one_line
from countlens.models.iiao.loss import DensityLoss
from countlens.models.iiao.targets import Kernel
from countlens.models.w2net.loss import PointLoss
from countlens.models.w2net.matcher import Matcher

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
    # Draw the pictures that hold a rare label more often.
    balance: bool = False
    fold: PositiveInt | None = None  # the fold that is kept out as the test split
    # Off only to keep a benchmark's official training split whole.
    drop_copies: bool = True
    # Other sets, by path, whose objects are never in this one's pictures without a label.
    lacks: tuple[str, ...] = ()
    photos: str | None = None  # their kind, in words, for `countlens models`
    # From many cameras and scenes. If any sets are, they alone choose weights and threshold.
    varied: bool = False


class Optimiser(Config):
    """AdamW, which is Adam when there is no weight decay."""

    rate: PositiveFloat = 1e-4
    backbone_rate: PositiveFloat | None = None
    # Modules that stay as they start. The first layers of a trained encoder cost most to train.
    frozen: tuple[str, ...] = ()
    # Batch norm keeps its statistics, so that training sees the network that will count.
    frozen_statistics: bool = False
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


class Augmentation(Config):
    zoom: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # of crops
    grey: Share = 0.0
    colour_jitter: Share = 0.0
    blur: Share = 0.0
    damage: Share = 0.0  # of the pictures get a camera's noise and strong JPEG compression
    stretch: Share = 0.0  # of crops: the most that one axis grows and the other shrinks


class DensityTraining(Augmentation):
    """The defaults are the paper's."""

    backbone_weights: HubFile | None = None
    counts: str | None = None  # the one prompt that the model answers to
    crop: int = Field(400, ge=32, multiple_of=16)
    kernel: Kernel = "fixed"
    on_objects: Share = 0.0  # of the crops; in a large, sparse picture the others are mostly empty
    quarter_turns: Share = 0.0  # of the crops; cells and views from above have no upright
    fit_gain: bool = False  # on validation, which must be large enough to show a bias
    loss: DensityLoss = DensityLoss()


class PointTraining(Augmentation):
    """The defaults are the paper's, for REC-8K."""

    # Each picture has this many fixed variants, so that their frozen features can be cached.
    views: PositiveInt = 1
    sides: tuple[PositiveInt, ...] = ()  # a view's `side`; by default the model's own
    flip: bool = False
    # In place of views: new crops at every step, whose width and height are among these. Nothing
    # can be cached, but the whole batch runs at once, which suits a GPU.
    crops: tuple[PositiveInt, ...] = ()
    most_captions: NonNegativeInt = 0  # of one picture in one step; 0 is all
    # In pixels, for points without a box: merging and closer looks go by predicted boxes.
    box_size: PositiveFloat | None = None
    feature_dropout: float = Field(0.0, ge=0, lt=1)
    cache_gigabytes: NonNegativeFloat = 8.0
    captions_at_once: PositiveInt = 4
    all_classes_in_caption: bool = False
    any_phrase: bool = False  # let a network trained from scratch be asked for unseen phrases
    # Choose the rule and the threshold on validation, instead of keeping the settings' own.
    fit_rule: bool = False
    least_f1: Share = 0.0  # on validation, for a phrase to join the vocabulary
    keep_best: Literal["f1", "f1_paper", "mae"] = "f1_paper"
    matcher: Matcher = Matcher()
    loss: PointLoss = PointLoss()


class Recipe(Config):
    description: str = ""
    start: str | None = None  # a model to fine-tune; without one the network is new
    seed: NonNegativeInt = 0
    precision: Literal["auto", "32", "bf16"] = "auto"
    half_weights: bool = False
    loaders: NonNegativeInt = 2  # processes that prepare batches for a CUDA GPU, on Linux
    validations: PositiveInt | None = None  # evenly spread; by default one for each epoch
    # For a small set of one's own: a larger validation split, a scale that follows the objects,
    # the starting model as the one to beat, and a stop if the counts collapse to zero.
    fine_tuning: bool = False
    patience: PositiveInt | None = None  # stop after this many validations without a gain
    protocol: str | None = None  # a paper's rules become the model's own settings
    # Changes to the starting model's, or to the defaults.
    architecture: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    data: tuple[Source, ...] = ()
    optimiser: Optimiser = Optimiser()
    density: DensityTraining = DensityTraining()
    points: PointTraining = PointTraining()


def built_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def read_toml(name: str | Path, folder: Path, kind: str) -> tuple[Path, dict[str, Any]]:
    """A built-in file by name, or the user's own."""
    path = folder / f"{name}.toml" if name in built_in(folder) else Path(name)
    if not path.is_file():
        raise UsageError(
            f"unknown {kind} '{name}': give a TOML file or one of {', '.join(built_in(folder))}"
        )
    try:
        return path, tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: not a valid {kind} ({one_line(error)})") from None


def read_recipe(name: str | Path, changes: dict[str, Any] | None = None) -> Recipe:
    """A recipe that names a built-in one as its `base` holds only what differs from that."""
    path, content = read_toml(name, FOLDER, "recipe")
    while base := content.pop("base", None):
        if base not in built_in(FOLDER):
            raise UsageError(f"{path}: its base must be one of {', '.join(built_in(FOLDER))}")
        content = merged(read_toml(base, FOLDER, "recipe")[1], content)
    try:
        return Recipe.model_validate(merged(content, changes or {}))
    except ValueError as error:
        raise UsageError(f"{path}: not a valid recipe ({one_line(error)})") from None


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; anything else is replaced."""
    tables = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | tables
