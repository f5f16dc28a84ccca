"""Phrases as tokens, with the role of each token. Needs no torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from countlens import phrases
from countlens.config import Phrase
from countlens.errors import ModelError, PromptError, one_line

Mask = NDArray[np.bool_]

_SEPARATORS = ("[CLS]", "[SEP]", ".", "?")


class Caption(NamedTuple):
    """All arrays have one entry for each token."""

    class_name: str
    attribute: str
    ids: tuple[int, ...]
    blocks: tuple[int, ...]  # tokens attend only within their block: a phrase and its stop
    words: Mask
    targets: Mask  # what a matched query is trained to score
    attribute_mask: Mask
    class_mask: Mask
    other_nouns: Mask
    modifiers: tuple[Mask, ...]  # one for each word before the class


class Captioner:
    def __init__(self, vocabulary_file: Path, max_tokens: int) -> None:
        from tokenizers import BertWordPieceTokenizer, Tokenizer  # a crowd needs none

        try:
            self._tokenizer: Any = (
                Tokenizer.from_file(str(vocabulary_file))
                if vocabulary_file.suffix == ".json"
                else BertWordPieceTokenizer(str(vocabulary_file))
            )
        except Exception as error:  # the tokenizers library raises plain Exception
            raise ModelError(f"{vocabulary_file}: not a tokenizer ({one_line(error)})") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._separators = np.array([self._tokenizer.token_to_id(token) for token in _SEPARATORS])
        self._max_tokens = max_tokens

    def to_json(self) -> str:
        return self._tokenizer.to_str()

    def __call__(
        self, phrase: Phrase, before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> Caption:
        """The phrase with its closing stop, optionally among other phrases that are no targets."""
        text = phrases.clean(phrase.text)
        opening = "".join(f"{other} . " for other in before)
        closing = "".join(f" . {other}" for other in after)
        encoding = self._tokenizer.encode(f"{opening}{text}{closing}.")
        if len(encoding.ids) > self._max_tokens:
            raise PromptError(
                f"the prompt '{text[:40]}...' is longer than the {self._max_tokens} tokens that "
                "the text encoder takes; shorten it"
            )
        separators = np.isin(encoding.ids, self._separators)
        starts, ends = np.transpose(encoding.offsets) - len(opening)

        def tokens(*spans: tuple[int, int]) -> Mask:
            inside = [(starts < end) & (ends > start) for start, end in spans]
            return np.logical_or.reduce([np.zeros_like(separators), *inside]) & ~separators

        words = tokens((0, len(text)))
        if (np.array(encoding.ids)[words] == self._tokenizer.token_to_id("[UNK]")).all():
            raise PromptError(f"the text encoder knows no word of '{text[:80]}'; ask in English")
        class_name = phrase.class_name or phrases.head_noun(text)
        class_span = phrases.find_words(class_name, text)
        if phrase.attribute == "":
            attribute = tokens()
        elif class_span:
            attribute = words & ~tokens(class_span)
        else:
            named = (phrases.find_words(w[0], text) for w in phrases.words(phrase.attribute or ""))
            attribute = tokens(*filter(None, named))
            attribute = attribute if attribute.any() else words
        start, end = class_span or (0, len(text))
        rest = " ".join(f"{text[:start]} {text[end:]}".split()) if class_span else text
        first_token = np.arange(len(words)) == 0
        return Caption(
            class_name=class_name,
            attribute=rest if phrase.attribute is None else phrase.attribute,
            ids=tuple(encoding.ids),
            blocks=tuple((np.cumsum(separators) - separators).tolist()),
            words=words,
            # [CLS] stands for the whole caption, so it is a target only of a lone phrase.
            targets=words if before or after else words | first_token,
            attribute_mask=attribute,
            class_mask=tokens((start, end)),
            other_nouns=tokens(*(word.span() for word in phrases.later_nouns(text, end))),
            modifiers=tuple(tokens(word.span()) for word in phrases.modifiers(text, start)),
        )
