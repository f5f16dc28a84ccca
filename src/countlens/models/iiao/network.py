"""IIAO: an encoder, then modules of scale pyramid (ASP) and SoftMax-Attention."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from countlens.config import IIAOConfig, Normalisation
from countlens.models.iiao.backbones import VGG16, ResNet18
from countlens.models.pixels import Normalise

_ATTENTION_REDUCTION = 16
# Softplus starts at 0.011 a cell and head sizes at 12 px, both usual in a crowd photo.
_SOFTPLUS_BIAS = -4.5
_LOG_SIZE_BIAS = 2.5


class DensityOutput(NamedTuple):
    """Maps of shape (B, H / 8, W / 8)."""

    density: Tensor
    side_maps: list[Tensor]  # one for each module, in training only
    log_head_size: Tensor | None  # natural log of the head size in input pixels


def _conv_norm_relu(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ScalePyramid(nn.Module):
    """ASP: four branches with growing receptive fields."""

    def __init__(self, config: IIAOConfig) -> None:
        super().__init__()
        width = config.width
        if config.asp == "paper":
            self.reduce = _conv_norm_relu(width, width // 4, 1)
            inputs, hidden, first_kernels = width // 4, width // 16, (1, 3)
        else:
            self.reduce = nn.Sequential()
            inputs, hidden, first_kernels = width, width // 4, (3, 1)
        self.branches = nn.ModuleList(
            nn.Sequential(
                _conv_norm_relu(inputs, hidden, first), _conv_norm_relu(hidden, width // 4, second)
            )
            for first, second in (first_kernels, (3, 3), (3, 5), (5, 5))
        )

    def forward(self, features: Tensor) -> Tensor:
        reduced = self.reduce(features)
        return torch.cat([branch(reduced) for branch in self.branches], dim=1)


class IIAOModule(nn.Module):
    def __init__(self, config: IIAOConfig) -> None:
        super().__init__()
        width, hidden = config.width, config.width // _ATTENTION_REDUCTION
        self.side_map = config.side_map
        self.pyramid = ScalePyramid(config)
        self.attention = nn.Sequential(
            nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1), nn.Sigmoid()
        )
        if config.side_map == "conv":
            self.side = nn.Conv2d(width, 1, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """F_in -> F_out and, in training, the side map F_wei."""
        multi_scale, attention = self.pyramid(features), self.attention(features)
        has_side_map = self.training and self.side_map != "none"
        side_map = self._side_map(attention, multi_scale).float() if has_side_map else None
        return attention * multi_scale, side_map

    def _side_map(self, attention: Tensor, multi_scale: Tensor) -> Tensor:
        if self.side_map == "mean":
            return attention.mean(1)
        if self.side_map == "conv":
            return self.side(attention)[:, 0]
        # Channels last, where they lie in memory.
        return (attention.movedim(1, -1).softmax(-1) * multi_scale.movedim(1, -1)).sum(-1)


class IIAO(nn.Module):
    def __init__(self, config: IIAOConfig, normalisation: Normalisation | None = None) -> None:
        super().__init__()
        self.config = config
        self.normalise = Normalise(normalisation or Normalisation())
        self.backbone = (
            ResNet18() if config.backbone == "resnet18" else VGG16(config.backbone == "vgg16_bn")
        )
        self.merge = _conv_norm_relu(sum(self.backbone.channels), config.width, 1)
        self.stack = nn.ModuleList(IIAOModule(config) for _ in range(config.modules))
        self.output = nn.Conv2d(config.width, 1, 1)
        self.head_size = nn.Conv2d(config.width, 1, 3, padding=1) if config.head_sizes else None
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d) and not name.startswith("backbone"):
                nn.init.normal_(module.weight, std=0.01)
                nn.init.zeros_(module.get_parameter("bias"))

    def forward(self, pixels: Tensor) -> DensityOutput:
        """`pixels`: (B, H, W, 3) RGB bytes, with H and W multiples of 16."""
        eighth, sixteenth = self.backbone(self.normalise(pixels))
        enlarged = F.interpolate(
            sixteenth, scale_factor=2.0, mode="bilinear", align_corners=self.config.align_corners
        )
        features = merged = self.merge(torch.cat([enlarged, eighth], dim=1))
        side_maps = []
        for module in self.stack:
            features, side_map = module(features)
            if side_map is not None:
                side_maps.append(side_map)
        raw = self.output(features)[:, 0].float()
        density = raw.relu() if self.config.output == "relu" else F.softplus(raw + _SOFTPLUS_BIAS)
        if self.head_size is None:
            return DensityOutput(density, side_maps, None)
        log_head_size = self.head_size(merged)[:, 0].float() + _LOG_SIZE_BIAS
        return DensityOutput(density, side_maps, log_head_size)
