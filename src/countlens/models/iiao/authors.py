"""The IIAO authors' checkpoints, whose network differs a little from their paper's."""

import pickle
import re
from pathlib import Path

import torch
from torch import nn

from countlens import checkpoint
from countlens.config import IIAOConfig, ModelInfo, Phrase
from countlens.errors import ModelError, one_line
from countlens.files import require_empty
from countlens.models.iiao.network import IIAO
from countlens.protocols import protocol_settings

CONFIG = IIAOConfig(backbone="vgg16_bn", asp="authors")

_VGG_NAMES = [
    f"conv{stage}_{n + 1}" for stage, depth in enumerate((2, 2, 3, 3, 3), 1) for n in range(depth)
]
# Their code stores a batch norm with these convolutions, but never applies it.
_NEVER_APPLIED = re.compile(r"dmp\.(gam_[ab]\.conv[13]|final_conv)\.bn\.")


def import_checkpoint(file: Path, out: Path) -> None:
    require_empty(out)
    try:
        stored = torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ModelError(f"{file}: holds more than plain tensors, so it is not opened") from None
    except (OSError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise ModelError(f"{file}: cannot be read as a checkpoint ({one_line(error)})") from None
    theirs = stored.get("net") if isinstance(stored, dict) else None
    if not isinstance(theirs, dict) or not all(map(torch.is_tensor, theirs.values())):
        raise ModelError(f"{file}: not an IIAO checkpoint, which holds its tensors under 'net'")
    network = IIAO(CONFIG)
    prefixes, tensors = _prefixes(network), {}
    for key, tensor in theirs.items():
        prefix, _, name = str(key).removeprefix("module.").rpartition(".")
        if not _NEVER_APPLIED.match(f"{prefix}."):
            tensors[f"{prefixes.get(prefix, prefix)}.{name}"] = tensor
    checkpoint.load_strictly(network, tensors, file)
    info = ModelInfo(
        description="The IIAO authors' network",
        architecture=CONFIG,
        settings=protocol_settings("iiao", "iiao"),
        vocabulary=(Phrase(text="person"),),
        training={"imported_from": file.name},
    )
    checkpoint.write_model(out, info, network.state_dict())


def _prefixes(network: IIAO) -> dict[str, str]:
    """Their module names -> ours."""
    layers = network.backbone.get_submodule("features").children()
    convolutions = [n for n, layer in enumerate(layers) if isinstance(layer, nn.Conv2d)]
    # Each is a convolution at this index of a sequence, with its batch norm right after it.
    blocks = {
        f"vgg.{name}": ("backbone.features", n)
        for name, n in zip(_VGG_NAMES, convolutions, strict=True)
    }
    blocks["dmp.conv"] = ("merge", 0)
    names = {"dmp.final_conv.conv": "output"}
    for number, letter in enumerate("ab"):
        names[f"dmp.gam_{letter}.conv1.conv"] = f"stack.{number}.attention.0"
        names[f"dmp.gam_{letter}.conv3.conv"] = f"stack.{number}.attention.2"
        for branch in range(4):
            for step in range(2):
                ours = f"stack.{number}.pyramid.branches.{branch}.{step}"
                blocks[f"dmp.fpm_{letter}.branch_{branch + 1}.{step}"] = (ours, 0)
    for theirs, (sequence, index) in blocks.items():
        names |= {
            f"{theirs}.conv": f"{sequence}.{index}",
            f"{theirs}.bn": f"{sequence}.{index + 1}",
        }
    return names
