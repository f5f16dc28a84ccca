"""What countlens is timed against: the usual, plain forms of the same work."""

import math
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from countlens.models.w2net.deformable import DeformableAttention
from countlens.models.w2net.frozen import Encoders
from countlens.models.w2net.fusion import Fusion
from countlens.training.feature_cache import FeatureCache


def normalised(picture: Image.Image):
    pixels = torch.from_numpy(np.array(picture)) / 255
    pixels = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return pixels.permute(2, 0, 1)[None].contiguous()


def vgg19_counter():
    """DM-Count's shape: VGG-19 to 1/16 size, enlarged twofold, and a three-layer head."""
    layers, inputs = [], 3
    for width, depth in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
        layers += [nn.MaxPool2d(2)] if layers else []
        for _ in range(depth):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
            inputs = width
    layers.append(nn.UpsamplingBilinear2d(scale_factor=2))
    for inputs, width, kernel in ((512, 256, 3), (256, 128, 3), (128, 1, 1)):
        layers += [nn.Conv2d(inputs, width, kernel, padding=kernel // 2), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers).eval().requires_grad_(False)


def plain_attention(module: DeformableAttention, queries, references, table):
    """`table` is the image's tokens and the shapes of its levels."""
    (image, shapes), by_point = table, (module.heads, -1, module.points)
    offsets = module.sampling_offsets(queries).unflatten(-1, (*by_point, 2))  # (P, Q, H, L, K, 2)
    weights = module.attention_weights(queries).unflatten(-1, (module.heads, -1)).softmax(-1)
    boxes, samples = references[:, :, None, None], []
    for level, values in enumerate(module.value_proj(image).split([h * w for h, w in shapes], 1)):
        step = 1 / queries.new_tensor(shapes[level][::-1])
        if boxes.shape[-1] == 4:
            step = boxes[..., 2:] / (2 * module.points)
        grid = (boxes[..., :2] + offsets[:, :, :, level] * step).transpose(1, 2).flatten(0, 1)
        maps = values.mT.reshape(len(grid), -1, *shapes[level])
        samples.append(F.grid_sample(maps, 2 * grid - 1, align_corners=False))
    summed = (torch.cat(samples, -1) * weights.transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
    return module.output_proj(summed.view(len(queries), -1, queries.shape[1]).mT)


def plain_fusion(module: Fusion, image, text, present):
    image, text = module.image_norm(image).expand(len(text), -1, -1), module.text_norm(text)

    def by_head(layer, tokens):
        return layer(tokens).unflatten(-1, (module.heads, -1)).transpose(1, 2)

    keys = by_head(module.text_key, text)
    scores = by_head(module.image_query, image) @ keys.mT / math.sqrt(keys.shape[-1])
    to_image = scores.masked_fill(~present[:, None, None], -math.inf).softmax(-1)
    for_image = (to_image @ by_head(module.text_value, text)).transpose(1, 2).flatten(2)
    for_text = (scores.mT.softmax(-1) @ by_head(module.image_value, image)).transpose(1, 2)
    return (
        image + module.image_gain * module.image_out(for_image),
        text + module.text_gain * module.text_out(for_text.flatten(2)),
    )


def plainly(encoders: Encoders) -> ExitStack:
    """Within it, W2-Net samples with `grid_sample`, folds nothing and caches nothing."""
    stack = ExitStack()
    for replaced in (
        (DeformableAttention, "table", lambda module, image, shapes: (image, shapes)),
        (DeformableAttention, "forward", plain_attention),
        (Fusion, "forward", plain_fusion),
        (FeatureCache, "features", lambda cache, pixels, _: encoders.encode_image(pixels)),
        (encoders, "_text_features", encoders._encode_tokens),
    ):
        stack.enter_context(patch.object(*replaced))
    return stack
