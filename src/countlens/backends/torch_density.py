"""A density network on torch."""

import torch

from countlens.backends import DensityMaps
from countlens.backends.devices import precision
from countlens.models.iiao.network import IIAO
from countlens.result import Pixels


class TorchDensity:
    def __init__(self, network: IIAO, device: torch.device, half: bool = False) -> None:
        self._network = network.to(device).eval()
        self._device, self._half = device, half

    @torch.inference_mode()
    def run(self, pixels: Pixels) -> DensityMaps:
        with precision(self._device, self._half):
            output = self._network(torch.from_numpy(pixels)[None].to(self._device))
        maps = (output.density, output.log_head_size)
        return DensityMaps(*(found[0].cpu().numpy() for found in maps if found is not None))
