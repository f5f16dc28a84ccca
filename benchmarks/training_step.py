"""A few real steps of a recipe at its full size: their time, and the share that data takes.

python benchmarks/training_step.py RECIPE DATA [--model START] [--steps N]
"""

import argparse
import time
from pathlib import Path

import torch

from countlens.backends.devices import has_fast_bfloat16, resolve_device
from countlens.training.recipe import read_recipe
from countlens.training.sources import Order, read_parts
from countlens.training.start import build_task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--steps", type=int, default=3)
    arguments = parser.parse_args()
    recipe, cpu = (
        read_recipe(arguments.recipe).override(start=arguments.model),
        resolve_device("cpu"),
    )
    began = time.perf_counter()
    order = Order(read_parts(arguments.data, recipe.data), recipe.optimiser.batch, recipe.seed)
    reading = time.perf_counter() - began
    bfloat16 = has_fast_bfloat16(cpu)
    task = build_task(recipe, order, cpu, bfloat16)
    optimiser = torch.optim.AdamW(
        task.network.train().parameters(), recipe.optimiser.rate, fused=True
    )
    preparing, began = 0.0, time.perf_counter()
    for step in range(arguments.steps):
        preparing -= time.perf_counter()
        batch = task.batch(step)
        preparing += time.perf_counter()
        with torch.autocast("cpu", enabled=bfloat16):
            for terms in task.losses(batch):
                sum(terms.values()).backward()
        optimiser.step()
        optimiser.zero_grad()
    total = time.perf_counter() - began
    print(
        f"{arguments.recipe}: {total / arguments.steps:.2f} s a step, {preparing / total:.1%} "
        f"for pictures and targets; reading and splitting the set took {reading:.1f} s, once"
    )


if __name__ == "__main__":
    main()
