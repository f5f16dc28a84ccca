"""countlens beside its peers, in one run, turn by turn.

    python benchmarks/speed.py PHOTO [--checkpoint FOLDER] [--int8 FOLDER] [--only CASE...]

PHOTO is resized for each case. Without a checkpoint, `open` is used and must be downloadable;
random_checkpoint.py makes one that does the same work. `--int8` names its export.
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import large_inputs
import torch
from peers import normalised, plainly, vgg19_counter
from PIL import Image
from timing import COUNT, medians, process, report, run
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import countlens
from countlens import checkpoint
from countlens.backends.devices import has_fast_bfloat16, resolve_device
from countlens.media import load_picture

PROMPTS = ["red car", "person riding a bicycle", "dog", "man in a blue shirt near the door"]
SIZES = ((320, 240), (1024, 768), (6000, 4000))


def gigaflops(work) -> float:
    # The counter cannot see inside fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() / 1e9


def time_process(sized, given) -> None:
    commands = {
        "countlens count, 1024 x 768": [*COUNT, sized(1024, 768)],
        "import torch": [sys.executable, "-c", "import torch"],
        "countlens --help": [*COUNT[:3], "--help"],
    }
    rounds = [[process(*command) for command in commands.values()] for _ in range(7)]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds = statistics.median(done.seconds for done in runs)
        print(f"{name}, as a process: {seconds:.3f} s, {runs[0].megabytes:.0f} MB")


def time_crowd(sized, given) -> None:
    path, ours = sized(1024, 768), countlens.load("crowd", given.device)
    peer = vgg19_counter().to(given.where)

    def theirs() -> float:
        return peer(normalised(Image.open(path)).to(given.where)).sum().item()

    seconds = medians(9, ours=partial(ours.count, path), peer=theirs)
    work = gigaflops(partial(countlens.load("crowd", "cpu:0").count, path))
    report("crowd, 1024 x 768, beside VGG-19", seconds, f"; ours is {work:.0f} GFLOP")


def time_compact(sized, given) -> None:
    counter, path = countlens.load("compact", given.device), sized(640, 480)
    phrases = [phrase.text for phrase in counter.info.vocabulary][:4]
    one = partial(counter.count, path, phrases[0])
    seconds = medians(9, one=one, four=partial(counter.count_each, path, phrases))
    report("compact, 640 x 480, by number of prompts", seconds)


def time_open(sized, given) -> None:
    from transformers import AutoTokenizer, GroundingDinoForObjectDetection

    folder, path = checkpoint.locate(given.checkpoint), sized(1067, 800)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    peer = GroundingDinoForObjectDetection.from_pretrained(folder).eval().to(given.where)
    counters = {"ours": countlens.load(given.checkpoint, given.device)}
    counters["ours"].backend.network.requires_grad_(False)  # or its work cannot be counted
    counters |= {"int8": countlens.load(given.int8)} if given.int8 else {}

    @torch.inference_mode()
    def theirs(prompts: list[str]) -> None:
        for prompt in prompts:
            words = tokenizer(prompt + ".", return_tensors="pt").to(given.where)
            peer(normalised(Image.open(path)).to(given.where), **words).logits.cpu()

    calls = {name: partial(c.count_each, path, tile="off") for name, c in counters.items()}
    for prompts, rounds in ((PROMPTS[:1], 3), (PROMPTS, 1)):
        each = {name: partial(call, prompts) for name, call in (calls | {"peer": theirs}).items()}
        work = f"; ours is {gigaflops(each['ours']):.0f} GFLOP" if len(prompts) == 1 else ""
        case = f"open, 1067 x 800, {len(prompts)} prompts, beside transformers"
        report(case, medians(rounds, **each), work)


def time_sizes(sized, given) -> None:
    asked = {"crowd": "person", "compact": "person without a helmet", given.checkpoint: "dog"}
    for model, prompt in asked.items():
        counter = countlens.load(model, given.device)
        # Random weights see objects everywhere, and would look closer without end.
        tile = "off" if model == given.checkpoint else "auto"
        for size in SIZES:
            path, options = sized(*size), ("--model", model, "--device", given.device)
            seconds = medians(1, python=partial(counter.count, path, prompt, tile=tile))
            done = run(path, "-p", prompt, "--tile", tile, *options)
            seconds["command line"] = done.seconds
            report(f"{model}, {size[0]} x {size[1]}", seconds, f", {done.megabytes:.0f} MB")


def time_prompts(sized, given) -> None:
    options = ("--model", given.checkpoint, "--device", given.device, "--tile", "off")
    for number in (1, 4, 16):
        prompts = [f"--prompt=car number {n}" for n in range(number)]
        done = run(sized(1067, 800), *prompts, *options)
        print(
            f"open, {number} prompts, as a process: {done.seconds:.1f} s, {done.megabytes:.0f} MB"
        )


def time_folder(sized, given) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        large_inputs.folder(
            load_picture(given.photo), Path(scratch), argparse.Namespace(small=False)
        )


def time_training(sized, given) -> None:
    """One picture and one phrase through the paper's recipe, with the same weights each time."""
    from countlens.data import Dataset, Objects, Sample
    from countlens.training.recipe import Source, read_recipe
    from countlens.training.sources import Order, Part
    from countlens.training.start import build_task

    points = Objects.from_points([(50 * n, 40 * n) for n in range(1, 20)])
    samples = [Sample(sized(1067, 800), {PROMPTS[0]: points})]
    order = Order([Part(Source(), Dataset("drawn", samples), samples, [])], 1, 0)
    recipe = read_recipe("w2net-rec8k").replace(start=given.checkpoint)
    task = build_task(recipe, order, given.where, bfloat16=False)
    optimiser = torch.optim.AdamW(task.network.train().parameters(), lr=0, fused=True)
    gradients = {}

    def step(name: str, mixed: bool = False) -> None:
        optimiser.zero_grad()
        with torch.autocast(given.where.type, torch.bfloat16, enabled=mixed):
            (terms,) = task.losses(task.batch(0))
        sum(terms.values()).backward()
        optimiser.step()
        found = [p.grad.flatten() for p in task.network.parameters() if p.grad is not None]
        gradients[name] = torch.cat(found).cpu()

    def plain() -> None:
        with plainly(task._encoders):
            step("peer")

    steps = {"ours": partial(step, "ours"), "peer": plain}
    if has_fast_bfloat16(given.where):
        steps["mixed precision"] = partial(step, "mixed", True)
    seconds = medians(2, **steps)
    gap = (gradients["ours"] - gradients["peer"]).norm() / gradients["peer"].norm()
    report(
        "a W2-Net training step, beside a plain one", seconds, f"; gradients differ by {gap:.0e}"
    )


