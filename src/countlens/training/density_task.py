"""Training IIAO."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from countlens import checkpoint, hub
from countlens.backends.torch_density import TorchDensity
from countlens.config import HubFile, ModelInfo, Phrase
from countlens.models.iiao.loss import DensityTargets
from countlens.models.iiao.network import IIAO, DensityOutput
from countlens.ranges import widest
from countlens.scoring import calibrate, summarise
from countlens.training.crops import Cropper
from countlens.training.density_fitting import fit_floor, fit_gain, rate
from countlens.training.recipe import Recipe
from countlens.training.sources import Order
from countlens.training.task import Validation

_RANGE_POWER = 0.9
_CLASSIFIER_TENSORS = ("layer4.", "fc.", "pre_logits.", "head.")

Loss = Callable[[DensityOutput, DensityTargets], dict[str, Tensor]]


class DensityTask:
    def __init__(
        self,
        info: ModelInfo,
        network: IIAO,
        recipe: Recipe,
        order: Order,
        device: torch.device,
        loss: Loss | None = None,
    ) -> None:
        self.network = network.to(memory_format=torch.channels_last)
        for part in order.parts:
            part.dataset.require_all_labels()
        counts = recipe.density.counts
        self._info = info.replace(
            vocabulary=(Phrase(text=counts),) if counts else (),
            settings=info.settings.replace(density_gain=1.0),  # it was fitted to other weights
        )
        self._order, self._device, self._zoom = order, device, recipe.density.zoom
        self._rate = (
            fit_gain if recipe.density.fit_gain else fit_floor if recipe.fine_tuning else rate
        )
        self._loss = loss or recipe.density.loss
        self._cropper = Cropper(recipe.density, info.settings)

    def batch(self, step: int) -> tuple[Tensor, DensityTargets]:
        crops = [
            self._cropper(sample, part.source.zoom or self._zoom, random)
            for part, sample, random in self._order.draw(step)
        ]
        pixels, maps = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*crops, strict=True))
        return pixels, DensityTargets(*maps.unbind(1))

    def losses(self, batch: tuple[Tensor, DensityTargets]) -> Iterator[dict[str, Tensor]]:
        pixels, *maps = (t.to(self._device, non_blocking=True) for t in (batch[0], *batch[1]))
        yield self._loss(self.network(pixels), DensityTargets(*maps))

    def validate(self, network: IIAO) -> Validation:
        sets = {part.source.path: part.validation for part in self._order.parts if part.validation}
        error, info, by_set = self._rate(self._info, TorchDensity(network, self._device), sets)
        outcomes = [outcome for found in by_set.values() for outcome in found]
        figures = {path: summarise(found) for path, found in by_set.items()}
        calibration = widest(
            calibrate(found, _RANGE_POWER) for found in (outcomes, *by_set.values())
        )
        return Validation(
            error,
            summarise(outcomes) | ({"by": {"set": figures}} if len(figures) > 1 else {}),
            info.replace(calibration={"": calibration} if calibration else {}),
        )


def load_backbone(network: IIAO, weights: HubFile) -> None:
    """Start the encoder from an ImageNet classifier in timm's layout."""
    path = hub.fetch_folder(weights, (hub.WEIGHTS,)) / hub.WEIGHTS
    tensors = checkpoint.read_tensors(path)
    encoder = {k: v for k, v in tensors.items() if not k.startswith(_CLASSIFIER_TENSORS)}
    checkpoint.load_strictly(network.backbone, encoder, weights.name)
