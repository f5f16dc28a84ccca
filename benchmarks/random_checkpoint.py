"""A full-size Grounding DINO checkpoint with random weights, for work that needs no real ones.

python benchmarks/random_checkpoint.py runs/random-swin-t [--swin-b]
"""

import argparse
import shutil
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import GroundingDinoConfig, GroundingDinoForObjectDetection, SwinConfig

SWIN_B = {"embed_dim": 128, "depths": [2, 2, 18, 2], "num_heads": [4, 8, 16, 32], "window_size": 12}


@torch.no_grad()
def random_model(config: GroundingDinoConfig) -> GroundingDinoForObjectDetection:
    """What transformers starts at a constant is randomised too, or it could not be got wrong."""
    torch.manual_seed(0)
    model = GroundingDinoForObjectDetection(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith(("vision_param", "text_param")):
            parameter.uniform_(0.2, 1)
        elif parameter.min() == parameter.max():
            parameter.add_(0.03 * torch.randn_like(parameter))
    # Logits of a usual size, so that scores spread between 0 and 1.
    model.model.decoder.layer_norm.weight.mul_(0.1)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--swin-b", action="store_true")
    arguments = parser.parse_args()
    swin = SwinConfig(out_indices=[2, 3, 4], **(SWIN_B if arguments.swin_b else {}))
    random_model(GroundingDinoConfig(backbone_config=swin)).save_pretrained(arguments.out)
    for name in ("tokenizer.json", "tokenizer_config.json", "vocab.txt"):
        shutil.copyfile(
            hf_hub_download("google-bert/bert-base-uncased", name), arguments.out / name
        )
