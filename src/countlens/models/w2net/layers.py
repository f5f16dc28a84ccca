"""The plain building blocks."""

import math
from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MANY_ROWS = 256


class Linear(nn.Linear):
    """Counts on a CPU as a 1 x 1 convolution, because torch gives those to oneDNN.

    Its matrix products go to MKL, which runs at half the rate on AMD processors.
    """

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or torch.jit.is_tracing():
            return super().forward(input)  # only a matrix product gets rounded to int8
        few = input.numel() < _MANY_ROWS * self.in_features
        exact = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if few or torch.is_grad_enabled() or not (input.is_cpu and exact):
            return super().forward(input)
        image = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        output = F.conv2d(image, self.weight[:, :, None, None], self.bias)
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


class MLP(nn.Module):
    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(*pair) for pair in pairwise(sizes))

    def forward(self, features: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            features = layer(features.relu_() if number else features)
        return features

    def starting_at_zero(self) -> MLP:
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)
        return self


class FeedForward(nn.Module):
    """With its residual and the layer norm after it."""

    def __init__(self, width: int, hidden: int, eps: float) -> None:
        super().__init__()
        self.mlp = MLP(width, hidden, width)
        self.norm = nn.LayerNorm(width, eps)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features + self.mlp(features))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out_proj = (Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        """(P, N, C) each. `mask` allows where true, or is added to the scores."""
        split = [
            features.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for features in (self.query(queries), self.key(keys), self.value(values))
        ]
        attended = F.scaled_dot_product_attention(split[0], split[1], split[2], mask)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


def as_numbers(sizes: Iterable[int], like: Tensor) -> Tensor:
    """A tensor of sizes. `torch.tensor` would fix them in an exported graph."""
    return torch.stack([torch.full((), size, device=like.device) for size in sizes])


def sine_embedding(values: Tensor, width: int, temperature: float = 10000) -> Tensor:
    """(..., N) -> (..., N * width): sines and cosines in turn, for each value."""
    exponents = torch.arange(0, width, 2, device=values.device) / width
    angles = values[..., None] * (2 * math.pi) / temperature**exponents
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)
