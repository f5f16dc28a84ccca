"""A class and its attributes as one phrase: car, colour red and parked give "red car parked"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

Attributes = tuple[tuple[str, str], ...]
Kind = tuple[str, Attributes]

# What the tools record about the drawing, not about the object.
_BOOKKEEPING = {"occluded", "rotation", "track_id", "keyframe", "truncated", "difficult", "id"}
_NO_VALUES = {"", "none", "undefined", "__undefined__"}
_TRUTH = {"true": "true", "yes": "true", "false": "false", "no": "false"}
_MOST_VALUES = 12  # more are names or notes


def attributes(written: Mapping[str, object]) -> Attributes:
    """Those that can be part of a phrase."""
    texts = {name: str(value).strip().lower() for name, value in written.items()}
    return tuple(
        (name, _TRUTH.get(text, text))
        for name, text in sorted(texts.items())
        if name.lower() not in _BOOKKEEPING
        and text not in _NO_VALUES
        and re.search(r"[^\W\d]", text)
    )


def expressions(kinds: Iterable[Kind]) -> dict[Kind, str]:
    kinds = list(kinds)
    values = defaultdict(set)
    for label, pairs in kinds:
        for name, value in pairs:
            values[label, name].add(value)
    # A box that is never ticked says nothing.
    telling = {
        key for key, found in values.items() if found != {"false"} and len(found) <= _MOST_VALUES
    }
    return {
        (label, pairs): _worded(label, [pair for pair in pairs if (label, pair[0]) in telling])
        for label, pairs in kinds
    }


def _worded(label: str, pairs: list[tuple[str, str]]) -> str:
    before = [value for _, value in pairs if value not in _TRUTH]
    after = [_ticked(name, value == "true") for name, value in pairs if value in _TRUTH]
    return " ".join([*before, label, *after]) if label else label


def _ticked(name: str, ticked: bool) -> str:
    words = " ".join(name.lower().replace("_", " ").split())
    if re.match(r"is |\w+(ed|ing)\b", words):
        return ("" if ticked else "not ") + words.removeprefix("is ")
    return ("with " if ticked else "without ") + words.removeprefix("has ")
