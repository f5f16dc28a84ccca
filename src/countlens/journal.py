"""`results.jsonl`: added to as records come, so that a job that is killed loses none of them.

Each line names its input (`job`) and what was counted how (`version`). Until `tidy` runs, a later
line may take the place of an earlier one.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from countlens.errors import OutputError, one_line
from countlens.files import replacing, writing
from countlens.result import Record

Moment = tuple[int | None, float | None]  # frame and time
WHOLE: Moment = (None, None)


class _Slot(NamedTuple):
    prompt: str | None
    failed: bool = False


@dataclass
class _Lines:
    version: str
    offsets: dict[Moment, int] = field(default_factory=dict)


class Journal:
    """It knows what was in the file when it was opened; what is added takes no memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with writing(path):
            self._file: BinaryIO = path.open("a+b")
        try:
            self._scan()
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            self._file.close()
            raise OutputError(
                f"{path}: cannot be added to ({one_line(error)}); choose another folder"
            ) from None

    def _scan(self) -> None:
        self._jobs: dict[str, dict[_Slot, _Lines]] = {}
        self._replaced: list[int] = []
        offset = self._file.seek(0)
        for line in self._file:
            if not line.endswith(b"\n"):  # the process was killed as it wrote this
                self._file.truncate(offset)
                break
            self._note(json.loads(line), offset)
            offset += len(line)

    def _note(self, record: Record, offset: int) -> None:
        slots, version = self._jobs.setdefault(record["job"], {}), record["version"]
        slot = _Slot(record.get("prompt"), "error" in record)
        moment = record.get("frame"), record.get("time")
        # An error goes once the input is tried again, but never takes an earlier count with it.
        for other in [other for other in slots if other.failed]:
            if slots[other].version != version:
                del slots[other]
            elif not slot.failed and other.prompt in (None, slot.prompt):
                slots[other].offsets.pop(moment, None)
                slots[other].offsets.pop(WHOLE, None)
        if slot in slots and slots[slot].version != version:
            self._replaced += slots.pop(slot).offsets.values()
        slots.setdefault(slot, _Lines(version)).offsets[moment] = offset

    def counts(
        self, job: str, version: str, prompts: Sequence[str | None], moment: Moment
    ) -> list[Record]:
        """A record for each prompt, or none at all."""
        found = [self._offsets(job, version, _Slot(prompt)) for prompt in prompts]
        if not all(moment in offsets for offsets in found):
            return []
        return [json.loads(self._line(offsets[moment])) for offsets in found]

    def flawless_moments(
        self, job: str, version: str, prompts: Sequence[str | None]
    ) -> list[Moment]:
        """Those that were counted, if they were for every prompt and no frame failed."""
        first, *others = (self._offsets(job, version, _Slot(prompt)) for prompt in prompts)
        failed = self._offsets(job, version, _Slot(None, True))
        whole = not failed and all(offsets.keys() == first.keys() for offsets in others)
        return sorted(first) if whole else []

    def _offsets(self, job: str, version: str, slot: _Slot) -> dict[Moment, int]:
        lines = self._jobs.get(job, {}).get(slot)
        return lines.offsets if lines and lines.version == version else {}

    def _line(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.readline()

    def add(self, records: list[Record]) -> None:
        with writing(self._path):
            self._file.write("".join(f"{json.dumps(record)}\n" for record in records).encode())
            self._file.flush()

    def tidy(self, archive: Path) -> None:
        """Keep one line for each input, frame and prompt, and close. `archive` gets old counts."""
        with replacing(self._path) as scratch, self._file:
            self._scan()
            if self._replaced:
                with archive.open("ab") as file:
                    file.writelines(map(self._line, self._replaced))
            with scratch.open("wb") as file:
                file.writelines(map(self._line, self._in_order()))

    def _in_order(self) -> Iterator[int]:
        for slots in self._jobs.values():
            places = [place for lines in slots.values() for place in lines.offsets.items()]
            for _, offset in sorted(places, key=lambda place: place[0][1] or 0):
                yield offset
