"""The process that fine-tunes for the page. It prints a line of JSON for each piece of news.

python -m countlens.server.trainer ORDER, where ORDER is an `Order` as JSON.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import countlens
from countlens.config import Config
from countlens.counter.base import Counter
from countlens.data import Sample
from countlens.files import write_text
from countlens.scoring import predict, summarise
from countlens.server.roster import prompt_for
from countlens.training.record import STATE, Status

COMPARISON = Path("training", "comparison.json")


class Order(Config):
    data: Path
    out: Path
    start: str | None  # by default the labels choose
    start_counts: bool  # whether `start` knows the phrases, and so has an error to compare with
    minutes: float
    device: str


def _tell(**news: Any) -> None:
    print(json.dumps(news), flush=True)


def _tell_status(status: Status) -> None:
    _tell(progress=status.progress, seconds_left=status.seconds_left, step=status.step)


def _error(counter: Counter, samples: list[Sample]) -> float:
    outcomes = predict(
        counter,
        samples,
        lambda sample: [(prompt_for(counter, n), found) for n, found in sample.objects.items()],
    )
    return summarise(outcomes)["mae"]


def fine_tune(order: Order) -> None:
    from countlens.training.sources import read_parts

    info = countlens.train(
        order.data,
        order.out,
        model=order.start,
        minutes=order.minutes,
        device=order.device,
        on_problem=lambda problem: _tell(note=problem),
        on_status=_tell_status,
    )
    (order.out / STATE).unlink(missing_ok=True)
    (part,) = read_parts(order.data, (), fine_tuning=True)
    # Training's own first figure is at the new scale; this is the model as the page has used it.
    start = (
        countlens.load(order.start, order.device) if order.start and order.start_counts else None
    )
    comparison = {
        "phrases": [phrase.text for phrase in info.vocabulary],
        "start": start and start.name,
        "before": start and _error(start, part.validation),
        "after": _error(countlens.load(order.out, order.device), part.validation),
        "guessing": info.training["mae_of_guessing"],
        "training_pictures": len(part.training),
        "validation_pictures": len(part.validation),
    }
    write_text(order.out / COMPARISON, json.dumps(comparison, indent=1))


def _end_with_the_server() -> None:
    # On Windows, a thread that waits on standard input itself can block the loading of libraries.
    pipe = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def wait() -> None:
        os.read(pipe, 1)  # returns when the server's end closes
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    _end_with_the_server()
    try:
        fine_tune(Order.model_validate_json(sys.argv[1]))
    except countlens.CountlensError as error:
        _tell(error=str(error))
        sys.exit(1)