def time_evaluation(sized, given) -> None:
    path = sized(1024, 768)
    with tempfile.TemporaryDirectory() as scratch:
        photos = large_inputs.copies(load_picture(path), Path(scratch, "photos"), 50)
        rows = "".join(f"{file.name},9,9\n" for file in photos.iterdir())
        (photos / "points.csv").write_text(f"image,x,y\n{rows}")
        done = process(*COUNT[:3], "evaluate", photos, "--model", "crowd")
    print(f"countlens evaluate, 50 photos: {done.seconds:.1f} s, {done.megabytes:.0f} MB")


def time_products(sized, given) -> None:
    """The rate that no network can exceed here, by MKL and by oneDNN."""
    a = torch.randn(4096, 4096, device=given.where)
    image = a.view(1, 64, 64, -1).permute(0, 3, 1, 2)
    seconds = medians(
        3,
        matmul=lambda: (a @ a)[0].cpu(),
        convolution=lambda: F.conv2d(image, a[..., None, None])[0, 0].cpu(),
    )
    rates = ", ".join(f"{name} {2 * 4096**3 / 1e9 / s:.0f}" for name, s in seconds.items())
    print(f"float32 GFLOP a second: {rates}")


def main() -> None:
    cases = {
        n.removeprefix("time_"): case for n, case in globals().items() if n.startswith("time_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--checkpoint", default="open")
    parser.add_argument("--int8")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    given = parser.parse_args()
    given.where = resolve_device(given.device.removesuffix("+half"))
    with tempfile.TemporaryDirectory() as scratch:

        def sized(width: int, height: int) -> Path:
            path = Path(scratch, f"{width}x{height}.jpg")
            load_picture(given.photo).resize((width, height)).save(path, quality=92)
            return path

        for name in given.only:
            cases[name](sized, given)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
