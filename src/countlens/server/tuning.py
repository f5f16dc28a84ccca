"""Fine-tuning on a project's checked pictures, one run at a time, and the models that it made."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from countlens.counter.base import Counter
from countlens.counter.loading import HALF
from countlens.errors import CountlensError, UsageError, require_extra
from countlens.files import write_text, writing
from countlens.inputs import OUTPUT_MARKER
from countlens.server.labels import Labels, write_labels
from countlens.server.project import Conflict, Missing, Project
from countlens.server.roster import Roster, is_density
from countlens.server.trainer import COMPARISON, Order

LEAST_PICTURES = 4
_MOST_NOTES = 5


@dataclass(frozen=True)
class Subject:
    """Phrases that one model will learn together."""

    phrases: list[str]
    counter: Counter | None  # the served model that counts them now
    labels: Labels


class Tuning:
    def __init__(self, project: Project, roster: Roster) -> None:
        self._project, self._roster = project, roster
        self._starting = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._watcher: threading.Thread | None = None
        self._cancelled = False
        self.run: dict[str, Any] = {"state": "idle"}

    def subjects(self) -> list[Subject]:
        labels = self._project.labels()
        checked = {
            entry.name: {n: dots for n, dots in labels.get(entry.name, {}).items() if dots.checked}
            for entry in self._project.entries()
        }
        groups: dict[tuple[Counter | None, str | None], list[str]] = {}
        for label in sorted({label for layers in checked.values() for label in layers}):
            try:
                counter = self._roster.served_counter(label)
            except UsageError:
                counter = None
            alone = is_density(counter or self._start_for_new_phrases())
            groups.setdefault((counter, label if alone else None), []).append(label)
        subjects = []
        for (counter, _), own in groups.items():
            each = {image: {n: of[n] for n in own if n in of} for image, of in checked.items()}
            subjects.append(Subject(own, counter, {image: of for image, of in each.items() if of}))
        return subjects

    def _start_for_new_phrases(self) -> Counter:
        return min(self._roster.served.counters.values(), key=is_density)

    def start(self, phrase: str, minutes: float) -> None:
        require_extra("train", "lightning", "onnxscript", "matplotlib")
        subject = next((s for s in self.subjects() if phrase in s.phrases), None)
        if subject is None or len(subject.labels) < LEAST_PICTURES:
            raise UsageError(f"check '{phrase[:80]}' in at least {LEAST_PICTURES} pictures first")
        with self._starting:
            if self.run["state"] == "running":
                raise Conflict("a model is being fine-tuned already; wait for it, or cancel it")
            self._cancelled = False
            self.run = {"state": "running", "phrases": subject.phrases, "progress": 0, "notes": []}
            self._watcher = threading.Thread(target=self._watch, args=(subject, minutes))
            self._watcher.start()

    def cancel(self) -> None:
        with self._starting:
            self._cancelled, watcher = True, self._watcher
            if self._process:
                self._process.kill()
        if watcher:
            watcher.join()

    def _watch(self, subject: Subject, minutes: float) -> None:
        outcome = {"state": "failed", "error": "fine-tuning stopped; see the server's messages"}
        try:
            with writing(self._project.folder), self._scratch() as scratch:
                order = self._order(scratch, subject, minutes)
                if self._train(order):
                    outcome = {"state": "done", "model": self._keep(order.out)}
                elif self._cancelled:
                    outcome = {"state": "cancelled"}
                elif error := self.run.get("error"):
                    outcome["error"] = error
        except CountlensError as error:
            outcome["error"] = str(error)
        finally:
            self.run = self.run | outcome

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = self._project.private / "tuning"
        scratch.parent.mkdir(exist_ok=True)
        try:
            with FileLock(scratch.with_suffix(".lock"), timeout=0):
                shutil.rmtree(scratch, ignore_errors=True)  # a killed server leaves it
                try:
                    yield scratch
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
        except Timeout:
            raise Conflict("another server is fine-tuning in this project") from None

    def _order(self, scratch: Path, subject: Subject, minutes: float) -> Order:
        """With a copy of the labels and pictures, so that correcting can go on meanwhile."""
        data = scratch / "checked"
        write_labels(data, subject.labels)
        for name in subject.labels:
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._project.folder / name, data / name)
        # Always from a served model: a fine-tuned one may have seen the validation pictures.
        start = (subject.counter or self._start_for_new_phrases()).name
        free_choice = subject.counter is None and start == "compact"
        return Order(
            data=data,
            out=scratch / "model",
            start=None if free_choice else start,
            start_counts=subject.counter is not None,
            minutes=minutes,
            device=self._roster.served.device.removesuffix(HALF),
        )

    def _train(self, order: Order) -> bool:
        command = [sys.executable, "-P", "-m", "countlens.server.trainer", order.model_dump_json()]
        with self._starting:
            if self._cancelled:
                return False
            process = self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
            )
        assert process.stdin and process.stdout
        with process.stdin, process.stdout:
            for line in (line for line in process.stdout if line.startswith('{"')):
                news = {
                    key: _in_users_terms(value, order.data) if isinstance(value, str) else value
                    for key, value in json.loads(line).items()
                }
                if note := news.pop("note", None):
                    news["notes"] = [*self.run["notes"], note][:_MOST_NOTES]
                self.run = self.run | news
            return process.wait() == 0

    def _keep(self, trained: Path) -> str:
        models = self._project.models
        write_text(models / OUTPUT_MARKER, "countlens takes no pictures or labels from here.\n")
        names = (f"model-{number}" for number in count(1))
        name = next(name for name in names if not (models / name).exists())
        trained.rename(models / name)
        return name

    def _finished(self) -> list[Path]:
        files = self._project.models.glob(f"*/{COMPARISON.as_posix()}")
        return [file.parents[1] for file in sorted(files, key=os.path.getmtime, reverse=True)]

    def models(self) -> list[dict[str, Any]]:
        return [
            json.loads((folder / COMPARISON).read_bytes())
            | {"name": folder.name, "in_use": folder.name in self._roster.tuned}
            for folder in self._finished()
        ]

    def use(self, name: str, wanted: bool) -> None:
        folder = next((folder for folder in self._finished() if folder.name == name), None)
        if folder is None:
            raise Missing("this model is no longer in the project; reload the page")
        self._roster.use(folder, wanted)


def _in_users_terms(message: str, copy: Path) -> str:
    return message.replace(f"{copy}{os.sep}", "").replace(str(copy), "the checked pictures")
