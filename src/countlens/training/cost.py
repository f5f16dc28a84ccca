"""A network's size and work, for the papers' tables."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from countlens.config import Phrase
from countlens.training.recipe import Recipe
from countlens.training.start import PointStart, starting_point

_PHRASE = Phrase(text="person walking")
_TIMED_PASSES = 5


@torch.no_grad()
def measure_cost(recipe: Recipe, side: int, device: torch.device) -> dict[str, float]:
    """For one square picture. As in the papers, one multiply-add counts as one operation."""
    start = starting_point(recipe, device)
    network = start.network.to(device).eval().requires_grad_(False)
    pixels = np.zeros((side, side, 3), np.uint8)
    modules: list[torch.nn.Module] = [network]
    forward: Callable[[], torch.Tensor]
    if isinstance(start, PointStart):
        encoders = start.encoders
        modules += [encoders.backbone, encoders.text_encoder]

        def forward() -> torch.Tensor:
            text = encoders.encode_text([encoders.captioner(_PHRASE)])
            return network(start.network.neck(encoders.encode_image(pixels)), text).layers[-1].boxes
    else:

        def forward() -> torch.Tensor:
            return network(torch.from_numpy(pixels)[None].to(device)).density

    # The counter cannot see inside the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        forward()
    seconds = []
    for _ in range(_TIMED_PASSES):
        began = time.perf_counter()
        forward().cpu()
        seconds.append(time.perf_counter() - began)
    sizes = [sum(parameter.numel() for parameter in module.parameters()) for module in modules]
    return {
        "million_parameters": sum(sizes) / 1e6,
        "million_trained": sizes[0] / 1e6,
        "gflops": counter.get_total_flops() / 2e9,
        "milliseconds": 1e3 * float(np.median(seconds)),
    }
