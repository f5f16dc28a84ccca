"""W2-Net on torch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from countlens.backends import QueryScores, capacity
from countlens.backends.devices import precision
from countlens.config import Phrase
from countlens.models.w2net.captions import Caption
from countlens.models.w2net.frozen import Encoders
from countlens.models.w2net.network import W2Net
from countlens.result import Pixels

_CAPTIONS_AT_ONCE = 4


class TorchPoints:
    def __init__(
        self,
        network: W2Net,
        encoders: Encoders,
        encode_image: Callable[[Pixels], list[Tensor]] | None = None,
        half: bool = False,
    ) -> None:
        """`encode_image` stands in for the encoders' own, so that training can cache it."""
        self.network, self.encoders = network.eval(), encoders
        self.size_multiple, self.smallest_side = encoders.size_multiple, encoders.smallest_side
        self._encode_image = encode_image or encoders.encode_image
        self._half = half
        # A CPU gains nothing from a batch. Queries that follow the picture would follow the batch,
        # and an answer must not depend on what else was asked.
        batches = encoders.device.type == "cuda" and network.config.learned_queries
        self.captions_at_once = _CAPTIONS_AT_ONCE if batches else 1

    def caption(self, phrase: Phrase) -> Caption:
        return self.encoders.captioner(phrase)

    @torch.inference_mode()
    def run(
        self, pixels: Pixels, captions: list[Caption], queries: int | None
    ) -> list[QueryScores]:
        answers = []
        with precision(self.encoders.device, self._half):
            tokens = self.network.neck(self._encode_image(pixels))
            for start in range(0, len(captions), self.captions_at_once):
                batch = captions[start : start + self.captions_at_once]
                logits, boxes = self.network(
                    tokens, self.encoders.encode_text(batch), queries
                ).layers[-1]
                most = capacity(self.network.config, logits.shape[1], math.prod(tokens.shapes[0]))
                found = (
                    values.cpu().numpy() for values in (logits.float().sigmoid(), boxes.float())
                )
                answers += [
                    QueryScores(scores[:, : len(caption.ids)], places, most)
                    for caption, scores, places in zip(batch, *found, strict=True)
                ]
        return answers
