"""`evaluate`: a model's errors on a labelled data set."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from countlens import vocabulary
from countlens.checkpoint import BUNDLED
from countlens.config import Phrase
from countlens.counter.base import Counter, Options
from countlens.counter.density import DensityCounter
from countlens.counter.loading import compact_info, load
from countlens.data import Dataset, Sample, read_dataset, relabel
from countlens.data.splits import select
from countlens.errors import DataError
from countlens.phrases import clean, means_crowd
from countlens.scoring import MOST_GROUPS, Outcome, Question, grouped, predict, summarise

_COUNT_BANDS = {"0": 0, "1 to 50": 50, "51 to 500": 500, "over 500": float("inf")}


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]  # what `countlens evaluate --format json` prints
    outcomes: list[Outcome]
    counter: Counter
    options: Options

    @property
    def scored(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.sample.objects]


def evaluate(
    data: str | os.PathLike[str],
    model: str | os.PathLike[str] | Counter | None = None,
    *,
    split: str | None = None,
    labels: Mapping[str, str] | None = None,
    device: str = "auto",
    complete: bool = False,
    on_problem: Callable[[str], None] = lambda problem: None,
    track: Callable[[list[Sample]], Iterable[Sample]] = iter,
    **options: Unpack[Options],
) -> Evaluation:
    """Count every picture of a split and compare with its labels.

    `labels` maps the set's labels to phrases ("" is points without a label); others are left out.
    """
    dataset = read_dataset(data, complete=complete)
    dataset = relabel(dataset, labels) if labels else dataset
    counter = model if isinstance(model, Counter) else load(model or _model_for(dataset), device)
    split, samples = select(dataset, split, _splits_as_fine_tuning(counter))
    phrases = {} if isinstance(counter, DensityCounter) else _phrases(dataset, counter)
    if not phrases:
        dataset.require_all_labels()
    left_out = [label for label in dataset.labels if phrases and label not in phrases]
    problems = dataset.problems + [
        f"label '{label}' is left out: '{counter.name}' does not know it" for label in left_out
    ]
    for problem in problems:
        on_problem(problem)

    def questions(sample: Sample) -> list[Question]:
        if not phrases:
            return [(None, sample.all_objects)]
        return [*sample.answers(phrases).items()]

    outcomes = predict(counter, track(samples), questions, **options)
    if not outcomes:
        raise DataError(f"{data}: no picture of the '{split}' split has a label that can be scored")
    figures = {
        "data": os.fspath(data),
        "kind": dataset.kind,
        "split": split,
        "model": counter.name,
        "protocol": outcomes[0].count.protocol,
        # A density model is asked for no phrase: it counts all labels together.
        "labels": {
            label: phrases[label].text if phrases else None
            for label in dataset.labels
            if label not in left_out
        },
        "changed_settings": {k: v for k, v in options.items() if v is not None and k != "settings"},
        **_figures([outcome for outcome in outcomes if outcome.sample.objects]),
        "problems": problems,
    }
    return Evaluation(figures, outcomes, counter, options)


def _splits_as_fine_tuning(counter: Counter) -> bool:
    """`val` is what the model was validated on or, for a starting model, what its heirs will be."""
    recipe = counter.info.training.get("recipe")
    return counter.name in BUNDLED or not recipe or recipe.get("fine_tuning", False)


def _model_for(dataset: Dataset) -> str:
    if all(label.casefold() == "head" or means_crowd(label) for label in dataset.labels):
        return "crowd"
    known = (vocabulary.phrase_for_label(compact_info(), label) for label in dataset.labels)
    # A set that annotates its expressions is a benchmark: all of them must be asked.
    return "compact" if any(p and p.varied for p in known) and not dataset.phrases else "open"


def _phrases(dataset: Dataset, counter: Counter) -> dict[str, Phrase]:
    """Label -> phrase, for the labels that a point model can be asked for."""
    info = counter.info
    if not dataset.labels:
        empty = all(sample.holds_nothing for sample in dataset.samples)
        found = {phrase.text: phrase for phrase in info.vocabulary if empty}
        advice = "its points have no label; give the phrase with --label '=PHRASE'"
    else:
        found = {}
        for label in dataset.labels:
            known = vocabulary.phrase_for_label(info, label)
            if info.any_phrase:
                found[label] = dataset.phrases.get(label) or known or Phrase(text=clean(label))
            elif known:
                found[label] = known
        advice = (
            f"it knows none of the labels ({', '.join(dataset.labels[:10])}); "
            f"map them with --label 'LABEL=PHRASE'{vocabulary.listing(info)}"
        )
    if not found:
        raise DataError(f"'{counter.name}' cannot be scored on this set: {advice}")
    return found


def _figures(outcomes: list[Outcome]) -> dict[str, Any]:
    if not outcomes:  # a test split whose labels are not published
        return {"items": 0, "mae": None, "rmse": None, "by": {}}
    keys: dict[str, Callable[[Outcome], str | None]] = {"prompt": lambda o: o.count.prompt}
    for tag in sorted({tag for outcome in outcomes for tag in outcome.sample.tags}):
        keys[tag] = lambda o, tag=tag: o.sample.tags.get(tag)  # type: ignore[misc]
    keys["true count"] = lambda o: next(n for n, top in _COUNT_BANDS.items() if len(o.truth) <= top)
    groupings = {name: grouped(outcomes, key) for name, key in keys.items()}
    by = {
        name: {value: summarise(group) for value, group in groups.items()}
        for name, groups in groupings.items()
        if 1 < len(groups) <= MOST_GROUPS
    }
    return summarise(outcomes) | {"by": by}
