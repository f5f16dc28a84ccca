"""Which phrase a model is really asked for."""

from countlens import phrases
from countlens.config import ModelInfo, Phrase
from countlens.errors import PromptError

_MOST_LISTED = 30


def known_phrase(info: ModelInfo, prompt: str) -> Phrase | None:
    """The entry of the vocabulary that the prompt is, or rewords.

    A model that takes any phrase is given each as it was worded.
    """
    for key in (phrases.clean,) if info.any_phrase else (phrases.clean, phrases.meaning):
        wanted = key(prompt)
        if found := next((p for p in info.vocabulary if key(p.text) == wanted), None):
            return found
    return None


def phrase_for_label(info: ModelInfo, label: str) -> Phrase | None:
    """As `known_phrase`, but also by what the model's training data called a phrase."""
    named = (p for p in info.vocabulary if label.casefold() in map(str.casefold, p.labels))
    return known_phrase(info, label) or next(named, None)


def resolve(model: str, info: ModelInfo, prompt: str | Phrase | None) -> Phrase:
    """The phrase that goes to the text encoder, or a refusal that says what would work."""
    if prompt is None:
        if len(info.vocabulary) == 1:
            return info.vocabulary[0]
        raise PromptError(f"'{model}' needs a prompt that says what to count{listing(info)}")
    asked = prompt if isinstance(prompt, Phrase) else Phrase(text=phrases.clean(prompt))
    if known := known_phrase(info, asked.text):
        return known.override(class_name=asked.class_name, attribute=asked.attribute)
    if not info.any_phrase:
        raise PromptError(f"'{model}' was not trained on '{asked.text[:80]}'{listing(info)}")
    return asked


def listing(info: ModelInfo) -> str:
    texts = [f"'{phrase.text}'" for phrase in info.vocabulary[:_MOST_LISTED]]
    more = ", ..." if len(info.vocabulary) > _MOST_LISTED else ""
    return f"; it knows {', '.join(texts)}{more}" if texts else ""


def refuse_negation(model: str, text: str) -> None:
    """Untuned Grounding DINO would count "person without a hat" as if it said "with"."""
    if phrases.is_negated(text):
        raise PromptError(
            f"untuned '{model}' cannot follow the negation in '{text[:80]}'; ask for the class "
            "and give what to leave out with --exclude, or train a model on the phrase"
        )
