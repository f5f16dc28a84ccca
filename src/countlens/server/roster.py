"""Which model answers each phrase on the page: a fine-tuned one in use, or else a served one."""

from collections.abc import Callable, Iterable
from pathlib import Path

from countlens import phrases, vocabulary
from countlens.counter.base import Counter
from countlens.counter.loading import load
from countlens.errors import CountlensError
from countlens.server.models import Served
from countlens.server.project import Project

_PEOPLE = "person"
_UNNAMED = "object"  # what a density model from plain points counts


class Roster:
    def __init__(self, served: Served, project: Project, warn: Callable[[str], None]) -> None:
        self.served, self._project = served, project
        self.tuned: dict[str, Counter] = {}  # the last one wins
        for name in project.choices().models_in_use:
            try:
                self.tuned[name] = self._load(project.models / name)
            except CountlensError as error:
                warn(f"the page will not use '{name}': {error}")

    def _load(self, folder: Path) -> Counter:
        counter = load(folder, self.served.device)
        counter.name = folder.name
        return counter

    def use(self, folder: Path, wanted: bool) -> None:
        tuned = {name: counter for name, counter in self.tuned.items() if name != folder.name}
        if wanted:
            tuned[folder.name] = self._load(folder)
        self._project.choose(models_in_use=tuple(tuned))
        self.tuned = tuned

    def _counters(self) -> list[Counter]:
        return [*self.served.counters.values(), *self.tuned.values()]

    def known(self) -> list[str]:
        served = (text for c in self.served.counters.values() for text in _phrases_of(c))
        tuned = (text for c in self.tuned.values() for text in _phrases_of(c))
        return list(dict.fromkeys([*filter(self.served.answers, served), *tuned]))

    def label(self, text: str, stored: Iterable[str]) -> str:
        """One name for all wordings of a phrase, so that their dots are one set of labels."""
        label = _PEOPLE if phrases.means_crowd(text) else phrases.clean(text)
        known = (vocabulary.known_phrase(counter.info, label) for counter in self._counters())
        label = next((phrase.text for phrase in known if phrase), label)
        return next((old for old in stored if old.casefold() == label), label)

    def counter(self, label: str) -> Counter:
        tuned = (c for c in reversed(self.tuned.values()) if vocabulary.known_phrase(c.info, label))
        return next(tuned, None) or self.served_counter(label)

    def served_counter(self, label: str) -> Counter:
        counters = self.served.counters
        unnamed = (c for c in counters.values() if prompt_for(c, label) is None)
        counter = next(unnamed, None) or counters[self.served.choose(label)]
        counter.check([prompt_for(counter, label)])
        return counter


def is_density(counter: Counter) -> bool:
    return counter.info.architecture.method == "iiao"


def prompt_for(counter: Counter, label: str) -> str | None:
    return None if label == _UNNAMED and _counts_unnamed(counter) else label


def _counts_unnamed(counter: Counter) -> bool:
    return is_density(counter) and not counter.info.vocabulary


def _phrases_of(counter: Counter) -> list[str]:
    return [_UNNAMED] if _counts_unnamed(counter) else [p.text for p in counter.info.vocabulary]
