"""What a model is and how it counts: the contents of a model folder's JSON file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from countlens.errors import UsageError, one_line

FORMAT_VERSION = 1

Rule = Literal["mean_token", "every_token", "max_word", "class_word"]
Tile = Literal["auto", "off"]


class Config(BaseModel):
    """Immutable, and strict about unknown keys, so that a typo is never silently ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """A validated copy."""
        try:
            return self.model_validate({**dict(self), **changes})
        except ValidationError as error:
            raise UsageError(one_line(error)) from None

    def override(self, **options: Any) -> Self:
        """As `replace`, for options where None means "not given"."""
        return self.replace(**{name: value for name, value in options.items() if value is not None})


class Settings(Config):
    """Resizing, tiling, the number of queries and the counting rule. See docs/models.md."""

    resize: Literal["native", "limit", "heads", "area", "short_side", "iiao"] = "native"
    side: PositiveInt = 800
    max_side: PositiveInt = 1333
    scale: float | None = Field(None, gt=0, le=16)
    # On the ground, after resizing. Where a picture's own is known, the two give the scale.
    metres_per_pixel: PositiveFloat | None = None
    tile: Tile = "auto"
    quarter_above: PositiveInt | None = None
    queries: PositiveInt | None = None
    rule: Rule = "mean_token"
    threshold: float = Field(0.35, gt=0, lt=1)
    merge_overlap: float | None = Field(None, gt=0, le=1)
    density_floor: float = Field(0.0, ge=0)
    density_gain: float = Field(1.0, gt=0, le=10)
    protocol: str | None = None


class Normalisation(Config):
    """Applied to RGB values in [0, 1]."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)


class IIAOConfig(Config):
    """The defaults are the paper's network."""

    method: Literal["iiao"] = "iiao"
    backbone: Literal["vgg16", "vgg16_bn", "resnet18"] = "vgg16"
    width: int = Field(512, ge=16, le=2048, multiple_of=16)
    modules: int = Field(2, ge=0, le=16)
    asp: Literal["paper", "authors"] = "paper"
    side_map: Literal["softmax", "mean", "conv", "none"] = "softmax"
    output: Literal["relu", "softplus"] = "relu"
    align_corners: bool = True
    head_sizes: bool = False


class HubFile(Config):
    """Weights that a model depends on but does not hold: a hub id or folder, and their hash."""

    name: str
    sha256: str | None = None
    revision: str | None = None  # the hub commit that has this hash, should its main branch change


class W2NetConfig(Config):
    """The defaults are the paper's network on Grounding DINO's Swin-T checkpoint."""

    method: Literal["w2net"] = "w2net"
    image_backbone: HubFile = HubFile(name="IDEA-Research/grounding-dino-tiny")
    text_encoder: HubFile = HubFile(name="IDEA-Research/grounding-dino-tiny")
    # A plain vision transformer has one resolution: these layers are stacked into one map.
    backbone_layers: tuple[PositiveInt, ...] = ()
    image_channels: tuple[PositiveInt, ...] = (192, 384, 768)
    text_channels: PositiveInt = 768
    max_tokens: PositiveInt = 256
    width: int = Field(256, ge=32, le=2048, multiple_of=32)
    levels: int = Field(4, ge=1, le=8)
    position_temperature: PositiveFloat = 20
    norm_eps: PositiveFloat = 1e-5
    encoder_layers: int = Field(6, ge=1, le=48)
    encoder_heads: int = Field(8, ge=2)
    encoder_points: PositiveInt = 4
    encoder_hidden: int = Field(2048, ge=2, le=16384)
    decoder_layers: int = Field(6, ge=1, le=48)
    decoder_heads: PositiveInt = 8
    decoder_points: PositiveInt = 4
    decoder_hidden: int = Field(2048, ge=2, le=16384)
    # 0 is the form that trains quickly from scratch: queries take their content from the
    # selected image tokens, so their number follows the picture. See docs/methods.md.
    learned_queries: int = Field(900, ge=0, le=100_000)
    shared_box_head: bool = True
    where_to_see: bool = True


class Phrase(Config):
    """A phrase that a model was trained on."""

    text: str
    class_name: str | None = None
    attribute: str | None = None
    # What data sets called it, so that `evaluate` can read their labels.
    labels: tuple[str, ...] = ()
    validation_f1: float | None = None
    photos: str | None = None  # the kind that it was measured on
    varied: bool = False  # whether those come from many cameras and scenes


class Calibration(Config):
    """A 90% range: the true count is within `margin` x (count + 1) ^ `power` of the count."""

    margin: float = Field(ge=0)
    power: float
    pictures: PositiveInt
    largest_count: float


class ModelInfo(Config):
    format_version: int = FORMAT_VERSION
    description: str = ""
    architecture: Annotated[IIAOConfig | W2NetConfig, Field(discriminator="method")]
    normalisation: Normalisation = Normalisation()
    settings: Settings = Settings()
    # By phrase; a density model's stands under "".
    calibration: dict[str, Calibration] = {}
    vocabulary: tuple[Phrase, ...] = ()
    any_phrase: bool = False
    # The data and recipe that made the weights. Empty for untuned Grounding DINO.
    training: dict[str, Any] = {}
