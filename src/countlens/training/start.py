"""The network that a run starts from, and the task that trains it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from countlens import checkpoint, hub
from countlens.config import HubFile, IIAOConfig, ModelInfo, Settings, W2NetConfig
from countlens.errors import UsageError
from countlens.files import sha256
from countlens.models.iiao.network import IIAO
from countlens.models.loading import load_iiao, load_w2net
from countlens.models.w2net.network import W2Net, with_where_to_see
from countlens.protocols import protocol_settings
from countlens.training.density_task import DensityTask, load_backbone
from countlens.training.recipe import Recipe
from countlens.training.sources import Order
from countlens.training.task import Task

if TYPE_CHECKING:
    from countlens.models.w2net.frozen import Encoders


class DensityStart(NamedTuple):
    info: ModelInfo
    network: IIAO


class PointStart(NamedTuple):
    info: ModelInfo
    network: W2Net
    encoders: Encoders


def build_task(
    recipe: Recipe, order: Order, device: torch.device, bfloat16: bool, **custom: Any
) -> Task:
    start = starting_point(recipe, device)
    if isinstance(start, PointStart):
        from countlens.training.point_task import PointTask  # transformers is slow to import

        return PointTask(*start, recipe, order, bfloat16, **custom)
    if "matcher" in custom:
        raise UsageError("a density model has no matcher")
    if recipe.start is None and recipe.density.backbone_weights:
        load_backbone(start.network, recipe.density.backbone_weights)
    return DensityTask(*start, recipe, order, device, **custom)


def starting_point(recipe: Recipe, device: torch.device) -> DensityStart | PointStart:
    method = recipe.architecture.get("method")
    folder = None if recipe.start is None else checkpoint.locate(recipe.start)
    if folder:
        its_method = checkpoint.method_of(folder)
        if method not in (None, its_method):
            raise UsageError(f"the recipe trains {method}, but '{recipe.start}' is {its_method}")
        method = its_method
    if method == "w2net":
        return _point_start(recipe, folder, device)
    if method != "iiao":
        raise UsageError('the recipe needs a model to start from, or method = "iiao" or "w2net"')
    info = _planned(
        recipe, checkpoint.read_info(folder) if folder else ModelInfo(architecture=IIAOConfig())
    )
    assert isinstance(info.architecture, IIAOConfig)
    return DensityStart(info, load_iiao(folder, info) if folder else IIAO(info.architecture))


def _planned(recipe: Recipe, start: ModelInfo) -> ModelInfo:
    settings = start.settings
    if recipe.protocol:
        settings = protocol_settings(recipe.protocol, start.architecture.method)
    return start.replace(
        description=recipe.description,
        architecture=start.architecture.replace(**recipe.architecture),
        settings=settings.replace(**recipe.settings),
        any_phrase=start.any_phrase or recipe.points.any_phrase,
        calibration={},
    )


def _point_start(recipe: Recipe, folder: Path | None, device: torch.device) -> PointStart:
    from countlens.models.w2net.frozen import load_encoders

    if recipe.start is None:
        start = ModelInfo(architecture=W2NetConfig(), settings=Settings(resize="short_side"))
        info = _planned(recipe, start)
        assert isinstance(info.architecture, W2NetConfig)
        # One stream first, so that a seed gives the same start with and without the second.
        started = W2Net(info.architecture.replace(where_to_see=False))
        encoders = load_encoders(info.architecture, info.normalisation, device, None)
    else:
        start, started, encoders = load_w2net(recipe.start, device)
        info = _planned(recipe, start)
    assert isinstance(info.architecture, W2NetConfig)
    config = info.architecture.replace(
        image_backbone=_pinned(info.architecture.image_backbone, folder),
        text_encoder=_pinned(info.architecture.text_encoder, folder),
    )
    network = W2Net(config)
    tensors = with_where_to_see(started.state_dict(), network)
    checkpoint.load_strictly(network, tensors, recipe.start)
    return PointStart(info.replace(architecture=config), network, encoders)


def _pinned(part: HubFile, beside: Path | None) -> HubFile:
    """With its hash, so that the model can never count on other frozen weights."""
    folder = hub.fetch_folder(part, (hub.WEIGHTS,), beside)
    name = checkpoint.lasting_name(part.name)
    # The hub's cache names each snapshot by its commit.
    revision = part.revision or (folder.name if folder.parent.name == "snapshots" else None)
    digest = part.sha256 or sha256(folder / hub.WEIGHTS)
    return part.replace(name=name, sha256=digest, revision=revision)
