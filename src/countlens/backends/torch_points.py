"""W2-Net on torch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from countlens.backends import QueryScores, capacity
from countlens.config import Phrase
from countlens.models.w2net.captions import Caption
from countlens.models.w2net.frozen import Encoders
from countlens.models.w2net.network import W2Net
from countlens.result import Pixels


class TorchPoints:
    def __init__(
        self,
        network: W2Net,
        encoders: Encoders,
        encode_image: Callable[[Pixels], list[Tensor]] | None = None,
    ) -> None:
        """`encode_image` stands in for the encoders' own, so that training can cache it."""
        self.network, self.encoders = network.eval(), encoders
        self.size_multiple, self.smallest_side = encoders.size_multiple, encoders.smallest_side
        self._encode_image = encode_image or encoders.encode_image

    def caption(self, phrase: Phrase) -> Caption:
        return self.encoders.captioner(phrase)

    @torch.inference_mode()
    def run(
        self, pixels: Pixels, captions: list[Caption], queries: int | None
    ) -> list[QueryScores]:
        tokens = self.network.neck(self._encode_image(pixels))
        answers = []
        # One at a time: memory stays flat, and no answer can depend on what else was asked.
        for caption in captions:
            output = self.network(tokens, self.encoders.encode_text([caption]), queries)
            logits, boxes = output.layers[-1]
            scores = logits[0].sigmoid().cpu().numpy()
            most = capacity(self.network.config, len(scores), math.prod(tokens.shapes[0]))
            answers.append(QueryScores(scores, boxes[0].cpu().numpy(), most))
        return answers
