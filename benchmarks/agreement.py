"""How closely `open` agrees with transformers at full size.

    python benchmarks/agreement.py PHOTO [--checkpoint FOLDER]

Grounding DINO pairs its n-th best image token with its n-th learned query. When two of 17,000
tokens score the same to within rounding, either order is right, and the two queries then differ.
So the selection scores are compared first, and the outputs under transformers' order.
"""

import argparse
from pathlib import Path

import torch
from peers import normalised
from PIL import Image
from speed import PROMPTS
from transformers import GroundingDinoForObjectDetection

from countlens import Phrase, checkpoint
from countlens.media import load_picture, resized
from countlens.models.loading import load_w2net


@torch.inference_mode()
def compare(pixels, model: str) -> None:
    _, network, encoders = load_w2net(model, torch.device("cpu"))
    peer = GroundingDinoForObjectDetection.from_pretrained(checkpoint.locate(model)).eval()
    tokens = network.neck(encoders.encode_image(pixels))
    for prompt in PROMPTS[::3]:
        caption, heard = encoders.captioner(Phrase(text=prompt)), []
        theirs = peer(normalised(Image.fromarray(pixels)), torch.tensor([caption.ids]))
        selection = theirs.enc_outputs_class[..., : len(caption.ids)]

        def in_their_order(module, inputs, ours, heard=heard, selection=selection):
            heard.append(ours)
            return selection

        with network.selection.similarity.register_forward_hook(in_their_order):
            logits, boxes = network(tokens, encoders.encode_text([caption])).layers[-1]
        ranks = [s.amax(-1).topk(boxes.shape[1]).indices for s in (heard[0], selection)]
        print(
            f"'{prompt}': selection scores differ by {(heard[0] - selection).abs().max():.0e} "
            f"({(ranks[0] != ranks[1]).sum()} of {boxes.shape[1]} ranks), "
            f"logits by {(logits - theirs.logits[..., : len(caption.ids)]).abs().max():.0e}, "
            f"boxes by {(boxes - theirs.pred_boxes).abs().max():.0e}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--checkpoint", default="open")
    arguments = parser.parse_args()
    compare(resized(load_picture(arguments.photo), (1067, 800)), arguments.checkpoint)
