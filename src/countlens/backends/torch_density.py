"""A density network on torch."""

import torch

from countlens.backends import DensityMaps
from countlens.models.iiao.network import IIAO
from countlens.result import Pixels


class TorchDensity:
    def __init__(self, network: IIAO, device: torch.device) -> None:
        self._network = network.to(device).eval()
        self._device = device

    @torch.inference_mode()
    def run(self, pixels: Pixels) -> DensityMaps:
        output = self._network(torch.from_numpy(pixels)[None].to(self._device))
        maps = (output.density, output.log_head_size)
        return DensityMaps(*(found[0].cpu().numpy() for found in maps if found is not None))
