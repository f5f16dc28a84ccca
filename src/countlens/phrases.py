"""The little English that counting needs: rewordings, negation, and a phrase's class word."""

import re
import unicodedata

from countlens.errors import PromptError

_LONGEST_PROMPT = 10_000
_IRREGULAR_PLURALS = {
    **{"people": "person", "men": "man", "women": "woman", "children": "child"},
    **{"feet": "foot", "teeth": "tooth", "geese": "goose", "mice": "mouse", "buses": "bus"},
    **{"leaves": "leaf", "knives": "knife", "calves": "calf", "shelves": "shelf"},
}
# Applied in order to singular words without articles. Each keeps the meaning; a word that
# narrows it ("man", "red") is left standing, so that the phrase no longer matches.
_REWORDINGS = (
    (r"^(how many|count( of)?|number of|find) ", ""),
    (r"^(all|every|each|any) (of )?", ""),
    (r" (are there )?in (this )?(picture|photo|image)$| are there$", ""),
    (r"(construction |site )?worker|human|individual|anyone|anybody|someone|everyone", "person"),
    (r"(safety |protective |construction )?(hard ?hat|helmet)", "helmet"),
    (r"(protective |surgical |medical )?(face ?)?mask|face covering", "mask"),
    (r"(who|that|which)( is| are)?|is|are|any|their", ""),
    (r"(do ?n't|does ?n't|do not|does not|isn't|aren't)", "not"),
    (r"with|wear|having|have|has|in|using", "wearing"),
    (r"not wearing|wearing no|without wearing|lacking|missing|no", "without"),
    (r"^(helmet|mask)ed person$", r"person wearing \g<1>"),
    (r"^(helmet|mask) wearing person$", r"person wearing \g<1>"),
    (r"^(?:un(helmet|mask)ed|(helmet|mask)less) person$", r"person without \g<1>\g<2>"),
    (r"^without (helmet|mask)$", r"person without \g<1>"),
    (r"(helmet|mask) on$", r"\g<1>"),
)
_ARTICLES = frozenset({"a", "an", "the"})
_NEGATIONS = frozenset({"without", "not", "no", "non", "never", "except", "excluding", "lacking"})
_CONNECTIVES = _NEGATIONS | set(
    re.findall(
        r"\w+",
        """about above across against along among around at behind below beneath beside between by
        for from in inside into near next of off on onto outside over through to toward towards
        under underneath with within who whom whose which that is are""",
    )
)
_PARTICIPLES = frozenset({"made", "held", "worn", "hung", "sat", "seen", "left", "shown"})
# Nouns that only look like participles, and words that cannot be the noun before one.
_NOUNS = frozenset(
    re.findall(
        r"\w+",
        """building ceiling duckling earring seedling sapling painting drawing dumpling herring
        starling gosling railing opening crossing awning pudding stocking sibling hatchling nestling
        string spring swing seed weed reed steed shed sled moped speed""",
    )
)
_ADJECTIVES = _ARTICLES | set(
    re.findall(
        r"\w+",
        """red orange yellow green blue purple pink brown black white grey gray golden dark light
        big small large little tall short long young old new round""",
    )
)


def clean(prompt: str) -> str:
    """A prompt as the text encoders take it: lower case, single spaces, no closing stop."""
    if not isinstance(prompt, str):
        raise PromptError(f"a prompt must be text, not a {type(prompt).__name__}")
    if len(prompt) > _LONGEST_PROMPT:
        raise PromptError(f"the prompt is longer than {_LONGEST_PROMPT:,} characters; shorten it")
    text = unicodedata.normalize("NFKC", prompt.encode(errors="replace").decode()).lower()
    text = " ".join(text.replace("_", " ").replace("\u2019", "'").split()).strip(" .?!")
    if not re.search(r"\w", text):
        raise PromptError('the prompt is empty; say what to count, such as "person wearing a mask"')
    return text


def words(text: str) -> list[re.Match[str]]:
    return list(re.finditer(r"[\w']+", text))


def singular(word: str) -> str:
    """Good enough to compare words with each other, not to show them."""
    if word in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word]
    if len(word) < 4 or word == "does":
        return word
    return re.sub(r"(?<=ch|sh|ss)es$|(?<=x)es$|(?<![sui])s$", "", re.sub(r"ies$", "y", word))


def meaning(prompt: str) -> str:
    """A key that a phrase shares with its everyday rewordings, and with nothing else."""
    key = " ".join(singular(w[0]) for w in words(clean(prompt)) if w[0] not in _ARTICLES)
    for pattern, replacement in _REWORDINGS:
        key = " ".join(re.sub(rf"\b(?:{pattern})\b", replacement, key).split())
    return key or clean(prompt)


def means_crowd(prompt: str | None) -> bool:
    if prompt is None:
        return True
    # "Workers" may stand for "people" beside an attribute, but alone it asks for only some.
    return meaning(prompt) in ("person", "crowd") and "worker" not in clean(prompt)


def is_negated(text: str) -> bool:
    return any(word[0] in _NEGATIONS or word[0].endswith("n't") for word in words(text))


def head_noun(text: str) -> str:
    """The last word before the first preposition, pronoun or participle that follows a noun."""
    found = [word[0] for word in words(text)]
    for index in range(1, len(found)):
        before, word = found[index - 1 : index + 1]
        # "Light" and "orange" are nouns before a preposition, and adjectives before a participle.
        noun = not (before in _ARTICLES or before in _CONNECTIVES or _is_participle(before))
        if noun and (word in _CONNECTIVES or (_is_participle(word) and before not in _ADJECTIVES)):
            return before
    return found[-1]


def later_nouns(text: str, after: int) -> list[re.Match[str]]:
    """The words past character `after` that may name another object."""
    return [
        word
        for word in words(text)
        if word.start() >= after
        and not (word[0] in _CONNECTIVES or word[0] in _ADJECTIVES or _is_participle(word[0]))
    ]


def modifiers(text: str, before: int) -> list[re.Match[str]]:
    return [word for word in words(text) if word.end() <= before and word[0] not in _ARTICLES]


def find_words(wanted: str, text: str) -> tuple[int, int] | None:
    """The character span where `wanted` first stands in `text` as whole words, plural or not."""
    needle, found = [singular(word[0]) for word in words(wanted.lower())], words(text)
    for start in range(len(found) - len(needle) + 1):
        run = found[start : start + len(needle)]
        if needle and [singular(word[0]) for word in run] == needle:
            return run[0].start(), run[-1].end()
    return None


def _is_participle(word: str) -> bool:
    looks_like = len(word) > 4 and word.endswith(("ing", "ed")) and not word.endswith("thing")
    return word in _PARTICIPLES or (looks_like and word not in _NOUNS)
