"""The first step of every network, kept inside it so that an exported graph takes plain bytes."""

import torch
from torch import Tensor, nn

from countlens.config import Normalisation


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, normalisation: Normalisation) -> None:
        super().__init__()
        for name, values in normalisation:
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) RGB bytes -> (B, 3, H, W) floats, channels-last in memory."""
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
