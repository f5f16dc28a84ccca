"""countlens beside its peers, in one run, turn by turn.

    python benchmarks/speed.py PHOTO [--checkpoint FOLDER] [--only crowd process compact open]

PHOTO is resized for each case. Without a checkpoint, `open` is used and must be downloadable;
random_checkpoint.py makes one that does the same work.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import countlens
from countlens import checkpoint

PROMPTS = ["red car", "person riding a bicycle", "dog", "man in a blue shirt near the door"]


def medians(rounds: int, **contenders) -> dict[str, float]:
    """Seconds for each, after one round of warming up."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            time.sleep(0.2)  # lets the other library's threads stop spinning
            began = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(found[1:]) for name, found in seconds.items()}


def report(case: str, seconds: dict[str, float], note: str = "") -> None:
    times = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
    ratio = f"; {seconds['peer'] / seconds['ours']:.1f}x" if "peer" in seconds else ""
    print(f"{case}: {times}{ratio}{note}", flush=True)


def normalised(picture: Image.Image):
    import torch

    pixels = torch.from_numpy(np.array(picture)) / 255
    pixels = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return pixels.permute(2, 0, 1)[None].contiguous()


def vgg19_counter():
    """DM-Count's shape: VGG-19 to 1/16 size, enlarged twofold, and a three-layer head."""
    from torch import nn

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


def time_crowd(sized, _) -> None:
    path, ours, peer = sized(1024, 768), countlens.load("crowd"), vgg19_counter()
    seconds = medians(
        9, ours=lambda: ours.count(path), peer=lambda: peer(normalised(Image.open(path))).sum()
    )
    report("crowd, 1024 x 768, file to count, beside VGG-19", seconds)
    for size in ((320, 240), (6000, 4000)):
        path = sized(*size)
        report(f"crowd, {size[0]} x {size[1]}", medians(5, ours=lambda path=path: ours.count(path)))


def time_process(sized, _) -> None:
    peaks = {}

    def process(name: str, *arguments):
        def run() -> None:
            child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
            if hasattr(os, "wait4"):  # Windows reports no peak memory
                _, status, usage = os.wait4(child.pid, 0)
                child.returncode = status
                peaks[name] = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
            assert child.wait() == 0

        return run

    count = process("ours", "-m", "countlens", "count", sized(1024, 768))
    seconds = medians(9, ours=count, peer=process("peer", "-c", "import torch"))
    memory = "".join(f"; {name} peaks at {peak:.0f} MB" for name, peak in peaks.items())
    report("`countlens count` as a process, beside `import torch`", seconds, memory)
    report("`countlens --help`", medians(5, ours=process("help", "-m", "countlens", "--help")))


def time_compact(sized, _) -> None:
    counter, path = countlens.load("compact", "cpu"), sized(640, 480)
    phrases = [phrase.text for phrase in counter.info.vocabulary][:4]
    seconds = medians(
        7,
        one=lambda: counter.count(path, phrases[0]),
        four=lambda: counter.count_each(path, phrases),
    )
    report("compact, 640 x 480, by number of prompts", seconds)


def time_open(sized, model: str) -> None:
    import torch
    from transformers import AutoTokenizer, GroundingDinoForObjectDetection

    folder, path = checkpoint.locate(model), sized(1067, 800)
    ours, tokenizer = countlens.load(model, "cpu"), AutoTokenizer.from_pretrained(folder)
    peer = GroundingDinoForObjectDetection.from_pretrained(folder).eval()

    @torch.inference_mode()
    def theirs(prompts: list[str]) -> None:
        for prompt in prompts:
            peer(normalised(Image.open(path)), **tokenizer(prompt + ".", return_tensors="pt"))

    for prompts, rounds in ((PROMPTS[:1], 3), (PROMPTS, 1)):
        seconds = medians(
            rounds,
            ours=lambda prompts=prompts: ours.count_each(path, prompts, tile="off"),
            peer=lambda prompts=prompts: theirs(prompts),
        )
        report(f"open, 1067 x 800, {len(prompts)} prompts, beside transformers", seconds)


def main() -> None:
    # The process case comes first: a child starts from its parent's peak memory.
    cases = {
        "process": time_process,
        "crowd": time_crowd,
        "compact": time_compact,
        "open": time_open,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--checkpoint", default="open")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def sized(width: int, height: int) -> Path:
            path = Path(scratch, f"{width}x{height}.jpg")
            Image.open(arguments.photo).convert("RGB").resize((width, height)).save(
                path, quality=92
            )
            return path

        for name, case in cases.items():
            if name in arguments.only:
                case(sized, arguments.checkpoint)


if __name__ == "__main__":
    main()
